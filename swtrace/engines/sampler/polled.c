/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/polled.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "swtrace/images/regions.h"
#include "swtrace/system/pids.h"

/* A process that has used no CPU for this long is left alone until it does. */
#define IDLE_NS 100000000
/* Reading a process's mappings again may take this share of the time, or of so much ahead. */
#define MAPS_SHARE 50
#define MAPS_CREDIT_NS 200000000

struct polled_process {
	pid_t pid;
	bool is_target; /* Not just a descendant of one. */
	bool before_exec; /* It is still our launcher. */
	uint64_t program[2]; /* Where its arguments lie, which an exec changes. */
	GHashTable *threads; /* A set */
	uint64_t cpu_time, active_at;
	uint64_t family_time;
	struct nrm_ranges *regions;
	uint64_t regions_due;
};

static void process_free(void *data)
{
	struct polled_process *process = data;

	g_hash_table_unref(process->threads);
	regions_free(process->regions);
	g_free(process);
}

void polled_init(struct polled *polled, bool with_switches)
{
	*polled = (struct polled){
		.with_switches = with_switches,
		.records = g_ptr_array_new(),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, process_free),
		.threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.strangers = g_hash_table_new(NULL, NULL),
		.paths = g_string_chunk_new(4096),
	};
}

void polled_deinit(struct polled *polled)
{
	g_ptr_array_set_free_func(polled->records, g_free);
	g_ptr_array_unref(polled->records);
	g_hash_table_unref(polled->processes);
	g_hash_table_unref(polled->threads);
	g_hash_table_unref(polled->strangers);
	g_string_chunk_free(polled->paths);
}

void polled_remove_all(struct polled *polled)
{
	g_hash_table_remove_all(polled->threads);
	g_hash_table_remove_all(polled->processes);
	g_hash_table_remove_all(polled->strangers);
	polled->cpu_time = 0;
}

void polled_report(struct polled *polled, const struct polled_thread *thread, struct record head,
		   const struct snapshot *snapshot)
{
	bool has_name = head.kind == RECORD_EXEC || head.kind == RECORD_NAME;
	const char *text = has_name ? thread->name : head.kind == RECORD_MAP ? head.map.path : NULL;
	struct record *record;

	head.pid = thread->process->pid;
	head.tid = thread->tid;
	head.time = head.time ?: nrm_now();
	record = snapshot ? record_with_snapshot(&head, snapshot)
		 : text	  ? record_with_text(&head, text, strlen(text), &text)
			  : record_new(&head);
	if (text)
		*(has_name ? &record->name : &record->map.path) = text;
	g_ptr_array_add(polled->records, record);
}

static void report(struct polled *polled, const struct polled_thread *thread, enum record_kind kind)
{
	if (!thread->process->before_exec)
		polled_report(polled, thread, (struct record){ .kind = kind }, NULL);
}

/* Without a `maker` it was there before we came, and so was the time that it has used. */
static void add_thread(struct polled *polled, struct polled_process *process, pid_t tid,
		       const struct polled_thread *maker)
{
	struct polled_thread *thread = g_new0(struct polled_thread, 1);

	*thread = (struct polled_thread){ .process = process, .tid = tid, .round = polled->round };
	thread->told_until = thread->asleep_since = nrm_now();
	g_hash_table_insert(polled->threads, GINT_TO_POINTER(tid), thread);
	g_hash_table_add(process->threads, thread);
	if (!maker) {
		thread->asleep = proc_state(process->pid, tid, thread->name) != 'R';
		proc_read_schedule(tid, &thread->sampled);
		thread->seen = thread->sampled;
		thread->ran_when_told = thread->seen.ran;
		return;
	}
	g_strlcpy(thread->name, maker->name, sizeof(thread->name));
	polled_report(polled, thread,
		      (struct record){ .kind = RECORD_FORK,
				       .parent = { maker->process->pid, maker->tid } },
		      NULL);
	if (polled->with_switches)
		report(polled, thread, RECORD_SWITCH_IN);
}

static void remove_thread(struct polled *polled, struct polled_thread *thread)
{
	g_hash_table_remove(thread->process->threads, thread);
	g_hash_table_remove(polled->threads, GINT_TO_POINTER(thread->tid));
}

static struct polled_process *add_process(struct polled *polled, pid_t pid, const uint64_t *program)
{
	struct polled_process *process = g_new(struct polled_process, 1);

	*process = (struct polled_process){ .pid = pid,
					    .program = { program[0], program[1] },
					    .threads = g_hash_table_new(NULL, NULL),
					    .active_at = nrm_now(),
					    .regions = regions_new() };
	g_hash_table_insert(polled->processes, GINT_TO_POINTER(pid), process);
	return process;
}

static uint64_t cpu_time_of(pid_t pid)
{
	struct timespec used = { 0 };
	clockid_t clock;

	if (!clock_getcpuclockid(pid, &clock))
		clock_gettime(clock, &used);
	return used.tv_sec * 1000000000ULL + used.tv_nsec;
}

static uint64_t family_time(const struct polled_process *process, const struct proc_stat *stat)
{
	return process->cpu_time + stat->reaped_ticks * (1000000000 / sysconf(_SC_CLK_TCK));
}

bool polled_add(struct polled *polled, pid_t pid, enum attach_mode mode)
{
	g_autoptr(GArray) tids = pids_of_threads(pid);
	g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
	struct polled_process *process;
	struct proc_stat stat;

	if (g_hash_table_contains(polled->processes, GINT_TO_POINTER(pid)))
		return true;
	if (!proc_read_stat(pid, &stat))
		return false;
	process =
		add_process(polled, pid, (uint64_t[]){ stat.arguments_start, stat.arguments_end });
	process->is_target = true;
	process->before_exec = mode == ATTACH_AT_EXEC;
	process->cpu_time = cpu_time_of(pid);
	process->family_time = family_time(process, &stat);
	for (size_t i = 0; i < tids->len; i++) {
		add_thread(polled, process, g_array_index(tids, pid_t, i), NULL);
		pids_add_children(children, pid, g_array_index(tids, pid_t, i));
	}
	for (size_t i = 0; i < children->len; i++)
		g_hash_table_add(polled->strangers,
				 GINT_TO_POINTER(g_array_index(children, pid_t, i)));
	return true;
}

static void find_children(struct polled *polled, const struct polled_thread *thread)
{
	g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));

	pids_add_children(children, thread->process->pid, thread->tid);
	for (size_t i = 0; i < children->len; i++) {
		pid_t pid = g_array_index(children, pid_t, i);

		if (!g_hash_table_contains(polled->processes, GINT_TO_POINTER(pid)) &&
		    !g_hash_table_contains(polled->threads, GINT_TO_POINTER(pid)) &&
		    !g_hash_table_contains(polled->strangers, GINT_TO_POINTER(pid)) &&
		    !proc_thread_has_ended(pid))
			add_thread(polled, add_process(polled, pid, thread->process->program), pid,
				   thread);
	}
}

uint64_t own_cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000ULL + used.tv_nsec;
}

static void report_new_code(struct polled *polled, const struct polled_thread *thread)
{
	struct polled_process *process = thread->process;
	uint64_t start = nrm_now(), used = own_cpu_time();
	g_autofree char *text = proc_text(thread->tid, "maps", NULL);
	g_autoptr(Regions) before = process->regions;

	process->regions = regions_parse(text, polled->paths);
	FOR_EACH_REGION(region, process->regions) {
		const struct image_region *now = &region->at;
		const struct region *old = regions_at(before, now->start);

		if ((now->protection & PROT_EXEC) &&
		    (!old || old->at.start != now->start || old->at.end != now->end ||
		     old->at.inode != now->inode || old->at.protection != now->protection))
			polled_report(polled, thread,
				      (struct record){ .kind = RECORD_MAP, .map = *now }, NULL);
	}
	process->regions_due = MAX(process->regions_due, start - MIN(start, MAPS_CREDIT_NS)) +
			       (own_cpu_time() - used) * MAPS_SHARE;
}

struct untold polled_untold(struct polled_thread *thread, const struct schedule *schedule,
			    uint64_t now)
{
	struct untold untold = { schedule->queued - MIN(schedule->queued, thread->sampled.queued),
				 0 };

	thread->sampled.queued += untold.queued;
	thread->told_until +=
		untold.queued + schedule->ran - MIN(schedule->ran, thread->ran_when_told);
	thread->ran_when_told = schedule->ran;
	/* The rest went in sleeps that began and ended between two rounds. */
	untold.slept = now - MIN(now, thread->told_until);
	thread->told_until += untold.slept;
	return untold;
}

/* A thread that has run since the last round may be in another wait now. */
static void report_switches(struct polled *polled, struct polled_thread *thread, bool asleep,
			    bool has_run)
{
	bool sleeps_anew = asleep && (has_run || !thread->asleep);
	struct record head = { 0 };

	if (sleeps_anew && nrm_now() > thread->process->regions_due)
		report_new_code(polled, thread);
	head.time = nrm_now();
	if (thread->asleep && (has_run || !asleep)) {
		head.kind = RECORD_SWITCH_IN;
		polled_report(polled, thread, head, NULL);
		thread->told_until += head.time - thread->asleep_since;
		thread->sampled.queued = thread->seen.queued;
	}
	if (sleeps_anew) {
		head.kind = RECORD_SWITCH_OUT;
		head.untold = polled_untold(thread, &thread->seen, head.time);
		polled_report(polled, thread, head, NULL);
		thread->asleep_since = head.time;
	}
}

static void look_at_thread(struct polled *polled, struct polled_thread *thread, GArray *running)
{
	char name[PROC_NAME_SIZE], state = proc_state(thread->process->pid, thread->tid, name);
	struct schedule before = thread->seen;
	bool has_run;

	if (proc_state_is_dead(state) || !proc_read_schedule(thread->tid, &thread->seen))
		return;
	thread->round = polled->round;
	/* Stopped for a tracer, which is us unless it lasts. */
	if (state == 't')
		return;
	has_run = thread->seen.ran != before.ran;
	if (strcmp(name, thread->name) != 0) {
		g_strlcpy(thread->name, name, sizeof(thread->name));
		report(polled, thread, RECORD_NAME);
	}
	if (has_run || state == 'R')
		find_children(polled, thread);
	if (polled->with_switches)
		report_switches(polled, thread, state != 'R', has_run);
	thread->asleep = state != 'R';
	if (state == 'R')
		g_array_append_val(running, thread->tid);
}

/* The fields read 0 while an exec is under way, and once the process has ended. */
static bool is_same_program(const struct polled_process *process, const struct proc_stat *stat)
{
	return process->program[0] == stat->arguments_start &&
	       process->program[1] == stat->arguments_end;
}

static void begin_program(struct polled *polled, struct polled_process *process,
			  const struct proc_stat *stat)
{
	g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);
	struct polled_thread *first;

	for (GList *each = threads; each; each = each->next)
		if (((struct polled_thread *)each->data)->tid != process->pid)
			remove_thread(polled, each->data);
	if (!g_hash_table_size(process->threads))
		add_thread(polled, process, process->pid, NULL);
	first = g_hash_table_lookup(polled->threads, GINT_TO_POINTER(process->pid));
	first->ran_before_program = first->seen.ran;
	if (first->asleep)
		first->told_until += nrm_now() - first->asleep_since;
	first->asleep = process->before_exec = false;
	process->program[0] = stat->arguments_start;
	process->program[1] = stat->arguments_end;
	nrm_ranges_clear(process->regions);
	proc_state(process->pid, process->pid, first->name);
	report(polled, first, RECORD_EXEC);
}

static void look_at_threads(struct polled *polled, struct polled_process *process, GArray *running)
{
	g_autoptr(GArray) tids = pids_of_threads(process->pid);
	g_autoptr(GList) known = g_hash_table_get_keys(process->threads);

	for (size_t i = 0; known && i < tids->len; i++) {
		pid_t tid = g_array_index(tids, pid_t, i);
		struct polled_thread *thread =
			g_hash_table_lookup(polled->threads, GINT_TO_POINTER(tid));

		if (thread && thread->process == process)
			look_at_thread(polled, thread, running);
		else if (!thread && !proc_thread_has_ended(tid))
			add_thread(polled, process, tid, known->data);
	}
	for (GList *each = known; each; each = each->next) {
		struct polled_thread *thread = each->data;

		if (thread->round != polled->round) {
			if (polled->with_switches && !thread->asleep)
				report_switches(polled, thread, true, true);
			report(polled, thread, RECORD_EXIT);
			remove_thread(polled, thread);
		}
	}
}

static void look_at_process(struct polled *polled, struct polled_process *process, GArray *running)
{
	uint64_t cpu_time = cpu_time_of(process->pid), now = nrm_now();
	struct proc_stat stat;

	if (cpu_time != process->cpu_time)
		process->active_at = now;
	else if (now - process->active_at > IDLE_NS)
		return;
	process->cpu_time = cpu_time;
	if (proc_read_stat(process->pid, &stat) && process->is_target &&
	    family_time(process, &stat) > process->family_time) {
		polled->cpu_time += family_time(process, &stat) - process->family_time;
		process->family_time = family_time(process, &stat);
	}
	if (stat.arguments_end ? !is_same_program(process, &stat)
			       : process->before_exec && stat.ended)
		begin_program(polled, process, &stat);
	if (!process->before_exec)
		look_at_threads(polled, process, running);
	if (!g_hash_table_size(process->threads))
		g_hash_table_remove(polled->processes, GINT_TO_POINTER(process->pid));
}

void polled_round(struct polled *polled, GArray *running)
{
	g_autoptr(GList) processes = g_hash_table_get_values(polled->processes);

	polled->round++;
	for (GList *each = processes; each; each = each->next)
		look_at_process(polled, each->data, running);
}

bool polled_prepare_sample(struct polled *polled, struct polled_thread *thread, uint64_t pc)
{
	const struct region *region = regions_at(thread->process->regions, pc);
	struct proc_stat stat;

	if (!proc_read_stat(thread->process->pid, &stat) ||
	    (stat.arguments_end && !is_same_program(thread->process, &stat)))
		return false;
	if (!region || !(region->at.protection & PROT_EXEC) ||
	    nrm_now() > thread->process->regions_due)
		report_new_code(polled, thread);
	return true;
}
