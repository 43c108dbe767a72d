// SPDX-License-Identifier: MIT
/* Where each task's pages lie in physical memory, from its NRM_EVENT_PAGE events. */
#include <stdlib.h>

#include "libnrm/error.h"
#include "libnrm/intern.h"

#define PAGE_BYTES 4096
/* A larger size is damage, and would take for ever. */
#define LARGEST_PAGE (UINT64_C(1) << 30)
#define RECENT_PAGES 256

struct page_key {
	uint64_t task, page;
};

struct nrm_pages {
	struct nrm_intern ids;
	struct nrm_bytes frames; /* By id less 1: the page's physical address. */
	struct recent_page {
		struct page_key key;
		uint32_t id;
	} recent[RECENT_PAGES];
	/* They are whole up to this position, for this thread or, with a tid of 0, for all. */
	uint64_t position;
	int32_t tid;
	bool has_position;
};

struct nrm_pages *nrm_pages_new(void)
{
	return calloc(1, sizeof(struct nrm_pages));
}

static void clear(struct nrm_pages *pages)
{
	nrm_intern_free(&pages->ids);
	nrm_bytes_free(&pages->frames);
	*pages = (struct nrm_pages){ 0 };
}

void nrm_pages_free(struct nrm_pages *pages)
{
	if (pages)
		clear(pages);
	free(pages);
}

struct nrm_error *nrm_pages_apply(struct nrm_pages *pages, const struct nrm_event *event)
{
	if (event->kind != NRM_EVENT_PAGE || event->page.size > LARGEST_PAGE)
		return NULL;
	pages->position = event->position;
	for (uint64_t offset = 0; offset < event->page.size; offset += PAGE_BYTES) {
		const struct page_key key = { event->task->id,
					      (event->page.address + offset) / PAGE_BYTES };
		uint32_t *id = nrm_intern(&pages->ids, &key, sizeof(key));

		if (!id || (!*id && !nrm_bytes_reserve(&pages->frames, sizeof(uint64_t))))
			return nrm_error_no_memory();
		if (!*id) {
			pages->frames.size += sizeof(uint64_t);
			*id = NRM_ITEM_COUNT(pages->frames, uint64_t);
		}
		NRM_ITEMS(pages->frames, uint64_t)[*id - 1] = event->page.physical + offset;
	}
	return NULL;
}

static struct nrm_error *read_before(struct nrm_pages *pages, struct nrm_cursor *cursor,
				     struct nrm_selection selection)
{
	const struct nrm_event *event;
	uint64_t start;

	NRM_TRY(nrm_cursor_next(cursor, &event));
	start = event ? event->position : 0;
	if (!pages->has_position || pages->tid != selection.tid || selection.task_count ||
	    pages->position > start)
		clear(pages);
	/* An event belongs with the instruction before it, so one more is read. */
	selection = (struct nrm_selection){ .tid = selection.tid,
					    .task_count = selection.task_count,
					    .tasks = selection.tasks,
					    .skip = pages->position ? pages->position - 1 : 0 };
	selection.count = start - selection.skip;
	if (selection.count) {
		NRM_TRY(nrm_cursor_select(cursor, &selection));
		for (;;) {
			NRM_TRY(nrm_cursor_next(cursor, &event));
			if (!event)
				break;
			NRM_TRY(nrm_pages_apply(pages, event));
		}
	}
	pages->position = start;
	pages->tid = selection.tid;
	pages->has_position = !selection.task_count;
	return NULL;
}

struct nrm_error *nrm_pages_seek(struct nrm_pages *pages, const struct nrm_trace *trace,
				 const struct nrm_selection *selection)
{
	struct nrm_cursor *cursor;
	struct nrm_error *error;

	NRM_TRY(nrm_cursor_open(trace, selection, &cursor));
	error = read_before(pages, cursor, selection ? *selection : (struct nrm_selection){ 0 });
	nrm_cursor_close(cursor);
	return error;
}

bool nrm_pages_find(struct nrm_pages *pages, const struct nrm_task *task, uint64_t address,
		    uint64_t *ret)
{
	const struct page_key key = { task->id, address / PAGE_BYTES };
	struct recent_page *recent = &pages->recent[key.page % RECENT_PAGES];

	if (!recent->id || recent->key.task != key.task || recent->key.page != key.page)
		*recent = (struct recent_page){ key,
						nrm_intern_find(&pages->ids, &key, sizeof(key)) };
	if (recent->id)
		*ret = NRM_ITEMS(pages->frames, uint64_t)[recent->id - 1] + address % PAGE_BYTES;
	return recent->id;
}
