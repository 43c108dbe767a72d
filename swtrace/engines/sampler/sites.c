/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/sites.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_CALL 8
#define LONGEST_PROLOGUE 128
#define LONGEST_SEARCHED_FUNCTION 4096
#define LONGEST_ENTRY_CODE 128

struct sites {
	struct images *images;
	GHashTable *table;
};

/* Where threads and coroutines start, in runtimes whose unwind rules do not say so. */
static const char *const outermost_functions[] = {
	"_start",	  "_dl_start_user", "__start_context",	   "runtime.goexit",
	"runtime.mstart", "runtime.rt0_go", "runtime.mcall",	   "runtime.morestack",
	"runtime.clone",  "make_fcontext",  "runtime.systemstack",
};

static unsigned int site_hash(const void *key)
{
	const struct site *site = key;

	return (site->address + site->place) * 0x9e3779b97f4a7c15ULL >> 32;
}

static int site_equal(const void *left, const void *right)
{
	const struct site *a = left, *b = right;

	return a->address == b->address && a->place == b->place && a->is_return == b->is_return;
}

static void site_free(void *data)
{
	g_free(((struct site *)data)->rules);
	g_free(data);
}

struct sites *sites_new(struct images *images)
{
	struct sites *sites = g_new(struct sites, 1);

	*sites = (struct sites){ images,
				 g_hash_table_new_full(site_hash, site_equal, site_free, NULL) };
	return sites;
}

void sites_free(struct sites *sites)
{
	g_hash_table_unref(sites->table);
	g_free(sites);
}

static struct image_function function_of(struct sites *sites, const struct site *site)
{
	return images_function(sites->images, site->place, site->address - site->is_return);
}

static bool is_outermost(struct sites *sites, const struct site *site)
{
	struct image_function here = images_function(sites->images, site->place, site->address);
	size_t length = strlen(here.name) - (g_str_has_suffix(here.name, ".abi0") ? 5 : 0);

	for (size_t i = 0; i < G_N_ELEMENTS(outermost_functions); i++)
		if (strlen(outermost_functions[i]) == length &&
		    !strncmp(here.name, outermost_functions[i], length))
			return true;
	if (site->rules)
		return false;
	/* A made-up return address, as a coroutine has, or the stripped loader's first code. */
	return (site->is_return && here.start == site->address) ||
	       site->address - images_entry(sites->images, site->place) < LONGEST_ENTRY_CODE;
}

struct site *sites_get(struct sites *sites, pid_t pid, uint64_t address, bool is_return)
{
	struct site key = { .address = address, .is_return = is_return }, *site;
	Dwarf_Frame *frame;

	key.place = images_place(sites->images, pid, address - is_return);
	site = g_hash_table_lookup(sites->table, &key);
	if (site)
		return site;
	if (!key.place)
		return NULL;
	site = g_memdup2(&key, sizeof(key));
	frame = images_frame(sites->images, site->place, address - is_return);
	site->rules = frame ? rules_from_frame(frame) : NULL;
	free(frame);
	site->outermost = is_outermost(sites, site);
	g_hash_table_add(sites->table, site);
	return site;
}

static void examine_call(struct sites *sites, struct site *site)
{
	uint8_t code[LONGEST_CALL];

	site->call_examined = true;
	site->follows_call = !images_read(sites->images, site->place, site->address - sizeof(code),
					  code, sizeof(code));
	for (const uint8_t *length = sampler_arch.call_lengths; *length && !site->follows_call;
	     length++) {
		struct nrm_facts facts;

		site->follows_call =
			nrm_decode(sampler_arch.id, code + sizeof(code) - *length, *length,
				   site->address - *length, &facts) &&
			facts.length == *length &&
			(facts.flow == NRM_FLOW_CALL || facts.flow == NRM_FLOW_INDIRECT_CALL);
		if (site->follows_call && facts.flow == NRM_FLOW_CALL)
			site->call_target = facts.target;
	}
}

/* A stub, a tail call or a jump to cold code leaves no frame of the function that was called. */
static enum call_match match_jumps(struct sites *sites, uint32_t place,
				   const struct image_function *from,
				   const struct image_function *to)
{
	size_t size = MIN(from->size, LONGEST_SEARCHED_FUNCTION);
	enum call_match match = size < from->size ? CALL_POSSIBLE : CALL_IMPOSSIBLE;
	uint8_t code[LONGEST_SEARCHED_FUNCTION];
	struct nrm_facts facts;

	if (!size || !images_read(sites->images, place, from->start, code, size))
		return CALL_POSSIBLE;
	if (g_str_has_suffix(from->name, "@plt"))
		return CALL_POSSIBLE;
	for (size_t at = 0;
	     nrm_decode(sampler_arch.id, code + at, size - at, from->start + at, &facts);
	     at += facts.length) {
		bool jumps = facts.flow == NRM_FLOW_JUMP || facts.flow == NRM_FLOW_CONDITIONAL;

		if (jumps && facts.target - to->start < to->size)
			return CALL_MATCHES;
		if (facts.flow == NRM_FLOW_INDIRECT_JUMP ||
		    (facts.flow == NRM_FLOW_JUMP && facts.target - from->start >= from->size))
			match = CALL_POSSIBLE;
	}
	return match;
}

enum call_match sites_match_call(struct sites *sites, struct site *caller,
				 const struct site *callee)
{
	struct image_function called, running;
	enum call_match match;

	if (!caller)
		return CALL_IMPOSSIBLE;
	if (caller->outermost || (caller->rules && rules_are_for_signal(caller->rules)))
		return CALL_POSSIBLE;
	if (!caller->call_examined)
		examine_call(sites, caller);
	if (!caller->follows_call || !caller->call_target)
		return caller->follows_call ? CALL_POSSIBLE : CALL_IMPOSSIBLE;
	running = function_of(sites, callee);
	if (!running.size)
		return CALL_POSSIBLE;
	if (caller->call_target - running.start < running.size)
		return CALL_MATCHES;
	if (caller->reached == running.start)
		return CALL_POSSIBLE;
	called = images_function(sites->images, caller->place, caller->call_target);
	match = match_jumps(sites, caller->place, &called, &running);
	if (match != CALL_IMPOSSIBLE)
		caller->reached = running.start;
	return match;
}

uint64_t sites_frame_size(struct sites *sites, struct site *site)
{
	uint8_t code[LONGEST_PROLOGUE];
	struct image_function function;
	size_t size;

	if (site->frame_measured)
		return site->frame_size;
	function = function_of(sites, site);
	size = MIN(function.size, sizeof(code));
	if (size && images_read(sites->images, site->place, function.start, code, size))
		site->frame_size = arch_frame_size(code, size);
	site->frame_measured = true;
	return site->frame_size;
}
