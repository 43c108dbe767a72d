/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/announcers.h"

#include <linux/rseq.h>
#include <string.h>

#define MAX_SEQUENCE_BYTES 4096
#define ANNOUNCER_BYTES 32
#define LEAST_ADDRESS 0x10000
/* Handlers lie close behind their sequence, or in a section of their own at the code's end. */
#define NEARBY_BYTES 1024
#define TAIL_BYTES (16 << 10)

/* The values of unit->stores. */
enum verdict {
	VERDICT_NONE,
	VERDICT_SUSPECT,
	VERDICT_HARMLESS,
	VERDICT_NAMED,
};

static enum verdict verdict_at(const struct binding *binding, uint64_t pc)
{
	return GPOINTER_TO_INT(
		g_hash_table_lookup(binding->unit->stores, GSIZE_TO_POINTER(pc - binding->base)));
}

static void set_verdict(const struct binding *binding, uint64_t pc, enum verdict verdict)
{
	g_hash_table_insert(binding->unit->stores, GSIZE_TO_POINTER(pc - binding->base),
			    GINT_TO_POINTER(verdict));
}

static bool in_region(const struct image_region *region, uint64_t address)
{
	return address >= region->start && address < region->end;
}

bool announcers_note_address(const struct view *view, const struct binding *binding,
			     const struct image_region *region, uint64_t address)
{
	struct rseq_cs section;
	uint64_t first;

	if (address < LEAST_ADDRESS || address % _Alignof(struct rseq_cs) ||
	    !space_read(view->space, address, &section, sizeof(section)) || section.version ||
	    !in_region(region, section.start_ip) || !in_region(region, section.abort_ip) ||
	    section.post_commit_offset - 1 >= MAX_SEQUENCE_BYTES ||
	    verdict_at(binding, section.start_ip) == VERDICT_NAMED)
		return false;
	first = MAX(section.start_ip - ANNOUNCER_BYTES, region->start);
	for (uint64_t at = first;
	     at < section.start_ip + MIN(section.post_commit_offset, ANNOUNCER_BYTES); at++)
		set_verdict(binding, at, VERDICT_NAMED);
	unit_invalidate(binding->unit, first - binding->base, section.start_ip + 1 - binding->base);
	return true;
}

static bool holds_signature(const struct view *view, const struct binding *binding, uint64_t start,
			    size_t size)
{
	uint32_t signature = view->space->rseq_signature ?: translator_usual_signature();
	uint8_t code[TAIL_BYTES];
	const uint8_t *end = code + view_read(view, binding, start, code, size);

	for (const uint8_t *at = code + 1;
	     at < end && (at = memmem(at, end - at, &signature, sizeof(signature))); at++)
		if (!translator_is_operand(at[-1]))
			return true;
	return false;
}

static bool ends_with_signature(const struct view *view, const struct binding *binding)
{
	struct unit *unit = binding->unit;
	size_t size = MIN(unit->size, TAIL_BYTES);

	if (unit->key && !unit->tail_searched)
		unit->tail_has_signature =
			holds_signature(view, binding, binding->end - size, size);
	unit->tail_searched = true;
	return unit->tail_has_signature;
}

bool announcers_suspect(const struct view *view, const struct binding *binding,
			const struct image_region *region, uint64_t pc)
{
	enum verdict verdict = verdict_at(binding, pc);

	if (!verdict && (ends_with_signature(view, binding) ||
			 holds_signature(view, binding, pc, MIN(NEARBY_BYTES, region->end - pc))))
		set_verdict(binding, pc, verdict = VERDICT_SUSPECT);
	return verdict == VERDICT_SUSPECT || verdict == VERDICT_NAMED;
}

void announcers_acquit(const struct view *view, uint64_t pc)
{
	struct binding binding = view_binding_at(view, pc);

	if (verdict_at(&binding, pc) == VERDICT_SUSPECT)
		set_verdict(&binding, pc, VERDICT_HARMLESS);
}
