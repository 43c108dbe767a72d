/* SPDX-License-Identifier: MIT */
/*
 * libperfutil: lets a program say what to trace. Each call asks the collector that it_setup(1) or
 * `swtrace run` started; with no collector it returns PU_ERROR_DRIVER_NOT_LOADED and the program
 * runs on. Calls are thread-safe, and leave errno and the signal state alone. See libperfutil(3).
 */
#ifndef PERFUTIL_H
#define PERFUTIL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PU_API __attribute__((visibility("default")))

/* What actions return. The Is... calls and TraceQueryMajor() return 1 for yes and 0 for no. */
#define PU_SUCCESS 0
#define PU_FAILURE (-1)
#define PU_ERROR_ACCESS_DENIED (-5)
#define PU_ERROR_NOT_ENOUGH_MEMORY (-8)
#define PU_ERROR_INVALID_PARAMETER (-87)
#define PU_ERROR_INCORRECT_STATE (-201)
#define PU_ERROR_NO_BUFFER (-202)
#define PU_ERROR_BUFFER_FULL (-205)
#define PU_ERROR_DRIVER_NOT_LOADED (-209)
#define PU_ERROR_NOT_SUPPORTED (-210)
#define PU_ERROR_FACILITY_BUSY (-211)

/* The name of a return code, such as "PU_SUCCESS". */
PU_API const char *RcToString(int rc);

/* Tracing a region. */

#define ITRACE_MAX_PIDS 50

/* Traces this process, and the threads and children that it then starts. */
PU_API int ITrace_On_CurPID(void);
PU_API int ITrace_On_PIDList(const uint32_t *pids, int count);
/* The running processes whose ids are greater than `pid`. */
PU_API int ITrace_On_GTPID(uint32_t pid);
PU_API int ITrace_Off(void);
/* Puts a label into the trace. */
PU_API int ITraceMark(const char *label);

/* The same in steps: arm, choose processes, switch on and off. */

/* Flags of ITraceInit(). Every instruction is always recorded, so only the last has an effect. */
#define ITRACE_COUNTS 0x02
#define ITRACE_SINGLE_STEP 0x04
#define ITRACE_SEGMENT_IDS 0x08
#define ITRACE_INTERRUPTS 0x10

PU_API int ITraceInit(uint32_t flags);
PU_API int ITraceTerminate(void);
PU_API int ITraceEnableCurrent(void);
PU_API int ITraceEnablePid(uint32_t pid);
PU_API int ITraceEnableList(const uint32_t *pids, int count);
PU_API int ITraceEnableRange(uint32_t first_pid, uint32_t last_pid);
PU_API int ITraceEnableGreater(uint32_t pid); /* That process and those above. */
PU_API int ITraceEnableAll(void);
PU_API int ITraceDisable(void);
PU_API int ITraceOn(void);
PU_API int ITraceOff(void);
/* With ITRACE_INTERRUPTS, one timer tick in `count` is traced; 0 means 50. */
PU_API int ITraceSetSkipCount(uint32_t count);
PU_API int ITrace_Set_Skip_Count(uint32_t count);

/* The trace buffer, for instructions and samples alike. */

/* Major codes that can be switched; `swtrace maj` lists them all. */
#define TRACE_MAJOR_INTERRUPTS 0x04
#define TRACE_MAJOR_SAMPLES 0x10
#define TRACE_MAJOR_KERNEL 0x20
#define TRACE_MAJOR_USER 0x21
#define TRACE_MAJOR_DATA 0x31

/* Recording stops when the trace holds `bytes`; 0 means no limit. */
PU_API int TraceInit(uint32_t bytes);
PU_API int TraceTerminate(void);
PU_API int TraceOn(void);
PU_API int TraceOff(void);
PU_API int TraceSuspend(void);
PU_API int TraceResume(void);
PU_API int TraceDiscard(void);
PU_API int TraceEnable(int major);
PU_API int TraceDisable(int major);
PU_API int TraceQueryMajor(int major);
PU_API int TraceWriteBufferToFile(const char *path);
PU_API int SetProfilerRate(uint32_t samples_per_second);

PU_API int IsTraceOn(void);
PU_API int IsTraceActive(void);
PU_API int IsItraceSupported(void);
PU_API int IsDeviceDriverInstalled(void);

#ifdef __cplusplus
}
#endif

#endif
