// SPDX-License-Identifier: MIT
#include "perfometer/agent/library.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <perfometer_shared.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "perfometer/agent/journal.h"
#include "perfometer/agent/metrics.h"
#include "perfometer/wire/socket.h"

/* On average. A few requests may come closer, so that a short phase gets a sample of its own. */
#define REQUEST_SPACING_US 5000
#define REQUEST_BURST 8
/* Past this rate, and a burst of PERFOMETER_MARKS, only the newest marks are passed on. */
#define MARKS_PER_SECOND 500
#define UNFINISHED_MARK_SECONDS 1

static struct perfometer_shared *shared;
static bool has_snapshots;
static int wake_fd;
static _Atomic uint32_t requests;
static void (*on_wake)(bool wants_sample);

static struct {
	double time;
	uint64_t mark_count;
	struct perfometer_snapshot counters;
} reading;

static GArray *read_peers(uint32_t ranks, off_t file_size)
{
	GArray *peers = g_array_new(false, true, sizeof(struct wire_address));
	struct perfometer_peer peer;
	off_t start = file_size - (off_t)(ranks * sizeof(peer));

	while (peers->len < ranks && pread(PERFOMETER_MEMORY_FD, &peer, sizeof(peer),
					   start + peers->len * sizeof(peer)) == sizeof(peer)) {
		struct wire_address address = { .port = peer.port };

		memcpy(address.host, peer.host, sizeof(peer.host));
		g_array_append_val(peers, address);
	}
	return peers;
}

struct nrm_error *library_attach(struct mpi_job *ret)
{
	int seals = fcntl(PERFOMETER_MEMORY_FD, F_GET_SEALS);
	struct perfometer_shared *mapped = MAP_FAILED;
	struct stat status;

	if (seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(PERFOMETER_MEMORY_FD, &status) &&
	    (size_t)status.st_size >= offsetof(struct perfometer_shared, snapshots))
		mapped = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			      PERFOMETER_MEMORY_FD, 0);
	if (mapped == MAP_FAILED || mapped->version > PERFOMETER_SHARED_VERSION)
		return nrm_error_new("--from-library is for the perfometer() of this or an earlier "
				     "pitrace; leave it out, or install a newer swtrace");
	shared = mapped;
	has_snapshots = shared->version > 1 && (size_t)status.st_size >= sizeof(*shared);
	*ret = (struct mpi_job){ .rank = shared->rank & INT32_MAX,
				 .ranks = shared->ranks & INT32_MAX };
	if (!ret->rank && ret->ranks > 1)
		ret->peers = read_peers(ret->ranks, status.st_size);
	close(PERFOMETER_MEMORY_FD);
	/* A pipe or socket of the program's must close when the program closes it. */
	closefrom(PERFOMETER_READY_FD + 1);
	wake_fd = eventfd(0, EFD_CLOEXEC);
	return wake_fd < 0 ? nrm_error_os(errno, "cannot make an eventfd") : NULL;
}

static void *await_requests(void *unused G_GNUC_UNUSED)
{
	gint64 due = 0;

	for (;;) {
		gint64 now;

		perfometer_futex_wait(&shared->sample_wanted, 0, NULL);
		if (!shared->sample_wanted)
			continue;
		requests |= atomic_exchange(&shared->sample_wanted, 0);
		eventfd_write(wake_fd, 1);
		now = g_get_monotonic_time();
		due = MAX(due, now - (gint64)REQUEST_BURST * REQUEST_SPACING_US) +
		      REQUEST_SPACING_US;
		if (due > now)
			g_usleep(due - now);
	}
	return NULL;
}

static gboolean answer_request(int fd, GIOCondition condition G_GNUC_UNUSED,
			       void *unused G_GNUC_UNUSED)
{
	eventfd_t count;

	eventfd_read(fd, &count);
	on_wake(atomic_exchange(&requests, 0) & PERFOMETER_WANTS_SAMPLE);
	return G_SOURCE_CONTINUE;
}

void library_release(uint16_t port, void (*woken)(bool wants_sample))
{
	if (!shared || on_wake)
		return;
	on_wake = woken;
	g_unix_fd_add(wake_fd, G_IO_IN, answer_request, NULL);
	g_thread_unref(g_thread_new("requests", await_requests, NULL));
	shared->port = port;
	shared->state = PERFOMETER_RUNNING;
	/* A byte, since a child that the program forked meanwhile may hold the pipe open. */
	dprintf(PERFOMETER_READY_FD, "\n");
	close(PERFOMETER_READY_FD);
}

static bool copy_mark(uint64_t number, struct perfometer_mark *ret,
		      struct perfometer_snapshot *ret_counters)
{
	const struct perfometer_mark *slot = &shared->marks[number % PERFOMETER_MARKS];

	if (slot->sequence != number + 1)
		return false;
	memcpy(ret, slot, sizeof(*ret));
	if (has_snapshots)
		*ret_counters = shared->snapshots[number % PERFOMETER_MARKS];
	atomic_thread_fence(memory_order_acquire);
	ret->label[sizeof(ret->label) - 1] = '\0';
	return slot->sequence == number + 1;
}

/* Whether its thread is still writing it. One that never finishes holds the rest up only once. */
static bool awaits_mark(uint64_t number, double now)
{
	static uint64_t awaited = UINT64_MAX;
	static double since;

	if (number != awaited) {
		awaited = number;
		since = now;
	}
	return shared->marks[number % PERFOMETER_MARKS].sequence <= number + 1 &&
	       now - since < UNFINISHED_MARK_SECONDS;
}

double library_read(void)
{
	if (shared)
		perfometer_take_snapshot(shared, &reading.counters);
	reading.time = journal_now();
	reading.mark_count = shared ? shared->mark_count : 0;
	return reading.time;
}

static void report(const struct perfometer_snapshot *snapshot)
{
	for (uint32_t i = 0; i < MIN(snapshot->count, PERFOMETER_COUNTERS); i++) {
		const struct perfometer_counter *counter = &shared->counters[i];
		uint32_t kind = counter->kind;
		char name[PERFOMETER_NAME_BYTES] = { 0 };

		if (kind != PERFOMETER_COUNT && kind != PERFOMETER_GAUGE)
			continue;
		memcpy(name, counter->name, sizeof(name) - 1);
		metrics_report_own(name, kind == PERFOMETER_COUNT, snapshot->values[i]);
	}
}

void library_take_marks(void (*end_phase)(double time))
{
	static uint64_t next, skipped;
	static double allowance = PERFOMETER_MARKS, last_read;
	uint64_t end = reading.mark_count, room;
	double now = reading.time;

	allowance = MIN(allowance + (now - last_read) * MARKS_PER_SECOND, PERFOMETER_MARKS);
	last_read = now;
	room = MAX(allowance, 1);
	next = MIN(next, end);
	if (end - next > room) {
		skipped += end - room - next;
		next = end - room;
	}
	for (; next < end; next++) {
		struct perfometer_snapshot counters = { 0 };
		struct perfometer_mark mark;

		if (copy_mark(next, &mark, &counters)) {
			double time = MIN(journal_time(mark.time), now);

			if (has_snapshots && reading.counters.count) {
				report(&counters);
				end_phase(time);
			}
			journal_add(wire_message(WIRE_MARK, "{si so sI}", "color",
						 mark.color & 0xffffff, "label",
						 wire_string(mark.label, WIRE_MAX_NAME), "skipped",
						 (json_int_t)MIN(skipped, UINT32_MAX)),
				    time);
			skipped = 0;
			allowance = MAX(allowance - 1, 0);
		} else if (awaits_mark(next, now)) {
			break;
		} else {
			skipped++;
		}
	}
}

void library_report_counters(void)
{
	static bool said_full;

	report(&reading.counters);
	if (shared && shared->counters_full && !said_full) {
		journal_note("error",
			     "the program names more than %d counters; the rest are ignored",
			     PERFOMETER_COUNTERS);
		said_full = true;
	}
}

bool library_asks_to_stop(void)
{
	return shared && shared->state == PERFOMETER_STOP_ASKED;
}

void library_stopped(void)
{
	if (!shared)
		return;
	shared->state = PERFOMETER_STOPPED;
	perfometer_futex_wake(&shared->state);
}
