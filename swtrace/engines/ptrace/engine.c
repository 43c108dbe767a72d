/* SPDX-License-Identifier: MIT */
/* The ptrace engine: the tracer with nothing to speed it up. */
#include "swtrace/engines/ptrace/tracer.h"

static struct nrm_error *create(struct recording *recording, const char *directory,
				struct engine **ret)
{
	(void)directory;
	return tracer_create(recording, NULL, ret);
}

static const struct engine_ops ptrace_engine = {
	.name = "ptrace",
	.blind_spot = "kernel code",
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_REGISTERS,
	.features = ENGINE_FUNCTION,
	.priority = 10,
	.probe = tracer_probe,
	.create = create,
	.attach = tracer_attach,
	.detach = tracer_detach,
	.poll_fd = tracer_poll_fd,
	.drain = tracer_drain,
	.targets = tracer_targets,
	.destroy = tracer_destroy,
};

ENGINE_REGISTER(ptrace_engine);
