/* SPDX-License-Identifier: MIT */
/* The names and values of the registers that a POWER instruction writes. */
#include "libnrm/isa/ppc64.h"

#define TEN(prefix)                                                                         \
	prefix "0", prefix "1", prefix "2", prefix "3", prefix "4", prefix "5", prefix "6", \
		prefix "7", prefix "8", prefix "9"

static const char gpr_names[32][4] = { TEN("r"), TEN("r1"), TEN("r2"), "r30", "r31" };
static const char vsr_names[64][5] = { TEN("vs"),  TEN("vs1"), TEN("vs2"), TEN("vs3"), TEN("vs4"),
				       TEN("vs5"), "vs60",     "vs61",	   "vs62",     "vs63" };

/* Its number, or 32 and above for any other register. */
static unsigned int gpr_of(unsigned int id)
{
	return id == NRM_REG_STACK ? 1 : id - PPC64_ID_GPR;
}

uint32_t ppc64_written_gprs(const struct ppc64_insn *insn)
{
	uint8_t ids[PPC64_ID_COUNT];
	uint32_t written = 0;

	for (unsigned int i = ppc64_written_registers(insn, ids); i--;)
		written |= gpr_of(ids[i]) < 32 ? 1U << gpr_of(ids[i]) : 0;
	return written;
}

static bool describe(struct nrm_event *event, const char *name, uint64_t size, uint64_t value)
{
	*event = (struct nrm_event){ .kind = NRM_EVENT_REGISTER, .text = name };
	event->reg.size = size;
	event->reg.value[0] = value;
	return true;
}

static bool make_event(unsigned int id, const struct ppc64_state *after, struct nrm_event *event)
{
	if (gpr_of(id) < 32)
		return describe(event, gpr_names[gpr_of(id)], 8, after->gprs[gpr_of(id)]);
	if (id - PPC64_ID_VSR < 64)
		return after->read_vsr && describe(event, vsr_names[id - PPC64_ID_VSR], 16, 0) &&
		       after->read_vsr(after->context, id - PPC64_ID_VSR, event->reg.value);
	switch (id) {
	case PPC64_ID_LR:
		return describe(event, "lr", 8, after->lr);
	case PPC64_ID_CTR:
		return describe(event, "ctr", 8, after->ctr);
	case PPC64_ID_XER:
		return describe(event, "xer", 8, after->xer);
	default:
		return false;
	}
}

unsigned int ppc64_register_events(const struct ppc64_insn *insn, const struct ppc64_state *after,
				   struct nrm_event out[PPC64_MAX_REGISTER_EVENTS])
{
	uint8_t ids[PPC64_ID_COUNT];
	unsigned int count = ppc64_written_registers(insn, ids), events = 0;
	bool writes_cr = false;

	for (unsigned int i = 0; i < count; i++) {
		writes_cr |= ids[i] == NRM_REG_FLAGS || (unsigned int)ids[i] - PPC64_ID_CR < 8;
		events += make_event(ids[i], after, &out[events]);
	}
	if (writes_cr)
		describe(&out[events++], "cr", 4, (uint32_t)after->cr);
	return events;
}
