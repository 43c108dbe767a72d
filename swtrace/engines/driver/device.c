// SPDX-License-Identifier: MIT
#include "swtrace/engines/driver/device.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "swtrace/engines/driver/arch.h"

#define DEFAULT_RING_BYTES (16U << 20)
#define BATCH_BYTES (2U << 20)
#define ATTACH_ATTEMPTS 100

static struct nrm_error *open_node(int *ret)
{
	*ret = open(PITRACE_DEVICE, O_RDONLY | O_CLOEXEC);
	if (*ret >= 0)
		return NULL;
	if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
		return nrm_error_coded(ENODEV,
				       "the pitrace driver is not loaded; run pi_load.sh as root");
	return nrm_error_remedy(nrm_error_os(errno, "cannot open " PITRACE_DEVICE),
				"run as root, have root name a group of yours with "
				"pi_load.sh --group, or use --engine fast");
}

static struct nrm_error *explain_obstacle(enum pitrace_obstacle obstacle)
{
	switch (obstacle) {
	case PITRACE_OBSTACLE_NONE:
		return NULL;
	case PITRACE_OBSTACLE_CAPABILITY:
		return nrm_error_coded(EACCES, "tracing kernel code needs CAP_PERFMON or "
					       "CAP_SYS_ADMIN; run as root, or add --user-only");
	case PITRACE_OBSTACLE_LOCKDOWN:
		return nrm_error_coded(EACCES, "the kernel is locked down for confidentiality, so "
					       "its code cannot be traced; add --user-only");
	case PITRACE_OBSTACLE_FRED:
		return nrm_error_coded(
			ENOTSUP,
			"kernel code is not stepped while the processor uses FRED; "
			"boot with fred=off, trace a guest with --engine vm, or add --user-only");
	default:
		return nrm_error_coded(ENOTSUP, "stepping kernel code is not known to be safe on "
						"this platform; add --user-only");
	}
}

struct nrm_error *device_probe(const struct trace_options *options)
{
	struct pitrace_info info = { 0 };
	int fd;

	if (options->arch != driver_arch)
		return nrm_error_coded(
			ENOTSUP, "the driver cannot trace %s programs here; use --engine qemu",
			nrm_arch_name(options->arch));
	if (options->user_only && (options->kernel_function || options->interrupts))
		return nrm_error_coded(EINVAL, "--user-only leaves out kernel functions and "
					       "interrupts; ask for one or the other");
	if (!driver_steps_handlers && (options->kernel_function || options->interrupts))
		return nrm_error_coded(
			ENOTSUP,
			"the driver cannot step interrupts or start at a kernel "
			"function on %s; use --function to trace a call's system calls",
			nrm_arch_name(driver_arch));
	NRM_TRY(open_node(&fd));
	ioctl(fd, PITRACE_INFO, &info);
	close(fd);
	if (info.abi_version != PITRACE_ABI_VERSION)
		return nrm_error_coded(EPROTO,
				       "the loaded driver is from another version of pitrace; "
				       "run pi_unload.sh, rebuild it and run pi_load.sh");
	return options->user_only ? NULL : explain_obstacle(info.kernel_obstacle);
}

/* In the other modes the size asked for is that of the trace. */
static uint32_t ring_bytes(const struct trace_options *options)
{
	uint32_t bytes = PITRACE_MIN_RING_BYTES;

	if (options->buffer_mode != BUFFER_CONTINUOUS || !options->buffer_bytes)
		return DEFAULT_RING_BYTES;
	while (bytes < options->buffer_bytes && bytes < PITRACE_MAX_RING_BYTES)
		bytes *= 2;
	return bytes;
}

static struct nrm_error *explain_create(int code, const struct pitrace_create *request)
{
	const char *function = request->kernel_function;

	if (code == EDQUOT)
		return nrm_error_coded(code,
				       "a user's trace rings may take %u MiB in all; end another "
				       "collector, ask for a smaller buffer, or get CAP_IPC_LOCK",
				       PITRACE_USER_RING_BYTES >> 20);
	if (code == ENOSYS)
		return nrm_error_coded(code, "the kernel lacks a tracepoint that the driver needs; "
					     "use --engine fast");
	if (*function && code == ENOENT)
		return nrm_error_coded(code,
				       "the kernel has no function named '%s'; look its name up "
				       "in /proc/kallsyms",
				       function);
	if (*function && code != ENOMEM)
		return nrm_error_remedy(
			nrm_error_os(code, "cannot set a kprobe on '%s'", function),
			"choose a caller or a callee of it, on a kernel with kprobes");
	return nrm_error_remedy(nrm_error_os(code, "the driver cannot start a session"),
				"ask for a smaller buffer, or use --engine fast");
}

static struct nrm_error *create_session(const struct trace_options *options, struct device *device)
{
	struct pitrace_create request = {
		.abi_version = PITRACE_ABI_VERSION,
		.flags = (options->user_only ? 0 : PITRACE_KERNEL) |
			 (options->interrupts ? PITRACE_INTERRUPTS : 0) |
			 (options->function ? PITRACE_FUNCTION : 0) |
			 (options->registers ? PITRACE_ALL_VECTORS : 0),
		.ring_bytes = device->ring_bytes,
		.tick_divisor = options->tick_divisor,
	};

	if (options->kernel_function && g_strlcpy(request.kernel_function, options->kernel_function,
						  PITRACE_SYMBOL_BYTES) >= PITRACE_SYMBOL_BYTES)
		return explain_create(ENOENT, &request);
	if (ioctl(device->fd, PITRACE_CREATE, &request) < 0)
		return explain_create(errno, &request);
	device->ring = mmap(NULL, device->ring_bytes, PROT_READ, MAP_SHARED, device->fd, 0);
	if (device->ring == MAP_FAILED)
		return nrm_error_remedy(nrm_error_os(errno, "cannot map the driver's ring"),
					"ask for a smaller buffer");
	return NULL;
}

struct nrm_error *device_open(const struct trace_options *options, struct device *ret)
{
	struct nrm_error *error;

	*ret = (struct device){ .ring_bytes = ring_bytes(options) };
	NRM_TRY(open_node(&ret->fd));
	error = create_session(options, ret);
	if (error)
		close(ret->fd);
	return error;
}

void device_close(struct device *device)
{
	munmap((void *)device->ring, device->ring_bytes);
	close(device->fd);
}

struct nrm_error *device_attach(struct device *device, pid_t pid, bool at_exec)
{
	const struct pitrace_target target = { pid, at_exec ? PITRACE_AT_EXEC : 0 };

	/* EAGAIN: the thread that was checked has just executed a program, or exited. */
	for (int attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
		if (ioctl(device->fd, PITRACE_ATTACH, &target) == 0)
			return NULL;
		if (errno != EAGAIN)
			break;
	}
	switch (errno) {
	case ESRCH:
		return nrm_error_coded(ESRCH, "there is no process %d; check its id with ps", pid);
	case EBUSY:
		return nrm_error_coded(
			EBUSY, "another collector traces process %d; stop that one first", pid);
	case ENOENT:
		return nrm_error_coded(EPERM,
				       "/proc does not show process %d; mount a /proc for this "
				       "PID namespace",
				       pid);
	default:
		return nrm_error_os(errno, "cannot attach to process %d", pid);
	}
}

struct nrm_error *device_detach(struct device *device, pid_t pid)
{
	const struct pitrace_target target = { .pid = pid };

	/* EINPROGRESS: a thread is asleep in the kernel, and lets go by itself when it wakes. */
	if (ioctl(device->fd, PITRACE_DETACH, &target) < 0 && errno != EINPROGRESS)
		return nrm_error_os(errno, "cannot detach from process %d", pid);
	return NULL;
}

struct nrm_error *device_set_function(struct device *device, uint32_t task, const GArray *entries,
				      bool *stepped_ret)
{
	struct pitrace_function request = { task, entries->len, (uintptr_t)entries->data };
	int result = ioctl(device->fd, PITRACE_SET_FUNCTION, &request);

	*stepped_ret = result > 0;
	if (result >= 0 || errno == ESRCH)
		return NULL;
	return nrm_error_remedy(
		nrm_error_os(errno, "the driver cannot watch %u functions", entries->len),
		"name fewer, or use --engine fast");
}

void device_set_stack(struct device *device, uint32_t task, uint64_t pointer, uint64_t end)
{
	ioctl(device->fd, PITRACE_SET_STACK, &(struct pitrace_stack){ task, 0, pointer, end });
}

static struct nrm_error *report_progress(struct device *device)
{
	if (ioctl(device->fd, PITRACE_CONSUME, &device->progress) < 0)
		return nrm_error_os(errno, "cannot read the driver's ring");
	return NULL;
}

static bool is_whole(const union pitrace_header *record, size_t room)
{
	const struct pitrace_event *event = (const void *)record;
	const struct pitrace_step *step = (const void *)record;
	size_t size = record->size;

	if (size < sizeof(*record) || size % 8 || size > room)
		return false;
	if (record->kind == PITRACE_PADDING)
		return true;
	if (record->kind != PITRACE_STEP)
		return size >= sizeof(*event) && event->data_bytes <= size - sizeof(*event);
	return size >= sizeof(*step) &&
	       size == sizeof(*step) + sizeof(uint64_t) * __builtin_popcountll(step->changed);
}

struct nrm_error *device_read(struct device *device, bool all, device_record_fn *take,
			      void *context)
{
	struct pitrace_consume *progress = &device->progress;
	uint64_t start = progress->position, end;

	NRM_TRY(report_progress(device));
	end = all ? progress->head : MIN(progress->head, start + BATCH_BYTES);
	while (progress->position < end) {
		size_t offset = progress->position & (device->ring_bytes - 1);
		const union pitrace_header *record = (const void *)(device->ring + offset);

		/* Its writer runs with interrupts off, so this does not last. */
		if (!__atomic_load_n(&record->word, __ATOMIC_ACQUIRE)) {
			sched_yield();
			continue;
		}
		if (!is_whole(record, device->ring_bytes - offset))
			return nrm_error_new("the driver wrote a malformed record; reload it with "
					     "pi_unload.sh and pi_load.sh");
		if (record->kind != PITRACE_PADDING)
			take(context, record);
		progress->position += record->size;
	}
	return progress->position == start ? NULL : report_progress(device);
}
