/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes a thread's records. It takes no lock and cannot fault, since the debug trap calls it. */
#ifndef PITRACE_RECORD_H
#define PITRACE_RECORD_H

#include "task.h"

/* What finds the ring full is counted, and reported before the next record. */
void pi_record_data(struct pi_task *task, enum pitrace_kind kind, u8 flags, u64 first, u64 second,
		    u64 third, const void *data, size_t size);
void pi_record_step(struct pi_task *task, u8 flags, unsigned long address, const u8 *code,
		    unsigned int code_bytes, const u64 registers[PI_ARCH_REGISTERS]);
void pi_record_name(struct pi_task *task);

static inline void pi_record(struct pi_task *task, enum pitrace_kind kind, u8 flags, u64 first,
			     u64 second)
{
	pi_record_data(task, kind, flags, first, second, 0, NULL, 0);
}

static inline void pi_record_gap(struct pi_task *task, enum pitrace_gap reason, u8 flags)
{
	pi_record(task, PITRACE_GAP, flags, reason, 0);
}

#endif
