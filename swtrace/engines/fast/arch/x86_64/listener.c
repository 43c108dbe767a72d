/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/arch/x86_64/listener.h"

#define LISTEN_NS 150000
/* A system call this soon after an answer does not end the listening. */
#define RECENT_NS 1000000
#define MOST_REST 64
/* Rounds of a thread's waiting loop, each some tens of nanoseconds. */
#define PATIENCE_UNHEARD 400
#define PATIENCE_HEARD 20000
#define TRANSLATED_AHEAD 6

static void set_patience(const struct visit *visit, uint64_t rounds)
{
	__atomic_store_n(&visit->buffer->slots->patience, rounds, __ATOMIC_RELEASE);
}

static void tell_all(const GQueue *visits, uint64_t patience)
{
	for (const GList *link = visits->head; link; link = link->next)
		set_patience(link->data, patience);
}

unsigned int listener_missed(struct listener *listener, GQueue *visits)
{
	if (listener->until)
		return 0;
	if (listener->rested++ < listener->rest)
		return TRANSLATED_AHEAD;
	listener->answers = listener->rested = 0;
	listener->until = UINT64_MAX; /* The time starts once the thread is resumed. */
	tell_all(visits, PATIENCE_UNHEARD);
	return 0;
}

void listener_welcome(struct listener *listener, struct visit *visit)
{
	if (listener->until && visit->since - listener->last_answer < RECENT_NS)
		listener->until = UINT64_MAX;
	set_patience(visit, listener->until ? PATIENCE_UNHEARD : 0);
}

static bool answer(struct visit *visit)
{
	struct slots *slots = visit->buffer->slots;
	struct fragment *fragment = NULL;
	struct request request = {
		.pc = slots->target,
		.sp = visit->sp,
		.flavour = visit->flavour,
		.indirect = slots->indirect,
	};

	set_patience(visit, PATIENCE_HEARD);
	slots->asking = false;
	if ((int64_t)slots->pointer < 0)
		fragment = cache_fragment(visit->cache, &request);
	if (fragment) {
		slots->indirect = false;
		__atomic_store_n(&slots->answer,
				 visit->cache->arena->origin + fragment->start + INDIRECT_ENTRY,
				 __ATOMIC_RELEASE);
	} else {
		set_patience(visit, 0);
	}
	return fragment;
}

bool listener_poll(struct listener *listener, GQueue *visits)
{
	unsigned int before = listener->answers;
	uint64_t now;

	if (!listener->until)
		return false;
	for (GList *link = visits->head; link; link = link->next) {
		struct visit *visit = link->data;

		if (__atomic_load_n(&visit->buffer->slots->asking, __ATOMIC_ACQUIRE))
			listener->answers += answer(visit);
	}
	now = nrm_now();
	if (listener->answers != before)
		listener->last_answer = now;
	if (listener->answers != before || listener->until == UINT64_MAX)
		listener->until = now + LISTEN_NS;
	if (now < listener->until)
		return true;
	listener->until = 0;
	listener->rest = listener->answers > 1 ? 0 : MIN(2 * listener->rest + 1, MOST_REST);
	tell_all(visits, 0);
	return false;
}
