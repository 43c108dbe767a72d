/* SPDX-License-Identifier: GPL-3.0-or-later */
/*
 * Learns the first argument and the result of an x86-64 call from a trace without register values.
 * It follows values through moves, constant additions and spills, each as an unknown plus an
 * offset. An access through a register then tells its value, and so that of all with the same
 * unknown.
 */
#ifndef POST_ANALYSES_POINTER_TRAIL_H
#define POST_ANALYSES_POINTER_TRAIL_H

#include "post/code/replay.h"

#define TRAIL_REGISTERS 16
#define TRAIL_SPILLS 32

struct pointer {
	uint64_t unknown; /* 0 once `offset` is the whole value. */
	uint64_t offset;
};

struct pointer_trail {
	union {
		struct {
			struct pointer argument, result, last_stored;
			struct pointer registers[TRAIL_REGISTERS], spills[TRAIL_SPILLS];
		};
		struct pointer all[3 + TRAIL_REGISTERS + TRAIL_SPILLS];
	};
	uint64_t spill_addresses[TRAIL_SPILLS];
	uint64_t unknowns;
};

/* What an instruction does to pointers. The caller keeps one for each site, at first all zero. */
struct pointer_effect {
	int32_t added, displacement;
	uint16_t overwritten; /* A bit for each register. */
	uint8_t kind, to, from;
	uint8_t base; /* The register that its first access reveals, if any. */
};

/* At the call's first instruction, and after its last. Some functions store their result. */
void pointer_trail_start(struct pointer_trail *trail);
void pointer_trail_return(struct pointer_trail *trail, bool stores_result);
void pointer_trail_step(struct pointer_trail *trail, struct pointer_effect *effect,
			const struct nrm_executed_block *block, uint32_t index);

/* False while it is unknown or null. */
static inline bool pointer_value(struct pointer pointer, uint64_t *ret)
{
	*ret = pointer.offset;
	return !pointer.unknown && pointer.offset;
}

#endif
