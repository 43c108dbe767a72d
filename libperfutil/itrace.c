// SPDX-License-Identifier: MIT
/* The ITrace calls: which processes to trace, and when. */
#include <sys/syscall.h>

#include "libperfutil/request.h"

#define OPEN_BRACKET (COLLECTOR_FLAG_ON | COLLECTOR_FLAG_BRACKET)

static int select_list(const uint32_t *pids, int count, uint32_t flags)
{
	if (!pids || count < 1 || count > ITRACE_MAX_PIDS)
		return PU_ERROR_INVALID_PARAMETER;
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT, .flags = flags, .pids = pids,
			    .pid_count = count);
}

int ITrace_On_CurPID(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT, .flags = OPEN_BRACKET);
}

int ITrace_On_PIDList(const uint32_t *pids, int count)
{
	return select_list(pids, count, OPEN_BRACKET);
}

int ITrace_On_GTPID(uint32_t pid)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT_RANGE, .flags = OPEN_BRACKET,
			    .value = (uint64_t)pid + 1, .extra = UINT32_MAX);
}

int ITrace_Off(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_OFF, .flags = COLLECTOR_FLAG_BRACKET);
}

int ITraceMark(const char *label)
{
	if (!label)
		return PU_ERROR_INVALID_PARAMETER;
	return PERFUTIL_ASK(.operation = COLLECTOR_MARK, .text = label,
			    .extra = syscall(SYS_gettid));
}

int ITraceInit(uint32_t flags)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_INSTALL, .value = flags);
}

int ITraceTerminate(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_REMOVE);
}

int ITraceEnableCurrent(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT);
}

int ITraceEnablePid(uint32_t pid)
{
	return select_list(&pid, 1, 0);
}

int ITraceEnableList(const uint32_t *pids, int count)
{
	return select_list(pids, count, 0);
}

int ITraceEnableRange(uint32_t first_pid, uint32_t last_pid)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT_RANGE, .value = first_pid,
			    .extra = last_pid);
}

int ITraceEnableGreater(uint32_t pid)
{
	return ITraceEnableRange(pid, UINT32_MAX);
}

int ITraceEnableAll(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SELECT_ALL);
}

int ITraceDisable(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_DESELECT);
}

int ITraceOn(void)
{
	return TraceOn();
}

int ITraceOff(void)
{
	return TraceOff();
}

int ITraceSetSkipCount(uint32_t count)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SET_TICKS, .value = count);
}

int ITrace_Set_Skip_Count(uint32_t count)
{
	return ITraceSetSkipCount(count);
}

/* A collector does not start unless one of its engines works. */
int IsItraceSupported(void)
{
	return IsTraceActive();
}

int IsDeviceDriverInstalled(void)
{
	int saved = errno;
	int present = !access("/sys/class/misc/pitrace", F_OK);

	errno = saved;
	return present;
}
