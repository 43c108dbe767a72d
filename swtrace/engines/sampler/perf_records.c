/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/sampler/perf_records.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "symbols/unwind/arch.h"

#define IDENTITY_WORDS 3

struct words {
	const uint64_t *at;
	size_t left;
	bool overrun;
};

static const uint64_t *take_words(struct words *words, uint64_t count)
{
	const uint64_t *first = words->at;

	if (count > words->left) {
		words->overrun = true;
		return NULL;
	}
	words->at += count;
	words->left -= count;
	return first;
}

static uint64_t take(struct words *words)
{
	const uint64_t *word = take_words(words, 1);

	return word ? *word : 0;
}

/* Both hosts are little-endian. */
static uint32_t take_pair(struct words *words, uint32_t *second)
{
	uint64_t word = take(words);

	*second = word >> 32;
	return word;
}

static void take_ids(struct words *words, struct record *head)
{
	uint32_t tid;

	head->pid = take_pair(words, &tid);
	head->tid = tid;
}

static void take_identity(struct words *words, struct record *head, uint64_t *id)
{
	take_ids(words, head);
	head->time = take(words);
	*id = take(words);
}

static void take_kernel_stack(struct words *words, struct snapshot *snapshot)
{
	uint64_t count = take(words);
	const uint64_t *chain = take_words(words, count);

	if (!chain || !count || chain[0] != (uint64_t)PERF_CONTEXT_KERNEL)
		return;
	snapshot->kernel = (uint64_t *)chain + 1;
	while (snapshot->kernel_depth + 1 < count &&
	       snapshot->kernel[snapshot->kernel_depth] < (uint64_t)PERF_CONTEXT_MAX)
		snapshot->kernel_depth++;
}

static void take_registers(struct words *words, struct snapshot *snapshot)
{
	uint64_t abi = take(words);
	const uint64_t *values =
		abi ? take_words(words, __builtin_popcountll(unwind_arch.perf_mask)) : NULL;

	snapshot->foreign = abi == PERF_SAMPLE_REGS_ABI_32;
	if (values)
		registers_from_perf(&snapshot->registers, values);
}

static void take_stack(struct words *words, struct snapshot *snapshot)
{
	uint64_t room = take(words), used;

	if (!room)
		return;
	snapshot->stack = (uint8_t *)take_words(words, room / 8);
	used = take(words);
	snapshot->stack_size = MIN(used, room / 8 * 8);
	snapshot->stack_filled = used == room;
}

static struct record *decode_sample(const struct perf_layout *layout, struct words *words,
				    uint64_t *id)
{
	struct record head = { .kind = layout->switches ? RECORD_SWITCH_STATE : RECORD_SAMPLE };
	struct snapshot snapshot = { 0 };

	take_identity(words, &head, id);
	head.weight = layout->sample_type & PERF_SAMPLE_PERIOD ? take(words) : layout->period;
	if (layout->sample_type & PERF_SAMPLE_CALLCHAIN)
		take_kernel_stack(words, &snapshot);
	take_registers(words, &snapshot);
	if (layout->sample_type & PERF_SAMPLE_STACK_USER)
		take_stack(words, &snapshot);
	return words->overrun ? NULL : record_with_snapshot(&head, &snapshot);
}

static struct record *decode_map(struct record *head, struct words *words)
{
	struct image_region *map = &head->map;
	uint32_t major, minor, flags;
	struct record *record;
	const char *path;

	head->kind = RECORD_MAP;
	take_ids(words, head);
	map->start = take(words);
	map->end = map->start + take(words);
	map->file_offset = take(words);
	major = take_pair(words, &minor);
	map->device = makedev(major, minor);
	map->inode = take(words);
	take(words); /* The inode's generation */
	map->protection = take_pair(words, &flags);
	map->shared = flags & MAP_SHARED;
	record = record_with_text(head, (const char *)words->at, words->left * 8, &path);
	record->map.path = g_str_has_prefix(path, "//") ? "" : path;
	if (!map->inode)
		record->map.file_offset = 0;
	return record;
}

static struct record *decode_name(struct record *head, struct words *words, uint16_t misc)
{
	struct record *record;
	const char *name;

	head->kind = misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME;
	take_ids(words, head);
	record = record_with_text(head, (const char *)words->at, words->left * 8, &name);
	record->name = name;
	return record;
}

static struct record *decode_task(struct record *head, struct words *words, enum record_kind kind)
{
	uint32_t parent_pid, parent_tid;

	head->kind = kind;
	head->pid = take_pair(words, &parent_pid);
	head->tid = take_pair(words, &parent_tid);
	head->parent.pid = parent_pid;
	head->parent.tid = parent_tid;
	return record_new(head);
}

struct record *perf_record_decode(const struct perf_layout *layout,
				  const struct perf_event_header *header, uint64_t *id)
{
	struct words words = { (const uint64_t *)(header + 1), header->size / 8, false };
	struct record head = { 0 };

	if (words.left <= IDENTITY_WORDS)
		return NULL;
	words.left--;
	if (header->type == PERF_RECORD_SAMPLE)
		return decode_sample(layout, &words, id);
	words.left -= IDENTITY_WORDS;
	take_identity(&(struct words){ words.at + words.left, IDENTITY_WORDS, false }, &head, id);
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		return decode_map(&head, &words);
	case PERF_RECORD_COMM:
		return decode_name(&head, &words, header->misc);
	case PERF_RECORD_FORK:
		return decode_task(&head, &words, RECORD_FORK);
	case PERF_RECORD_EXIT:
		return decode_task(&head, &words, RECORD_EXIT);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		head.kind = header->misc & PERF_RECORD_MISC_SWITCH_OUT ? RECORD_SWITCH_OUT
								       : RECORD_SWITCH_IN;
		head.out.preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
		return record_new(&head);
	case PERF_RECORD_LOST:
		take(&words);
		head.kind = layout->switches ? RECORD_LOST_EVENTS : RECORD_LOST_SAMPLES;
		head.lost = take(&words);
		return record_new(&head);
	case PERF_RECORD_THROTTLE:
		head.kind = RECORD_THROTTLED;
		return record_new(&head);
	default:
		return NULL;
	}
}
