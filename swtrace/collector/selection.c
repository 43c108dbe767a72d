// SPDX-License-Identifier: MIT
/* Which processes are chosen, and attaching and releasing them. */
#include "swtrace/collector/collector.h"
#include "swtrace/system/pids.h"

/* A range that holds more is a slip, and tracing it would bring the machine to a crawl. */
#define MAX_RANGE_PROCESSES 256

static struct selected *selected_at(const struct collector *collector, unsigned int i)
{
	return &g_array_index(collector->selection, struct selected, i);
}

unsigned int selection_prune(struct collector *collector)
{
	for (unsigned int i = collector->selection->len; i-- > 0;)
		if (!process_lives(&selected_at(collector, i)->process))
			g_array_remove_index(collector->selection, i);
	return collector->selection->len;
}

static struct selected *find_selected(const struct collector *collector, pid_t pid)
{
	for (unsigned int i = 0; i < collector->selection->len; i++)
		if (selected_at(collector, i)->process.pid == pid)
			return selected_at(collector, i);
	return NULL;
}

static void remember(struct collector *collector, const struct process_id *process, pid_t requester)
{
	struct selected entry = { .process = *process };
	struct selected *known = find_selected(collector, process->pid);

	if (requester)
		nrm_error_free(process_find(requester, &entry.bracket));
	if (known)
		*known = entry;
	else
		g_array_append_val(collector->selection, entry);
}

static struct nrm_error *get_ready(struct collector *collector)
{
	if (!collector->armed)
		return nrm_error_coded(
			WRONG_STATE,
			"nothing is enabled; arm instruction tracing with "
			"'swtrace it_install', or sampling with 'swtrace enable tprof'");
	NRM_TRY(collector_begin(collector));
	if (collector_is_done(collector))
		return nrm_error_coded(BUFFER_FULL,
				       "the trace is full or has its count; save it with "
				       "it_teardown or 'swtrace get FILE'");
	return NULL;
}

static struct nrm_error *attach(struct collector *collector, pid_t pid, enum attach_mode mode)
{
	struct nrm_error *error = collector->ops->attach(collector->engine, pid, mode);

	/* Sampling has permissions of its own, which its engine explains. */
	if (error)
		return collector->settings.samples ? error : process_explain_refusal(pid, error);
	collector->on = true;
	return NULL;
}

static struct nrm_error *find_target(pid_t pid, struct process_id *ret)
{
	NRM_TRY(process_find(pid, ret));
	if (ret->pid == getpid())
		return nrm_error_coded(EINVAL, "pid %d is the collector itself; choose another",
				       pid);
	return NULL;
}

/* All of them or, after an error, none that was not traced before. */
static struct nrm_error *attach_each(struct collector *collector,
				     const struct process_id *processes, unsigned int count)
{
	bool was_on = collector->on;

	for (unsigned int i = 0; i < count; i++) {
		struct nrm_error *error = attach(collector, processes[i].pid, ATTACH_NOW);

		if (!error)
			continue;
		while (i-- > 0)
			if (!was_on || !find_selected(collector, processes[i].pid))
				collector_fail(collector, collector->ops->detach(collector->engine,
										 processes[i].pid));
		collector->on = was_on;
		return error;
	}
	return NULL;
}

struct nrm_error *selection_add(struct collector *collector, const pid_t *pids, unsigned int count,
				bool on, pid_t requester)
{
	g_autofree struct process_id *processes = g_new0(struct process_id, count);

	selection_prune(collector);
	for (unsigned int i = 0; i < count; i++)
		NRM_TRY(find_target(pids[i], &processes[i]));
	if (on) {
		NRM_TRY(get_ready(collector));
		NRM_TRY(attach_each(collector, processes, count));
	}
	for (unsigned int i = 0; i < count; i++)
		remember(collector, &processes[i], requester);
	return NULL;
}

/* Consumes the error, and says whether there was none. */
static bool succeeded(struct nrm_error *error)
{
	nrm_error_free(error);
	return !error;
}

/* For one of several, whose refusal is only a notice. The last is kept in *refusal. */
static bool try_attach(struct collector *collector, pid_t pid, struct nrm_error **refusal)
{
	struct nrm_error *error = attach(collector, pid, ATTACH_NOW);

	if (!error)
		return true;
	recording_notice(collector->recording, "%s", nrm_error_message(error));
	nrm_error_free(*refusal);
	*refusal = error;
	return false;
}

struct nrm_error *selection_add_range(struct collector *collector, uint64_t first, uint64_t last,
				      bool on, pid_t requester)
{
	g_autoptr(GArray) pids = pids_of_processes();
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct process_id));
	struct nrm_error *refusal = NULL;
	unsigned int added = 0;

	for (unsigned int i = 0; i < pids->len; i++) {
		uint64_t pid = g_array_index(pids, pid_t, i);
		struct process_id process;

		if (first <= pid && pid <= last && succeeded(find_target(pid, &process)))
			g_array_append_val(found, process);
	}
	if (!found->len || found->len > MAX_RANGE_PROCESSES)
		return nrm_error_coded(EINVAL,
				       "that range of pids holds %u processes; choose one with "
				       "1 to %d",
				       found->len, MAX_RANGE_PROCESSES);
	selection_prune(collector);
	if (on)
		NRM_TRY(get_ready(collector));
	for (unsigned int i = 0; i < found->len; i++) {
		const struct process_id *process = &g_array_index(found, struct process_id, i);

		if (on && !try_attach(collector, process->pid, &refusal))
			continue;
		remember(collector, process, requester);
		added++;
	}
	if (!added)
		return refusal;
	nrm_error_free(refusal);
	return NULL;
}

struct nrm_error *selection_add_all(struct collector *collector)
{
	const struct engine_ops *engine;

	NRM_TRY(collector_engine(collector, &engine));
	if (!(engine->features & ENGINE_WHOLE_SYSTEM))
		return nrm_error_coded(ENOTSUP,
				       "the %s engine cannot record the whole system; choose "
				       "processes by pid",
				       engine->name);
	collector->all_selected = true;
	return NULL;
}

struct nrm_error *selection_add_launched(struct collector *collector, pid_t pid, bool on)
{
	NRM_TRY(selection_add(collector, &pid, 1, false, 0));
	if (!on)
		return NULL;
	NRM_TRY(get_ready(collector));
	return attach(collector, pid, ATTACH_AT_EXEC);
}

/* A launched command stands for all that it has started since. */
static void attach_descendants(struct collector *collector, pid_t root)
{
	g_autoptr(GArray) pids = pids_of_processes();

	for (unsigned int i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);
		struct process_id process;
		struct nrm_error *error;

		if (pid == root || !process_descends_from(pid, root) ||
		    !succeeded(find_target(pid, &process)))
			continue;
		error = attach(collector, pid, ATTACH_NOW);
		if (error && process_lives(&process))
			recording_notice(collector->recording, "%s", nrm_error_message(error));
		nrm_error_free(error);
	}
}

struct nrm_error *selection_on(struct collector *collector)
{
	unsigned int count = selection_prune(collector), attached = 0;
	struct nrm_error *refusal = NULL;

	/* The classic profile is of the whole system, unless processes are chosen. */
	if (collector->all_selected ||
	    (!count && collector->settings.samples && !collector->config->private)) {
		collector->settings.sampling.whole_system = true;
		NRM_TRY(get_ready(collector));
		return attach(collector, ENGINE_ALL_PIDS, ATTACH_NOW);
	}
	if (!count)
		return nrm_error_coded(WRONG_STATE,
				       "no running process is chosen; choose some with "
				       "'swtrace itracepids PID...'");
	NRM_TRY(get_ready(collector));
	for (unsigned int i = 0; i < count; i++)
		attached += try_attach(collector, selected_at(collector, i)->process.pid, &refusal);
	if (!attached)
		return refusal;
	nrm_error_free(refusal);
	if (collector->config->launched && find_selected(collector, collector->config->launched))
		attach_descendants(collector, collector->config->launched);
	return NULL;
}

void selection_off(struct collector *collector)
{
	if (collector->engine)
		collector_fail(collector,
			       collector->ops->detach(collector->engine, ENGINE_ALL_PIDS));
	collector->on = false;
	for (unsigned int i = 0; i < collector->selection->len; i++)
		selected_at(collector, i)->bracket.pid = 0;
}

/* Whether a process is, or descends from, one in a bracket that is (or is not) the requester's. */
static bool in_bracket(const struct collector *collector, pid_t pid, pid_t requester, bool own)
{
	for (unsigned int i = 0; i < collector->selection->len; i++) {
		const struct selected *entry = selected_at(collector, i);

		if (entry->bracket.pid && (entry->bracket.pid == requester) == own &&
		    process_descends_from(pid, entry->process.pid))
			return true;
	}
	return false;
}

static void detach_bracket(struct collector *collector, pid_t requester)
{
	g_autoptr(GArray) pids = pids_of_processes();

	for (unsigned int i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);

		if (in_bracket(collector, pid, requester, true) &&
		    !in_bracket(collector, pid, requester, false))
			collector_fail(collector, collector->ops->detach(collector->engine, pid));
	}
	for (unsigned int i = 0; i < collector->selection->len; i++)
		if (selected_at(collector, i)->bracket.pid == requester)
			selected_at(collector, i)->bracket.pid = 0;
}

void selection_close_bracket(struct collector *collector, pid_t requester)
{
	bool others_open = false, known = false;

	selection_prune(collector);
	for (unsigned int i = 0; i < collector->selection->len; i++) {
		const struct selected *entry = selected_at(collector, i);

		known |= entry->bracket.pid == requester || entry->process.pid == requester;
		others_open |= entry->bracket.pid && entry->bracket.pid != requester &&
			       process_lives(&entry->bracket);
	}
	if (others_open && known)
		detach_bracket(collector, requester);
	else
		selection_off(collector);
}

void selection_clear(struct collector *collector)
{
	selection_off(collector);
	g_array_set_size(collector->selection, 0);
	collector->all_selected = false;
}
