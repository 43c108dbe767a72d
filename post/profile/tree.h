/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A weighted tree of functions. */
#ifndef POST_PROFILE_TREE_H
#define POST_PROFILE_TREE_H

#include <stdbool.h>

#include "post/profile/tally.h"

/* Node 0 is the root, which has no function. A parent has a lower index than its children. */
struct tree_node {
	uint32_t parent;
	uint32_t function; /* For replay_function(). */
	uint32_t first_child; /* Children come heaviest first; 0 ends the list. */
	uint32_t next_sibling;
	uint64_t self;
	uint64_t total;
	uint64_t waiting; /* The part of the total in which the thread was not running. */
	uint64_t calls; /* In instruction traces. */
};

struct tree {
	struct tally nodes;
};

void tree_init(struct tree *tree);
void tree_clear(struct tree *tree);

static inline struct tree_node *tree_node(const struct tree *tree, uint32_t index)
{
	return &TALLY_ITEMS(tree->nodes, struct tree_node)[index];
}

static inline uint32_t tree_size(const struct tree *tree)
{
	return tree->nodes.items->len;
}

/* Adds the child when it is new. */
uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function);
/* Once every node has its own `self` and `waiting`: sums them upward and orders the children. */
void tree_finish(struct tree *tree);

/*
 * The bottom-up form of a finished tree: the root's children are the functions that ran, and a
 * node's children are its callers. Nodes lighter than `least` are left out, and their weight
 * stays as the parent's `self`.
 */
void tree_invert(const struct tree *tree, uint64_t least, struct tree *ret);

/* `enter` says whether to go into the node's children; `leave`, which may be NULL, then follows. */
struct tree_visitor {
	bool (*enter)(void *context, const struct tree_node *node, unsigned int depth);
	void (*leave)(void *context, const struct tree_node *node);
	void *context;
};

/* Visits all but the root, whose children have depth 0. */
void tree_walk(const struct tree *tree, const struct tree_visitor *visitor);

#endif
