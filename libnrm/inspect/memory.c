// SPDX-License-Identifier: MIT
/* The questions that a sweep answers: what memory holds, who wrote it, and where to stop. */
#include "libnrm/inspect/inspector.h"

#define PIECE 1024
#define MOST_COPIES 16 /* Followed one after the other. */

/* For each byte of a range, the nearest touch. */
struct nearest {
	uint64_t address;
	size_t size;
	bool backward;
	struct touch *touches;
	uint8_t *bytes;
	const uint8_t *states; /* Those that are known are not looked for. May be NULL. */
	struct touch *rivals; /* May be NULL. Else doubts are kept apart. */
	struct touch doubt;
};

static bool is_nearer(bool backward, const struct touch *touch, const struct touch *best)
{
	return !best->is.kind || nrm_touch_is_later(touch, best) == backward;
}

static bool is_doubt(const struct touch *touch)
{
	return touch->is.kind == NRM_TOUCH_GAP || touch->is.kind == NRM_TOUCH_UNPLACED;
}

static void note_rival(struct touch *rival, const struct touch *best, const struct touch *touch)
{
	const struct touch *loser = nrm_touch_is_later(touch, best) ? best : touch;

	if (touch->is.after.task != best->is.after.task &&
	    (!rival->is.kind || rival->is.after.task == touch->is.after.task ||
	     loser->is.until >= rival->is.until))
		*rival = *loser;
}

static void note_nearest(void *context, const struct touch *touch)
{
	struct nearest *nearest = context;
	uint64_t first = MAX(touch->is.address, nearest->address) - nearest->address;

	if (touch->is.kind == NRM_TOUCH_LOAD && !touch->data)
		return;
	if (nearest->rivals && is_doubt(touch)) {
		if (is_nearer(true, touch, &nearest->doubt))
			nearest->doubt = *touch;
		return;
	}
	for (uint64_t i = first; i < nearest->size; i++) {
		uint64_t offset = nearest->address + i - touch->is.address;
		struct touch *best = &nearest->touches[i];

		if (offset >= touch->is.size)
			break;
		if (nearest->rivals && best->is.kind)
			note_rival(&nearest->rivals[i], best, touch);
		if (!is_nearer(nearest->backward, touch, best))
			continue;
		*best = *touch;
		if (touch->data)
			nearest->bytes[i] = touch->data[offset % touch->period];
	}
}

static bool horizon_of_bytes(void *context, uint64_t *ret)
{
	const struct nearest *nearest = context;

	*ret = nearest->backward ? UINT64_MAX : 0;
	for (size_t i = 0; i < nearest->size; i++) {
		const struct nrm_touch *touch = &nearest->touches[i].is;

		if (nearest->states && nearest->states[i] == NRM_BYTE_KNOWN)
			continue;
		if (!touch->kind)
			return false;
		*ret = nearest->backward ? MIN(*ret, touch->after.time)
					 : MAX(*ret, touch->after.time);
	}
	return true;
}

static bool find_nearest(struct nrm_inspector *inspector, struct nrm_moment moment,
			 struct nearest *nearest)
{
	bool for_values = !nearest->rivals;
	const struct nrm_watch watch = { nearest->address, nearest->size, for_values, true };

	memset(nearest->touches, 0, nearest->size * sizeof(*nearest->touches));
	return nrm_sweep(inspector, &(struct sweep){
					    .moment = moment,
					    .search = { .backward = nearest->backward,
							.watches = &watch,
							.watch_count = 1 },
					    .wants_doubts = true,
					    .wants_data = for_values,
					    .into_parents = nearest->backward,
					    .visit = note_nearest,
					    .horizon = horizon_of_bytes,
					    .context = nearest,
				    });
}

static struct nrm_moment just_before(const struct touch *touch)
{
	struct nrm_moment moment = touch->is.after;

	moment.index--;
	return moment;
}

/* What a store without a recorded value wrote, if it is a constant or a register that is known. */
static bool derive_store(struct nrm_inspector *inspector, const struct touch *touch,
			 uint8_t ret[NRM_REGISTER_BYTES])
{
	struct nrm_moment before = just_before(touch);
	struct nrm_registers registers;
	struct nrm_inspected at;

	if (touch->is.size > NRM_REGISTER_BYTES ||
	    !nrm_inspect_instruction(inspector, before.task, before.index, &at))
		return false;
	const struct x86_meaning *meaning = nrm_meaning_of(inspector, at.block, at.insn);

	/* A string store changes rdi, and its size is not that of its register. */
	if (meaning->move != X86_MOVE_STORE || meaning->written >> X86_RDI & 1)
		return false;
	if (meaning->source == X86_NO_REG) {
		nrm_store64(ret, meaning->addend + (meaning->relative ? at.placement.shift : 0));
		return touch->is.size <= sizeof(uint64_t);
	}
	nrm_inspect_registers(inspector, before, &registers);
	memcpy(ret, registers.bytes[meaning->source], NRM_REGISTER_BYTES);
	return registers.known[meaning->source] >= touch->is.size;
}

static bool is_same(const struct touch *a, const struct touch *b)
{
	return a->is.kind == b->is.kind && a->is.after.task == b->is.after.task &&
	       a->is.after.index == b->is.after.index && a->is.address == b->is.address &&
	       a->order == b->order;
}

static void read_piece(struct nrm_inspector *inspector, struct nrm_moment moment, uint64_t address,
		       size_t size, uint8_t *bytes, uint8_t *states, unsigned int copies);

/* Some bytes whose last touch is one and the same. */
static void resolve(struct nrm_inspector *inspector, const struct touch *touch, uint64_t address,
		    size_t size, uint8_t *bytes, uint8_t *states, unsigned int copies)
{
	const char *call = nrm_syscall_name(inspector->info->arch, touch->is.call);
	uint64_t offset = address - touch->is.address;
	uint8_t stored[NRM_REGISTER_BYTES];

	memset(states, touch->data ? NRM_BYTE_KNOWN : NRM_BYTE_UNKNOWN, size);
	if (touch->data)
		return;
	if (touch->copied_from && copies < MOST_COPIES) {
		read_piece(inspector, just_before(touch), touch->copied_from + offset, size, bytes,
			   states, copies + 1);
		for (size_t i = 0; i < size; i++)
			states[i] = states[i] == NRM_BYTE_KNOWN;
	} else if (touch->is.kind == NRM_TOUCH_STORE && derive_store(inspector, touch, stored)) {
		memcpy(bytes, stored + offset, size);
		memset(states, NRM_BYTE_KNOWN, size);
	} else if (touch->is.kind == NRM_TOUCH_KERNEL && call && !strcmp(call, "mmap")) {
		memset(states, NRM_BYTE_UNTOUCHED, size);
	}
}

/* A byte that is next loaded, rather than stored, has that value already. */
static void foresee(struct nrm_inspector *inspector, struct nrm_moment moment,
		    struct nearest *nearest, uint8_t *bytes, uint8_t *states)
{
	uint8_t later[PIECE];

	nearest->backward = false;
	nearest->bytes = later;
	nearest->states = states;
	find_nearest(inspector, moment, nearest);
	for (size_t i = 0; i < nearest->size; i++) {
		uint32_t kind = nearest->touches[i].is.kind;

		if (states[i] != NRM_BYTE_KNOWN &&
		    (kind == NRM_TOUCH_LOAD || kind == NRM_TOUCH_SEEN)) {
			bytes[i] = later[i];
			states[i] = NRM_BYTE_KNOWN;
		}
	}
}

static void read_piece(struct nrm_inspector *inspector, struct nrm_moment moment, uint64_t address,
		       size_t size, uint8_t *bytes, uint8_t *states, unsigned int copies)
{
	struct touch *touches = NEW(struct touch, size);
	struct nearest nearest = { address, size, true, touches, .bytes = bytes };
	bool whole = find_nearest(inspector, moment, &nearest);

	for (size_t first = 0, end; first < size; first = end) {
		for (end = first + 1; end < size && is_same(&touches[end], &touches[first]);)
			end++;
		if (touches[first].is.kind)
			resolve(inspector, &touches[first], address + first, end - first,
				bytes + first, states + first, copies);
		else
			memset(states + first, whole ? NRM_BYTE_UNTOUCHED : NRM_BYTE_UNKNOWN,
			       end - first);
	}
	if (inspector->info->capabilities & NRM_CAP_VALUES)
		foresee(inspector, moment, &nearest, bytes, states);
	for (size_t i = 0; i < size; i++)
		bytes[i] = states[i] == NRM_BYTE_KNOWN ? bytes[i] : 0;
	free(touches);
}

void nrm_inspect_memory(struct nrm_inspector *inspector, struct nrm_moment moment, uint64_t address,
			size_t size, uint8_t *bytes, uint8_t *states)
{
	memset(bytes, 0, size);
	memset(states, NRM_BYTE_UNKNOWN, size);
	if (!(inspector->info->capabilities & NRM_CAP_DATA) || address + size < address)
		return;
	for (size_t at = 0; at < size; at += PIECE)
		read_piece(inspector, moment, address + at, MIN(size - at, PIECE), bytes + at,
			   states + at, 0);
}

void nrm_inspect_writers(struct nrm_inspector *inspector, struct nrm_moment moment,
			 uint64_t address, size_t size, struct nrm_byte_history *ret)
{
	struct nearest nearest = { address, size, true, NEW(struct touch, size + 1),
				   .rivals = NEW(struct touch, size + 1) };

	if (address + size > address)
		find_nearest(inspector, moment, &nearest);
	for (size_t i = 0; i < size; i++) {
		const struct touch *write = &nearest.touches[i], *rival = &nearest.rivals[i];

		ret[i] = (struct nrm_byte_history){ .write = write->is };
		if (rival->is.kind && rival->is.after.task != write->is.after.task &&
		    rival->is.until > write->is.after.time &&
		    nrm_same_process(inspector, rival->is.after.task, write->is.after.task))
			ret[i].rival = rival->is;
		if (nearest.doubt.is.kind && is_nearer(true, &nearest.doubt, write))
			ret[i].doubt = nearest.doubt.is;
	}
	free(nearest.touches);
	free(nearest.rivals);
}

struct hit {
	bool backward;
	struct touch touch;
};

static void note_hit(void *context, const struct touch *touch)
{
	struct hit *hit = context;

	if (is_nearer(hit->backward, touch, &hit->touch))
		hit->touch = *touch;
}

static bool horizon_of_hit(void *context, uint64_t *ret)
{
	const struct hit *hit = context;

	*ret = hit->touch.is.after.time;
	return hit->touch.is.kind;
}

struct nrm_touch nrm_inspect_search(struct nrm_inspector *inspector, struct nrm_moment moment,
				    const struct nrm_search *search)
{
	struct hit hit = { .backward = search->backward };

	nrm_sweep(inspector, &(struct sweep){ .moment = moment,
					      .search = *search,
					      .visit = note_hit,
					      .horizon = horizon_of_hit,
					      .context = &hit });
	return hit.touch.is;
}
