/* SPDX-License-Identifier: MIT */
/* The tracer's main loop, and how the collector's requests reach it. */
#ifndef SWTRACE_TRACER_SERVICE_H
#define SWTRACE_TRACER_SERVICE_H

#include "swtrace/recording/engine.h"
#include "swtrace/tracer/accelerator.h"

struct nrm_error *tracer_probe(const struct trace_options *options);
struct nrm_error *tracer_create(struct recording *recording, const struct accelerator *accelerator,
				struct engine **ret);
struct nrm_error *tracer_attach(struct engine *engine, pid_t pid, enum attach_mode mode);
struct nrm_error *tracer_detach(struct engine *engine, pid_t pid);
int tracer_poll_fd(const struct engine *engine);
struct nrm_error *tracer_drain(struct engine *engine);
void tracer_catch_up(struct engine *engine);
unsigned int tracer_targets(const struct engine *engine);
void tracer_destroy(struct engine *engine);

#ifdef __x86_64__
#define TRACER_VALUES NRM_CAP_VALUES
#else
#define TRACER_VALUES 0
#endif

#define TRACER_ENGINE_OPS                                                                        \
	.blind_spot = "kernel code",                                                             \
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_REGISTERS | TRACER_VALUES, \
	.features = ENGINE_FUNCTION, .probe = tracer_probe, .attach = tracer_attach,             \
	.detach = tracer_detach, .poll_fd = tracer_poll_fd, .drain = tracer_drain,               \
	.catch_up = tracer_catch_up, .targets = tracer_targets, .destroy = tracer_destroy

#endif
