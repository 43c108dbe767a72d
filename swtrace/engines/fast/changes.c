/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/changes.h"

#include "swtrace/engines/fast/residence.h"

/* A thread that asks or is in a system call finds its next fragment afresh. */
static void evict_running(struct residence *residence)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (const GList *link = residence->visits.head; link; link = link->next) {
		struct visit *visit = link->data;

		if (!visit->slots->request && !(visit->slots->status & STATUS(CALLING)))
			residence_evict(visit);
	}
	residence_await_evicted(residence);
	if (!residence->evicted)
		view_release_retired(residence->view);
}

void changes_apply(struct space *space, uint64_t start, uint64_t end, bool unseen)
{
	struct residence *residence = space->accelerated;

	if (!residence->view || residence->abandoned)
		return;
	if (view_invalidate(residence->view, start, end, unseen))
		evict_running(residence);
	for (const GList *link = residence->visits.head; space->tracer->options->function && link;
	     link = link->next) {
		struct slots *slots = ((struct visit *)link->data)->slots;

		if (start < slots->stack_end && slots->known_stack < end)
			slots->known_stack = 0;
	}
}

void changes_look_outside(struct fast *fast, bool look)
{
	if (!tampering_happened(fast->tampering, look))
		return;
	for (const GList *link = fast->residences.head; link; link = link->next) {
		const struct residence *residence = link->data;
		uint64_t start, end;

		while (residence->view && !residence->abandoned &&
		       view_find_changed(residence->view, &start, &end))
			changes_apply(residence->space, start, end, true);
	}
}
