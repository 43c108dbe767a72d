/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_COLLECTOR_ENGINE_CHOICE_H
#define SWTRACE_COLLECTOR_ENGINE_CHOICE_H

#include <glib.h>

#include "swtrace/recording/engine.h"

/* Every engine (const struct engine_ops *), the preferred first. Free with g_ptr_array_unref(). */
GPtrArray *engine_list(void);
/* Says why the engine lacks something that the options ask for, or cannot run here. */
NRM_MUST_CHECK struct nrm_error *engine_check(const struct engine_ops *engine,
					      const struct trace_options *options);
/* `name` is NULL or "auto" for the best that works. `launching`: we start the target ourselves. */
NRM_MUST_CHECK struct nrm_error *engine_choose(const char *name,
					       const struct trace_options *options, bool launching,
					       const struct engine_ops **ret);
/* What a trace made with these options holds. */
unsigned int engine_recorded_capabilities(const struct engine_ops *engine,
					  const struct trace_options *options);

static inline bool engine_is_automatic(const char *name)
{
	return !name || !strcmp(name, "auto");
}

#endif
