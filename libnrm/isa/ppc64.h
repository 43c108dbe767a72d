/* SPDX-License-Identifier: MIT */
/* The memory and the registers that a 64-bit POWER instruction touches, up to Power10. */
#ifndef LIBNRM_ISA_PPC64_H
#define LIBNRM_ISA_PPC64_H

#include <nrm.h>

/* Ids in struct nrm_facts. r1 is NRM_REG_STACK and cr0 is NRM_REG_FLAGS instead. */
enum ppc64_register_id {
	PPC64_ID_GPR = NRM_REG_FLAGS + 1,
	PPC64_ID_VSR = PPC64_ID_GPR + 32, /* f0 is vs0, and v0 is vs32. */
	PPC64_ID_CR = PPC64_ID_VSR + 64,
	PPC64_ID_LR = PPC64_ID_CR + 8,
	PPC64_ID_CTR,
	PPC64_ID_XER,
	PPC64_ID_FPSCR,
	PPC64_ID_OTHER,
	PPC64_ID_COUNT,
};

struct ppc64_opcode;

/* Small enough to cache, and the same at any address. */
struct ppc64_insn {
	const struct ppc64_opcode *opcode;
	uint32_t prefix; /* 0 when it has none. */
	uint32_t word;
	uint8_t length;
};

/* False for an unknown encoding; `word` and `length` are set all the same if `size` suffices. */
bool ppc64_decode(const uint8_t *bytes, size_t size, bool big_endian, struct ppc64_insn *ret);
void ppc64_facts(const struct ppc64_insn *insn, uint64_t address, struct nrm_facts *ret);
/* Every id that it writes or may write, which can be more than struct nrm_facts holds. */
unsigned int ppc64_written_registers(const struct ppc64_insn *insn, uint8_t out[PPC64_ID_COUNT]);
/* A bit for each general register that it writes, or that its data address depends on. */
uint32_t ppc64_written_gprs(const struct ppc64_insn *insn);
uint32_t ppc64_address_gprs(const struct ppc64_insn *insn);

struct ppc64_state {
	const uint64_t *gprs;
	uint64_t lr, ctr, xer, cr;
	/* Fetches a VSR, least significant word first; false if it cannot. May be NULL. */
	bool (*read_vsr)(void *context, unsigned int number, uint64_t out[2]);
	void *context;
};

#define PPC64_MAX_REGISTER_EVENTS 34

/* The NRM_EVENT_REGISTER events of an instruction that has just run, all but their times. */
unsigned int ppc64_register_events(const struct ppc64_insn *insn, const struct ppc64_state *after,
				   struct nrm_event out[PPC64_MAX_REGISTER_EVENTS]);

/* The access of one execution, from the registers before it. False when it makes none. */
bool ppc64_access(const struct ppc64_insn *insn, uint64_t address, const uint64_t gprs[32],
		  uint64_t xer, struct nrm_access *ret);

/* The same for a prefetch or a flush. Its form is 0 for any other instruction. */
struct nrm_hint ppc64_hint(const struct ppc64_insn *insn, const uint64_t gprs[32]);

/* larx takes a reservation, which any interrupt, and so any step, drops before the stcx. */
bool ppc64_reserves(const struct ppc64_insn *insn);
bool ppc64_stores_conditionally(const struct ppc64_insn *insn);
/* One plain access of nrm_facts.access_size bytes, each time: no block, string or condition. */
bool ppc64_access_is_plain(const struct ppc64_insn *insn);

#endif
