/* SPDX-License-Identifier: MIT */
/* Samples from pitrace.ko, which copies whole stacks and does not depend on perf_event_paranoid. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "swtrace/engines/sampler/driver_records.h"
#include "swtrace/engines/sampler/events.h"
#include "swtrace/engines/sampler/sampler.h"

#define USUAL_STACK (256 << 10)

struct driver_source {
	struct source base; /* Its descriptor is the device. */
	const uint8_t *ring;
	size_t ring_size;
	struct pitrace_sample_consume progress;
	GHashTable *stacks;
};

static uint64_t period_of(const struct sampling_options *options)
{
	return options->period ?: NS_PER_SECOND / (options->rate ?: SAMPLING_DEFAULT_RATE);
}

static struct nrm_error *open_device(int *fd, bool *sees_kernel)
{
	struct pitrace_info info;
	struct nrm_error *error = NULL;

	*fd = open(PITRACE_SAMPLE_DEVICE, O_RDWR | O_CLOEXEC);
	if (*fd < 0)
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot open " PITRACE_SAMPLE_DEVICE),
			"run `sudo pi_load.sh`, with --group to let ordinary users in");
	if (ioctl(*fd, PITRACE_INFO, &info))
		error = nrm_error_coded(errno,
					"the driver needs a kernel with kprobes and perf events "
					"to sample; use --engine perf");
	else if (info.abi_version != PITRACE_ABI_VERSION)
		error = nrm_error_coded(EPROTO,
					"the loaded driver is of another version of pitrace; "
					"run `sudo pi_unload.sh`, then `sudo pi_load.sh`");
	if (error)
		close(*fd);
	else
		*sees_kernel = !info.kernel_obstacle;
	return error;
}

static struct nrm_error *driver_probe(const struct trace_options *options)
{
	const struct sampling_options *sampling =
		options->sampling ?: &(struct sampling_options){ 0 };
	bool sees_kernel = false;
	struct event event;
	int fd;

	NRM_TRY(sampler_check(options));
	NRM_TRY(open_device(&fd, &sees_kernel));
	close(fd);
	NRM_TRY(event_find(sampling->event, &event));
	if (event.class != EVENT_CLOCK || period_of(sampling) > PITRACE_SAMPLE_MAX_PERIOD)
		return nrm_error_coded(ENOTSUP,
				       "the driver samples only on its timer, at least once a "
				       "second; use --engine perf");
	if (!sees_kernel &&
	    (sampling->whole_system || period_of(sampling) < PITRACE_SAMPLE_MIN_USER_PERIOD))
		return nrm_error_coded(EPERM,
				       "the driver lets only root sample the whole system, or "
				       "more than 10,000 times a second; run as root");
	return NULL;
}

static void driver_destroy(struct source *source)
{
	struct driver_source *driver = (struct driver_source *)source;

	if (driver->ring != MAP_FAILED)
		munmap((void *)driver->ring, driver->ring_size);
	close(source->poll_fd);
	g_hash_table_unref(driver->stacks);
	g_free(driver);
}

/* All CPUs share one ring. Without a size from the user, takes what the user's quota allows. */
static struct nrm_error *start_session(struct driver_source *driver,
				       const struct sampling_options *options)
{
	unsigned int cpus = 1U << g_bit_storage(MAX(get_nprocs(), 2) - 1);
	size_t least =
		MAX(PITRACE_MIN_RING_BYTES, 1UL << g_bit_storage(2 * driver->base.stack_size - 1));
	struct pitrace_sample_create request = {
		.abi_version = PITRACE_ABI_VERSION,
		.flags = (driver->base.kernel ? PITRACE_SAMPLE_WITH_KERNEL : 0) |
			 (options->thread_time ? PITRACE_SAMPLE_WITH_SWITCHES : 0),
		.ring_bytes = CLAMP(sampler_ring_size(options, options->stack_size) * cpus, least,
				    PITRACE_MAX_RING_BYTES),
		.stack_bytes = driver->base.stack_size,
		.period = period_of(options),
	};

	while (ioctl(driver->base.poll_fd, PITRACE_SAMPLE_CREATE, &request)) {
		if ((errno != EDQUOT && errno != ENOMEM) || options->buffer_size ||
		    request.ring_bytes == least)
			return nrm_error_remedy(
				nrm_error_os(errno, "the driver cannot start sampling"),
				"choose a smaller --buffer-size, or use --engine perf");
		request.ring_bytes /= 2;
	}
	driver->ring_size = request.ring_bytes;
	driver->base.buffer_size = request.ring_bytes / cpus;
	driver->ring =
		mmap(NULL, driver->ring_size, PROT_READ, MAP_SHARED, driver->base.poll_fd, 0);
	return driver->ring == MAP_FAILED ? nrm_error_os(errno, "cannot map the driver's ring")
					  : NULL;
}

static struct nrm_error *driver_create(struct recording *recording,
				       const struct sampling_options *options, struct source **ret)
{
	struct driver_source *driver;
	struct nrm_error *error;
	bool sees_kernel = false;
	int fd;

	NRM_TRY(open_device(&fd, &sees_kernel));
	driver = g_new0(struct driver_source, 1);
	driver->base = (struct source){
		.poll_fd = fd,
		.event = EVENT_TIMER,
		.timer = true,
		.kernel = sees_kernel && !recording_options(recording)->user_only,
		.switch_states = true,
		.stack_size = options->stack_size ?: USUAL_STACK,
		.largest_stack_size = PITRACE_SAMPLE_MAX_STACK,
	};
	driver->ring = MAP_FAILED;
	driver->stacks = driver_stacks_new();
	error = start_session(driver, options);
	if (error)
		driver_destroy(&driver->base);
	else
		*ret = &driver->base;
	return error;
}

static struct nrm_error *driver_attach(struct source *source, pid_t pid, enum attach_mode mode)
{
	struct pitrace_target target = { pid, mode == ATTACH_AT_EXEC ? PITRACE_AT_EXEC : 0 };

	while (ioctl(source->poll_fd, PITRACE_ATTACH, &target)) {
		if (errno == EBUSY)
			return nrm_error_coded(EBUSY,
					       "%d other sessions already sample there; end one, "
					       "or use --engine perf",
					       PITRACE_SAMPLE_SESSIONS_PER_THREAD);
		if (pid == ENGINE_ALL_PIDS)
			return nrm_error_remedy(
				nrm_error_os(errno, "cannot sample the whole system"),
				"run as root");
		/* The process was in the middle of an exec. */
		if (errno != EAGAIN)
			return nrm_error_remedy(
				nrm_error_os(errno, "cannot sample process %d", pid),
				"it must be running, and be yours to ptrace unless you are root");
	}
	return NULL;
}

static uint64_t driver_detach(struct source *source)
{
	ioctl(source->poll_fd, PITRACE_SAMPLE_STOP);
	return 0;
}

/* The loss came after the last record that found room. */
static void add_loss(GPtrArray *records, enum record_kind kind, uint64_t count)
{
	const struct record *last = records->len ? records->pdata[records->len - 1] : NULL;
	uint64_t time = last ? last->time : nrm_now();

	if (count)
		g_ptr_array_add(records, record_new(&(struct record){
						 .kind = kind, .time = time, .lost = count }));
}

static void driver_read(struct source *source, GPtrArray *records)
{
	struct driver_source *driver = (struct driver_source *)source;
	struct pitrace_sample_consume *progress = &driver->progress, before = *progress;

	/* What has been consumed is zero, so a header of zero is the end of what is written. */
	while (progress->position - before.position < driver->ring_size) {
		const struct pitrace_sample_record *stored =
			(const void *)(driver->ring +
				       (progress->position & (driver->ring_size - 1)));
		union pitrace_header header = { __atomic_load_n(&stored->header.word,
								__ATOMIC_ACQUIRE) };

		if (!header.size)
			break;
		if (header.kind != PITRACE_PADDING)
			driver_record_decode(driver->stacks, stored, records);
		progress->position += header.size;
	}
	if (progress->position == before.position ||
	    ioctl(source->poll_fd, PITRACE_SAMPLE_CONSUME, progress))
		return;
	add_loss(records, RECORD_LOST_SAMPLES, progress->lost_samples - before.lost_samples);
	add_loss(records, RECORD_LOST_EVENTS, progress->lost_events - before.lost_events);
}

static const struct source_ops driver_source_ops = {
	.name = "driver",
	.create = driver_create,
	.attach = driver_attach,
	.detach = driver_detach,
	.read = driver_read,
	.destroy = driver_destroy,
};

static struct nrm_error *create_engine(struct recording *recording,
				       const char *directory G_GNUC_UNUSED, struct engine **ret)
{
	return sampler_create(&driver_source_ops, recording, ret);
}

static const struct engine_ops driver_sampling_engine = {
	.name = "driver",
	.features = ENGINE_WHOLE_SYSTEM,
	.priority = 11,
	.probe = driver_probe,
	.create = create_engine,
	SAMPLER_ENGINE_OPS,
};
ENGINE_REGISTER(driver_sampling_engine);
