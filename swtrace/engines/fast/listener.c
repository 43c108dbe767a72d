/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/listener.h"

#include "swtrace/engines/fast/fast.h"

#define LISTEN_NS 150000
#define MOST_REST 64
/* Rounds of a thread's waiting loop, each some tens of nanoseconds. */
#define PATIENCE_UNHEARD 400
#define PATIENCE_HEARD 5000
#define TRANSLATED_AHEAD 6

static void set_patience(const struct visit *visit, uint64_t rounds)
{
	__atomic_store_n(&visit->slots->patience, rounds, __ATOMIC_RELEASE);
}

void listener_forget(struct listener *listener, const struct visit *visit)
{
	for (unsigned int i = 0; i < listener->count; i++)
		if (listener->visits[i] == visit)
			listener->visits[i] = listener->visits[--listener->count];
	set_patience(visit, 0);
}

void listener_add(struct listener *listener, struct visit *visit)
{
	listener_forget(listener, visit);
	if (!listener->count && !listener->heard && listener->rested++ < listener->rest)
		return;
	if (listener->count == MAX_LISTENED)
		listener_forget(listener, listener->visits[0]);
	listener->visits[listener->count++] = visit;
	listener->until = 0;
	set_patience(visit, PATIENCE_UNHEARD);
}

void listener_acknowledge(struct visit *visit)
{
	set_patience(visit, PATIENCE_HEARD);
}

struct visit *listener_next(struct listener *listener)
{
	for (unsigned int i = 0; i < listener->count; i++) {
		struct visit *visit = listener->visits[i];

		if (!visit->evicted && __atomic_load_n(&visit->slots->request, __ATOMIC_ACQUIRE)) {
			listener->heard += !visit->slots->sleeping;
			return visit;
		}
	}
	return NULL;
}

bool listener_goes_on(struct listener *listener)
{
	uint64_t now;

	if (!listener->count)
		return false;
	now = nrm_now();
	if (!listener->until)
		listener->until = now + LISTEN_NS;
	if (now < listener->until)
		return true;
	while (listener->count)
		listener_forget(listener, listener->visits[0]);
	listener->rest = listener->heard ? 0 : MIN(2 * listener->rest + 1, MOST_REST);
	listener->heard = listener->rested = 0;
	return false;
}

unsigned int listener_fragments_ahead(const struct listener *listener)
{
	return listener->heard ? 0 : TRANSLATED_AHEAD;
}
