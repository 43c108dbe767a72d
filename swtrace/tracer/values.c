/* SPDX-License-Identifier: MIT */
#include "swtrace/tracer/values.h"

#include <string.h>
#include <sys/syscall.h>

#include "libnrm/isa/syscalls.h"
#include "swtrace/images/images.h"
#include "swtrace/tracer/stops.h"

#define STEPS_BETWEEN_STATES 4096
#define MOST_STACK_BYTES (1U << 20)
#define MOST_FRAME_BYTES 16384
#define LEAST_FRAME_BYTES 440 /* Up to the end of its siginfo_t. */

void values_record_state(struct thread *thread)
{
	uint8_t data[ARCH_STATE_BYTES];
	struct nrm_event event = { .kind = NRM_EVENT_STATE, .data = data };

	if (!thread->tracer->options->registers || !thread->recording || thread->values.until_state)
		return;
	thread->values.until_state = STEPS_BETWEEN_STATES;
	event.memory.size = cpu_describe_state(thread->tid, &thread->cpu, data);
	if (event.memory.size)
		outlet_event(thread->outlet, &event);
}

static void record_bytes(struct thread *thread, enum nrm_memory_source source, uint64_t address,
			 size_t size, const uint8_t *data)
{
	outlet_event(thread->outlet, &(struct nrm_event){ .kind = NRM_EVENT_MEMORY,
							  .memory = { address, size, source },
							  .data = data });
}

static void record_memory(struct thread *thread, enum nrm_memory_source source, uint64_t address,
			  uint64_t size)
{
	g_autofree uint8_t *data = g_malloc(MIN(size, NRM_MAX_EVENT_DATA));

	for (uint64_t at = 0, part; at < size; at += part) {
		part = MIN(size - at, NRM_MAX_EVENT_DATA);
		if (!space_read(thread->space, address + at, data, part))
			return;
		record_bytes(thread, source, address + at, part, data);
	}
}

void values_before_step(struct thread *thread, const struct execution *execution)
{
	struct values_state *values = &thread->values;

	values->loaded_size = 0;
	for (int i = 0; thread->tracer->options->values && i < execution->access_count; i++) {
		const struct nrm_access *access = &execution->accesses[i];

		if (access->write)
			continue;
		if (access->size > sizeof(values->loaded) - values->loaded_size ||
		    !space_read(thread->space, access->address,
				values->loaded + values->loaded_size, access->size))
			return;
		values->loaded_size += access->size;
	}
}

/* Another thread may have changed the bytes, before or after the load. */
static bool is_certain(struct thread *thread, const struct execution *execution,
		       const struct nrm_access *load, const uint8_t *before)
{
	uint8_t after[VALUES_LOADED_BYTES];

	if (!thread->space->threads->next)
		return true;
	for (int i = 0; i < execution->access_count; i++)
		if (execution->accesses[i].write && execution->accesses[i].address == load->address)
			return false;
	return space_read(thread->space, load->address, after, load->size) &&
	       !memcmp(before, after, load->size);
}

void values_after_step(struct thread *thread, const struct execution *execution)
{
	struct values_state *values = &thread->values;
	uint8_t moved[NRM_REGISTER_BYTES];
	size_t at = 0;

	values->until_state -= !!values->until_state;
	if (!thread->tracer->options->registers)
		return;
	if (insn_hides_registers(&execution->insn))
		values->until_state = 0;
	for (int i = 0; thread->tracer->options->values && i < execution->access_count; i++) {
		const struct nrm_access *access = &execution->accesses[i];

		if (execution_moved_bytes(execution, &thread->cpu, access, moved))
			record_bytes(thread, access->write ? NRM_MEMORY_STORED : NRM_MEMORY_LOADED,
				     access->address, access->size, moved);
		else if (access->write)
			record_memory(thread, NRM_MEMORY_STORED, access->address, access->size);
		else if (at + access->size <= values->loaded_size &&
			 is_certain(thread, execution, access, values->loaded + at))
			record_bytes(thread, NRM_MEMORY_LOADED, access->address, access->size,
				     values->loaded + at);
		at += access->write ? 0 : access->size;
	}
	values->loaded_size = 0;
}

static bool read_for_call(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct thread *thread = context;

	return space_read(thread->space, address, buffer, size);
}

/* Reading fresh pages would make them resident. */
static void record_written(void *context, uint64_t address, uint64_t size)
{
	struct thread *thread = context;
	struct nrm_event event = event_written(0, address, size);
	int64_t number = thread->call.made.number;

	outlet_event(thread->outlet, &event);
	if (thread->tracer->options->values && address && number != SYS_mmap &&
	    number != SYS_madvise)
		record_memory(thread, NRM_MEMORY_KERNEL, address, size);
}

void values_record_result(struct thread *thread, struct nrm_event *result)
{
	const struct nrm_finished_call call = {
		.arch = host_arch.id,
		.number = result->result.number,
		.arguments = thread->call.made.args,
		.result = result->result.value,
		.read = read_for_call,
		.wrote = record_written,
		.context = thread,
	};

	event_mark_writes_listed(result);
	outlet_event(thread->outlet, result);
	if (!thread->call.foreign)
		nrm_syscall_writes(&call);
}

void values_record_signal_frame(struct thread *thread, uint64_t before)
{
	uint64_t size = before - host_arch.red_zone - thread->cpu.sp;
	struct nrm_event event = event_written(0, thread->cpu.sp,
					       size <= MOST_FRAME_BYTES ? size : LEAST_FRAME_BYTES);

	if (!thread->tracer->options->values)
		return;
	outlet_event(thread->outlet, &event);
	record_memory(thread, NRM_MEMORY_KERNEL, event.written.address, event.written.size);
}

void values_record_stack(struct thread *thread)
{
	struct image_region region;
	uint64_t start = thread->cpu.sp - host_arch.red_zone;

	if (thread->tracer->options->values && space_region(thread->space, start, &region))
		record_memory(thread, NRM_MEMORY_SEEN, start,
			      MIN(region.end - start, MOST_STACK_BYTES));
}
