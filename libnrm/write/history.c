// SPDX-License-Identifier: MIT
#include "libnrm/write/history.h"

#include <stdlib.h>

#define SEARCHED_EVENTS 1024
/* Past this, what a server does for each of its clients is forgotten. */
#define MOST_EVENTS 65536

static void forget(struct nrm_history *history, struct nrm_event *event)
{
	free((void *)event->text);
	*event = (struct nrm_event){ 0 };
	history->holes++;
}

static bool is_mapping(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_MAP || event->kind == NRM_EVENT_UNMAP;
}

static bool is_change(const struct nrm_event *event, enum nrm_task_change what)
{
	return event->kind == NRM_EVENT_TASK && event->change.what == what;
}

/* The search stops at a fork, because the child has what was mapped then. */
static void forget_covered(struct nrm_history *history, const struct nrm_event *newer)
{
	struct nrm_event *events = NRM_ITEMS(history->events, struct nrm_event);
	size_t count = NRM_ITEM_COUNT(history->events, struct nrm_event);

	for (size_t i = count; i-- && count - i <= SEARCHED_EVENTS;) {
		if (is_change(&events[i], NRM_TASK_FORK))
			return;
		if (is_mapping(&events[i]) && events[i].map.start >= newer->map.start &&
		    events[i].map.end <= newer->map.end)
			forget(history, &events[i]);
	}
}

/* Only the last name counts, and the last place where recording resumed. */
static void forget_alike(struct nrm_history *history, enum nrm_task_change what)
{
	struct nrm_event *events = NRM_ITEMS(history->events, struct nrm_event);
	size_t count = NRM_ITEM_COUNT(history->events, struct nrm_event);

	for (size_t i = count; i-- && count - i <= SEARCHED_EVENTS;)
		if (is_change(&events[i], what))
			forget(history, &events[i]);
}

static bool is_routine(const struct nrm_event *event)
{
	return is_mapping(event) ? !*event->text : event->kind == NRM_EVENT_TASK;
}

static bool note_page(struct nrm_history *history, size_t index)
{
	struct nrm_event *events = NRM_ITEMS(history->events, struct nrm_event);
	uint32_t *number =
		nrm_intern(&history->pages, &events[index].page.address, sizeof(uint64_t));

	if (number && *number)
		forget(history, &events[*number - 1]);
	if (number)
		*number = index + 1;
	return number;
}

static bool is_crowded(const struct nrm_history *history)
{
	return NRM_ITEM_COUNT(history->events, struct nrm_event) - history->holes -
		       history->pages.used >
	       MOST_EVENTS;
}

static bool close_holes(struct nrm_history *history)
{
	struct nrm_event *events = NRM_ITEMS(history->events, struct nrm_event);
	size_t count = NRM_ITEM_COUNT(history->events, struct nrm_event), kept = 0;
	bool crowded = is_crowded(history), sound = true;

	nrm_intern_free(&history->pages);
	history->pages = (struct nrm_intern){ 0 };
	for (size_t i = 0; i < count; i++) {
		/* The first events are the program's start and its own files. */
		if (crowded && i > SEARCHED_EVENTS && i < count - SEARCHED_EVENTS &&
		    events[i].kind != NRM_EVENT_PAGE &&
		    (is_routine(&events[i]) || kept > MOST_EVENTS / 2))
			forget(history, &events[i]);
		if (!events[i].kind)
			continue;
		events[kept++] = events[i];
		if (events[i].kind == NRM_EVENT_PAGE)
			sound &= note_page(history, kept - 1);
	}
	history->events.size = kept * sizeof(*events);
	history->holes = 0;
	return sound;
}

bool nrm_history_add(struct nrm_history *history, const struct nrm_event *event)
{
	struct nrm_event copy = *event;
	size_t count = NRM_ITEM_COUNT(history->events, struct nrm_event);

	if (!is_mapping(event) && event->kind != NRM_EVENT_TASK && event->kind != NRM_EVENT_PAGE)
		return true;
	if (is_mapping(event))
		forget_covered(history, event);
	else if (is_change(event, NRM_TASK_NAME) || is_change(event, NRM_TASK_STACK))
		forget_alike(history, event->change.what);
	copy.text = nrm_bytes_reserve(&history->events, sizeof(copy)) ? strdup(event->text ?: "")
								      : NULL;
	if (!copy.text)
		return false;
	nrm_bytes_append(&history->events, &copy, sizeof(copy));
	if (event->kind == NRM_EVENT_PAGE && !note_page(history, count))
		return false;
	return (history->holes * 2 <= count && !is_crowded(history)) || close_holes(history);
}

void nrm_history_free(struct nrm_history *history)
{
	for (size_t i = 0; i < NRM_ITEM_COUNT(history->events, struct nrm_event); i++)
		free((void *)NRM_ITEMS(history->events, struct nrm_event)[i].text);
	nrm_bytes_free(&history->events);
	nrm_intern_free(&history->pages);
}
