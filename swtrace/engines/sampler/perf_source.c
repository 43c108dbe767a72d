/* SPDX-License-Identifier: MIT */
/* Samples from perf_event_open(2), which needs no driver. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "symbols/unwind/arch.h"
#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/perf_records.h"
#include "swtrace/engines/sampler/sampler.h"
#include "swtrace/system/perf_events.h"
#include "swtrace/system/pids.h"

/* A record's size has 16 bits, and the kernel shortens the copy to fit. */
#define LARGEST_STACK 65528
#define SMALLEST_DEFAULT_STACK 8192
#define SMALLEST_RING (64 << 10)
#define SAMPLES_PER_RING 32
#define MOST_ATTACH_PASSES 16
/* Of a sample without its stack. */
#define LARGEST_SAMPLE_HEAD 4096
/* Asking more for their losses between two reads would itself lose samples. */
#define MOST_EVENTS_ASKED 1024

/* Tasks and mappings have a ring of their own, so that a flood of samples cannot push them out. */
enum ring_role {
	RING_SAMPLES,
	RING_EVENTS,
	RING_ROLES
};

struct ring {
	int fd; /* An idle event of our own, which outlives the targets. */
	int cpu;
	enum ring_role role;
	struct perf_event_mmap_page *page;
	size_t size;
	GHashTable *writers; /* From a tid to the event whose records count. */
};

struct perf_source {
	struct source base;
	const struct sampling_options *options;
	struct recording *recording;
	struct event event;
	uint32_t core_kinds[PERF_MAX_CORE_KINDS];
	unsigned int core_kind_count;
	struct perf_event_attr attributes[RING_ROLES];
	struct perf_layout layouts[RING_ROLES];
	GArray *rings;
	GArray *fds[RING_ROLES];
	/* A thread that starts during attach() may inherit events and then get its own too. */
	bool may_repeat;
	/* A ring tells of a loss only with its next record, so the events are asked too. */
	bool counts_losses;
	uint64_t lost_by_rings, lost_by_events, lost_by_closed_events, lost_told;
	uint64_t last_loss; /* The time to give to what the events counted. */
	uint64_t straddling[(UINT16_MAX + 1) / 8];
};

static const struct event idle_event = { .type = PERF_TYPE_SOFTWARE,
					 .config[0] = PERF_COUNT_SW_DUMMY };
static const struct event switch_event = { .type = PERF_TYPE_SOFTWARE,
					   .config[0] = PERF_COUNT_SW_CONTEXT_SWITCHES };

static struct perf_event_attr common_attributes(const struct perf_source *perf,
						const struct event *event)
{
	struct perf_event_attr attributes = event_attributes(event);

	attributes.sample_type = PERF_IDENTITY;
	attributes.sample_id_all = 1;
	attributes.use_clockid = 1;
	attributes.clockid = CLOCK_MONOTONIC;
	attributes.exclude_kernel = attributes.exclude_hv = !perf->base.kernel;
	return attributes;
}

static void ask_for_state(const struct perf_source *perf, struct perf_event_attr *attributes)
{
	attributes->sample_type |= PERF_SAMPLE_REGS_USER;
	attributes->sample_regs_user = unwind_arch.perf_mask;
	if (perf->base.kernel) {
		attributes->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attributes->exclude_callchain_user = 1;
	}
}

static void plan_samples(struct perf_source *perf, uint64_t period)
{
	struct perf_event_attr *attributes = &perf->attributes[RING_SAMPLES];

	*attributes = common_attributes(perf, &perf->event);
	ask_for_state(perf, attributes);
	attributes->sample_type |= PERF_SAMPLE_STACK_USER;
	attributes->sample_stack_user = perf->base.stack_size;
	attributes->sample_period = period;
	attributes->read_format = perf->counts_losses ? PERF_FORMAT_LOST : 0;
	if (!period) {
		attributes->freq = 1;
		attributes->sample_freq = perf->options->rate;
		attributes->sample_type |= PERF_SAMPLE_PERIOD;
	}
	perf->layouts[RING_SAMPLES] =
		(struct perf_layout){ attributes->sample_type, period, false };
}

static void plan_events(struct perf_source *perf)
{
	struct perf_event_attr *attributes = &perf->attributes[RING_EVENTS];
	bool states = perf->options->thread_time && perf->base.switch_states;

	*attributes = common_attributes(perf, states ? &switch_event : &idle_event);
	attributes->mmap = attributes->mmap2 = attributes->task = 1;
	attributes->comm = attributes->comm_exec = 1;
	attributes->context_switch = perf->options->thread_time;
	if (states) {
		attributes->sample_period = 1;
		ask_for_state(perf, attributes);
	}
	perf->layouts[RING_EVENTS] = (struct perf_layout){ attributes->sample_type, 1, true };
}

static void close_rings(struct perf_source *perf)
{
	for (size_t i = 0; i < perf->rings->len; i++) {
		struct ring *ring = &g_array_index(perf->rings, struct ring, i);

		munmap(ring->page, getpagesize() + ring->size);
		close(ring->fd);
		g_hash_table_unref(ring->writers);
	}
	g_array_set_size(perf->rings, 0);
}

/* Returns 0 or an errno value. */
static int open_ring(struct perf_source *perf, int cpu, enum ring_role role, size_t size)
{
	struct perf_event_attr attributes = common_attributes(perf, &idle_event);
	struct ring ring = { .cpu = cpu, .role = role, .size = size };
	int code;

	attributes.disabled = attributes.watermark = 1;
	attributes.wakeup_watermark = size / 2;
	ring.fd = event_open(&attributes, 0, cpu);
	if (ring.fd < 0)
		return errno == ENODEV ? 0 : errno;
	ring.page =
		mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
	if (ring.page == MAP_FAILED) {
		code = errno;
		close(ring.fd);
		return code;
	}
	ring.writers = g_hash_table_new(NULL, NULL);
	g_array_append_val(perf->rings, ring);
	return epoll_ctl(perf->base.poll_fd, EPOLL_CTL_ADD, ring.fd,
			 &(struct epoll_event){ .events = EPOLLIN })
		       ? errno
		       : 0;
}

static int open_rings_of_size(struct perf_source *perf, size_t size)
{
	size_t events_size = MAX(size / (perf->options->thread_time ? 2 : 16), SMALLEST_RING);
	int code = 0;

	for (int cpu = 0, cpus = get_nprocs_conf(); cpu < cpus && !code; cpu++)
		code = open_ring(perf, cpu, RING_SAMPLES, size)
			       ?: open_ring(perf, cpu, RING_EVENTS, events_size);
	if (code)
		close_rings(perf);
	return code;
}

/* Without a size from the user, takes as much as the limit on locked memory allows. */
static struct nrm_error *open_rings(struct perf_source *perf)
{
	const struct sampling_options *options = perf->options;
	size_t size = sampler_ring_size(options, MIN(options->stack_size, LARGEST_STACK));
	int code;

	while ((code = open_rings_of_size(perf, size)) && (code == EPERM || code == ENOMEM) &&
	       !options->buffer_size && size > SMALLEST_RING)
		size /= 2;
	if (code == EPERM || code == ENOMEM)
		return nrm_error_remedy(nrm_error_os(code,
						     "cannot lock a buffer of %zu KiB for each CPU",
						     size >> 10),
					"choose a smaller --buffer-size, or raise `ulimit -l`");
	if (code)
		return event_refusal(code, "programs", 2);
	perf->base.buffer_size = size;
	perf->base.stack_size =
		MIN(options->stack_size ?: MAX(size / SAMPLES_PER_RING, SMALLEST_DEFAULT_STACK),
		    LARGEST_STACK) /
		8 * 8;
	return NULL;
}

static bool is_missing(int code)
{
	return code == ENOENT || code == EOPNOTSUPP || code == ENODEV;
}

static struct nrm_error *perf_probe(const struct trace_options *options)
{
	const struct sampling_options *sampling = options->sampling;
	struct event event;
	int code;

	NRM_TRY(sampler_check(options));
	NRM_TRY(event_find(sampling ? sampling->event : NULL, &event));
	if (event.class == EVENT_IN_KERNEL && options->user_only)
		return nrm_error_coded(EINVAL,
				       "%s happens only in the kernel; leave out --user-only",
				       sampling->event);
	code = event_try(&event, event.class == EVENT_IN_KERNEL);
	if (code && sampling && sampling->whole_system && !is_missing(code))
		return event_refusal(code, "the whole system", 0);
	if (code && !(event.class == EVENT_HARDWARE && is_missing(code)))
		return event_refusal(code,
				     sampling && sampling->event ? sampling->event : "programs",
				     event.class == EVENT_IN_KERNEL ? 1 : 2);
	return NULL;
}

/* *period is 0 when the kernel is to keep to a rate. */
static struct nrm_error *choose_event(struct perf_source *perf, struct recording *recording,
				      uint64_t *period)
{
	const struct sampling_options *options = perf->options;

	NRM_TRY(event_find(options->event, &perf->event));
	perf->base.event = options->event ?: EVENT_TIMER;
	*period = options->period;
	if (perf->event.class == EVENT_HARDWARE && is_missing(event_try(&perf->event, false))) {
		recording_notice(
			recording,
			"this machine has no counter for %s (virtual machines often have "
			"none), so the timer was sampled instead; see `swtrace event list`",
			options->event);
		NRM_TRY(event_find(NULL, &perf->event));
		perf->base.event = EVENT_TIMER;
		*period = 0;
	}
	perf->base.timer = perf->event.class == EVENT_CLOCK;
	if (perf->base.timer && !*period)
		*period = NS_PER_SECOND / options->rate;
	perf->base.kernel =
		!recording_options(recording)->user_only && !event_try(&idle_event, true);
	perf->base.switch_states = perf->base.kernel;
	if (!perf->base.kernel && !recording_options(recording)->user_only)
		perf->base.unseen_time =
			"in the kernel, or in threads too short to sample; to see the kernel, run as "
			"root or run `sudo sysctl kernel.perf_event_paranoid=1`";
	return NULL;
}

/* Linux 6.0 brought the count. */
static bool can_count_losses(const struct perf_source *perf)
{
	struct perf_event_attr attributes = common_attributes(perf, &idle_event);
	int fd;

	attributes.read_format = PERF_FORMAT_LOST;
	fd = event_open(&attributes, 0, -1);
	return fd >= 0 && !close(fd);
}

static void close_events(GArray *fds, size_t first)
{
	for (size_t i = first; i < fds->len; i++)
		close(g_array_index(fds, int, i));
	g_array_set_size(fds, first);
}

static void perf_destroy(struct source *source)
{
	struct perf_source *perf = (struct perf_source *)source;

	for (int role = 0; role < RING_ROLES; role++) {
		close_events(perf->fds[role], 0);
		g_array_unref(perf->fds[role]);
	}
	close_rings(perf);
	g_array_unref(perf->rings);
	close(source->poll_fd);
	g_free(perf);
}

static struct nrm_error *perf_create(struct recording *recording,
				     const struct sampling_options *options, struct source **ret)
{
	struct perf_source *perf = g_new0(struct perf_source, 1);
	struct nrm_error *error;
	uint64_t period = 0;

	perf->options = options;
	perf->recording = recording;
	perf->core_kind_count = perf_core_kinds(perf->core_kinds);
	perf->base.poll_fd = epoll_create1(EPOLL_CLOEXEC);
	perf->base.largest_stack_size = LARGEST_STACK;
	perf->rings = g_array_new(false, false, sizeof(struct ring));
	for (int role = 0; role < RING_ROLES; role++)
		perf->fds[role] = g_array_new(false, false, sizeof(int));
	error = choose_event(perf, recording, &period) ?: open_rings(perf);
	if (error) {
		perf_destroy(&perf->base);
		return error;
	}
	perf->counts_losses = can_count_losses(perf);
	plan_samples(perf, period);
	plan_events(perf);
	*ret = &perf->base;
	return NULL;
}

/* A tid of -1 is the whole system. Returns 0 or an errno value. */
static int follow(struct perf_source *perf, pid_t tid, enum attach_mode mode)
{
	/* Backward, so that a ring of events is live before the samples that need it. */
	for (size_t i = perf->rings->len; i--;) {
		const struct ring *ring = &g_array_index(perf->rings, struct ring, i);
		struct perf_event_attr attributes = perf->attributes[ring->role];
		int fd;

		attributes.inherit = tid > 0;
		attributes.disabled = attributes.enable_on_exec = mode == ATTACH_AT_EXEC;
		fd = event_open_on_core(&attributes, tid, ring->cpu,
					ring->role == RING_SAMPLES && perf->event.is_raw,
					perf->core_kinds, perf->core_kind_count);
		if (fd < 0 && errno == ENOENT && perf->core_kind_count &&
		    ring->role == RING_SAMPLES) {
			recording_notice(
				perf->recording,
				"some kinds of core in this machine do not count %s, so the time on "
				"them has no samples; choose another event, or use taskset",
				perf->base.event);
			continue;
		}
		if (fd < 0 && errno == ENODEV)
			continue;
		if (fd < 0)
			return errno;
		g_array_append_val(perf->fds[ring->role], fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return errno;
	}
	return 0;
}

static int follow_process(struct perf_source *perf, pid_t pid, enum attach_mode mode)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	bool found = true, followed = false;

	for (int pass = 0; found && pass < MOST_ATTACH_PASSES; pass++) {
		g_autoptr(GArray) tids = pids_of_threads(pid);

		found = false;
		for (size_t i = 0; i < tids->len; i++) {
			pid_t tid = g_array_index(tids, pid_t, i);
			int code;

			if (!g_hash_table_add(seen, GINT_TO_POINTER(tid)))
				continue;
			found = true;
			perf->may_repeat |= pass > 0;
			code = follow(perf, tid, mode);
			if (code && code != ESRCH)
				return code;
			followed |= !code;
		}
	}
	return followed ? 0 : ESRCH;
}

static struct nrm_error *perf_attach(struct source *source, pid_t pid, enum attach_mode mode)
{
	struct perf_source *perf = (struct perf_source *)source;
	size_t before[RING_ROLES] = { perf->fds[0]->len, perf->fds[1]->len };
	bool all = pid == ENGINE_ALL_PIDS;
	int code = all ? follow(perf, -1, ATTACH_NOW) : follow_process(perf, pid, mode);
	g_autofree char *what = NULL;

	/* One target may be an ancestor of another. */
	perf->may_repeat |= before[0] > 0;
	if (!code)
		return NULL;
	for (int role = 0; role < RING_ROLES; role++)
		close_events(perf->fds[role], before[role]);
	what = all ? g_strdup("the whole system") : g_strdup_printf("process %d", pid);
	if (code == EINVAL && perf->attributes[RING_SAMPLES].freq)
		return nrm_error_remedy(event_refusal(code, what, 2),
					"keep --rate within kernel.perf_event_max_sample_rate");
	return event_refusal(code, what, all ? 0 : 2);
}

/* Brings lost_by_events up to date, and returns the CPU time that the events counted. */
static uint64_t read_counts(struct perf_source *perf)
{
	const GArray *fds = perf->fds[RING_SAMPLES];
	uint64_t total = 0;

	perf->lost_by_events = perf->lost_by_closed_events;
	for (size_t i = 0; !perf->may_repeat && i < fds->len; i++) {
		struct {
			uint64_t events, lost;
		} counts = { 0 };

		if (read(g_array_index(fds, int, i), &counts, sizeof(counts)) < 0)
			continue;
		total += perf->base.timer ? counts.events : 0;
		perf->lost_by_events += counts.lost;
	}
	return total;
}

static uint64_t perf_detach(struct source *source)
{
	struct perf_source *perf = (struct perf_source *)source;
	uint64_t total = read_counts(perf);

	perf->last_loss = nrm_now();
	perf->lost_by_closed_events = perf->lost_by_events;
	for (int role = 0; role < RING_ROLES; role++)
		close_events(perf->fds[role], 0);
	for (size_t i = 0; i < perf->rings->len; i++)
		g_hash_table_remove_all(g_array_index(perf->rings, struct ring, i).writers);
	return total;
}

static bool is_repeat(struct ring *ring, const struct record *record, uint64_t id)
{
	pid_t writer = record->kind == RECORD_FORK ? record->parent.tid : record->tid;
	void *key = GINT_TO_POINTER(writer), *first = g_hash_table_lookup(ring->writers, key);

	if (record->kind == RECORD_LOST_SAMPLES || record->kind == RECORD_LOST_EVENTS ||
	    record->kind == RECORD_NAME || record->kind == RECORD_EXIT)
		return false;
	if (!first)
		g_hash_table_insert(ring->writers, key, GSIZE_TO_POINTER(id));
	return first && first != GSIZE_TO_POINTER(id);
}

static uint64_t untold_losses(struct perf_source *perf)
{
	uint64_t before = perf->lost_told;

	perf->lost_told = MAX(before, MAX(perf->lost_by_rings, perf->lost_by_events));
	return perf->lost_told - before;
}

static void read_ring(struct perf_source *perf, struct ring *ring, GPtrArray *records)
{
	const uint8_t *data = (const uint8_t *)ring->page + getpagesize();
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);

	for (uint64_t tail = ring->page->data_tail; tail < head;) {
		size_t at = tail & (ring->size - 1), before_end = ring->size - at;
		const struct perf_event_header *header = (const void *)(data + at);
		size_t size = header->size;
		struct record *record;
		uint64_t id = 0;

		if (size > before_end) {
			memcpy(mempcpy(perf->straddling, header, before_end), data,
			       size - before_end);
			header = (const void *)perf->straddling;
		}
		record = perf_record_decode(&perf->layouts[ring->role], header, &id);
		if (record && record->kind == RECORD_LOST_SAMPLES) {
			perf->lost_by_rings += record->lost;
			record->lost = untold_losses(perf);
		}
		if (record && !(perf->may_repeat && is_repeat(ring, record, id))) {
			record->cpu = ring->cpu;
			g_ptr_array_add(records, record);
		} else {
			g_free(record);
		}
		tail = size ? tail + size : head;
		__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	}
}

/* Whether the ring can have been full at any moment since its tail stood there. */
static bool may_have_overflowed(const struct perf_source *perf, const struct ring *ring,
				uint64_t tail)
{
	uint64_t written = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) - tail;

	return ring->role == RING_SAMPLES &&
	       written + perf->base.stack_size + LARGEST_SAMPLE_HEAD >= ring->size;
}

static void perf_read(struct source *source, GPtrArray *records)
{
	struct perf_source *perf = (struct perf_source *)source;
	bool suspects_loss = false;

	for (size_t i = 0; i < perf->rings->len; i++) {
		struct ring *ring = &g_array_index(perf->rings, struct ring, i);
		uint64_t tail = ring->page->data_tail;
		size_t before = records->len;

		read_ring(perf, ring, records);
		if (records->len > before && may_have_overflowed(perf, ring, tail)) {
			/* At its last sample, a thread that the gap can go to still lived. */
			perf->last_loss = ((struct record *)records->pdata[records->len - 1])->time;
			suspects_loss = true;
		}
	}
	if (suspects_loss && perf->counts_losses &&
	    perf->fds[RING_SAMPLES]->len <= MOST_EVENTS_ASKED)
		read_counts(perf);
	if (perf->lost_by_events > perf->lost_told)
		g_ptr_array_add(records,
				record_new(&(struct record){ .kind = RECORD_LOST_SAMPLES,
							     .time = perf->last_loss,
							     .lost = untold_losses(perf) }));
}

static const struct source_ops perf_source_ops = {
	.name = "perf",
	.create = perf_create,
	.attach = perf_attach,
	.detach = perf_detach,
	.read = perf_read,
	.destroy = perf_destroy,
};

static struct nrm_error *create_engine(struct recording *recording,
				       const char *directory G_GNUC_UNUSED, struct engine **ret)
{
	return sampler_create(&perf_source_ops, recording, ret);
}

static const struct engine_ops perf_engine = {
	.name = "perf",
	.features = ENGINE_WHOLE_SYSTEM,
	.priority = 10,
	.probe = perf_probe,
	.create = create_engine,
	SAMPLER_ENGINE_OPS,
};
ENGINE_REGISTER(perf_engine);
