// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/functions.h"

#include <string.h>

#include "post/io/numbers.h"

#define MOST_SUGGESTIONS 5

struct summing {
	const struct tree *tree;
	struct tally rows;
};

static struct function_row *function_row(struct summing *summing, const struct tree_node *node)
{
	return TALLY_AT(&summing->rows, struct function_row, .function = node->function);
}

static bool enter_function(void *context, const struct tree_node *node,
			   G_GNUC_UNUSED unsigned int depth)
{
	struct function_row *row = function_row(context, node);

	row->self += node->self;
	row->calls += node->calls;
	if (!row->open++) {
		row->total += node->total;
		row->waiting += node->waiting;
	}
	return true;
}

static void leave_function(void *context, const struct tree_node *node)
{
	function_row(context, node)->open--;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function_row *a = left, *b = right;

	return order_of(b->self, a->self) ?: order_of(b->total, a->total);
}

GArray *profile_functions(const struct profile *profile)
{
	struct summing summing = { &profile->tree, TALLY_NEW(struct function_row, self) };

	tree_walk(&profile->tree,
		  &(struct tree_visitor){ enter_function, leave_function, &summing });
	GArray *rows = tally_finish(&summing.rows);

	g_array_sort(rows, compare_functions);
	return rows;
}

static struct pair_row *pair_row(struct summing *summing, const struct tree_node *node)
{
	return TALLY_AT(&summing->rows, struct pair_row,
			.caller = tree_node(summing->tree, node->parent)->function,
			.callee = node->function);
}

static bool enter_pair(void *context, const struct tree_node *node,
		       G_GNUC_UNUSED unsigned int depth)
{
	struct pair_row *row = pair_row(context, node);

	row->calls += node->calls;
	if (!row->open++)
		row->total += node->total;
	return true;
}

static void leave_pair(void *context, const struct tree_node *node)
{
	pair_row(context, node)->open--;
}

static int compare_pairs(const void *left, const void *right)
{
	const struct pair_row *a = left, *b = right;

	return order_of(b->total, a->total);
}

GArray *profile_pairs(const struct profile *profile)
{
	struct summing summing = { &profile->tree, TALLY_NEW(struct pair_row, total) };

	tree_walk(&profile->tree, &(struct tree_visitor){ enter_pair, leave_pair, &summing });
	GArray *rows = tally_finish(&summing.rows);

	g_array_sort(rows, compare_pairs);
	return rows;
}

struct nrm_error *profile_find(const struct profile *profile, const char *name, GPtrArray **ret)
{
	g_autoptr(GArray) rows = profile_functions(profile);
	g_autoptr(GPtrArray) found = g_ptr_array_new();
	g_autoptr(GString) similar = g_string_new("");
	unsigned int suggestions = 0;

	for (unsigned int i = 0; i < rows->len; i++) {
		const struct nrm_function *function = replay_function(
			profile->replay, g_array_index(rows, struct function_row, i).function);

		if (function_is_named(function, name))
			g_ptr_array_add(found, (void *)function);
		else if (strcasestr(function->name, name) && suggestions++ < MOST_SUGGESTIONS)
			g_string_append_printf(similar, "%s'%s'", similar->len ? ", " : "try ",
					       function->bare_name);
	}
	if (!found->len)
		return nrm_error_new("no function named '%s' has any weight in %s; %s", name,
				     profile->replay->path,
				     similar->len ? similar->str : "-functions lists the names");
	*ret = g_steal_pointer(&found);
	return NULL;
}
