// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/tprof_section.h"

#include <inttypes.h>
#include <math.h>

#include "post/code/disasm.h"
#include "post/code/source.h"
#include "post/io/text.h"

#define RULE "   ================================\n"

enum level {
	PROCESS = '1',
	THREAD,
	MODULE,
	SYMBOL,
	OFFSET
};

static const struct {
	const char *title, *label;
} level_names[] = {
	{ "Process", "PID" }, { "Thread", "TID" }, { "Module", "MOD" },
	{ "Symbol", "SYM" },  { "Offset", "OFF" },
};

/* A tree whose nodes hold the id of a row's name in place of a function. */
struct section {
	struct output *out;
	const struct profile *profile;
	const struct tprof_style *style;
	const char *levels;
	struct disasm *disasm;
	GHashTable *name_ids;
	GPtrArray *names;
	int width;
};

bool tprof_levels_valid(const char *levels)
{
	for (const char *level = levels; *level; level++)
		if (*level < PROCESS || *level > OFFSET || strchr(level + 1, *level))
			return false;
	return *levels;
}

char *tprof_section_name(const char *levels)
{
	GString *name = g_string_new("");

	for (; *levels; levels++)
		g_string_append_printf(name, "%s%s", name->len ? "_" : "",
				       level_names[*levels - PROCESS].title);
	return g_string_free(name, false);
}

uint64_t tprof_ticks(const struct profile *profile, uint64_t weight)
{
	if (profile->unit == PROFILE_INSTRUCTIONS || !profile->total)
		return weight;
	return llround((double)weight / (double)profile->total * (double)profile->samples);
}

static char *process_name(const struct section *section, const struct nrm_task *task, uint32_t cpu)
{
	GString *name = g_string_new(task->pid ? task->process_name : "SystemProcess");

	if (!section->style->without_pids)
		g_string_append_printf(name, "_%04x", task->pid);
	if (section->style->with_cpus)
		g_string_append_printf(name, "_cpu%u", cpu);
	return g_string_free(name, false);
}

static char *offset_name(const struct section *section, const struct nrm_function *function,
			 uint64_t address)
{
	const uint8_t *code = NULL;
	size_t size = 0;

	if (section->disasm)
		code = source_code(replay_sources(section->profile->replay), function->module,
				   address, &size);
	return g_strdup_printf("0x%" PRIx64 "%s%s", address - function->start, code ? "  " : "",
			       code ? disasm_bytes(section->disasm, code, size, address, NULL)
				    : "");
}

static char *row_name(const struct section *section, const struct profile_stack *stack, char level)
{
	const struct profile *profile = section->profile;
	const struct nrm_task *task = nrm_trace_task(profile->replay->trace, stack->task);
	const struct nrm_function *function =
		replay_function(profile->replay, tree_node(&profile->tree, stack->node)->function);

	switch (level) {
	case PROCESS:
		return process_name(section, task, stack->cpu);
	case THREAD:
		return section->style->without_tids
			       ? g_strdup_printf("tid_%s", task->thread_name)
			       : g_strdup_printf("tid_%s_%04x", task->thread_name, task->tid);
	case MODULE:
		return g_strdup(function->module && function->module->kind == NRM_MODULE_KERNEL
					? "vmlinux"
					: function->module_path);
	case SYMBOL:
		return g_strdup(function->name);
	default:
		return offset_name(section, function, stack->address);
	}
}

static uint32_t name_id(struct section *section, char *owned)
{
	uint32_t id = GPOINTER_TO_UINT(
		g_hash_table_lookup(section->name_ids, text_make_printable(owned)));

	if (id) {
		g_free(owned);
		return id;
	}
	g_ptr_array_add(section->names, owned);
	g_hash_table_insert(section->name_ids, owned, GUINT_TO_POINTER(section->names->len));
	return section->names->len;
}

static bool print_row(void *context, const struct tree_node *node, unsigned int depth)
{
	const struct section *section = context;

	if (node->total < section->style->least)
		return false;
	if (!depth && node->first_child)
		output_char(section->out, '\n');
	output_printf(section->out, "   %*s%s  %*" PRIu64 " %5.2f    %*s%s\n", (int)depth, "",
		      level_names[section->levels[depth] - PROCESS].label, section->width,
		      tprof_ticks(section->profile, node->total),
		      profile_percent(section->profile, node->total), (int)depth, "",
		      (char *)section->names->pdata[node->function - 1]);
	return true;
}

void tprof_section(struct output *out, const struct profile *profile, const char *levels,
		   const struct tprof_style *style)
{
	g_autoptr(GHashTable) name_ids = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *title = tprof_section_name(levels);
	struct section section = {
		out,
		profile,
		style,
		levels,
		style->disassemble ? disasm_new(profile->replay->info->arch) : NULL,
		name_ids,
		names,
		snprintf(NULL, 0, "%" PRIu64, tprof_ticks(profile, profile->total)),
	};
	struct tree rows;

	tree_init(&rows);
	for (unsigned int i = 0; i < profile->stacks.items->len; i++) {
		const struct profile_stack *stack =
			&TALLY_ITEMS(profile->stacks, struct profile_stack)[i];
		uint32_t row = 0;

		for (const char *level = levels; *level; level++)
			row = tree_child(&rows, row,
					 name_id(&section, row_name(&section, stack, *level)));
		tree_node(&rows, row)->self += stack->weight;
	}
	tree_finish(&rows);
	output_printf(out, "\n" RULE "    )) %s\n" RULE "\n   LAB  %*s   %%%%%%     NAMES\n%s",
		      title, section.width, "TKS", levels[1] ? "" : "\n");
	tree_walk(&rows, &(struct tree_visitor){ print_row, NULL, &section });
	tree_clear(&rows);
	disasm_free(section.disasm);
}
