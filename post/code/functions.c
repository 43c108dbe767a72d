// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/functions.h"

#include <string.h>

#include "post/code/kernel_symbols.h"
#include "post/code/source.h"
#include "post/io/text.h"

struct functions {
	GPtrArray *by_id;
	GHashTable *by_identity;
	GArray *by_symbol; /* Of const struct nrm_function *, as the next. */
	GArray *unnamed_by_module;
	GStringChunk *strings;
	struct kernel_symbols *kernel;
};

bool function_is_named(const struct nrm_function *function, const char *name)
{
	return !strcmp(function->linkage_name, name) || !strcmp(function->name, name) ||
	       !strcmp(function->bare_name, name);
}

static uint32_t flags_from_name(const char *name)
{
	static const char *const thunks[] = {
		"__x86_indirect_",	   "__x86_return_thunk",
		"__llvm_retpoline_",	   "__llvm_external_retpoline_",
		"srso_return_thunk",	   "srso_safe_ret",
		"srso_alias_return_thunk", "srso_alias_safe_ret",
		"retbleed_return_thunk",   "zen_return_thunk",
		"its_return_thunk",
	};
	const char *cold = strstr(name, ".cold");

	for (size_t i = 0; i < G_N_ELEMENTS(thunks); i++)
		if (g_str_has_prefix(name, thunks[i]))
			return NRM_FUNCTION_THUNK;
	if (g_str_has_suffix(name, "@plt") || g_str_has_prefix(name, ".plt") ||
	    strstr(name, ".plt_call.") || g_str_has_prefix(name, "__glink"))
		return NRM_FUNCTION_PLT;
	return cold && (!cold[5] || cold[5] == '.') ? NRM_FUNCTION_COLD : 0;
}

static void name_function(struct replay *replay, struct nrm_function *function, const char *name)
{
	struct functions *functions = replay->functions;
	const char *path = function->module ? function->module->path : "NoModule";

	function->module_path = text_keep(functions->strings, g_strdup(*path ? path : "[anon]"));
	function->module_name = path_file_name(function->module_path);
	function->linkage_name = text_keep(functions->strings, g_strdup(name));
	function->name = function->bare_name = function->linkage_name;
	if (!replay->settings.no_demangling) {
		function->name = text_keep(functions->strings, name_demangle(name, true));
		function->bare_name = text_keep(functions->strings, name_demangle(name, false));
	}
}

static bool is_kernel(const struct nrm_module *module)
{
	return module &&
	       (module->kind == NRM_MODULE_KERNEL || module->kind == NRM_MODULE_KERNEL_MODULE);
}

/* A NULL symbol stands for the module's unnamed code. */
static const struct nrm_function *intern(struct replay *replay, const struct nrm_module *module,
					 const struct nrm_symbol *symbol)
{
	static const struct nrm_symbol no_symbol = { .name = "NoSymbols" };
	struct functions *functions = replay->functions;
	const struct nrm_symbol *named = symbol ? symbol : &no_symbol;
	g_autofree char *identity =
		g_strdup_printf("%s\n%s\n%" PRIx64 "\n%s", module ? module->path : "",
				module ? module->build_id : "none", named->start, named->name);
	struct nrm_function *function = g_hash_table_lookup(functions->by_identity, identity);

	if (function)
		return function;
	function = g_new0(struct nrm_function, 1);
	function->id = functions->by_id->len;
	function->module = module;
	function->start = named->start;
	function->size = named->size;
	function->flags = (symbol ? flags_from_name(symbol->name) : NRM_FUNCTION_UNNAMED) |
			  (is_kernel(module) ? NRM_FUNCTION_KERNEL : 0);
	name_function(replay, function, named->name);
	g_ptr_array_add(functions->by_id, function);
	g_hash_table_insert(functions->by_identity, g_steal_pointer(&identity), function);
	return function;
}

/* Stripped code is named after its range in the unwind tables. */
static bool has_real_name(const struct nrm_symbol *symbol)
{
	return symbol && !g_str_has_prefix(symbol->name, "sub_");
}

/* Names from -k, -kmap, -kas and -sympath. */
static bool outside_symbol(struct replay *replay, const struct nrm_module *module,
			   const struct nrm_symbol *recorded, uint64_t address, uint64_t bias,
			   struct nrm_symbol *ret)
{
	const struct kernel_symbols *kernel = replay->functions->kernel;

	if (is_kernel(module)) {
		if (!kernel || !kernel_symbols_find(kernel, module, address, ret))
			return false;
		ret->start -= bias;
		return true;
	}
	return !has_real_name(recorded) &&
	       (replay->settings.symbol_paths || replay->settings.debuginfod) &&
	       source_symbol(replay_sources(replay), module, address - bias, ret);
}

const struct nrm_function *replay_function_at(struct replay *replay, uint32_t mapping,
					      uint64_t address)
{
	struct functions *functions = replay->functions;
	const struct nrm_mapping *placement = nrm_reader_mapping(replay->reader, mapping);
	const struct nrm_module *module =
		placement ? nrm_reader_module(replay->reader, placement->module) : NULL;
	const struct nrm_symbol *symbol =
		module ? nrm_reader_symbol_at(replay->reader, mapping, address) : NULL;
	struct nrm_symbol outside;

	if (module && outside_symbol(replay, module, symbol, address, placement->bias, &outside))
		return intern(replay, module, &outside);

	const struct nrm_function **known =
		symbol ? TABLE_AT(functions->by_symbol, const struct nrm_function *, symbol->id)
		       : TABLE_AT(functions->unnamed_by_module, const struct nrm_function *,
				  module ? module->id : 0);

	if (!*known)
		*known = intern(replay, module, symbol);
	return *known;
}

const struct nrm_function *replay_frame_function(struct replay *replay,
						 const struct nrm_frame *frame)
{
	return replay_function_at(replay, frame->mapping, nrm_frame_code_address(frame));
}

const struct nrm_function *replay_function(const struct replay *replay, uint32_t id)
{
	const GPtrArray *by_id = replay->functions->by_id;

	return id < by_id->len ? by_id->pdata[id] : NULL;
}

struct nrm_error *functions_new(const struct replay *replay, struct functions **ret)
{
	struct kernel_symbols *kernel;

	NRM_TRY(kernel_symbols_load(replay, &kernel));

	struct functions *functions = g_new(struct functions, 1);

	*functions = (struct functions){
		.by_id = g_ptr_array_new_with_free_func(g_free),
		.by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.by_symbol = TABLE_NEW(const struct nrm_function *),
		.unnamed_by_module = TABLE_NEW(const struct nrm_function *),
		.strings = g_string_chunk_new(65536),
		.kernel = kernel,
	};
	g_ptr_array_add(functions->by_id, NULL);
	*ret = functions;
	return NULL;
}

void functions_free(struct functions *functions)
{
	if (!functions)
		return;
	kernel_symbols_free(functions->kernel);
	g_string_chunk_free(functions->strings);
	g_array_unref(functions->unnamed_by_module);
	g_array_unref(functions->by_symbol);
	g_hash_table_unref(functions->by_identity);
	g_ptr_array_unref(functions->by_id);
	g_free(functions);
}
