/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/record.h"

#include <glib.h>

/* Room for the longest record, rewritten as a marker, then any marker, then the last one. */
#define SEGMENT_SLACK \
	(3 * sizeof(struct qemu_marker) + NRM_RECORD_BYTES(NRM_MAX_BLOCK_VALUES) + PATH_MAX)
/* The widest access that the emulator may report from its upper part down. */
#define WIDEST_ACCESS 64
#define SAVE_AREA_ALIGNMENT 64
#define SMALLEST_SAVE_AREA 576

/* Stands in until a thread is first recorded. No record is ever open in it. */
static struct qemu_ring_ends no_ring;
THREAD_LOCAL struct recorder recorder = { .ends = &no_ring };

static uint64_t segment_start(uint32_t segment)
{
	return recorder.ends->start + (uint64_t)(segment % QEMU_SEGMENTS) * QEMU_SEGMENT_BYTES;
}

static uint64_t segment_limit(void)
{
	return segment_start(recorder.segment) + QEMU_SEGMENT_BYTES - SEGMENT_SLACK;
}

/* Leaves no record open. */
static void publish(uint64_t end)
{
	recorder.ends->cursor = recorder.expected = end;
	QEMU_STORE(recorder.ends->head, end);
	recorder.block = NULL;
	recorder.awaited = recorder.fast_limit = 0;
	recorder.lacks_values = false;
}

void record_take_ring(struct qemu_ring_ends *ends, void *bytes)
{
	recorder = (struct recorder){ .ends = ends, .progress = g_new(struct progress, 1) };
	ends->consumed_segments = 0;
	ends->start = (uintptr_t)bytes;
	publish(ends->start);
}

void record_leave_ring(void)
{
	g_free(recorder.progress);
	recorder = (struct recorder){ .ends = &no_ring };
}

/* The text may lie where the marker goes. Returns its end. */
static uint64_t put_marker(const struct qemu_marker *marker, const void *text)
{
	uint8_t *at = (uint8_t *)recorder.ends->head;

	memmove(at + sizeof(*marker), text, marker->text_bytes);
	memcpy(at, marker, sizeof(*marker));
	return recorder.ends->head + sizeof(*marker) + marker->text_bytes;
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static bool make_room(void)
{
	uint32_t consumed;

	if (recorder.ends->head < segment_limit())
		return true;
	while (recorder.segment + 1 - (consumed = QEMU_LOAD(recorder.ends->consumed_segments)) >=
	       QEMU_SEGMENTS) {
		if (!link_wait(&recorder.ends->consumed_segments, consumed))
			return false;
	}
	put_marker(&(struct qemu_marker){ .kind = QEMU_MARKER_NEXT, .time = now() }, "");
	publish(segment_start(++recorder.segment));
	if (recorder.segment % 2 == 0)
		qemu_ring_doorbell(collector.common);
	return true;
}

bool record_marker(struct qemu_marker marker, const void *text)
{
	if (!make_room())
		return false;
	marker.time = marker.event_kind == NRM_EVENT_PAGE ? 0 : now();
	publish(put_marker(&marker, text));
	return true;
}

bool record_event(enum nrm_event_kind kind, const uint64_t numbers[NRM_EVENT_NUMBERS],
		  const char *text)
{
	struct qemu_marker marker = {
		.kind = QEMU_MARKER_EVENT,
		.event_kind = kind,
		.text_bytes = strnlen(text, PATH_MAX),
	};

	memcpy(marker.numbers, numbers, sizeof(marker.numbers));
	return record_marker(marker, text);
}

void record_name_fault(struct nrm_event *event, uint32_t region, const struct qemu_insn *insn)
{
	event->signal.mapping = region;
	event->signal.length = insn->length;
	memcpy(event->signal.bytes, insn->bytes, insn->length);
}

bool record_open(const struct block *block, bool fast)
{
	if (!make_room())
		return false;
	record_begin(block, recorder.ends->head);
	recorder.fast_limit = fast && !(block->roles & BLOCK_FORMS) ? segment_limit() : 0;
	if (block->roles & BLOCK_FORMS)
		memset(recorder.progress, 0, offsetof(struct progress, accesses));
	if (block->shared->insns[0].access == QEMU_ACCESS_SCALABLE)
		isa->save_scalable(block->shared->insns, &recorder.progress->scalable);
	return true;
}

void record_park(struct parked_record *ret)
{
	ret->block = recorder.block;
	if (!ret->block)
		return;
	ret->size = recorder.ends->cursor - recorder.ends->head;
	ret->lacks_values = recorder.lacks_values;
	memcpy(ret->bytes, (void *)recorder.ends->head, ret->size);
	if (ret->block->roles & BLOCK_FORMS)
		ret->progress = *recorder.progress;
	publish(recorder.ends->head);
}

void record_unpark(const struct parked_record *parked)
{
	if (!parked->block || !make_room())
		return;
	record_begin(parked->block, recorder.ends->head);
	memcpy((void *)recorder.ends->head, parked->bytes, parked->size);
	recorder.ends->cursor = recorder.ends->head + parked->size;
	recorder.awaited = ACCESS_SITE(parked->block, parked->size);
	recorder.lacks_values = parked->lacks_values;
	if (parked->block->roles & BLOCK_FORMS)
		*recorder.progress = parked->progress;
}

static void skip_values(uintptr_t until)
{
	while (recorder.awaited < until) {
		record_append(QEMU_NO_ADDRESS);
		recorder.lacks_values = true;
		recorder.fast_limit = 0;
	}
}

/*
 * At an access to a device the emulator may drop the block, and run that instruction in a block of
 * its own, of which it reports only the accesses.
 */
static bool runs_again(const struct block *block)
{
	const struct qemu_block *open = recorder.block->shared;
	uintptr_t site = ACCESS_SITE(recorder.block, NRM_RECORD_BYTES(0));
	uint64_t address = open->address;

	for (unsigned int i = 0; i < open->insn_count && address < block->address; i++) {
		address += open->insns[i].length;
		site += sizeof(uint64_t) * qemu_insn_values(&open->insns[i]);
	}
	if (block->shared->insn_count != 1 || address != block->address ||
	    address == recorder.block->end || site != recorder.awaited)
		return false;
	record_close(address, 0);
	return record_open(block, false);
}

void record_unawaited_access(uint64_t address, uintptr_t site)
{
	if (site + sizeof(address) == recorder.awaited) {
		/* A wide access comes in parts, in any order. */
		void *slot = (void *)(recorder.ends->cursor - sizeof(address));
		uint64_t first;

		memcpy(&first, slot, sizeof(first));
		if (first - address < WIDEST_ACCESS)
			memcpy(slot, &address, sizeof(address));
	} else if (ACCESS_SITE_BLOCK(site) != recorder.block) {
		/* Otherwise it is the processor's own, credited to an earlier instruction. */
		if (runs_again(ACCESS_SITE_BLOCK(site)))
			record_append(address);
	} else if (site > recorder.awaited) {
		skip_values(site);
		record_append(address);
	}
}

static void count_round(const struct qemu_insn *insn, uint64_t address)
{
	struct progress *progress = recorder.progress;

	if (!progress->rounds)
		progress->starts[progress->place] = address;
	else if (progress->rounds == 1 && !progress->place)
		progress->downward = address < progress->starts[0];
	if (++progress->place == qemu_insn_places(insn)) {
		progress->place = 0;
		progress->rounds++;
	}
}

static void list_access(const struct qemu_insn *insn, struct nrm_access access)
{
	struct progress *progress = recorder.progress;
	uint64_t end = access.address + access.size;

	for (int i = 0; i < progress->access_count && insn->access != QEMU_ACCESS_LANES; i++) {
		struct nrm_access *known = &progress->accesses[i];
		uint64_t known_end = known->address + known->size;

		if (known->write == access.write &&
		    (insn->access == QEMU_ACCESS_AREA ||
		     (access.address <= known_end && known->address <= end))) {
			known->address = MIN(known->address, access.address);
			known->size = MAX(known_end, end) - known->address;
			return;
		}
	}
	if (progress->access_count == NRM_MAX_INSN_ACCESSES)
		progress->access_count = -1;
	else if (progress->access_count >= 0)
		progress->accesses[progress->access_count++] = access;
}

void record_other_access(uint32_t info, uint64_t address, uintptr_t site)
{
	const struct block *block = recorder.block;

	if (ACCESS_SITE_BLOCK(site) != block)
		return;
	if (block->roles & BLOCK_REPEATS) {
		count_round(block->shared->insns, address);
	} else if (block->roles & BLOCK_LISTS) {
		list_access(block->shared->insns,
			    (struct nrm_access){ address, 1U << qemu_plugin_mem_size_shift(info),
						 qemu_plugin_mem_is_store(info) });
	} else {
		skip_values(site);
		if (recorder.awaited <= site + sizeof(address))
			record_append(address);
	}
}

void record_compute(const struct qemu_insn *insn)
{
	uintptr_t site = ACCESS_SITE(recorder.block, NRM_RECORD_BYTES(0));
	struct nrm_access access;

	if (!recorder.block || insn < recorder.block->shared->insns ||
	    insn > block_last(recorder.block))
		return;
	for (const struct qemu_insn *before = recorder.block->shared->insns; before < insn;
	     before++)
		site += sizeof(uint64_t) * qemu_insn_values(before);
	if (recorder.awaited > site)
		return;
	skip_values(site);
	access = isa->compute(insn);
	record_append(access.address);
	if (insn->access == QEMU_ACCESS_RANGE)
		record_append(access.address + access.size);
	plugin_computed_access(&access);
}

/* After a fault the block was cut at `next`. Without one, the emulator may start an access over. */
static unsigned int completed_insns(uint64_t next, bool faulted)
{
	const struct qemu_block *block = recorder.block->shared;
	uintptr_t site = ACCESS_SITE(recorder.block, NRM_RECORD_BYTES(0));
	uint64_t address = block->address;

	for (unsigned int i = 0; i < block->insn_count; i++) {
		const struct qemu_insn *insn = &block->insns[i];
		/* An update that changes the block's own code starts over between its two accesses.
		 */
		bool is_update = insn->places[0] == (NRM_FACT_LOAD | NRM_FACT_STORE);

		site += sizeof(uint64_t) * qemu_insn_values(insn);
		if (address == next && (faulted || site + is_update > recorder.awaited))
			return i;
		address += insn->length;
	}
	return block->insn_count;
}

static void append_rounds(const struct qemu_insn *insn)
{
	const struct progress *progress = recorder.progress;
	uint64_t bytes = progress->rounds * insn->size;

	for (unsigned int place = 0; place < qemu_insn_places(insn); place++) {
		record_append(progress->starts[place]);
		record_append(progress->starts[place] + (progress->downward ? -bytes : bytes));
	}
}

/* The emulator skips the parts of a save area that are not in use. */
static void widen_area(const struct qemu_insn *insn, struct progress *progress)
{
	bool saves = (insn->places[0] | insn->places[1]) & NRM_FACT_STORE;
	struct nrm_access *accesses = progress->accesses;

	if (progress->access_count == 2 && accesses[0].write) {
		struct nrm_access written = accesses[0];

		accesses[0] = accesses[1];
		accesses[1] = written;
	}
	for (struct nrm_access *area = accesses; area < accesses + progress->access_count; area++) {
		uint64_t skipped = area->address % SAVE_AREA_ALIGNMENT;

		if (area->write != saves)
			continue;
		area->address -= skipped;
		area->size = MAX(area->size + skipped, SMALLEST_SAVE_AREA);
	}
}

static void close_listed(const struct qemu_insn *insn, bool has_registers)
{
	struct progress *progress = recorder.progress;
	struct qemu_marker marker = { .kind = QEMU_MARKER_PARTIAL,
				      .numbers = { NRM_TOKEN_ID(recorder.block->token), 1 } };

	if (insn->access == QEMU_ACCESS_AREA)
		widen_area(insn, progress);
	if (insn->access == QEMU_ACCESS_SCALABLE)
		progress->access_count =
			has_registers
				? isa->list_scalable(insn, &progress->scalable, progress->accesses)
				: -1;
	for (int i = 0; insn->access == QEMU_ACCESS_SCALABLE && i < progress->access_count; i++)
		plugin_computed_access(&progress->accesses[i]);
	if (progress->access_count >= 0) {
		marker.kind = QEMU_MARKER_LISTED;
		marker.text_bytes = progress->access_count * sizeof(*progress->accesses);
	}
	publish(put_marker(&marker, progress->accesses));
}

const struct qemu_insn *record_close(uint64_t next, unsigned int ending)
{
	const struct block *block = recorder.block;
	const struct qemu_insn *last = block_last(block);
	unsigned int count = block->shared->insn_count, completed = count;

	if (block->roles & BLOCK_FORMS) {
		if (next == block->address) {
			publish(recorder.ends->head);
			return last;
		}
		if (block->roles & BLOCK_LISTS) {
			close_listed(last, !(ending & RECORD_SIGNALLED));
			return NULL;
		}
		append_rounds(last);
	}
	if ((ending & RECORD_FAULTED) || recorder.ends->cursor != recorder.expected) {
		completed = completed_insns(next, (ending & RECORD_FAULTED));
		if (!(ending & RECORD_SIGNALLED) && completed == count && record_computes(last))
			record_compute(last);
		skip_values(ACCESS_SITE(block, block->record_bytes));
	}
	if (!completed) {
		recorder.expected = recorder.ends->head;
	} else if (recorder.lacks_values || completed < count) {
		struct qemu_marker marker = {
			.kind = QEMU_MARKER_PARTIAL,
			.text_bytes = block->record_bytes - NRM_RECORD_BYTES(0),
			.numbers = { NRM_TOKEN_ID(block->token), completed },
		};

		recorder.expected =
			put_marker(&marker, (void *)(recorder.ends->head + NRM_RECORD_BYTES(0)));
	}
	publish(recorder.expected);
	return completed < count ? &block->shared->insns[completed] : NULL;
}
