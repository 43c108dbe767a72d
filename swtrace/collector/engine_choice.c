// SPDX-License-Identifier: MIT
#include "swtrace/collector/engine_choice.h"

#include <errno.h>
#include <string.h>

#include "swtrace/engines/sampler/options.h"

REGISTRY_DECLARE(swtrace_engines, struct engine_ops);

static int by_falling_priority(const void *a, const void *b)
{
	return (*(const struct engine_ops *const *)b)->priority -
	       (*(const struct engine_ops *const *)a)->priority;
}

GPtrArray *engine_list(void)
{
	GPtrArray *engines = g_ptr_array_new();

	REGISTRY_FOR_EACH(swtrace_engines, entry)
		g_ptr_array_add(engines, (void *)*entry);
	g_ptr_array_sort(engines, by_falling_priority);
	return engines;
}

static bool does_kind(const struct engine_ops *engine, const struct trace_options *options)
{
	return engine->capabilities & (options->sampling ? NRM_CAP_SAMPLES : NRM_CAP_INSTRUCTIONS);
}

static bool describes_machine(const struct vm_options *vm)
{
	return vm->kernel || vm->append || vm->disk || vm->shares || vm->cpus || vm->memory_bytes ||
	       vm->whole_system;
}

/* What the options ask for and the engine cannot do, or NULL. */
static const char *missing_ability(const struct engine_ops *engine,
				   const struct trace_options *options)
{
	if (!does_kind(engine, options))
		return options->sampling ? "take samples" : "record instructions";
	if (options->sampling)
		return NULL;
	if (options->values && !(engine->capabilities & NRM_CAP_VALUES))
		return "record values (--values)";
	if (options->registers && !(engine->capabilities & NRM_CAP_REGISTERS))
		return "record registers (--regs)";
	if (options->with_kernel && !(engine->capabilities & NRM_CAP_KERNEL))
		return "record kernel code (--with-kernel)";
	if (describes_machine(&options->vm) && !(engine->features & ENGINE_MACHINE))
		return "take --all or the --vm- options";
	if (options->function && !(engine->features & ENGINE_FUNCTION))
		return "trace one function (--function)";
	if (options->kernel_function && !(engine->features & ENGINE_KERNEL_FUNCTION))
		return "trace a kernel function (--kernel-function)";
	if (options->interrupts && !(engine->features & ENGINE_INTERRUPTS))
		return "trace interrupts";
	return NULL;
}

static char *names_of_engines(const struct trace_options *able_to)
{
	g_autoptr(GPtrArray) engines = engine_list();
	GString *names = g_string_new(NULL);

	for (unsigned int i = 0; i < engines->len; i++) {
		const struct engine_ops *engine = engines->pdata[i];

		if (!missing_ability(engine, able_to))
			g_string_append_printf(names, "%s%s", names->len ? ", " : "", engine->name);
	}
	return g_string_free(names, false);
}

struct nrm_error *engine_check(const struct engine_ops *engine, const struct trace_options *options)
{
	const char *missing = missing_ability(engine, options);
	g_autofree char *able = NULL;

	if (!missing)
		return engine->probe(options);
	able = names_of_engines(options);
	return nrm_error_coded(ENOTSUP, "the %s engine cannot %s; %s%s", engine->name, missing,
			       *able ? "use another engine: " : "leave that option out", able);
}

static struct nrm_error *choose_named(const GPtrArray *engines, const char *name,
				      const struct trace_options *options, bool launching,
				      const struct engine_ops **ret)
{
	g_autofree char *able = NULL;

	/* The driver has an engine for instructions and one for samples, under one name. */
	*ret = NULL;
	for (unsigned int i = 0; i < engines->len; i++) {
		const struct engine_ops *engine = engines->pdata[i];

		if (!strcmp(engine->name, name) && (!*ret || does_kind(engine, options)))
			*ret = engine;
	}
	if (*ret && (*ret)->wrap_command && !launching)
		return nrm_error_coded(
			ENOTSUP,
			"the %s engine cannot attach to a running process; start the program with 'swtrace run -- COMMAND'",
			name);
	if (*ret)
		return engine_check(*ret, options);
	able = names_of_engines(options);
	return nrm_error_coded(EINVAL, "there is no engine named '%s'; choose from auto, %s", name,
			       able);
}

/* Kernel tracers step, so for user code alone they come after the rest. */
static int kernel_tracers_last(const void *a, const void *b)
{
	return (int)((*(const struct engine_ops *const *)a)->capabilities & NRM_CAP_KERNEL) -
	       (int)((*(const struct engine_ops *const *)b)->capabilities & NRM_CAP_KERNEL);
}

struct nrm_error *engine_choose(const char *name, const struct trace_options *options,
				bool launching, const struct engine_ops **ret)
{
	g_autoptr(GPtrArray) engines = engine_list();
	g_autoptr(GString) reasons = g_string_new(NULL);

	if (!engine_is_automatic(name))
		return choose_named(engines, name, options, launching, ret);
	if (options->user_only)
		g_ptr_array_sort(engines, kernel_tracers_last);
	for (unsigned int i = 0; i < engines->len; i++) {
		const struct engine_ops *engine = engines->pdata[i];
		struct nrm_error *error;

		if (missing_ability(engine, options) || (engine->wrap_command && !launching))
			continue;
		/* A program may behave otherwise in a virtual machine, so its user must ask. */
		if ((engine->features & ENGINE_MACHINE) && !options->with_kernel)
			error = nrm_error_new(
				"it runs the program in a virtual machine; to allow that, add --engine %s",
				engine->name);
		else
			error = engine->probe(options);
		if (!error) {
			*ret = engine;
			return NULL;
		}
		g_string_append_printf(reasons, "\n  %s: %s", engine->name,
				       nrm_error_message(error));
		nrm_error_free(error);
	}
	if (!reasons->len)
		return nrm_error_coded(ENOTSUP, "no engine supports these options together; "
						"swtrace(1) lists what each engine can do");
	return nrm_error_coded(ENOTSUP, "no engine can do this here:%s", reasons->str);
}

unsigned int engine_recorded_capabilities(const struct engine_ops *engine,
					  const struct trace_options *options)
{
	bool waits = options->sampling && options->sampling->thread_time;

	return engine->capabilities &
	       ~((waits ? 0U : NRM_CAP_WAITS) | (options->no_data ? NRM_CAP_DATA : 0U) |
		 (options->registers ? 0U : NRM_CAP_REGISTERS) |
		 (options->values ? 0U : NRM_CAP_VALUES) |
		 (options->user_only ? NRM_CAP_KERNEL : 0U));
}
