// SPDX-License-Identifier: MIT
/* The Trace calls: the buffer and what goes into it. */
#include "libperfutil/request.h"

#define MAJOR_CODES 64

int TraceInit(uint32_t bytes)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_INIT, .value = bytes,
			    .extra = bytes ? COLLECTOR_BUFFER_STOP : COLLECTOR_BUFFER_CONTINUOUS);
}

int TraceTerminate(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_FREE);
}

int TraceOn(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_ON);
}

int TraceOff(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_OFF);
}

int TraceSuspend(void)
{
	return TraceOff();
}

int TraceResume(void)
{
	return TraceOn();
}

int TraceDiscard(void)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_DISCARD);
}

static int switch_major(enum collector_operation operation, int major)
{
	if (major < 0 || major >= MAJOR_CODES)
		return PU_ERROR_INVALID_PARAMETER;
	return PERFUTIL_ASK(.operation = operation, .value = UINT64_C(1) << major);
}

int TraceEnable(int major)
{
	return switch_major(COLLECTOR_ENABLE, major);
}

int TraceDisable(int major)
{
	return switch_major(COLLECTOR_DISABLE, major);
}

int TraceQueryMajor(int major)
{
	uint64_t enabled = 0;

	return major >= 0 && major < MAJOR_CODES &&
	       !PERFUTIL_ASK(.operation = COLLECTOR_MAJORS, .answer = &enabled) &&
	       (enabled >> major & 1);
}

/* The collector resolves a relative path in the caller's working directory. */
int TraceWriteBufferToFile(const char *path)
{
	if (!path || !*path)
		return PU_ERROR_INVALID_PARAMETER;
	return PERFUTIL_ASK(.operation = COLLECTOR_GET, .text = path);
}

int SetProfilerRate(uint32_t samples_per_second)
{
	return PERFUTIL_ASK(.operation = COLLECTOR_SET_RATE, .value = samples_per_second);
}

int IsTraceOn(void)
{
	uint64_t state = 0;

	return !PERFUTIL_ASK(.operation = COLLECTOR_INFO, .answer = &state) &&
	       (state & COLLECTOR_STATE_ON);
}

int IsTraceActive(void)
{
	return !PERFUTIL_ASK(.operation = COLLECTOR_INFO);
}
