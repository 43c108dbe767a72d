// SPDX-License-Identifier: MIT
#include "libnrm/replay/functions.h"

#include <fnmatch.h>

static uint32_t flags_from_name(const char *name)
{
	static const struct {
		const char *pattern;
		uint32_t flag;
	} kinds[] = {
		{ "__x86_indirect_*", NRM_FUNCTION_THUNK },
		{ "__x86_return_thunk*", NRM_FUNCTION_THUNK },
		{ "__llvm_*retpoline_*", NRM_FUNCTION_THUNK },
		{ "srso_*return_thunk*", NRM_FUNCTION_THUNK },
		{ "srso_*safe_ret*", NRM_FUNCTION_THUNK },
		{ "retbleed_return_thunk*", NRM_FUNCTION_THUNK },
		{ "zen_return_thunk*", NRM_FUNCTION_THUNK },
		{ "its_return_thunk*", NRM_FUNCTION_THUNK },
		{ "*@plt", NRM_FUNCTION_PLT },
		{ ".plt*", NRM_FUNCTION_PLT },
		{ "*.plt_call.*", NRM_FUNCTION_PLT },
		{ "__glink*", NRM_FUNCTION_PLT },
		{ "*.cold", NRM_FUNCTION_COLD },
		{ "*.cold.*", NRM_FUNCTION_COLD },
	};

	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		if (!fnmatch(kinds[i].pattern, name, 0))
			return kinds[i].flag;
	return 0;
}

static bool enters_go_scheduler(const char *name)
{
	return !strcmp(name, "runtime.mcall") || !strcmp(name, "runtime.mcall.abi0") ||
	       !strcmp(name, "runtime.morestack") || !strcmp(name, "runtime.morestack.abi0");
}

static const char *demangled(struct nrm_replay *replay, const char *name, bool with_parameters)
{
	const struct nrm_replay_hooks *hooks = &replay->hooks;
	char *plain =
		hooks->demangle ? hooks->demangle(hooks->context, name, with_parameters) : NULL;
	const char *kept = nrm_replay_keep(replay, plain ?: name);

	free(plain);
	return kept;
}

static uint32_t family_of(struct nrm_replay *replay, const struct nrm_function *function)
{
	const char *name = function->linkage_name;
	char *stem = nrm_must(strndup(name, function->flags & NRM_FUNCTION_COLD
						    ? (size_t)(strstr(name, ".cold") - name)
						    : strlen(name)));
	const char *key[] = { function->module_path, nrm_replay_keep(replay, stem) };
	uint32_t *family = INTERN(&replay->families, key);

	free(stem);
	return *family = *family ?: function->id << 1;
}

static const struct nrm_function *intern(struct nrm_replay *replay, const struct nrm_module *module,
					 const struct nrm_symbol *symbol, uint32_t flags)
{
	const uint32_t kind = module ? module->kind : NRM_MODULE_FILE;
	const char *path = !module ? "NoModule" : *module->path ? module->path : "[anon]";
	const struct {
		const char *path, *build_id, *name;
		uint64_t start, inlined;
	} key = {
		nrm_replay_keep(replay, path),
		nrm_replay_keep(replay, module ? module->build_id : "none"),
		nrm_replay_keep(replay, symbol->name),
		symbol->start,
		flags & NRM_FUNCTION_INLINED,
	};
	uint32_t id = nrm_intern_find(&replay->functions.ids, &key, sizeof(key));

	if (id)
		return nrm_catalog_item(&replay->functions, id);

	struct function *function = replay_store(replay, NULL, sizeof(*function));
	const char *slash = strrchr(key.path, '/');

	if (kind == NRM_MODULE_KERNEL || kind == NRM_MODULE_KERNEL_MODULE)
		flags |= NRM_FUNCTION_KERNEL;
	function->shown = (struct nrm_function){
		.flags = flags,
		.module = module,
		.module_path = key.path,
		.module_name = slash ? slash + 1 : key.path,
		.linkage_name = key.name,
		.name = demangled(replay, symbol->name, true),
		.bare_name = demangled(replay, symbol->name, false),
		.start = symbol->start,
		.size = symbol->size,
	};
	function->shown.id = nrm_catalog_add(&replay->functions, function);
	*INTERN(&replay->functions.ids, key) = function->shown.id;
	function->family = family_of(replay, &function->shown);
	function->enters_scheduler = enters_go_scheduler(key.name);
	return &function->shown;
}

static const struct nrm_function *of_symbol(struct nrm_replay *replay,
					    const struct nrm_module *module,
					    const struct nrm_symbol *symbol)
{
	static const struct nrm_symbol none = { .name = "NoSymbols" };
	const struct {
		const void *module, *name;
		uint64_t start;
	} key = { module, symbol ? symbol->name : NULL, symbol ? symbol->start : 0 };
	const struct nrm_function *function =
		nrm_catalog_item(&replay->functions,
				 nrm_intern_find(&replay->function_of_symbol, &key, sizeof(key)));

	if (function)
		return function;
	function = symbol ? intern(replay, module, symbol, flags_from_name(symbol->name))
			  : intern(replay, module, &none, NRM_FUNCTION_UNNAMED);
	*INTERN(&replay->function_of_symbol, key) = function->id;
	return function;
}

const struct nrm_function *nrm_replay_function_at(struct nrm_replay *replay, uint32_t mapping,
						  uint64_t address)
{
	const struct nrm_replay_hooks *hooks = &replay->hooks;
	const struct nrm_mapping *mapped = nrm_trace_mapping(replay->trace, mapping);
	const struct nrm_module *module =
		mapped ? nrm_trace_module(replay->trace, mapped->module) : NULL;
	const struct nrm_symbol *symbol =
		module ? nrm_trace_symbol_at(replay->trace, mapping, address) : NULL;
	struct nrm_symbol better;
	NRM_LOCKED(&replay->lock);

	if (module && hooks->symbol &&
	    hooks->symbol(hooks->context, mapped, address, symbol, &better)) {
		better.name = nrm_replay_keep(replay, better.name);
		symbol = &better;
	}
	return of_symbol(replay, module, symbol);
}

const struct nrm_inlined *nrm_replay_inlined_at(struct nrm_replay *replay, uint32_t mapping,
						uint64_t address)
{
	const struct nrm_mapping *mapped = nrm_trace_mapping(replay->trace, mapping);
	const struct nrm_module *module =
		mapped ? nrm_trace_module(replay->trace, mapped->module) : NULL;
	const struct nrm_inlined *inner = NULL;
	const char *names[NRM_MAX_INLINE_DEPTH];

	if (!module || !replay->hooks.inlined)
		return NULL;

	NRM_LOCKED(&replay->lock);
	const unsigned int count =
		replay->hooks.inlined(replay->hooks.context, module, address - mapped->bias, names);

	for (unsigned int i = 0; i < count; i++) {
		const struct nrm_inlined call = {
			inner, intern(replay, module, &(struct nrm_symbol){ .name = names[i] },
				      NRM_FUNCTION_INLINED)
		};
		uint32_t *id = INTERN(&replay->inlined.ids, call);

		if (!*id)
			*id = nrm_catalog_add(&replay->inlined,
					      replay_store(replay, &call, sizeof(call)));
		inner = nrm_catalog_item(&replay->inlined, *id);
	}
	return inner;
}

const struct nrm_function *nrm_replay_function(struct nrm_replay *replay, uint32_t id)
{
	NRM_LOCKED(&replay->lock);

	return nrm_catalog_item(&replay->functions, id);
}
