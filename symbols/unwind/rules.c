/* SPDX-License-Identifier: MIT */
#include "symbols/unwind/rules.h"

#include <dwarf.h>
#include <glib.h>
#include <string.h>

#define MOST_OPERATIONS 255
#define STACK_DEPTH 16
#define FRAME_ADDRESS 0xff

struct operation {
	uint8_t atom;
	uint8_t slot; /* Of DW_OP_bregx, which stands for every use of a register. */
	bool last; /* Of its expression. */
	uint8_t target; /* In the last: the slot that gets the result, or FRAME_ADDRESS. */
	int64_t number;
};

/* The frame address's expression, then one for each register that the frame has saved. */
struct rules {
	bool signal;
	bool outermost;
	uint8_t count;
	struct operation operations[];
};

static uint8_t slot_of(uint64_t column)
{
	if (column == unwind_arch.return_column)
		return unwind_arch.return_slot;
	return column < unwind_arch.return_slot ? column : REGISTER_SLOTS;
}

static struct operation translate(const Dwarf_Op *op)
{
	uint8_t atom = op->atom;

	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return (struct operation){ .atom = DW_OP_bregx,
					   .slot = slot_of(atom - DW_OP_breg0),
					   .number = op->number };
	if (atom == DW_OP_bregx || atom == DW_OP_regx)
		return (struct operation){ .atom = DW_OP_bregx,
					   .slot = slot_of(op->number),
					   .number = atom == DW_OP_bregx ? op->number2 : 0 };
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		return (struct operation){ .atom = DW_OP_consts, .number = atom - DW_OP_lit0 };
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		atom = DW_OP_consts;
	return (struct operation){ .atom = atom, .number = op->number };
}

/* Adds an expression that gives the target's value, where libdw's gives its place. */
static void add_expression(GArray *operations, const Dwarf_Op *ops, size_t count, uint8_t target)
{
	uint8_t final = ops[count - 1].atom;
	struct operation *last;

	for (size_t i = 0; i < count; i++) {
		struct operation operation = translate(&ops[i]);

		g_array_append_val(operations, operation);
	}
	if (target != FRAME_ADDRESS && final != DW_OP_stack_value && final != DW_OP_regx)
		g_array_append_vals(operations, &(struct operation){ .atom = DW_OP_deref }, 1);
	last = &g_array_index(operations, struct operation, operations->len - 1);
	last->last = true;
	last->target = target;
}

static struct rules *rules_new(const GArray *operations, bool signal, bool outermost)
{
	struct rules *rules;

	if (operations->len > MOST_OPERATIONS)
		return NULL;
	rules = g_malloc(sizeof(*rules) + operations->len * sizeof(struct operation));
	*rules = (struct rules){ signal, outermost, operations->len };
	memcpy(rules->operations, operations->data, operations->len * sizeof(struct operation));
	return rules;
}

struct rules *rules_from_layout(const struct frame_layout *layout)
{
	g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));

	add_expression(operations, &(Dwarf_Op){ DW_OP_bregx, layout->base, layout->size, 0 }, 1,
		       FRAME_ADDRESS);
	for (int slot = 0; slot < REGISTER_SLOTS; slot++) {
		const Dwarf_Op place[] = { { .atom = DW_OP_call_frame_cfa },
					   { DW_OP_plus_uconst, layout->saved[slot], 0, 0 } };

		if (layout->saved[slot])
			add_expression(operations, place, G_N_ELEMENTS(place), slot);
	}
	return rules_new(operations, false, false);
}

struct rules *rules_from_frame(Dwarf_Frame *frame)
{
	g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
	bool signal = false, outermost = false;
	int return_column = dwarf_frame_info(frame, NULL, NULL, &signal);
	Dwarf_Op room[3], *ops;
	size_t count;

	if (return_column < 0 || dwarf_frame_cfa(frame, &ops, &count) || !count)
		return NULL;
	add_expression(operations, ops, count, FRAME_ADDRESS);
	for (int slot = 0; slot <= unwind_arch.return_slot; slot++) {
		bool returns = slot == unwind_arch.return_slot;

		if (dwarf_frame_register(frame, returns ? return_column : slot, room, &ops, &count))
			return NULL;
		/* libdw calls some preserved registers undefined, so only this one is believed. */
		if (!count)
			outermost = returns && ops;
		else if (slot != unwind_arch.stack_slot || signal)
			add_expression(operations, ops, count, slot);
	}
	return rules_new(operations, signal, outermost);
}

bool rules_are_for_signal(const struct rules *rules)
{
	return rules->signal;
}

bool rules_base(const struct rules *rules, unsigned int *slot, int64_t *offset)
{
	const struct operation *first = rules->operations;

	*slot = first->slot;
	*offset = first->number;
	return first->atom == DW_OP_bregx && first->last && first->slot < REGISTER_SLOTS;
}

struct machine {
	const struct registers *registers;
	uint64_t frame_address;
	read_word_fn *read;
	void *context;
	uint64_t stack[STACK_DEPTH + 2];
	unsigned int depth;
	bool below_stack; /* A read was of memory that the frame has given up. */
};

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left <<= right & 63;
		return true;
	case DW_OP_shr:
		*left >>= right & 63;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	case DW_OP_lt:
		*left = (int64_t)*left < (int64_t)right;
		return true;
	default:
		return false;
	}
}

static bool execute(struct machine *machine, const struct operation *operation)
{
	const struct registers *registers = machine->registers;
	uint64_t *top = &machine->stack[machine->depth];

	switch (operation->atom) {
	case DW_OP_call_frame_cfa:
		top[1] = machine->frame_address;
		return ++machine->depth <= STACK_DEPTH;
	case DW_OP_bregx:
		/* A stub's rules ask how far into it the thread is. */
		if (operation->slot == unwind_arch.return_slot && unwind_arch.call_pushes)
			top[1] = registers->pc + operation->number;
		else if (register_known(registers, operation->slot))
			top[1] = registers->value[operation->slot] + operation->number;
		else
			return false;
		return ++machine->depth <= STACK_DEPTH;
	case DW_OP_consts:
	case DW_OP_dup:
		top[1] = operation->atom == DW_OP_dup ? *top : (uint64_t)operation->number;
		return ++machine->depth <= STACK_DEPTH;
	case DW_OP_plus_uconst:
		*top += operation->number;
		return true;
	case DW_OP_deref:
		machine->below_stack = *top < registers->value[unwind_arch.stack_slot];
		return !machine->below_stack && machine->read(machine->context, *top, top);
	case DW_OP_drop:
		return machine->depth--;
	case DW_OP_stack_value:
	case DW_OP_nop:
		return true;
	default:
		return machine->depth-- >= 2 && combine(operation->atom, top - 1, *top);
	}
}

/* Leaves *at after the expression. */
static bool evaluate(struct machine *machine, const struct operation **at, uint64_t *ret)
{
	bool ok = true;

	machine->depth = 0;
	machine->below_stack = false;
	do
		ok = ok && execute(machine, *at);
	while (!(*at)++->last);
	if (ok)
		*ret = machine->stack[machine->depth];
	return ok && machine->depth;
}

enum rules_result rules_apply(const struct rules *rules, struct registers *registers,
			      read_word_fn *read, void *context)
{
	struct machine machine = { .registers = registers, .read = read, .context = context };
	const struct operation *at = rules->operations, *end = at + rules->count;
	struct registers caller = *registers;
	uint64_t value;

	if (rules->outermost)
		return RULES_OUTERMOST;
	if (!evaluate(&machine, &at, &machine.frame_address))
		return register_known(registers, rules->operations->slot) ? RULES_FAILED
									  : RULES_NEED_REGISTER;
	register_set(&caller, unwind_arch.stack_slot, machine.frame_address);
	while (at < end) {
		bool ok = evaluate(&machine, &at, &value);

		/* In an epilogue the rules still name the slots of registers that are back. */
		if (ok)
			register_set(&caller, at[-1].target, value);
		else if (!machine.below_stack)
			caller.known &= ~(1ULL << at[-1].target);
	}
	if (!register_known(&caller, unwind_arch.return_slot))
		return RULES_FAILED;
	caller.pc = caller.value[unwind_arch.return_slot];
	caller.known &= ~(1ULL << unwind_arch.return_slot);
	*registers = caller;
	return RULES_APPLIED;
}
