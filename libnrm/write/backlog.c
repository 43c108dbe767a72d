// SPDX-License-Identifier: MIT
#include "libnrm/write/backlog.h"

#include <stdlib.h>

struct nrm_kept_chunk {
	struct nrm_kept_chunk *newer;
	struct nrm_chunk chunk;
	size_t size;
	uint8_t packed[];
};

struct loss {
	uint64_t instructions;
	uint64_t time; /* 0 when the task lost nothing. */
};

/* Chunks that overlap the oldest in time may hold older instructions, so they do not count. */
static bool enough_after_oldest(const struct nrm_backlog *backlog)
{
	const struct nrm_kept_chunk *oldest = backlog->oldest;
	uint64_t wanted = backlog->retention.last_instructions, later = 0;

	if (backlog->instructions - oldest->chunk.instructions < wanted)
		return false;
	for (const struct nrm_kept_chunk *kept = oldest->newer; kept; kept = kept->newer)
		if (kept->chunk.first_time >= oldest->chunk.last_time)
			later += kept->chunk.instructions;
	return later >= wanted;
}

static bool oldest_is_spare(const struct nrm_backlog *backlog)
{
	if (!backlog->oldest->newer)
		return false;
	if (backlog->retention.last_instructions)
		return enough_after_oldest(backlog);
	return backlog->bytes > backlog->retention.last_bytes;
}

static struct nrm_error *drop_oldest(struct nrm_backlog *backlog)
{
	struct nrm_kept_chunk *oldest = backlog->oldest;

	while (NRM_ITEM_COUNT(backlog->losses, struct loss) <= oldest->chunk.task) {
		nrm_bytes_append(&backlog->losses, &(struct loss){ 0 }, sizeof(struct loss));
		if (backlog->losses.failed)
			return nrm_error_no_memory();
	}
	struct loss *loss = &NRM_ITEMS(backlog->losses, struct loss)[oldest->chunk.task];

	loss->instructions += oldest->chunk.instructions;
	loss->time = oldest->chunk.last_time;
	backlog->bytes -= oldest->size;
	backlog->instructions -= oldest->chunk.instructions;
	backlog->oldest = oldest->newer;
	free(oldest);
	return NULL;
}

struct nrm_error *nrm_backlog_add(struct nrm_backlog *backlog, const struct nrm_chunk *chunk,
				  const struct nrm_bytes *packed)
{
	struct nrm_kept_chunk *kept = malloc(sizeof(*kept) + packed->size);

	if (!kept)
		return nrm_error_no_memory();
	*kept = (struct nrm_kept_chunk){ .chunk = *chunk, .size = packed->size };
	memcpy(kept->packed, packed->data, packed->size);
	*(backlog->oldest ? &backlog->newest->newer : &backlog->oldest) = kept;
	backlog->newest = kept;
	backlog->bytes += kept->size;
	backlog->instructions += chunk->instructions;
	while (oldest_is_spare(backlog))
		NRM_TRY(drop_oldest(backlog));
	return NULL;
}

static struct nrm_error *write_loss(struct nrm_file *file, uint32_t task, const struct loss *loss)
{
	struct nrm_event gap = {
		.kind = NRM_EVENT_GAP,
		.time = loss->time,
		.gap = { NRM_GAP_OVERWRITTEN, loss->instructions },
	};
	struct nrm_chunk chunk = {
		.kind = NRM_CHUNK_EVENTS,
		.task = task,
		.first_time = loss->time,
		.last_time = loss->time,
	};
	struct nrm_bytes sections[NRM_SECTION_COUNT] = { 0 };

	nrm_event_store(sections, &gap, gap.time);
	struct nrm_error *error = nrm_file_append_sections(file, chunk, sections);

	nrm_sections_free(sections);
	return error;
}

struct nrm_error *nrm_backlog_write(const struct nrm_backlog *backlog, struct nrm_file *file)
{
	const struct loss *losses = NRM_ITEMS(backlog->losses, struct loss);

	for (uint32_t task = 0; task < NRM_ITEM_COUNT(backlog->losses, struct loss); task++)
		if (losses[task].time)
			NRM_TRY(write_loss(file, task, &losses[task]));
	for (struct nrm_kept_chunk *kept = backlog->oldest; kept; kept = kept->newer) {
		const struct nrm_bytes packed = { .data = kept->packed, .size = kept->size };

		NRM_TRY(nrm_file_append(file, &packed));
	}
	return NULL;
}

void nrm_backlog_free(struct nrm_backlog *backlog)
{
	while (backlog->oldest) {
		struct nrm_kept_chunk *oldest = backlog->oldest;

		backlog->oldest = oldest->newer;
		free(oldest);
	}
	nrm_bytes_free(&backlog->losses);
}
