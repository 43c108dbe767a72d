/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Finds single calls in the call log, however short they are. */
#include "post/viewer/stays.h"

#define NO_MATCH UINT32_MAX

struct finder {
	const struct call_log *log;
	const struct call_search *search;
	struct stay *stays;
	GArray *matches; /* By node: the innermost matching one on its stack, NO_MATCH, or 0. */
};

struct match {
	uint64_t start;
	uint32_t node, thread;
	guint segment;
};

static const struct nrm_call_node *node_at(const struct finder *finder, uint32_t id)
{
	return nrm_replay_node(finder->log->view->replay->core, id);
}

static uint32_t innermost_match(struct finder *finder, uint32_t id)
{
	if (id && !*TABLE_AT(finder->matches, uint32_t, id)) {
		const struct nrm_call_node *node = node_at(finder, id);
		const uint32_t match = strcasestr(node->function->name, finder->search->words)
					       ? id
					       : innermost_match(finder, node->parent);

		*TABLE_AT(finder->matches, uint32_t, id) = match;
	}
	return id ? *TABLE_AT(finder->matches, uint32_t, id) : NO_MATCH;
}

static bool lies_under(const struct finder *finder, uint32_t id, uint32_t above)
{
	while (id > above)
		id = node_at(finder, id)->parent;
	return id == above;
}

/* An inlined call begins wherever its thread comes into it from outside. */
static bool begins_call(struct finder *finder, const struct stay *stay, const struct stay *before,
			uint32_t id)
{
	const struct nrm_task *task = finder->log->view->threads->pdata[stay->thread];
	const struct call_search *search = finder->search;

	if ((search->pid && search->pid != (uint64_t)task->pid) ||
	    (search->tid && search->tid != (uint64_t)task->tid))
		return false;

	const struct nrm_call_node *node = node_at(finder, id);

	if (stay->begins <= node->depth)
		return true;
	return node->function->flags & NRM_FUNCTION_INLINED && before &&
	       before->thread == stay->thread && !lies_under(finder, before->node, id);
}

static bool search_segment(struct finder *finder, guint index, struct match *ret)
{
	const struct segment *segment = segment_at(finder->log, index);
	const struct call_search *search = finder->search;
	uint64_t at = segment->from;

	if (segment->to <= search->from || segment->from >= search->to)
		return false;
	for (size_t k = 0, count = segment_unpack(segment, finder->stays);
	     k < count && at < search->to; at += finder->stays[k++].length) {
		const struct stay *stay = &finder->stays[k];
		const uint32_t id = innermost_match(finder, stay->node);

		if (id == NO_MATCH || at < search->from ||
		    !begins_call(finder, stay, k ? stay - 1 : NULL, id))
			continue;
		*ret = (struct match){ at, id, stay->thread, index };
		if (!search->backward)
			break;
	}
	return ret->node;
}

static uint64_t end_of(struct finder *finder, const struct match *match)
{
	const uint32_t depth = node_at(finder, match->node)->depth;
	uint64_t end = match->start;

	for (guint i = match->segment; i < finder->log->segments->len; i++) {
		const struct segment *segment = segment_at(finder->log, i);
		const size_t count = segment_unpack(segment, finder->stays);
		uint64_t at = segment->from;

		for (const struct stay *stay = finder->stays; stay < finder->stays + count;
		     at += stay++->length) {
			if (at < match->start || stay->thread != match->thread)
				continue;
			if (at > match->start &&
			    (stay->begins <= depth || !lies_under(finder, stay->node, match->node)))
				return end;
			end = at + stay->length;
		}
	}
	return end;
}

json_t *call_log_find(struct call_log *log, const struct call_search *search)
{
	g_autofree struct stay *stays = g_new(struct stay, SEGMENT_STAYS);
	g_autoptr(GArray) matches = TABLE_NEW(uint32_t);
	struct finder finder = { log, search, stays, matches };
	const guint count = log->segments->len;
	struct match match = { 0 };

	for (guint i = 0; i < count; i++)
		if (search_segment(&finder, search->backward ? count - 1 - i : i, &match))
			return json_pack("{s{sI sI si}}", "box", "start", json_count(match.start),
					 "end", json_count(end_of(&finder, &match)), "id",
					 catalog_function(&log->view->catalog,
							  node_at(&finder, match.node)->function));
	return json_object();
}

uint32_t call_log_node_before(struct call_log *log, uint32_t thread, uint64_t position)
{
	g_autofree struct stay *stays = g_new(struct stay, SEGMENT_STAYS);
	uint32_t node = 0;

	for (guint i = log->segments->len; !node && i--;) {
		const struct segment *segment = segment_at(log, i);
		const size_t count = segment->from < position ? segment_unpack(segment, stays) : 0;
		uint64_t at = segment->from;

		for (size_t k = 0; k < count && at < position; at += stays[k++].length)
			node = stays[k].thread == thread ? stays[k].node : node;
	}
	return node;
}
