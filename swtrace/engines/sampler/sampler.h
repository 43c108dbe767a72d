/* SPDX-License-Identifier: MIT */
/* The engine that every source of samples shares. */
#ifndef SWTRACE_ENGINES_SAMPLER_SAMPLER_H
#define SWTRACE_ENGINES_SAMPLER_SAMPLER_H

#include "swtrace/engines/sampler/source.h"

#define NS_PER_SECOND 1000000000ULL

/* Refuses options that no source can follow. */
NRM_MUST_CHECK struct nrm_error *sampler_check(const struct trace_options *options);
/* A power of two: the bytes of each CPU's ring, for samples with that much stack (0: any). */
size_t sampler_ring_size(const struct sampling_options *options, uint64_t stack_size);

NRM_MUST_CHECK struct nrm_error *sampler_create(const struct source_ops *ops,
						struct recording *recording, struct engine **ret);
struct nrm_error *sampler_attach(struct engine *engine, pid_t pid, enum attach_mode mode);
struct nrm_error *sampler_detach(struct engine *engine, pid_t pid);
int sampler_poll_fd(const struct engine *engine);
struct nrm_error *sampler_drain(struct engine *engine);
unsigned int sampler_targets(const struct engine *engine);
void sampler_destroy(struct engine *engine);

/* The fields of a struct engine_ops that do not depend on the source. */
#define SAMPLER_ENGINE_OPS                                                              \
	.capabilities = NRM_CAP_SAMPLES | NRM_CAP_WAITS | NRM_CAP_KERNEL,               \
	.attach = sampler_attach, .detach = sampler_detach, .poll_fd = sampler_poll_fd, \
	.drain = sampler_drain, .targets = sampler_targets, .destroy = sampler_destroy

#endif
