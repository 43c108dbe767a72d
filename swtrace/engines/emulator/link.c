/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

/* A plugin keeps no file descriptor, so its doorbell is a futex, which cannot be polled. */
static void *listen_to_doorbell(void *data)
{
	struct qemu_link *link = data;

	while (!QEMU_LOAD(link->stopping)) {
		uint32_t rung = QEMU_LOAD(link->common->doorbell);

		eventfd_write(link->event_fd, 1);
		qemu_wait(&link->common->doorbell, rung);
	}
	return NULL;
}

/* The memory is sealed, since a program that shrank it would end the collector with SIGBUS. */
static struct nrm_error *share_memory(struct qemu_link *link)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), link->memory_fd);

	if (link->memory_fd < 0 || link->event_fd < 0 || link->poll_fd < 0 ||
	    ftruncate(link->memory_fd, (off_t)link->size) ||
	    fcntl(link->memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
	    (link->common = mmap(NULL, link->size, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_NORESERVE, link->memory_fd, 0)) == MAP_FAILED)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot make the emulator's buffers"),
			"they take %zu MiB of address space, so check ulimit -v and -f",
			link->size >> 20);
	if (symlink(path, link->path))
		return nrm_error_os(errno, "cannot make %s", link->path);
	return NULL;
}

struct nrm_error *qemu_link_open(struct qemu_link *link, const char *directory, size_t size,
				 const struct trace_options *options)
{
	*link = (struct qemu_link){
		.common = MAP_FAILED,
		.size = size,
		.path = g_build_filename(directory, QEMU_SHARED_NAME, NULL),
		.memory_fd = memfd_create("pitrace-qemu", MFD_CLOEXEC | MFD_ALLOW_SEALING),
		.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
	};
	NRM_TRY(share_memory(link));
	link->common->version = QEMU_SHARED_VERSION;
	link->common->collector = getpid();
	link->common->has_function = options->function != NULL;
	link->common->arena_used = QEMU_KERNEL_REGION + 1;
	qemu_link_watch(link, link->event_fd);
	link->listener = g_thread_new("doorbell", listen_to_doorbell, link);
	return NULL;
}

void qemu_link_close(struct qemu_link *link)
{
	if (link->listener) {
		QEMU_STORE(link->stopping, true);
		qemu_ring_doorbell(link->common);
		g_thread_join(link->listener);
		unlink(link->path);
	}
	if (link->common != MAP_FAILED)
		munmap(link->common, link->size);
	close(link->memory_fd);
	close(link->event_fd);
	close(link->poll_fd);
	g_free(link->path);
}

void qemu_link_watch(struct qemu_link *link, int fd)
{
	epoll_ctl(link->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

void qemu_link_silence(struct qemu_link *link)
{
	eventfd_t count;

	eventfd_read(link->event_fd, &count);
}

void qemu_link_report(struct qemu_link *link, struct recording *recording)
{
	static const char *const texts[] = {
		"threads beyond the qemu engine's limit were not traced",
		"processes beyond the qemu engine's limit were not traced",
		"tracing stopped early, since more than 16 million different instructions ran",
		"this emulator keeps its registers elsewhere, so signals, --function and some data "
		"addresses are unreliable; use QEMU 7.2, or 9.0 or later",
	};
	uint32_t troubles = __atomic_exchange_n(&link->common->troubles, 0, __ATOMIC_RELAXED);

	for (unsigned int i = 0; i < G_N_ELEMENTS(texts); i++) {
		if (troubles >> i & 1)
			recording_notice(recording, "%s", texts[i]);
	}
}
