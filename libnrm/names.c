// SPDX-License-Identifier: MIT
#include <nrm.h>

#define NAME_IN(names, value)                                                            \
	((value) < sizeof(names) / sizeof((names)[0]) && (names)[value] ? (names)[value] \
									: "unknown")

const char *nrm_event_kind_name(uint64_t kind)
{
	static const char *const names[] = {
		[NRM_EVENT_RUN] = "run",
		[NRM_EVENT_TASK] = "task",
		[NRM_EVENT_MAP] = "map",
		[NRM_EVENT_UNMAP] = "unmap",
		[NRM_EVENT_TRANSITION] = "transition",
		[NRM_EVENT_SAMPLE] = "sample",
		[NRM_EVENT_COUNTER] = "counter",
		[NRM_EVENT_MARK] = "mark",
		[NRM_EVENT_GAP] = "gap",
		[NRM_EVENT_REGISTER] = "register",
		[NRM_EVENT_RESULT] = "result",
		[NRM_EVENT_WRITTEN] = "written",
		[NRM_EVENT_OUTER_FRAME] = "outer-frame",
		[NRM_EVENT_PAGE] = "page",
		[NRM_EVENT_MEMORY] = "memory",
		[NRM_EVENT_STATE] = "state",
	};

	return NAME_IN(names, kind);
}

const char *nrm_task_change_name(uint64_t what)
{
	static const char *const names[] = {
		[NRM_TASK_START] = "start",   [NRM_TASK_FORK] = "fork",
		[NRM_TASK_THREAD] = "thread", [NRM_TASK_EXEC] = "exec",
		[NRM_TASK_EXIT] = "exit",     [NRM_TASK_NAME] = "name",
		[NRM_TASK_DETACH] = "detach", [NRM_TASK_STACK] = "stack",
	};

	return NAME_IN(names, what);
}

const char *nrm_transition_name(uint64_t what)
{
	static const char *const names[] = {
		[NRM_TRANSITION_SYSCALL] = "syscall",
		[NRM_TRANSITION_SIGNAL] = "signal",
		[NRM_TRANSITION_SIGNAL_RETURN] = "signal-return",
		[NRM_TRANSITION_FAULT] = "fault",
		[NRM_TRANSITION_INTERRUPT] = "interrupt",
		[NRM_TRANSITION_SWITCH_OUT] = "switch-out",
		[NRM_TRANSITION_SWITCH_IN] = "switch-in",
		[NRM_TRANSITION_CPU] = "cpu",
	};

	return NAME_IN(names, what);
}

const char *nrm_gap_reason_name(uint64_t reason)
{
	static const char *const names[] = {
		[NRM_GAP_OFF] = "off",
		[NRM_GAP_SKIPPED] = "skipped",
		[NRM_GAP_OVERWRITTEN] = "overwritten",
		[NRM_GAP_BUFFER_FULL] = "buffer-full",
		[NRM_GAP_UNSTEPPABLE] = "unsteppable",
		[NRM_GAP_KERNEL_ENTRY] = "kernel-entry",
		[NRM_GAP_PREEMPTED] = "preempted",
		[NRM_GAP_UNSUPPORTED] = "unsupported",
		[NRM_GAP_KILLED] = "killed",
		[NRM_GAP_LOST_SAMPLES] = "lost-samples",
		[NRM_GAP_DAMAGED] = "damaged",
		[NRM_GAP_CORRUPT_BUFFER] = "corrupt-buffer",
		[NRM_GAP_DATA_ADDRESS] = "data-address",
		[NRM_GAP_DISCONNECTED] = "disconnected",
	};

	return NAME_IN(names, reason);
}

const char *nrm_sample_state_name(uint64_t state)
{
	static const char *const names[] = {
		[NRM_SAMPLE_RUNNING] = "running", [NRM_SAMPLE_RUNNABLE] = "runnable",
		[NRM_SAMPLE_LOCK] = "lock",	  [NRM_SAMPLE_IO] = "io",
		[NRM_SAMPLE_SLEEP] = "sleep",	  [NRM_SAMPLE_BLOCKED] = "blocked",
		[NRM_SAMPLE_IDLE] = "idle",
	};

	return NAME_IN(names, state);
}
