// SPDX-License-Identifier: MIT
/*
 * Works out a task's registers by going forward from an earlier instruction. Recorded values win.
 * Without them, a data address gives its base register away, and simple moves pass that on. What is
 * still unknown may show later, before it is next written.
 */
#include "libnrm/inspect/inspector.h"
#include "libnrm/operands.h"

#define WORD 8
#define SAVED_WORDS 256
#define LEAST_REACH 4096
#define MOST_REACH (16U << 20)
/* An engine that records registers stores all of them at least this often. */
#define STATE_REACH (4U << 20)

struct machine {
	struct nrm_inspector *inspector;
	struct nrm_registers *registers;
	bool recorded;
	const struct x86_meaning *last;
	/* What pushes and other stores of known registers left in memory. */
	struct {
		uint64_t address, value;
	} saved[SAVED_WORDS];
	unsigned __int128 pending; /* Looking ahead: the registers that can still be learnt. */
	bool ran;
};

static unsigned __int128 bit(unsigned int id)
{
	return (unsigned __int128)1 << id;
}

static void set_word(struct nrm_registers *registers, unsigned int id, uint64_t value)
{
	nrm_store64(registers->bytes[id], value);
	registers->known[id] = WORD;
}

static bool get_word(const struct nrm_registers *registers, unsigned int id, uint64_t *ret)
{
	*ret = id == X86_NO_REG ? 0 : nrm_load64(registers->bytes[id]);
	return id == X86_NO_REG || registers->known[id] >= WORD;
}

static bool is_vector(unsigned int id)
{
	return id >= X86_ID_VECTOR && id < X86_ID_MASK;
}

/* A vector that is being written keeps in `known` what its upper bytes have been. */
static void set_bytes(struct machine *machine, unsigned int id, const uint8_t *bytes, size_t size)
{
	struct nrm_registers *registers = machine->registers;
	bool clears = is_vector(id) && machine->last && machine->last->clears_upper;

	memcpy(registers->bytes[id], bytes, size);
	if (clears)
		memset(registers->bytes[id] + size, 0, NRM_REGISTER_BYTES - size);
	registers->known[id] = clears ? NRM_REGISTER_BYTES : MAX(size, registers->known[id]);
}

/* `wanted` has a bit for each register to take. */
static void take_state(struct nrm_registers *registers, const struct nrm_event *event,
		       unsigned __int128 wanted)
{
	struct nrm_input in = nrm_input_over(event->data, event->memory.size);

	while (nrm_input_more(&in)) {
		const uint8_t *head = nrm_input_take(&in, 2);
		const uint8_t *bytes = head ? nrm_input_take(&in, head[1]) : NULL;

		if (!bytes || head[0] >= NRM_REGISTER_LIMIT || head[1] > NRM_REGISTER_BYTES ||
		    !(wanted & bit(head[0])))
			continue;
		/* A state leaves out the upper bytes that are 0. */
		memset(registers->bytes[head[0]], 0, NRM_REGISTER_BYTES);
		memcpy(registers->bytes[head[0]], bytes, head[1]);
		registers->known[head[0]] = is_vector(head[0]) ? NRM_REGISTER_BYTES : head[1];
	}
}

static bool is_jolt(const struct nrm_event *event)
{
	return (event->kind == NRM_EVENT_GAP && event->gap.reason != NRM_GAP_DATA_ADDRESS) ||
	       (event->kind == NRM_EVENT_TRANSITION &&
		(event->transition.what == NRM_TRANSITION_SIGNAL ||
		 event->transition.what == NRM_TRANSITION_SIGNAL_RETURN));
}

static bool apply_event(void *context, const struct nrm_event *event)
{
	struct machine *machine = context;
	struct nrm_registers *registers = machine->registers;
	uint8_t bytes[NRM_REGISTER_BYTES];
	uint32_t id;

	if (event->kind == NRM_EVENT_STATE) {
		take_state(registers, event, ~(unsigned __int128)0);
	} else if (event->kind == NRM_EVENT_REGISTER &&
		   (id = nrm_register_id(event->text)) < NRM_REGISTER_LIMIT) {
		for (size_t word = 0; word * WORD < sizeof(bytes); word++)
			nrm_store64(bytes + word * WORD, event->reg.value[word]);
		set_bytes(machine, id, bytes, event->reg.size);
	} else if (event->kind == NRM_EVENT_RESULT && !machine->recorded) {
		set_word(registers, X86_RAX, event->result.value);
	} else if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_STACK) {
		set_word(registers, X86_RSP, event->change.value);
	} else if (is_jolt(event) &&
		   (event->kind == NRM_EVENT_GAP ? event->gap.reason != NRM_GAP_KILLED
						 : event->position < event->task->instructions)) {
		/* A fatal signal changes nothing. */
		memset(registers->known, 0, sizeof(registers->known));
	}
	return true;
}

/* The address of the instruction's first operand, if that is a plain one. */
static bool first_address(const struct nrm_inspected *at, uint64_t *ret)
{
	const struct nrm_operand *operand = at->block->operands + at->insn->first_operand;

	if (!at->insn->operand_count || operand->form != NRM_OPERAND_PLAIN)
		return false;
	*ret = nrm_plain_address(operand, at->values, at->placement.shift);
	return true;
}

/* Whether the destination's new value follows from what is known. */
static bool derive(struct machine *machine, const struct x86_meaning *meaning,
		   const struct nrm_inspected *at, uint64_t *ret)
{
	uint64_t address = 0;
	bool plain = first_address(at, &address);
	__typeof__(&machine->saved[0]) saved = &machine->saved[address / WORD % SAVED_WORDS];
	bool whole = plain && at->block->operands[at->insn->first_operand].size == WORD;

	if (plain && meaning->tells)
		set_word(machine->registers, meaning->base, address - meaning->offset);
	bool known = (meaning->move == X86_MOVE_COPY || meaning->move == X86_MOVE_STORE) &&
		     get_word(machine->registers, meaning->source, ret);

	*ret += meaning->addend + (meaning->relative ? at->placement.shift : 0);
	if (meaning->move == X86_MOVE_LOAD) {
		*ret = saved->value;
		known = whole && address && saved->address == address;
	}
	for (unsigned int i = 0; i < at->insn->operand_count; i++) {
		const struct nrm_operand *operand =
			&at->block->operands[at->insn->first_operand + i];

		if (operand->flags & NRM_OPERAND_WRITE && operand->form == NRM_OPERAND_PLAIN)
			machine->saved[nrm_plain_address(operand, at->values, at->placement.shift) /
				       WORD % SAVED_WORDS]
				.address = 0;
	}
	/* Only the stack is trusted: others may write elsewhere unseen. */
	if (meaning->move == X86_MOVE_STORE && known && whole && meaning->stack_change) {
		saved->address = address;
		saved->value = *ret;
	}
	return known && meaning->destination <= X86_R15 &&
	       (meaning->move == X86_MOVE_COPY || meaning->stack_change);
}

static void forget_written(struct machine *machine, const struct x86_meaning *meaning)
{
	struct nrm_registers *registers = machine->registers;

	for (unsigned int half = 0; half < 2; half++) {
		for (uint64_t bits = meaning->written >> 64 * half; bits; bits &= bits - 1) {
			unsigned int id = 64 * half + __builtin_ctzll(bits);

			/* A recorded write of the lower bytes is to come, and the upper ones stay.
			 */
			if (id < NRM_REGISTER_LIMIT &&
			    !(machine->recorded && is_vector(id) && !meaning->unlisted))
				registers->known[id] = 0;
		}
	}
	for (unsigned int id = X86_ID_VECTOR; meaning->clears_all_upper && id < X86_ID_VECTOR + 16;
	     id++) {
		memset(registers->bytes[id] + 16, 0, NRM_REGISTER_BYTES - 16);
		registers->known[id] = registers->known[id] >= 16 ? NRM_REGISTER_BYTES : 0;
	}
}

static bool apply_insn(void *context, uint64_t index, const struct nrm_inspected *at)
{
	struct machine *machine = context;
	const struct x86_meaning *meaning = nrm_meaning_of(machine->inspector, at->block, at->insn);
	struct nrm_value values[NRM_MAX_INSN_EFFECTS];
	uint64_t result = 0, stack;

	(void)index;
	if (at->block->flags & NRM_BLOCK_KERNEL && !machine->recorded)
		return true;
	bool derived = derive(machine, meaning, at, &result);
	bool stack_known =
		get_word(machine->registers, meaning->leaves ? X86_RBP : X86_RSP, &stack);

	machine->last = meaning;
	forget_written(machine, meaning);
	if (derived)
		set_word(machine->registers, meaning->destination, result);
	if (stack_known && meaning->stack_change)
		set_word(machine->registers, X86_RSP, stack + meaning->stack_change);
	for (unsigned int i = 0, count = nrm_insn_values(at->block, at->insn, at->values,
							 at->placement.shift, values);
	     i < count; i++)
		if (!values[i].access.size)
			set_bytes(machine, values[i].target, values[i].bytes, values[i].size);
	return true;
}

static bool foresee_insn(void *context, uint64_t index, const struct nrm_inspected *at)
{
	struct machine *machine = context;
	const struct x86_meaning *meaning = nrm_meaning_of(machine->inspector, at->block, at->insn);
	uint64_t address;

	(void)index;
	if (meaning->tells && machine->pending & bit(meaning->base) &&
	    first_address(at, &address)) {
		set_word(machine->registers, meaning->base, address - meaning->offset);
		machine->pending &= ~bit(meaning->base);
	}
	machine->pending &= ~meaning->written;
	if (meaning->clears_all_upper)
		machine->pending &= ~((bit(16) - 1) << X86_ID_VECTOR);
	machine->ran = true;
	return machine->pending;
}

static bool foresee_event(void *context, const struct nrm_event *event)
{
	struct machine *machine = context;

	if (machine->ran && event->kind == NRM_EVENT_STATE)
		take_state(machine->registers, event, machine->pending);
	return !machine->ran || (event->kind != NRM_EVENT_STATE && !is_jolt(event));
}

static bool note_state(void *context, const struct nrm_event *event)
{
	if (event->kind == NRM_EVENT_STATE)
		*(uint64_t *)context = event->position;
	return true;
}

static uint64_t last_state(struct nrm_inspector *inspector, struct nrm_moment moment)
{
	uint64_t found = UINT64_MAX, first = moment.index;

	for (uint64_t reach = LEAST_REACH; found == UINT64_MAX && reach <= STATE_REACH;
	     reach *= 4) {
		first = moment.index - MIN(moment.index, reach);
		nrm_inspect_walk(inspector, moment.task, first, moment.index,
				 &(struct walker){ .event = note_state, .context = &found });
	}
	return found == UINT64_MAX ? first : found;
}

void nrm_inspect_registers(struct nrm_inspector *inspector, struct nrm_moment moment,
			   struct nrm_registers *ret)
{
	const bool recorded = inspector->info->capabilities & NRM_CAP_REGISTERS;
	struct machine machine = { 0 };

	memset(ret, 0, sizeof(*ret));
	if (inspector->info->arch != NRM_ARCH_X86_64)
		return;
	for (uint64_t reach = LEAST_REACH; !ret->known[X86_RSP] && reach <= MOST_REACH;
	     reach *= 16) {
		uint64_t first = recorded ? last_state(inspector, moment)
					  : moment.index - MIN(moment.index, reach);

		memset(ret->known, 0, sizeof(ret->known));
		machine = (struct machine){ .inspector = inspector,
					    .registers = ret,
					    .recorded = recorded };
		nrm_inspect_walk(inspector, moment.task, first, moment.index,
				 &(struct walker){ apply_insn, apply_event, &machine });
		if (recorded || !first)
			break;
	}
	for (unsigned int id = 0; id < (recorded ? NRM_REGISTER_LIMIT : X86_FS_BASE); id++)
		machine.pending |= ret->known[id] ? 0 : bit(id);
	if (machine.pending)
		nrm_inspect_walk(inspector, moment.task, moment.index,
				 moment.index + (recorded ? STATE_REACH : LEAST_REACH),
				 &(struct walker){ foresee_insn, foresee_event, &machine });
}

struct writer_search {
	struct nrm_inspector *inspector;
	uint32_t id;
	bool found, hidden;
	uint64_t index;
};

static bool note_writer(void *context, uint64_t index, const struct nrm_inspected *at)
{
	struct writer_search *search = context;

	if (!(at->block->flags & NRM_BLOCK_KERNEL) &&
	    nrm_meaning_of(search->inspector, at->block, at->insn)->written & bit(search->id)) {
		search->found = true;
		search->index = index;
	}
	return true;
}

static bool note_gap(void *context, const struct nrm_event *event)
{
	struct writer_search *search = context;

	if (nrm_event_hides_code(event)) {
		search->found = false;
		search->hidden = true;
	}
	return true;
}

bool nrm_inspect_register_writer(struct nrm_inspector *inspector, struct nrm_moment moment,
				 uint32_t id, uint64_t *index)
{
	struct writer_search search = { .inspector = inspector, .id = id };

	if (inspector->info->arch != NRM_ARCH_X86_64 || id >= NRM_REGISTER_LIMIT)
		return false;
	for (uint64_t end = moment.index, reach = LEAST_REACH;
	     end && !search.found && !search.hidden; reach = MIN(reach * 4, MOST_REACH)) {
		uint64_t first = end - MIN(end, reach);

		nrm_inspect_walk(inspector, moment.task, first, end,
				 &(struct walker){ note_writer, note_gap, &search });
		end = first;
	}
	*index = search.index;
	return search.found;
}
