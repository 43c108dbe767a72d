// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/tree.h"

void tree_init(struct tree *tree)
{
	tree->nodes = TALLY_NEW(struct tree_node, first_child);
	tree_child(tree, 0, 0);
}

void tree_clear(struct tree *tree)
{
	tally_clear(&tree->nodes);
}

uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function)
{
	struct tree_node *child =
		TALLY_AT(&tree->nodes, struct tree_node, .parent = parent, .function = function);

	return child - tree_node(tree, 0);
}

static int lightest_first(const void *left, const void *right, void *tree)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	uint64_t a_total = tree_node(tree, a)->total, b_total = tree_node(tree, b)->total;

	if (a_total != b_total)
		return a_total < b_total ? -1 : 1;
	return (a < b) - (a > b);
}

static void link_children(struct tree *tree)
{
	g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t i = 1; i < tree_size(tree); i++)
		if (tree_node(tree, i)->total)
			g_array_append_val(order, i);
	g_array_sort_with_data(order, lightest_first, tree);
	for (uint32_t i = 0; i < order->len; i++) {
		uint32_t index = g_array_index(order, uint32_t, i);
		struct tree_node *parent = tree_node(tree, tree_node(tree, index)->parent);

		tree_node(tree, index)->next_sibling = parent->first_child;
		parent->first_child = index;
	}
}

void tree_finish(struct tree *tree)
{
	for (uint32_t i = tree_size(tree) - 1; i; i--) {
		struct tree_node *node = tree_node(tree, i),
				 *parent = tree_node(tree, node->parent);

		node->total += node->self;
		parent->total += node->total;
		parent->waiting += node->waiting;
	}
	link_children(tree);
}

/* A stack on its way from its innermost function outward. */
struct climber {
	uint32_t from; /* Its next node in the top-down tree. */
	uint32_t at; /* Its place in the bottom-up tree. */
	uint64_t weight;
	uint64_t waiting;
};

struct step {
	uint32_t at;
	uint32_t function;
	uint64_t weight;
};

static GArray *start_climbers(const struct tree *tree)
{
	GArray *climbers = g_array_new(false, false, sizeof(struct climber));

	for (uint32_t i = 1; i < tree_size(tree); i++) {
		const struct tree_node *node = tree_node(tree, i);
		struct climber climber = { i, 0, node->self, node->waiting };

		for (uint32_t child = node->first_child; child;
		     child = tree_node(tree, child)->next_sibling)
			climber.waiting -= tree_node(tree, child)->waiting;
		if (climber.weight)
			g_array_append_val(climbers, climber);
	}
	return climbers;
}

/* Moves each climber one caller out, or leaves its weight where it is. */
static void climb(const struct tree *tree, uint64_t least, GArray *climbers, struct tree *inverted)
{
	struct tally steps = TALLY_NEW(struct step, weight);
	struct climber *all = (void *)climbers->data;
	uint32_t going_on = 0;

	for (uint32_t i = 0; i < climbers->len; i++)
		TALLY_AT(&steps, struct step, all[i].at, tree_node(tree, all[i].from)->function, 0)
			->weight += all[i].weight;
	for (uint32_t i = 0; i < climbers->len; i++) {
		const struct tree_node *from = tree_node(tree, all[i].from);

		if (all[i].from &&
		    TALLY_AT(&steps, struct step, all[i].at, from->function, 0)->weight >= least) {
			all[i].at = tree_child(inverted, all[i].at, from->function);
			all[i].from = from->parent;
			all[going_on++] = all[i];
		} else {
			tree_node(inverted, all[i].at)->self += all[i].weight;
			tree_node(inverted, all[i].at)->waiting += all[i].waiting;
		}
	}
	g_array_set_size(climbers, going_on);
	tally_clear(&steps);
}

void tree_invert(const struct tree *tree, uint64_t least, struct tree *ret)
{
	g_autoptr(GArray) climbers = start_climbers(tree);

	tree_init(ret);
	while (climbers->len)
		climb(tree, least, climbers, ret);
	tree_finish(ret);
	tree_node(ret, 0)->total = tree_node(tree, 0)->total;
}

void tree_walk(const struct tree *tree, const struct tree_visitor *visitor)
{
	uint32_t index = tree_node(tree, 0)->first_child;
	unsigned int depth = 0;

	while (index) {
		const struct tree_node *node = tree_node(tree, index);
		bool entered = visitor->enter(visitor->context, node, depth);

		if (entered && node->first_child) {
			index = node->first_child;
			depth++;
			continue;
		}
		for (;; entered = true, depth--) {
			if (entered && visitor->leave)
				visitor->leave(visitor->context, node);
			index = node->next_sibling;
			if (index || !node->parent)
				break;
			node = tree_node(tree, node->parent);
		}
	}
}
