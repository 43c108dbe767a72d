// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/functions.h"

#include <string.h>

#include "post/code/kernel_symbols.h"
#include "post/code/source.h"

bool function_is_named(const struct nrm_function *function, const char *name)
{
	/* The bare name also stands for the function's cold part. */
	return !strcmp(function->linkage_name, name) || !strcmp(function->bare_name, name) ||
	       (strstr(function->name, name) && name_matches(function->linkage_name, name));
}

/* Stripped code is named after its range in the unwind tables. */
static bool has_real_name(const struct nrm_symbol *symbol)
{
	return symbol && !g_str_has_prefix(symbol->name, "sub_");
}

/* Names from -k, -kmap, -kas and -sympath. */
static bool outside_symbol(void *context, const struct nrm_mapping *mapping, uint64_t address,
			   const struct nrm_symbol *recorded, struct nrm_symbol *ret)
{
	struct replay *replay = context;
	const struct nrm_module *module = nrm_trace_module(replay->trace, mapping->module);

	if (module->kind == NRM_MODULE_KERNEL || module->kind == NRM_MODULE_KERNEL_MODULE) {
		if (!replay->kernel_symbols ||
		    !kernel_symbols_find(replay->kernel_symbols, module, address, ret))
			return false;
		ret->start -= mapping->bias;
		return true;
	}
	return !has_real_name(recorded) &&
	       (replay->settings.symbol_paths || replay->settings.debuginfod) &&
	       source_symbol(replay_sources(replay), module, address - mapping->bias, ret);
}

static unsigned int inlined_calls(void *context, const struct nrm_module *module, uint64_t address,
				  const char *ret[NRM_MAX_INLINE_DEPTH])
{
	struct replay *replay = context;

	if (!replay->shows_inlined || replay->settings.folds_inlined)
		return 0;
	return source_inlined(replay_sources(replay), module, address, ret);
}

static char *demangle(G_GNUC_UNUSED void *context, const char *name, bool with_parameters)
{
	return name_demangle(name, with_parameters);
}

static void pass_notice(void *context, const char *text)
{
	const struct replay *replay = context;

	g_ptr_array_add(replay->notices, g_strdup(text));
	notice("%s", text);
}

struct nrm_replay_hooks functions_hooks(struct replay *replay)
{
	return (struct nrm_replay_hooks){
		.size = sizeof(struct nrm_replay_hooks),
		.context = replay,
		.notice = pass_notice,
		.demangle = replay->settings.no_demangling ? NULL : demangle,
		.symbol = outside_symbol,
		.inlined = inlined_calls,
	};
}
