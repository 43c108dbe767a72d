/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/standalone/link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct collector_link collector;

static bool map_shared(const char *path, size_t size)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return false;
	collector.common =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	close(fd);
	if (collector.common == MAP_FAILED)
		return false;
	madvise(collector.common, size, MADV_DONTDUMP);
	errno = EPROTO;
	return collector.common->version == QEMU_SHARED_VERSION;
}

void *link_open(const char *path, size_t size)
{
	if (!map_shared(path, size)) {
		fprintf(stderr,
			"swtrace: cannot map the collector's memory at %s: %s; it takes %zu MiB "
			"of address space, so check ulimit -v\n",
			path, strerror(errno), size >> 20);
		return NULL;
	}
	collector.collector = collector.common->collector;
	collector.has_function = collector.common->has_function;
	return collector.common;
}

static bool collector_lives(void)
{
	struct pollfd ended = { (int)syscall(SYS_pidfd_open, collector.collector, 0), POLLIN, 0 };
	bool lives = ended.fd < 0 ? errno != ESRCH : poll(&ended, 1, 0) <= 0;

	if (ended.fd >= 0)
		close(ended.fd);
	return lives;
}

bool link_wait(uint32_t *word, uint32_t value)
{
	if (QEMU_LOAD(*collector.epoch) != QEMU_EPOCH_FINISHED) {
		qemu_wait(word, value);
		if (QEMU_LOAD(*word) != value || collector_lives())
			return true;
	}
	plugin_withdraw();
	return false;
}

void link_report(enum qemu_trouble trouble)
{
	__atomic_or_fetch(&collector.common->troubles, trouble, __ATOMIC_RELAXED);
}

uint32_t link_allocate(size_t bytes)
{
	uint32_t units = (bytes + sizeof(struct qemu_unit) - 1) / sizeof(struct qemu_unit);
	uint32_t id = __atomic_fetch_add(&collector.common->arena_used, units, __ATOMIC_RELAXED);

	if (id < QEMU_ARENA_UNITS - units)
		return id;
	QEMU_STORE(collector.common->arena_used, QEMU_ARENA_UNITS);
	return 0;
}

static void ask_for_entries(struct qemu_search *search, struct code_region *code)
{
	QEMU_STORE(search->region, code->id);
	qemu_ring_doorbell(collector.common);
	while (QEMU_LOAD(search->region)) {
		if (!link_wait(&search->region, code->id))
			return;
	}
	code->entry_count = search->entry_count % (QEMU_MAX_ENTRIES + 1);
	memcpy(code->entries, search->entries, sizeof(code->entries));
}

bool link_add_region(const struct qemu_region *region, const char *path, struct qemu_search *search,
		     struct code_region *ret)
{
	uint32_t id = link_allocate(sizeof(*region) + strlen(path) + 1);
	struct qemu_region *shared = (struct qemu_region *)&collector.common->arena.units[id];

	if (!id)
		return false;
	*shared = *region;
	memcpy(shared->path, path, strlen(path) + 1);
	*ret = (struct code_region){ .id = id, .start = region->start, .end = region->end };
	if (search)
		ask_for_entries(search, ret);
	return true;
}
