// SPDX-License-Identifier: MIT
#include "libnrm/replay/code.h"

#include "libnrm/format.h"
#include "libnrm/isa/arch.h"

/* Callers in the same module skip the two instructions that set up the TOC pointer. */
#define POWER_LOCAL_ENTRY 8
#define FIRST_SITE_SLOTS (1 << 15)

/* Where an instruction's site is filed, or belongs. Keeping no keys halves the memory for sites. */
static uint32_t *site_slot(const struct nrm_replay *replay, uint32_t mapping, uint64_t address,
			   const uint8_t *bytes, size_t length)
{
	for (uint64_t at =
		     nrm_checksum(bytes, length) + ((address + mapping) * 0x9e3779b97f4a7c15 >> 32);
	     ; at++) {
		uint32_t *slot = &replay->site_slots[at & (replay->site_slot_count - 1)];
		const struct nrm_site *site = nrm_catalog_item(&replay->sites, *slot);

		if (!site || (site->address == address && site->mapping == mapping &&
			      site->facts.length == length && !memcmp(site->bytes, bytes, length)))
			return slot;
	}
}

static void make_room_for_site(struct nrm_replay *replay)
{
	const struct nrm_site *site;

	if (nrm_catalog_count(&replay->sites) < replay->site_slot_count / 8 * 5)
		return;
	free(replay->site_slots);
	replay->site_slot_count = MAX(2 * replay->site_slot_count, FIRST_SITE_SLOTS);
	replay->site_slots = NEW(uint32_t, replay->site_slot_count);
	for (uint32_t id = 1; (site = nrm_catalog_item(&replay->sites, id)); id++)
		*site_slot(replay, site->mapping, site->address, site->bytes, site->facts.length) =
			id;
}

static const struct nrm_site *intern_site(struct nrm_replay *replay, uint32_t mapping,
					  const struct nrm_insn *insn)
{
	make_room_for_site(replay);

	uint32_t *id = site_slot(replay, mapping, insn->address, insn->bytes, insn->length);

	if (*id)
		return nrm_catalog_item(&replay->sites, *id);

	const struct nrm_mapping *mapped = nrm_trace_mapping(replay->trace, mapping);
	struct nrm_site *site = replay_store(replay, NULL, sizeof(*site));

	*id = nrm_catalog_add(&replay->sites, site);
	*site = (struct nrm_site){
		.id = *id,
		.mapping = mapping,
		.address = insn->address,
		.module_address = insn->address - (mapped ? mapped->bias : 0),
		.function = nrm_replay_function_at(replay, mapping, insn->address),
		.inlined = nrm_replay_inlined_at(replay, mapping, insn->address),
		.bytes = insn->bytes,
	};
	nrm_decode(replay->info->arch, insn->bytes, insn->length, insn->address, &site->facts);
	site->facts.length = insn->length;
	return site;
}

const struct nrm_site *nrm_replay_site(struct nrm_replay *replay, uint32_t id)
{
	NRM_LOCKED(&replay->lock);

	return nrm_catalog_item(&replay->sites, id);
}

static enum transfer transfer_of(const struct nrm_site *site)
{
	switch (site->facts.flow) {
	case NRM_FLOW_CALL:
	case NRM_FLOW_INDIRECT_CALL:
		return TRANSFER_CALL;
	case NRM_FLOW_RETURN:
	case NRM_FLOW_INTERRUPT_RETURN:
		return TRANSFER_RETURN;
	case NRM_FLOW_INDIRECT_JUMP:
		return TRANSFER_FAR;
	default:
		return TRANSFER_NEAR;
	}
}

static bool is_entry(uint32_t arch, const struct nrm_site *site)
{
	const uint64_t offset = site->module_address - site->function->start;
	const bool power = arch == NRM_ARCH_PPC64LE || arch == NRM_ARCH_PPC64;

	return !(site->function->flags & (NRM_FUNCTION_UNNAMED | NRM_FUNCTION_COLD)) &&
	       (!offset || (power && offset == POWER_LOCAL_ENTRY));
}

static bool lists(const uint8_t registers[NRM_MAX_FACT_REGS], unsigned int id)
{
	return id && memchr(registers, (int)id, NRM_MAX_FACT_REGS);
}

static bool sets_stack(uint32_t arch, const struct nrm_facts *facts)
{
	const bool exchanges = facts->category == NRM_CATEGORY_ATOMIC ||
			       (facts->category == NRM_CATEGORY_MOVE && facts->writes[1] &&
				!(facts->flags & (NRM_FACT_LOAD | NRM_FACT_STORE)));

	return lists(facts->writes, NRM_REG_STACK) && facts->flow == NRM_FLOW_NONE &&
	       (exchanges || !lists(facts->reads, NRM_REG_STACK)) &&
	       !lists(facts->reads, nrm_arch_find(arch)->frame_pointer);
}

/* Arithmetic with an operand in memory, such as glibc's on its saved pointers, is no load. */
static bool loads_register(const struct nrm_facts *facts)
{
	return facts->flags & NRM_FACT_LOAD && facts->category != NRM_CATEGORY_INTEGER;
}

static void take_slot(struct segment *segment, const struct nrm_block *raw, uint32_t index,
		      bool write)
{
	const struct nrm_insn *insn = &raw->insns[index];

	for (unsigned int i = insn->operand_count; i--;) {
		const struct nrm_operand *operand = &raw->operands[insn->first_operand + i];

		if (!(operand->flags & NRM_OPERAND_WRITE) == !write &&
		    operand->form == NRM_OPERAND_PLAIN && operand->index == NRM_NO_VALUE) {
			segment->slot_value = operand->base;
			segment->slot_displacement = operand->displacement;
		}
	}
}

/* Follows the target of the last instruction back through registers, to its load. */
static void trace_target(struct segment *segment, const struct nrm_code *code)
{
	unsigned int wanted = 0;

	for (uint32_t i = segment->first + segment->count; i-- > segment->first;) {
		const struct nrm_facts *facts = &code->sites[i]->facts;

		if (code->sites[i] != segment->last && !lists(facts->writes, wanted))
			continue;
		if (loads_register(facts)) {
			if (segment->traits & SEGMENT_SETS_STACK)
				segment->traits |= SEGMENT_LOADS_CONTEXT;
			take_slot(segment, code->raw, i, false);
			return;
		}
		if (!lists(facts->reads, wanted))
			wanted = facts->reads[0];
	}
}

/* On x86-64, glibc and musl both keep the address 56 bytes into the buffer. */
static unsigned int jump_buffer_trait(uint32_t arch, const struct nrm_site *site)
{
	static const uint8_t store_rax[] = { 0x48, 0x89, 0x47, 56 },
			     store_rdx[] = { 0x48, 0x89, 0x57, 56 },
			     load_rdx[] = { 0x48, 0x8b, 0x57, 56 };
	const size_t length = sizeof(load_rdx);

	if (arch != NRM_ARCH_X86_64 || site->facts.length != length ||
	    site->function->flags & NRM_FUNCTION_KERNEL)
		return 0;
	if (!memcmp(site->bytes, load_rdx, length))
		return SEGMENT_MAY_LONG_JUMP;
	if (memcmp(site->bytes, store_rax, length) != 0 &&
	    memcmp(site->bytes, store_rdx, length) != 0)
		return 0;
	return strstr(site->function->linkage_name, "setjmp") ? SEGMENT_SETS_JUMP : 0;
}

static void describe_switch(uint32_t arch, struct segment *segment, const struct nrm_code *code)
{
	for (uint32_t i = segment->first; i < segment->first + segment->count; i++) {
		const struct nrm_facts *facts = &code->sites[i]->facts;

		if (sets_stack(arch, facts))
			segment->traits |=
				SEGMENT_SETS_STACK |
				(facts->flags & NRM_FACT_LOAD ? SEGMENT_LOADS_CONTEXT : 0);
	}
	segment->traits |= jump_buffer_trait(arch, segment->last);
	if (segment->traits & (SEGMENT_SETS_JUMP | SEGMENT_MAY_LONG_JUMP))
		take_slot(segment, code->raw, segment->first + segment->count - 1,
			  segment->traits & SEGMENT_SETS_JUMP);
	/* The stack pointer may have been set in the block before. */
	if (segment->exit == TRANSFER_FAR ||
	    (segment->exit == TRANSFER_RETURN && segment->traits & SEGMENT_SETS_STACK))
		trace_target(segment, code);
}

static struct segment cut_segment(struct nrm_replay *replay, const struct nrm_code *code,
				  uint32_t first)
{
	const struct nrm_site *const *sites = code->sites, *site = sites[first];
	const bool kernel = code->raw->flags & NRM_BLOCK_KERNEL;
	const uint32_t arch = replay->info->arch;
	uint32_t last = first;

	while (last + 1 < code->insn_count && sites[last + 1]->function == site->function &&
	       sites[last + 1]->inlined == site->inlined &&
	       transfer_of(sites[last]) == TRANSFER_NEAR && !jump_buffer_trait(arch, sites[last]))
		last++;

	struct segment segment = {
		.id = ++replay->span_count,
		.family = function_of(site->function)->family | kernel,
		.first = first,
		.count = last - first + 1,
		.exit = transfer_of(sites[last]),
		.traits = site->function->flags & NRM_FUNCTION_THUNK ? SEGMENT_THUNK : 0,
		.at_entry = is_entry(arch, site),
		.slot_value = NRM_NO_VALUE,
		.address = site->address,
		.inlined = site->inlined,
		.last = sites[last],
	};

	if (segment.exit == TRANSFER_CALL || segment.exit == TRANSFER_RETURN)
		take_slot(&segment, code->raw, last, segment.exit == TRANSFER_CALL);
	if (code->insn_count == 1 && segment.exit == TRANSFER_NEAR && loads_register(&site->facts))
		take_slot(&segment, code->raw, last, false);
	if (!kernel)
		describe_switch(arch, &segment, code);
	return segment;
}

static struct code *store_code(struct nrm_replay *replay, const struct nrm_code *shown,
			       const struct segment *segments, uint32_t count)
{
	struct code *code = replay_store(replay, NULL, sizeof(*code) + count * sizeof(*segments));

	*code = (struct code){ *shown, shown->raw->insns[0].address, shown->raw->mapping, count };
	memcpy(code->segments, segments, count * sizeof(*segments));
	return code;
}

static struct code *describe(struct nrm_replay *replay, const struct nrm_block *raw)
{
	const struct nrm_site **sites =
		replay_store(replay, NULL, raw->insn_count * sizeof(void *));
	const struct nrm_code shown = { raw, raw->insn_count, raw->value_count, sites };
	struct segment segments[NRM_MAX_BLOCK_INSNS];
	uint32_t count = 0;

	for (uint32_t i = 0; i < raw->insn_count; i++)
		sites[i] = intern_site(replay, raw->mapping, &raw->insns[i]);
	for (uint32_t first = 0; first < raw->insn_count; first += segments[count++].count)
		segments[count] = cut_segment(replay, &shown, first);
	return store_code(replay, &shown, segments, count);
}

/* Its segments are those of the whole, trimmed, so that a cut changes no stack. */
static struct code *describe_part(struct nrm_replay *replay, const struct code *whole,
				  uint32_t first, uint32_t end)
{
	struct nrm_block *raw = replay_store(replay, whole->shown.raw, sizeof(*raw));
	const struct nrm_site *const *sites = whole->shown.sites;
	struct segment segments[NRM_MAX_BLOCK_INSNS];
	uint32_t count = 0;

	raw->id = replay->info->blocks + nrm_catalog_count(&replay->parts) + 1;
	raw->insns += first;
	raw->insn_count = end - first;
	for (uint32_t i = 0; i < whole->segment_count; i++) {
		struct segment segment = whole->segments[i];
		const uint32_t from = MAX(segment.first, first),
			       to = MIN((uint32_t)segment.first + segment.count, end);

		if (from >= to)
			continue;
		if (to - segment.first < segment.count) {
			segment.exit = TRANSFER_NEAR;
			segment.slot_value = NRM_NO_VALUE;
		}
		segment.id = ++replay->span_count;
		segment.at_entry = is_entry(replay->info->arch, sites[from]);
		segment.first = from - first;
		segment.count = to - from;
		segment.address = sites[from]->address;
		segment.last = sites[to - 1];
		segments[count++] = segment;
	}
	return store_code(
		replay, &(struct nrm_code){ raw, raw->insn_count, raw->value_count, sites + first },
		segments, count);
}

const struct code *nrm_code_load(struct nrm_replay *replay, uint32_t block)
{
	const struct nrm_block *raw = nrm_trace_block(replay->trace, block);
	NRM_LOCKED(&replay->lock);

	if (!replay->codes[block])
		replay->codes[block] = describe(replay, raw);
	return replay->codes[block];
}

const struct code *nrm_code_part(struct nrm_replay *replay, uint32_t block, uint32_t first,
				 uint32_t count)
{
	const struct code *whole = code_of(replay, block);
	const uint32_t key[] = { block, first, count };
	NRM_LOCKED(&replay->lock);
	uint32_t *id = INTERN(&replay->parts.ids, key);

	if (!*id)
		*id = nrm_catalog_add(&replay->parts,
				      describe_part(replay, whole, first, first + count));
	return nrm_catalog_item(&replay->parts, *id);
}
