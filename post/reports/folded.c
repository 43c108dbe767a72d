// SPDX-License-Identifier: GPL-3.0-or-later
/* -folded: a line a stack, for flame graph tools. */
#include <inttypes.h>

#include "post/profile/table.h"

struct folding {
	struct output *out;
	const struct profile *profile;
	uint64_t least;
	GString *stack;
	uint64_t nanoseconds; /* Printed so far, so that rounding errors do not add up. */
};

static uint64_t whole_units(struct folding *folding, uint64_t weight)
{
	uint64_t before = (folding->nanoseconds + 500) / 1000;

	if (folding->profile->unit != PROFILE_NANOSECONDS)
		return weight;
	folding->nanoseconds += weight;
	return (folding->nanoseconds + 500) / 1000 - before;
}

static bool enter(void *context, const struct tree_node *node, unsigned int depth)
{
	struct folding *folding = context;
	const struct tree *tree = &folding->profile->tree;
	uint64_t weight = node->self;

	if (node->total < folding->least)
		return false;
	if (depth)
		g_string_append_c(folding->stack, ';');
	size_t start = folding->stack->len;

	g_string_append(folding->stack,
			replay_function(folding->profile->replay, node->function)->bare_name);
	/* Rust has names such as [u8; 4]. */
	g_strdelimit(folding->stack->str + start, ";", ':');
	for (uint32_t child = node->first_child; child;
	     child = tree_node(tree, child)->next_sibling)
		if (tree_node(tree, child)->total < folding->least)
			weight += tree_node(tree, child)->total;
	weight = whole_units(folding, weight);
	if (weight)
		output_printf(folding->out, "%s %" PRIu64 "\n", folding->stack->str, weight);
	return true;
}

static void leave(void *context, G_GNUC_UNUSED const struct tree_node *node)
{
	GString *stack = ((struct folding *)context)->stack;
	const char *last = memrchr(stack->str, ';', stack->len);

	g_string_truncate(stack, last ? last - stack->str : 0);
}

static struct nrm_error *print_folded(struct report_job *job, const struct profile *profile)
{
	g_autoptr(GString) stack = g_string_new("");
	struct folding folding = { job->out, profile, profile_least(profile, 0), stack, 0 };

	tree_walk(&profile->tree, &(struct tree_visitor){ enter, leave, &folding });
	return NULL;
}

PROFILE_REPORT(folded_report, print_folded, PROFILE_INLINED, .name = "folded",
	       .help = "a line a stack, weighed in microseconds or instructions");
