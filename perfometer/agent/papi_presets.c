// SPDX-License-Identifier: MIT
#include "perfometer/agent/papi_presets.h"

#include <math.h>

#ifdef HAVE_PAPI
#include <papi.h>

struct thread_set {
	int set;
	long long last[PAPI_PRESETS_MAX];
};

static GArray *sets;

static void stop_counting(void)
{
	for (unsigned int i = 0; sets && i < sets->len; i++) {
		struct thread_set *thread = &g_array_index(sets, struct thread_set, i);

		PAPI_stop(thread->set, thread->last);
		PAPI_cleanup_eventset(thread->set);
		PAPI_destroy_eventset(&thread->set);
	}
	if (sets)
		g_array_set_size(sets, 0);
}

static struct nrm_error *check(int result, const char *doing)
{
	if (result == PAPI_OK)
		return NULL;
	return nrm_error_new("PAPI cannot %s: %s; papi_avail and papi_component_avail show what "
			     "this host offers",
			     doing, PAPI_strerror(result));
}

/* Only when a preset is first wanted, since it takes time and memory. */
static struct nrm_error *start_library(void)
{
	int version = sets ? (int)PAPI_VER_CURRENT : PAPI_library_init(PAPI_VER_CURRENT);

	if (version != PAPI_VER_CURRENT)
		return check(version < 0 ? version : PAPI_EINVAL, "start");
	if (!sets)
		sets = g_array_new(false, true, sizeof(struct thread_set));
	return NULL;
}

static struct nrm_error *count_thread(pid_t tid, const char *const *names, unsigned int count)
{
	struct thread_set thread = { .set = PAPI_NULL };
	PAPI_option_t option = { 0 };

	NRM_TRY(check(PAPI_create_eventset(&thread.set), "make an event set"));
	g_array_append_val(sets, thread);
	option.inherit.eventset = thread.set;
	option.inherit.inherit = PAPI_INHERIT_ALL;
	NRM_TRY(check(PAPI_assign_eventset_component(thread.set, 0),
		      "use the processor's counters"));
	NRM_TRY(check(PAPI_set_opt(PAPI_INHERIT, &option), "follow new threads"));
	NRM_TRY(check(PAPI_attach(thread.set, tid), "attach to the program"));
	for (unsigned int i = 0; i < count; i++)
		NRM_TRY(check(PAPI_add_named_event(thread.set, names[i]), "add the event"));
	return check(PAPI_start(thread.set), "start counting");
}

struct nrm_error *papi_presets_count(const char *const *names, unsigned int count,
				     const GArray *threads)
{
	struct nrm_error *error = NULL;

	stop_counting();
	if (!count)
		return NULL;
	NRM_TRY(start_library());
	for (unsigned int i = 0; i < count; i++)
		NRM_TRY(check(PAPI_query_named_event(names[i]), "count it on this processor"));
	for (unsigned int i = 0; i < threads->len && !error; i++)
		error = count_thread(g_array_index(threads, pid_t, i), names, count);
	if (error)
		stop_counting();
	return error;
}

void papi_presets_take(double events[PAPI_PRESETS_MAX])
{
	for (int event = 0; event < PAPI_PRESETS_MAX; event++)
		events[event] = sets && sets->len ? 0 : NAN;
	for (unsigned int i = 0; sets && i < sets->len; i++) {
		struct thread_set *thread = &g_array_index(sets, struct thread_set, i);
		long long now[PAPI_PRESETS_MAX] = { 0 };
		bool read = PAPI_read(thread->set, now) == PAPI_OK;

		for (int event = 0; event < PAPI_PRESETS_MAX; event++) {
			events[event] += read ? (double)(now[event] - thread->last[event]) : NAN;
			if (read)
				thread->last[event] = now[event];
		}
	}
}

#else

struct nrm_error *papi_presets_count(const char *const *names G_GNUC_UNUSED, unsigned int count,
				     const GArray *threads G_GNUC_UNUSED)
{
	if (!count)
		return NULL;
	return nrm_error_new(
		"swtrace was built without PAPI; install libpapi-dev and build it again");
}

void papi_presets_take(double events[PAPI_PRESETS_MAX])
{
	for (int event = 0; event < PAPI_PRESETS_MAX; event++)
		events[event] = NAN;
}

#endif
