// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/debug/scene.h"

#include "common/crash.h"
#include "post/code/source.h"

#define PAGE_BYTES 4096ULL

/* With -tid, positions count the instructions of that thread, through its execs. */
static bool locate(struct scene *scene, uint64_t position, struct nrm_moment *ret)
{
	const struct nrm_task *task;

	if (!scene->replay->settings.tid)
		return nrm_moment_at(scene->inspector, position, ret);
	for (uint32_t id = 1; (task = nrm_trace_task(scene->replay->trace, id)); id++) {
		if (task->tid != scene->replay->settings.tid)
			continue;
		if (position < task->instructions) {
			*ret = nrm_moment_of(scene->inspector, task, position);
			return true;
		}
		position -= task->instructions;
	}
	return false;
}

static bool has_crashed(const struct nrm_ending *ending)
{
	return ending->signal.kind && signal_is_crash((int)ending->signal.signal.number);
}

static const struct nrm_task *choose_task(struct scene *scene)
{
	const struct nrm_task *task, *crashed = NULL, *busiest = NULL;
	int32_t tid = scene->replay->settings.tid;

	for (uint32_t id = 1; (task = nrm_trace_task(scene->replay->trace, id)); id++) {
		if (!task->instructions || (tid && task->tid != tid))
			continue;
		struct nrm_ending ending = nrm_inspect_ending(scene->inspector, task);

		scene->other_crashes += crashed && has_crashed(&ending);
		if (!crashed && has_crashed(&ending))
			crashed = task;
		if (!busiest || task->instructions > busiest->instructions)
			busiest = task;
	}
	return crashed ? crashed : busiest;
}

static void add_task(struct scene *scene, const struct nrm_task *task)
{
	struct nrm_moment first = nrm_moment_of(scene->inspector, task, 0);
	struct nrm_ending ending = nrm_inspect_ending(scene->inspector, task);
	struct nrm_moment last = nrm_moment_of(scene->inspector, task, ending.index);

	g_ptr_array_add(scene->tasks, (void *)task);
	if (!scene->first.task || first.time < scene->first.time)
		scene->first = first;
	if (scene->ending.signal.kind || (!ending.signal.kind && last.time < scene->last.time))
		return;
	scene->last = last;
	scene->ending = ending;
	if (ending.signal.kind)
		scene->last.time = ending.signal.time;
}

/* A fatal signal kills all threads, and the recorder may hear of the others first. */
static void end_before_deaths(struct scene *scene)
{
	for (size_t i = 0; scene->ending.signal.kind && i < scene->tasks->len; i++) {
		struct nrm_event exit =
			nrm_inspect_ending(scene->inspector, scene->tasks->pdata[i]).exit;

		if (exit.kind && exit.change.value == scene->ending.exit.change.value)
			scene->last.time = MIN(scene->last.time, exit.time - 1);
	}
}

struct nrm_error *scene_open(struct replay *replay, uint64_t position, struct scene *ret)
{
	struct nrm_moment moment;
	const struct nrm_task *task;

	*ret = (struct scene){ .replay = replay,
			       .inspector = nrm_inspector_new(replay->trace),
			       .tasks = g_ptr_array_new(),
			       .history = nrm_region_history_new(replay->core) };
	if (position == NRM_ALL || !locate(ret, position, &moment))
		moment.task = choose_task(ret);
	if (!moment.task)
		return nrm_error_new("%s holds no instructions%s; 'post -stats' says what it holds",
				     replay->path, replay->settings.tid ? " of that thread" : "");
	for (uint32_t id = 1; (task = nrm_trace_task(replay->trace, id)); id++)
		if (task->instructions && nrm_same_process(ret->inspector, task, moment.task))
			add_task(ret, task);
	end_before_deaths(ret);
	return nrm_region_history_read(ret->history, &(struct nrm_selection){ .count = NRM_ALL });
}

void scene_close(struct scene *scene)
{
	nrm_region_history_free(scene->history);
	nrm_inspector_free(scene->inspector);
	g_ptr_array_unref(scene->tasks);
}

struct nrm_moment scene_moment(struct scene *scene, uint64_t position)
{
	struct nrm_moment moment;

	if (position == NRM_ALL || !locate(scene, position, &moment) ||
	    !nrm_same_process(scene->inspector, moment.task, scene->last.task))
		return scene->last;
	return moment;
}

struct nrm_regions *scene_regions(struct scene *scene, struct nrm_moment moment)
{
	return nrm_region_history_at(scene->history, moment.task, moment.time);
}

bool loaded_module_segment(const struct loaded_module *module, uint32_t type, GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(module->binary->image->elf, i, ret); i++)
		if (ret->p_type == type)
			return true;
	return false;
}

/* A region has only the last part of a path, which several modules may share. */
static bool was_mapped(const struct nrm_trace *trace, const struct nrm_module *module,
		       uint64_t bias)
{
	const struct nrm_mapping *mapping;

	for (uint32_t id = 1; (mapping = nrm_trace_mapping(trace, id)); id++)
		if (mapping->module == module->id && mapping->bias == bias)
			return true;
	return false;
}

static bool module_of(struct scene *scene, const struct nrm_region *region,
		      struct loaded_module *ret)
{
	const struct nrm_module *module;
	GElf_Phdr first;

	for (uint32_t id = 1; region->name && (module = nrm_trace_module(scene->replay->trace, id));
	     id++) {
		const char *slash = strrchr(module->path, '/');

		if (module->kind != NRM_MODULE_FILE || !slash ||
		    strcmp(slash + 1, region->name) != 0)
			continue;
		*ret = (struct loaded_module){ module,
					       source_binary(replay_sources(scene->replay), module),
					       region->origin, 0 };
		if (!ret->binary || !ret->binary->image ||
		    !loaded_module_segment(ret, PT_LOAD, &first))
			continue;
		ret->bias = region->origin - (first.p_vaddr & -PAGE_BYTES);
		if (was_mapped(scene->replay->trace, module, ret->bias))
			return true;
	}
	return false;
}

GArray *scene_modules(struct scene *scene, struct nrm_moment moment)
{
	GArray *modules = g_array_new(false, false, sizeof(struct loaded_module));
	struct nrm_regions *regions = scene_regions(scene, moment);
	struct loaded_module module;
	uint64_t origin = 1;

	for (const struct nrm_region *region = nrm_regions_next(regions, 0); region;
	     region = nrm_regions_next(regions, region->end)) {
		if (region->origin != origin && module_of(scene, region, &module))
			g_array_append_val(modules, module);
		origin = region->origin;
	}
	return modules;
}

static bool segment_at(const struct loaded_module *module, uint64_t address, GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(module->binary->image->elf, i, ret); i++)
		if (ret->p_type == PT_LOAD && address - module->bias - ret->p_vaddr < ret->p_memsz)
			return true;
	return false;
}

/* What a module's file puts at an address. Returns how many bytes it tells. */
static size_t read_file(struct scene *scene, const struct nrm_region *region, uint64_t address,
			size_t size, uint8_t *bytes, bool *constant)
{
	struct loaded_module module;
	GElf_Phdr segment;

	if (!module_of(scene, region, &module) || !segment_at(&module, address, &segment))
		return 0;
	uint64_t offset = address - module.bias - segment.p_vaddr;
	size_t stored = MIN(size, segment.p_filesz - MIN(offset, segment.p_filesz));

	size = MIN(size, segment.p_memsz - offset);
	memset(bytes, 0, size);
	*constant = !(segment.p_flags & PF_W) && !region->writable;
	return !stored || elf_image_read(module.binary->image, address - module.bias, bytes, stored)
		       ? size
		       : 0;
}

size_t scene_read(struct scene *scene, struct nrm_moment moment, uint64_t address, size_t size,
		  uint8_t *bytes)
{
	const struct nrm_region *region = nrm_regions_find(scene_regions(scene, moment), address);
	g_autofree uint8_t *initial = g_malloc0(size + 1), *states = g_malloc(size + 1);
	bool constant = false;
	size_t told = region ? read_file(scene, region, address, size, initial, &constant) : 0,
	       known = 0;

	if (told && constant) {
		memcpy(bytes, initial, told);
		return told;
	}
	if (region && !region->name && region->kind == NRM_REGION_ANONYMOUS)
		told = MIN(size, region->end - address);
	nrm_inspect_memory(scene->inspector, moment, address, size, bytes, states);
	for (; known < size && states[known] != NRM_BYTE_UNKNOWN; known++) {
		if (states[known] == NRM_BYTE_KNOWN)
			continue;
		if (known >= told)
			break;
		bytes[known] = initial[known];
	}
	return known;
}
