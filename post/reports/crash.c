// SPDX-License-Identifier: GPL-3.0-or-later
/* -crash: where a program crashed, how it came there, and what made the bad address. */
#include <sys/wait.h>

#include "common/crash.h"
#include "post/debug/origin.h"
#include "post/report/report.h"

#define LAST_INSTRUCTIONS 12
#define MOST_THREADS 32

static void tell_cause(struct scene *scene, struct output *out, struct nrm_moment moment,
		       const struct nrm_event *fault)
{
	uint64_t number = fault->signal.number, address = fault->signal.data_address;

	/* An emulator may know the address, and not the code. */
	if ((fault->signal.code <= 0 && !(fault->signal.length && address)) ||
	    (number != SIGSEGV && number != SIGBUS))
		return;
	if (fault->signal.code == SI_KERNEL) {
		output_text(
			out,
			"  The address is not canonical, or not aligned as the instruction needs.\n");
		return;
	}
	output_text(out, address == fault->signal.address ? "  It jumped to " : "  It touched ");
	tell_address(scene, out, moment, address);
	output_text(out, !fault->signal.code		     ? ".\n"
			 : number == SIGBUS		     ? ", which has nothing behind it.\n"
			 : fault->signal.code == SEGV_MAPERR ? ", which is not mapped.\n"
							     : ", which does not allow that.\n");
}

static void tell_last_instructions(struct scene *scene, struct output *out,
				   struct nrm_moment moment)
{
	struct spot spot;

	output_text(out, "\nLast instructions\n");
	for (uint64_t i = moment.index - MIN(moment.index, LAST_INSTRUCTIONS); i < moment.index;
	     i++) {
		if (!spot_of(scene, moment.task, i, &spot))
			continue;
		output_text(out, "    ");
		tell_instruction(scene, out, &spot);
		output_text(out, "\t");
		tell_place(scene, out, &spot);
		output_char(out, '\n');
	}
}

static void tell_thread(struct output *out, const struct nrm_task *task)
{
	output_printf(out, "Thread %d (", task->tid);
	output_printable(out, *task->thread_name ? task->thread_name : task->process_name);
	output_char(out, ')');
}

static struct nrm_error *tell_others(struct scene *scene, struct output *out,
				     struct nrm_moment crash)
{
	unsigned int count = 0;

	for (size_t i = 0; i < scene->tasks->len; i++) {
		const struct nrm_task *task = scene->tasks->pdata[i];
		struct nrm_moment moment;

		if (task == crash.task ||
		    !nrm_moment_beside(scene->inspector, crash, task, &moment) ||
		    count++ >= MOST_THREADS)
			continue;
		struct nrm_ending ending = nrm_inspect_ending(scene->inspector, task);
		const char *call =
			nrm_syscall_name(scene->replay->info->arch, ending.call.syscall.number);

		output_text(out, count == 1 ? "\nOther threads\n  " : "  ");
		tell_thread(out, task);
		if (ending.call.kind && call && moment.index >= ending.index)
			output_printf(out, ", in the system call %s", call);
		output_text(out, moment.index ? "\n" : ", before its part of the trace\n");
		NRM_TRY(tell_stack(scene, out, moment, NULL));
	}
	if (count > MOST_THREADS)
		output_printf(out, "  and %u more, which -debug shows\n", count - MOST_THREADS);
	return NULL;
}

static struct nrm_error *tell_crash(struct scene *scene, struct output *out)
{
	const struct nrm_ending *ending = &scene->ending;
	const struct nrm_event *event = ending->fault.kind ? &ending->fault : &ending->signal;
	struct nrm_moment moment = { scene->last.task, event->position,
				     MIN(event->time, scene->last.time) };
	struct spot spot = spot_of_signal(event);
	int number = (int)event->signal.number;
	int status = (int)ending->exit.change.value;

	if (!ending->signal.kind && WIFSIGNALED(status) && signal_is_crash(WTERMSIG(status)))
		return nrm_error_new(
			"process %d died of SIG%s, but %s does not show which thread took it; record up to its end with 'swtrace run --last 1M', or see each thread's end with 'post -list -last 20'",
			moment.task->pid, sigabbrev_np(WTERMSIG(status)), scene->replay->path);
	if (!ending->signal.kind)
		return nrm_error_new(
			"%s holds no crash%s; if the program did crash, record up to its end, such as with 'swtrace run --last 1M'",
			scene->replay->path,
			scene->replay->settings.tid ? " of that thread's process" : "");
	/* What was sent, or is not described, is told at the instruction that ran before it. */
	bool faulted =
		ending->fault.kind && (spot.length || spot.address == event->signal.data_address);

	if (!faulted)
		spot_of(scene, moment.task, moment.index - 1, &spot);
	tell_thread(out, moment.task);
	output_printf(out, " of process %d %s: SIG%s (%s)\n", moment.task->pid,
		      signal_is_crash(number) ? "crashed" : "was killed",
		      sigabbrev_np(number) ?: "?", sigdescr_np(number) ?: "unknown");
	output_text(out, faulted ? "  in " : "  after ");
	tell_place(scene, out, &spot);
	output_char(out, '\n');
	tell_code(scene, out, &spot);
	tell_cause(scene, out, moment, event);
	if (moment.index != scene->last.index)
		output_printf(out, "  Its handler then ran, until SIG%s ended it.\n",
			      sigabbrev_np((int)ending->signal.signal.number) ?: "?");
	output_text(out, "\nStack\n");
	NRM_TRY(tell_stack(scene, out, moment, faulted ? &spot : NULL));
	if (faulted)
		NRM_TRY(tell_origin(scene, out, moment, event));
	tell_last_instructions(scene, out, moment);
	NRM_TRY(tell_others(scene, out, moment));
	if (scene->other_crashes)
		output_printf(out, "\n%u more crashed later; -tid chooses one.\n",
			      scene->other_crashes);
	return NULL;
}

static struct nrm_error *run_crash(struct report_job *job)
{
	struct scene scene;
	struct nrm_error *error = scene_open(job->replay, NRM_ALL, &scene);

	if (!error)
		error = tell_crash(&scene, job->out);
	scene_close(&scene);
	return error;
}

static const struct report crash_report = {
	.name = "crash",
	.help = "where the program crashed, its stacks, and what made the bad address",
	.needs = NRM_CAP_INSTRUCTIONS,
	.run = run_crash,
};
REPORT_REGISTER(crash_report);
