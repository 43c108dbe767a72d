// SPDX-License-Identifier: MIT
/* Forges what the qemu engine's plugin shares with the collector, in slots that are not its own. */
#define _GNU_SOURCE
#include <nrm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "swtrace/engines/qemu/shared.h"

#define RINGS 200
#define ITEMS 20
#define BLOCKS 64
#define BLOCK_UNITS 16
/* The last ones in the arena, so that a careless reader runs off its end. */
#define BLOCK_ID(index) (QEMU_ARENA_UNITS - BLOCK_UNITS * ((index) + 1))

static struct qemu_shared *shared;

/* Mostly below `usual`, and now and then anything. */
static uint64_t pick(uint64_t usual)
{
	uint64_t value = (uint64_t)random() << 33 ^ random();

	return random() % 32 ? value % usual : value;
}

static void find_shared(void)
{
	FILE *maps = fopen("/proc/thread-self/maps", "r");
	char line[512];

	while (!shared && fgets(line, sizeof(line), maps))
		if (strstr(line, "pitrace-qemu"))
			shared = (void *)strtoul(line, NULL, 16);
}

static void forge_processes(void)
{
	for (unsigned int i = 1; i < 8; i++) {
		shared->processes[i].epoch = 1;
		shared->processes[i].pid = -(int)(i / 4);
		QEMU_STORE(shared->processes[i].state, i % 4 + 1);
	}
}

static void forge_block(struct qemu_block *block)
{
	*block = (struct qemu_block){ pick(1 << 20), BLOCK_ID(pick(BLOCKS)), 1 + pick(8) };
	for (unsigned int i = 0; i < 8; i++)
		block->insns[i] = (struct qemu_insn){
			.bytes = { pick(256) },
			.size = 1 + pick(16),
			.length = 4 + pick(1),
			.access = pick(QEMU_ACCESS_SCALABLE + 1),
			.places = { pick(4), pick(4) },
		};
}

/* Not by memset(), whose dcbz the emulator refuses in memory that the program did not map. */
static uint8_t *put(uint8_t *at, const void *head, size_t size, size_t more)
{
	uint8_t filling = pick(256);

	at = mempcpy(at, head, size);
	while (more--)
		*(volatile uint8_t *)at++ = filling;
	return at;
}

static uint8_t *forge_item(uint8_t *at)
{
	uint32_t id = BLOCK_ID(pick(BLOCKS)), token = id << 8 | pick(20) % 256;
	struct qemu_marker marker = { .kind = QEMU_MARKER_EVENT + pick(3), .time = pick(1000) };

	if (pick(2))
		return put(at, &token, sizeof(token), 8 * (token % 256));
	marker.event_kind = NRM_EVENT_TASK + pick(4);
	marker.text_bytes = pick(100) % (2 * PATH_MAX);
	marker.numbers[0] = marker.kind >= QEMU_MARKER_PARTIAL ? id : pick(8);
	marker.numbers[1] = pick(8);
	return put(at, &marker, sizeof(marker), marker.text_bytes);
}

static void forge_ring(unsigned int slot, uint32_t epoch)
{
	struct qemu_marker start = { QEMU_MARKER_START, 0, 2 * QEMU_NAME_BYTES, 0, { epoch } };
	uint8_t *at = put(shared->rings[slot], &start, sizeof(start), start.text_bytes);
	struct qemu_thread *thread = &shared->threads[slot];

	for (unsigned int i = 0; i < ITEMS; i++)
		at = forge_item(at);
	thread->tid = -(int)slot;
	thread->ends.head = at - shared->rings[slot] + pick(1);
	thread->ends.cursor = thread->ends.head + pick(64);
	QEMU_STORE(thread->state, QEMU_SLOT_LIVE);
}

static void forge_rings(void)
{
	uint32_t epoch = shared->processes[0].epoch;

	for (unsigned int i = 0; i < BLOCKS; i++)
		forge_block((struct qemu_block *)&shared->common.arena.units[BLOCK_ID(i)]);
	for (unsigned int i = 1; i <= RINGS; i++)
		forge_ring(QEMU_MAX_THREADS - i, epoch);
	qemu_ring_doorbell(&shared->common);
	while (QEMU_LOAD(shared->processes[0].epoch) == epoch)
		usleep(1000);
}

int main(int argc, char **argv)
{
	find_shared();
	if (argc > 1 && strcmp(argv[1], "rings") == 0)
		forge_rings();
	else
		forge_processes();
	puts("done");
	return 0;
}
