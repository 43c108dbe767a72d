/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/outlet.h"

#include <glib.h>
#include <string.h>

/* Less than this is coded at once, since waking a worker would take longer. */
#define SMALL_RECORDS (16 << 10)
#define MAX_WAITING_BUFFERS 4

struct outlet_workers {
	GThreadPool *pool;
	GMutex lock;
	GCond progress;
	unsigned int busy_outlets;
};

struct outlet {
	struct outlet_workers *workers;
	struct track *track;
	/* Under the workers' lock. Only the tracer sets `busy`, and only a worker clears it. */
	GQueue items;
	unsigned int buffers;
	gint busy;
};

struct item {
	enum {
		ITEM_WORK,
		ITEM_EVENT,
		ITEM_STEP
	} kind;
	union {
		struct {
			outlet_work_fn *work;
			void *context;
			bool large;
		};
		struct nrm_event event; /* Owns its text and data. */
		struct {
			struct nrm_step step; /* Owns its bytes and accesses. */
			uint64_t time;
		};
	};
};

static void write_item(struct track *track, struct item *item)
{
	switch (item->kind) {
	case ITEM_WORK:
		item->work(track, item->context);
		break;
	case ITEM_EVENT:
		track_event(track, &item->event);
		g_free((void *)item->event.text);
		g_free((void *)item->event.data);
		break;
	case ITEM_STEP:
		track_step(track, item->time, &item->step);
		g_free((void *)item->step.bytes);
		g_free((void *)item->step.accesses);
		break;
	}
}

static void work(void *data, void *context)
{
	struct outlet_workers *workers = context;
	struct outlet *outlet = data;
	struct item *item;

	g_mutex_lock(&workers->lock);
	while ((item = g_queue_pop_head(&outlet->items))) {
		g_mutex_unlock(&workers->lock);
		write_item(outlet->track, item);
		g_mutex_lock(&workers->lock);
		if (item->kind == ITEM_WORK && item->large) {
			outlet->buffers--;
			g_cond_broadcast(&workers->progress);
		}
		g_free(item);
	}
	g_atomic_int_set(&outlet->busy, false);
	workers->busy_outlets--;
	g_cond_broadcast(&workers->progress);
	g_mutex_unlock(&workers->lock);
}

struct outlet_workers *outlet_workers_new(void)
{
	struct outlet_workers *workers = g_new0(struct outlet_workers, 1);

	g_mutex_init(&workers->lock);
	g_cond_init(&workers->progress);
	/* Exclusive, so that its threads start now, in the collector and not in the holder. */
	workers->pool = g_thread_pool_new(work, workers, (int)g_get_num_processors(), TRUE, NULL);
	return workers;
}

void outlet_workers_wait(struct outlet_workers *workers)
{
	g_mutex_lock(&workers->lock);
	while (workers->busy_outlets)
		g_cond_wait(&workers->progress, &workers->lock);
	g_mutex_unlock(&workers->lock);
}

void outlet_workers_free(struct outlet_workers *workers)
{
	g_thread_pool_free(workers->pool, FALSE, TRUE);
	g_cond_clear(&workers->progress);
	g_mutex_clear(&workers->lock);
	g_free(workers);
}

struct outlet *outlet_open(struct outlet_workers *workers, struct track *track)
{
	struct outlet *outlet = g_new0(struct outlet, 1);

	outlet->workers = workers;
	outlet->track = track;
	return outlet;
}

struct track *outlet_track(struct outlet *outlet)
{
	struct outlet_workers *workers = outlet->workers;

	g_mutex_lock(&workers->lock);
	while (g_atomic_int_get(&outlet->busy))
		g_cond_wait(&workers->progress, &workers->lock);
	g_mutex_unlock(&workers->lock);
	return outlet->track;
}

void outlet_close(struct outlet *outlet)
{
	track_close(outlet_track(outlet));
	g_free(outlet);
}

static void enqueue(struct outlet *outlet, const struct item *item)
{
	struct outlet_workers *workers = outlet->workers;

	g_mutex_lock(&workers->lock);
	g_queue_push_tail(&outlet->items, g_memdup2(item, sizeof(*item)));
	outlet->buffers += item->kind == ITEM_WORK && item->large;
	if (!g_atomic_int_get(&outlet->busy)) {
		g_atomic_int_set(&outlet->busy, true);
		workers->busy_outlets++;
		g_thread_pool_push(workers->pool, outlet, NULL);
	}
	while (outlet->buffers > MAX_WAITING_BUFFERS)
		g_cond_wait(&workers->progress, &workers->lock);
	g_mutex_unlock(&workers->lock);
}

void outlet_work(struct outlet *outlet, size_t size, outlet_work_fn *task, void *context)
{
	bool large = size >= SMALL_RECORDS;

	if (large || g_atomic_int_get(&outlet->busy))
		enqueue(outlet, &(struct item){ .kind = ITEM_WORK,
						.work = task,
						.context = context,
						.large = large });
	else
		task(outlet->track, context);
}

void outlet_event(struct outlet *outlet, const struct nrm_event *event)
{
	struct item item = { .kind = ITEM_EVENT, .event = *event };

	if (!outlet)
		return;
	item.event.time = nrm_now();
	item.event.text = g_strdup(event->text ? event->text : "");
	item.event.data = event->data ? g_memdup2(event->data, event->memory.size) : NULL;
	if (g_atomic_int_get(&outlet->busy))
		enqueue(outlet, &item);
	else
		write_item(outlet->track, &item);
}

void outlet_change(struct outlet *outlet, enum nrm_task_change what, uint64_t value,
		   const char *text)
{
	struct nrm_event event = { .kind = NRM_EVENT_TASK,
				   .text = text,
				   .change = { what, value } };

	outlet_event(outlet, &event);
}

void outlet_transition(struct outlet *outlet, enum nrm_transition_kind what, uint64_t number,
		       uint64_t address)
{
	struct nrm_event event = {
		.kind = NRM_EVENT_TRANSITION,
		.transition = { what, number, address },
	};

	outlet_event(outlet, &event);
}

void outlet_gap(struct outlet *outlet, enum nrm_gap_reason reason, const char *text)
{
	struct nrm_event event = { .kind = NRM_EVENT_GAP, .text = text, .gap.reason = reason };

	outlet_event(outlet, &event);
}

void outlet_step(struct outlet *outlet, const struct nrm_step *step)
{
	struct item item = { .kind = ITEM_STEP, .step = *step, .time = nrm_now() };

	if (!g_atomic_int_get(&outlet->busy)) {
		track_step(outlet->track, item.time, step);
		return;
	}
	item.step.bytes = g_memdup2(step->bytes, step->length);
	item.step.accesses =
		g_memdup2(step->accesses, step->access_count * sizeof(*step->accesses));
	enqueue(outlet, &item);
}
