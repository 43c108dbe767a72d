/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/fast/path.h"

#include <sys/mman.h>

#include "swtrace/engines/fast/announcers.h"
#include "swtrace/tracer/function.h"
#include "swtrace/tracer/tracer.h"

/* After this many instructions a path ends at its next branch. */
#define ENOUGH_INSNS 24
#define ENOUGH_UNTIL_HOT 6
#define WINDOW_BYTES 256

struct reader {
	const struct path *path;
	struct plan *plan;
	unsigned int enough;
	uint64_t start;
	size_t size;
	uint8_t bytes[WINDOW_BYTES];
};

void path_start(const struct view *view, unsigned int flavour, uint64_t pc)
{
	const struct trace_options *options = view->space->tracer->options;
	struct plan *plan = view->copy->cache->plan;
	bool records = flavour == FLAVOUR_RECORD;

	plan_start(plan, pc, records, records && !options->no_data);
	plan->with_registers = plan->with_data && options->registers;
	plan->with_values = plan->with_data && options->values;
}

static bool in_region(const struct reader *reader, uint64_t address)
{
	return address >= reader->path->region.start && address < reader->path->region.end;
}

static size_t read_code(struct reader *reader, uint64_t pc, const uint8_t **ret)
{
	uint64_t wanted = MIN(pc + NRM_MAX_INSN_BYTES, reader->path->region.end);

	if (pc < reader->start || wanted > reader->start + reader->size) {
		reader->start = pc;
		reader->size =
			view_read(reader->path->view, &reader->path->binding, pc, reader->bytes,
				  MIN(WINDOW_BYTES, reader->path->region.end - pc));
	}
	*ret = reader->bytes + (pc - reader->start);
	return MIN(reader->start + reader->size - pc, NRM_MAX_INSN_BYTES);
}

static bool is_unsteady(const struct path *path, uint64_t pc)
{
	return view_is_unsteady(path->view, pc, pc + NRM_MAX_INSN_BYTES);
}

static bool begins_function(const struct path *path, uint64_t pc)
{
	return path->flavour == FLAVOUR_OUTSIDE && function_is_entry(path->view->space, pc);
}

bool path_contains(const struct plan *plan, uint64_t address)
{
	for (unsigned int i = 0; i < plan->count; i++)
		if (plan->insns[i].address == address)
			return true;
	return false;
}

/* Whether to go on after a branch. `lap` is the length of the loop, once the path has closed one.
 */
static bool follows_branch(struct plan *plan, bool verifies, unsigned int enough, unsigned int *lap)
{
	struct planned *step = &plan->steps[plan->count - 1];
	uint64_t address = plan->insns[plan->count - 1].address;
	bool conditional = step->action == ACTION_BRANCH || step->action == ACTION_LOOP;

	if (plan_ends_at(plan, plan->count - 1) || (verifies && !conditional))
		return false;
	if (step->target == plan->insns[0].address && !verifies && step->action != ACTION_LOOP) {
		*lap = *lap ? *lap : plan->count;
		step->taken = conditional && plan->count + *lap <= enough;
		return plan->count + *lap <= enough;
	}
	if (plan->count >= enough)
		return false;
	if (conditional)
		return step->target > address || !path_contains(plan, step->target);
	return *lap || !path_contains(plan, step->target);
}

enum outcome {
	PATH_DONE,
	PATH_AGAIN
};

static enum outcome walk(struct reader *reader, uint64_t pc)
{
	const struct path *path = reader->path;
	struct plan *plan = reader->plan;
	unsigned int lap = 0;

	while (in_region(reader, pc) && (path->verifies || !is_unsteady(path, pc)) &&
	       !begins_function(path, pc) && pc != path->view->space->goroutine_switch) {
		const struct planned *step = &plan->steps[plan->count];
		const uint8_t *bytes;
		size_t size = read_code(reader, pc, &bytes);

		if (!plan_append(plan, bytes, size, pc))
			break;
		if (step->stores_word &&
		    announcers_suspect(path->view, &path->binding, &path->region, pc)) {
			plan_shorten(plan);
			break;
		}
		if (announcers_note_address(path->view, &path->binding, &path->region,
					    step->named_address))
			return PATH_AGAIN;
		/* A store may change the very next instruction. */
		if (path->verifies && (step->stores || path->on_stack))
			break;
		if (step->action != ACTION_COPY &&
		    !follows_branch(plan, path->verifies, reader->enough, &lap))
			break;
		pc = plan_next(plan, plan->count - 1);
	}
	return PATH_DONE;
}

bool path_choose(struct path *path, uint64_t pc)
{
	struct reader reader = { .path = path, .plan = path->view->copy->cache->plan };

	path->verifies = !begins_function(path, pc) &&
			 (space_region_is_open(&path->region) || is_unsteady(path, pc));
	if (path->verifies && !(path->region.protection & (PROT_READ | PROT_WRITE)))
		return false;
	reader.enough =
		path->verifies || path->flavour != FLAVOUR_RECORD ? ENOUGH_INSNS : ENOUGH_UNTIL_HOT;
	do
		path_start(path->view, path->flavour, pc);
	while (walk(&reader, pc) == PATH_AGAIN);
	return reader.plan->count || begins_function(path, pc);
}
