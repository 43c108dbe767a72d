/* SPDX-License-Identifier: MIT */
/* The ptrace engine: the tracer with nothing to speed it up. */
#include "swtrace/tracer/service.h"

static struct nrm_error *create(struct recording *recording, const char *directory,
				struct engine **ret)
{
	(void)directory;
	return tracer_create(recording, NULL, ret);
}

static const struct engine_ops ptrace_engine = {
	.name = "ptrace",
	.priority = 10,
	.as_last_resort = "the program is single-stepped, which is slow, because no faster engine "
			  "works here; 'swtrace doctor' says why, and --function or --count "
			  "shortens the wait",
	.create = create,
	TRACER_ENGINE_OPS,
};

ENGINE_REGISTER(ptrace_engine);
