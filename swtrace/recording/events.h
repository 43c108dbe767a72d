/* SPDX-License-Identifier: MIT */
/* Makes events for track_event(). include/nrm.h says what each field means. */
#ifndef SWTRACE_RECORDING_EVENTS_H
#define SWTRACE_RECORDING_EVENTS_H

#include <nrm.h>
#include <string.h>

static inline struct nrm_event event_syscall(uint64_t time, uint64_t number,
					     const uint64_t arguments[NRM_SYSCALL_ARGUMENTS])
{
	struct nrm_event event = {
		.kind = NRM_EVENT_TRANSITION,
		.time = time,
		.syscall = { NRM_TRANSITION_SYSCALL, number },
	};

	memcpy(event.syscall.arguments, arguments, sizeof(event.syscall.arguments));
	return event;
}

static inline struct nrm_event event_result(uint64_t time, uint64_t number, int64_t value)
{
	return (struct nrm_event){ .kind = NRM_EVENT_RESULT,
				   .time = time,
				   .result = { number, value } };
}

/*
 * A track works out what a call wrote from its arguments and result. An engine that can also read
 * the program's memory knows more: it marks the result, and adds the events itself.
 */
static inline void event_mark_writes_listed(struct nrm_event *result)
{
	result->numbers[2] = true;
}

static inline bool event_lists_writes(const struct nrm_event *result)
{
	return result->numbers[2];
}

static inline struct nrm_event event_written(uint64_t time, uint64_t address, uint64_t size)
{
	return (struct nrm_event){ .kind = NRM_EVENT_WRITTEN,
				   .time = time,
				   .written = { address, size } };
}

static inline struct nrm_event event_signal(uint64_t time, int signal, uint64_t address, int code)
{
	return (struct nrm_event){ .kind = NRM_EVENT_TRANSITION,
				   .time = time,
				   .signal = { NRM_TRANSITION_SIGNAL, signal, address, code } };
}

/* For a signal that its instruction caused. `length` is 0 when its bytes cannot be read. */
static inline void event_add_fault(struct nrm_event *event, uint64_t data_address, uint32_t mapping,
				   const uint8_t *bytes, unsigned int length)
{
	event->signal.data_address = data_address;
	event->signal.mapping = mapping;
	event->signal.length = length < NRM_MAX_INSN_BYTES ? length : NRM_MAX_INSN_BYTES;
	for (unsigned int i = 0; i < event->signal.length; i++)
		event->signal.bytes[i / 8] |= (uint64_t)bytes[i] << i % 8 * 8;
}

#endif
