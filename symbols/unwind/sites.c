/* SPDX-License-Identifier: MIT */
#include "symbols/unwind/sites.h"

#include <nrm.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_CALL 8
#define LONGEST_PROLOGUE 128
#define LONGEST_SEARCHED_FUNCTION 4096
#define LONGEST_ENTRY_CODE 128

/* Where threads and coroutines start, in runtimes whose unwind rules do not say so. */
static const char *const outermost_functions[] = {
	"_start",	  "_dl_start_user", "__start_context",	   "runtime.goexit",
	"runtime.mstart", "runtime.rt0_go", "runtime.mcall",	   "runtime.morestack",
	"runtime.clone",  "make_fcontext",  "runtime.systemstack",
};

static unsigned int site_hash(const void *key)
{
	const struct site *site = key;

	return (site->address + site->owner) * 0x9e3779b97f4a7c15ULL >> 32;
}

static int site_equal(const void *left, const void *right)
{
	const struct site *a = left, *b = right;

	return a->address == b->address && a->owner == b->owner && a->is_return == b->is_return;
}

static void site_free(void *data)
{
	struct site *site = data;

	g_free(site->rules);
	g_free(site->derived_rules);
	g_free(site);
}

struct sites *sites_new(void)
{
	return (struct sites *)g_hash_table_new_full(site_hash, site_equal, site_free, NULL);
}

void sites_free(struct sites *sites)
{
	g_hash_table_unref((GHashTable *)sites);
}

static const struct symbol *function_of(const struct placed_site *at)
{
	return at->place.image
		       ? elf_image_symbol(at->place.image, at->site->address - at->site->is_return)
		       : NULL;
}

/* Takes the image's own addresses. */
static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct placed_site *at = context;
	GElf_Phdr segment;

	if (!at->place.image)
		return at->read(at->context, address + at->place.bias, buffer, size);
	if (!elf_image_segment(at->place.image, address, &segment))
		return 0;
	size = MIN(size, segment.p_vaddr + segment.p_filesz - address);
	return elf_image_read(at->place.image, address, buffer, size) ? size : 0;
}

static bool is_outermost(struct elf_image *image, const struct site *site)
{
	const struct symbol *here = elf_image_symbol(image, site->address);
	const char *name = here ? here->name : "";
	size_t length = strlen(name) - (g_str_has_suffix(name, ".abi0") ? 5 : 0);
	uint64_t entry = image->header.e_entry;

	for (size_t i = 0; i < G_N_ELEMENTS(outermost_functions); i++)
		if (strlen(outermost_functions[i]) == length &&
		    !strncmp(name, outermost_functions[i], length))
			return true;
	if (site->rules)
		return false;
	/* A stripped program's first code; a coroutine's made-up return address; musl's threads. */
	if (!here)
		return entry && site->address - entry < LONGEST_ENTRY_CODE;
	return site->is_return &&
	       (here->start == site->address || here->start == entry || !strcmp(name, "__clone"));
}

static struct rules *stored_rules(struct elf_image *image, uint64_t address)
{
	Dwarf_Frame *frame = elf_image_frame(image, address);
	struct rules *rules = frame ? rules_from_frame(frame) : NULL;
	struct frame_layout layout = { .base = unwind_arch.stack_slot };
	uint64_t size;

	free(frame);
	if (rules || !elf_image_go_table(image) ||
	    !go_table_frame_size(elf_image_go_table(image), address, &size))
		return rules;
	/* Where a call pushes nothing, Go saves the return address at the bottom of the frame. */
	layout.size = size + (unwind_arch.call_pushes ? 8 : 0);
	layout.saved[unwind_arch.return_slot] = unwind_arch.call_pushes ? -8 : -(int64_t)size;
	return rules_from_layout(&layout);
}

struct site *sites_get(struct sites *sites, const struct code_place *place, uint64_t address,
		       bool is_return)
{
	struct site key = { .address = address - place->bias,
			    .owner = (uintptr_t)place->image ?: place->number,
			    .is_return = is_return };
	struct site *site = g_hash_table_lookup((GHashTable *)sites, &key);

	if (site)
		return site;
	site = g_memdup2(&key, sizeof(key));
	if (place->image) {
		site->rules = stored_rules(place->image, site->address - is_return);
		site->outermost = is_outermost(place->image, site);
	}
	g_hash_table_add((GHashTable *)sites, site);
	return site;
}

const struct rules *site_derived_rules(const struct placed_site *at)
{
	const struct symbol *function = function_of(at);
	struct site *site = at->site;
	struct code_range code = { function ? function->start : 0,
				   function ? function->start + function->size : UINT64_MAX,
				   read_code, (void *)at };
	struct frame_layout layout = { 0 };

	if (!site->derived) {
		g_free(site->derived_rules);
		site->derived_rules = arch_find_return(&code, site->address, &layout)
					      ? rules_from_layout(&layout)
					      : NULL;
	}
	site->derived = true;
	return site->derived_rules;
}

/* False when no code can be read there. A call may yet be generated where there is none now. */
static bool examine_call(const struct placed_site *at)
{
	struct site *site = at->site;
	bool readable = site->call_examined;

	for (const uint8_t *length = unwind_arch.call_lengths;
	     !site->call_examined && *length && !site->follows_call; length++) {
		uint8_t code[LONGEST_CALL];
		struct nrm_facts facts;

		if (read_code((void *)at, site->address - *length, code, *length) != *length)
			continue;
		readable = true;
		site->follows_call =
			nrm_decode(unwind_arch.id, code, *length, site->address - *length,
				   &facts) &&
			facts.length == *length &&
			(facts.flow == NRM_FLOW_CALL || facts.flow == NRM_FLOW_INDIRECT_CALL);
		if (site->follows_call && facts.flow == NRM_FLOW_CALL && at->place.image)
			site->call_target = facts.target;
	}
	site->call_examined = site->follows_call || (readable && at->place.image);
	return readable;
}

bool site_follows_call(const struct placed_site *at)
{
	return examine_call(at) && at->site->follows_call;
}

/*
 * A stub, a tail call or a jump to cold code leaves no frame of the function that was called.
 * `to` is NULL for code outside the caller's image.
 */
static enum call_match match_jumps(const struct placed_site *caller, const struct symbol *from,
				   const struct symbol *to)
{
	size_t size = from ? MIN(from->size, LONGEST_SEARCHED_FUNCTION) : 0;
	enum call_match match = CALL_IMPOSSIBLE;
	uint8_t code[LONGEST_SEARCHED_FUNCTION];
	struct nrm_facts facts;

	if (!size || read_code((void *)caller, from->start, code, size) != from->size ||
	    g_str_has_suffix(from->name, "@plt"))
		return CALL_POSSIBLE;
	for (size_t at = 0;
	     nrm_decode(unwind_arch.id, code + at, size - at, from->start + at, &facts);
	     at += facts.length) {
		bool jumps = facts.flow == NRM_FLOW_JUMP || facts.flow == NRM_FLOW_CONDITIONAL;

		if (jumps && to && facts.target - to->start < to->size)
			return CALL_MATCHES;
		if (facts.flow == NRM_FLOW_INDIRECT_JUMP ||
		    (facts.flow == NRM_FLOW_JUMP && facts.target - from->start >= from->size))
			match = CALL_POSSIBLE;
	}
	return match;
}

enum call_match site_match_call(const struct placed_site *caller, const struct placed_site *callee)
{
	struct site *site = caller->site;
	bool same_image = caller->place.image == callee->place.image;
	const struct symbol *running;
	enum call_match match;

	if (site->outermost || site_is_signal(site))
		return CALL_POSSIBLE;
	if (!examine_call(caller))
		return CALL_UNKNOWN;
	if (!site->follows_call || !site->call_target)
		return site->follows_call ? CALL_POSSIBLE : CALL_IMPOSSIBLE;
	running = function_of(callee);
	if (running ? site->reached == running : same_image)
		return CALL_POSSIBLE;
	if (same_image && site->call_target - running->start < running->size)
		return CALL_MATCHES;
	match = match_jumps(caller, elf_image_symbol(caller->place.image, site->call_target),
			    same_image ? running : NULL);
	if (match != CALL_IMPOSSIBLE)
		site->reached = running;
	return match;
}

uint64_t site_frame_size(const struct placed_site *at)
{
	const struct symbol *function = at->site->frame_measured ? NULL : function_of(at);
	uint8_t code[LONGEST_PROLOGUE];

	if (function)
		at->site->frame_size =
			arch_frame_size(code, read_code((void *)at, function->start, code,
							MIN(function->size, sizeof(code))));
	at->site->frame_measured = true;
	return at->site->frame_size;
}
