// SPDX-License-Identifier: MIT
#include "libnrm/write/backlog.h"

#include <stdlib.h>

/* Past this, the last instructions of the threads that ended longest ago are overwritten too. */
#define MOST_ENDED_BYTES (256U << 20)

struct kept {
	struct kept *newer;
	struct kept *summary;
	uint64_t instructions;
	size_t size;
	bool is_spare;
	uint8_t packed[];
};

struct task {
	struct kept *summary; /* Of what it has lost, or NULL. */
	struct kept *oldest, *newest;
	uint64_t instructions;
};

static struct task *task_at(const struct nrm_backlog *backlog, uint32_t id)
{
	return &NRM_ITEMS(backlog->tasks, struct task)[id];
}

static size_t bytes_of(const struct kept *kept)
{
	return kept->size + (kept->summary ? kept->summary->size : 0);
}

static void set_summary(struct nrm_backlog *backlog, struct task *task, struct kept *summary)
{
	backlog->bytes -= task->summary ? task->summary->size : 0;
	free(task->summary);
	task->summary = summary;
}

static void drop_oldest(struct nrm_backlog *backlog, struct task *task)
{
	struct kept *oldest = task->oldest;

	backlog->bytes -= oldest->size;
	backlog->spare_bytes -= oldest->is_spare ? bytes_of(oldest) : 0;
	task->instructions -= oldest->instructions;
	task->oldest = oldest->newer;
	set_summary(backlog, task, oldest->summary);
	free(oldest);
}

static void add_spare(struct nrm_backlog *backlog, uint32_t task, struct kept *kept)
{
	kept->is_spare = true;
	backlog->spare_bytes += bytes_of(kept);
	nrm_bytes_append(&backlog->spare, &task, sizeof(task));
}

static void drop_spare(struct nrm_backlog *backlog, uint64_t most_bytes)
{
	uint32_t *tasks = NRM_ITEMS(backlog->spare, uint32_t);
	size_t count = NRM_ITEM_COUNT(backlog->spare, uint32_t);

	while (backlog->spare_bytes > most_bytes && backlog->first_spare + 1 < count)
		drop_oldest(backlog, task_at(backlog, tasks[backlog->first_spare++]));
	if (backlog->first_spare <= count / 2)
		return;
	backlog->spare.size -= backlog->first_spare * sizeof(*tasks);
	memmove(tasks, tasks + backlog->first_spare, backlog->spare.size);
	backlog->first_spare = 0;
}

static void add_summary(struct nrm_backlog *backlog, uint32_t id, struct kept *summary)
{
	uint64_t wanted = backlog->retention.last_instructions;
	struct task *task = task_at(backlog, id);

	task->newest->summary = summary;
	if (!wanted) {
		add_spare(backlog, id, task->newest);
		drop_spare(backlog, backlog->retention.last_bytes);
	}
	while (wanted && task->instructions - task->oldest->instructions >= wanted)
		drop_oldest(backlog, task);
}

static void end_task(struct nrm_backlog *backlog, uint32_t id)
{
	if (!backlog->retention.last_instructions)
		return;
	for (struct kept *kept = task_at(backlog, id)->oldest; kept; kept = kept->newer)
		add_spare(backlog, id, kept);
	drop_spare(backlog, MOST_ENDED_BYTES);
}

struct nrm_error *nrm_backlog_add(struct nrm_backlog *backlog, const struct nrm_chunk *chunk,
				  enum nrm_role role, const struct nrm_bytes *packed)
{
	while (NRM_ITEM_COUNT(backlog->tasks, struct task) <= chunk->task && !backlog->tasks.failed)
		nrm_bytes_append(&backlog->tasks, &(struct task){ 0 }, sizeof(struct task));
	if (backlog->tasks.failed || backlog->spare.failed)
		return nrm_error_no_memory();
	if (role == NRM_ROLE_TASK_END) {
		end_task(backlog, chunk->task);
		return NULL;
	}
	struct task *task = task_at(backlog, chunk->task);
	struct kept *kept = malloc(sizeof(*kept) + packed->size);

	if (!kept)
		return nrm_error_no_memory();
	*kept = (struct kept){ .instructions = chunk->instructions, .size = packed->size };
	memcpy(kept->packed, packed->data, packed->size);
	backlog->bytes += kept->size;
	if (role == NRM_ROLE_SUMMARY) {
		add_summary(backlog, chunk->task, kept);
	} else if (role == NRM_ROLE_NEW_START) {
		while (task->oldest)
			drop_oldest(backlog, task);
		set_summary(backlog, task, kept);
	} else {
		*(task->oldest ? &task->newest->newer : &task->oldest) = kept;
		task->newest = kept;
		task->instructions += kept->instructions;
	}
	return NULL;
}

static struct nrm_error *write_kept(struct nrm_file *file, struct kept *kept)
{
	for (; kept; kept = kept->newer)
		NRM_TRY(nrm_file_append(
			file, &(struct nrm_bytes){ .data = kept->packed, .size = kept->size }));
	return NULL;
}

struct nrm_error *nrm_backlog_write(const struct nrm_backlog *backlog, struct nrm_file *file)
{
	for (uint32_t id = 0; id < NRM_ITEM_COUNT(backlog->tasks, struct task); id++) {
		NRM_TRY(write_kept(file, task_at(backlog, id)->summary));
		NRM_TRY(write_kept(file, task_at(backlog, id)->oldest));
	}
	return NULL;
}

void nrm_backlog_free(struct nrm_backlog *backlog)
{
	for (uint32_t id = 0; id < NRM_ITEM_COUNT(backlog->tasks, struct task); id++) {
		while (task_at(backlog, id)->oldest)
			drop_oldest(backlog, task_at(backlog, id));
		free(task_at(backlog, id)->summary);
	}
	nrm_bytes_free(&backlog->tasks);
	nrm_bytes_free(&backlog->spare);
}
