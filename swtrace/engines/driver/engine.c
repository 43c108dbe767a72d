// SPDX-License-Identifier: MIT
/* The driver engine: pitrace.ko steps the targets, and this side reads its ring. */
#include "swtrace/recording/engine.h"
#include "swtrace/engines/driver/threads.h"
#include "swtrace/recording/missing_function.h"

struct driver_engine {
	struct recording *recording;
	struct device device;
	struct threads *threads;
};

static struct nrm_error *create(struct recording *recording, const char *directory,
				struct engine **ret)
{
	g_autofree struct driver_engine *engine = g_new0(struct driver_engine, 1);

	(void)directory;
	NRM_TRY(device_open(recording_options(recording), &engine->device));
	engine->recording = recording;
	engine->threads = threads_new(recording, &engine->device);
	*ret = (struct engine *)g_steal_pointer(&engine);
	return NULL;
}

static struct nrm_error *read_ring(struct driver_engine *engine, bool all)
{
	const struct pitrace_consume *progress = &engine->device.progress;

	NRM_TRY(device_read(&engine->device, all, threads_take, engine->threads));
	NRM_TRY(threads_failure(engine->threads));
	if (!progress->lost_events)
		return NULL;
	recording_notice(engine->recording,
			 "the driver's ring overflowed and lost events of threads; "
			 "a larger buffer avoids it");
	if (!progress->tasks && progress->position == progress->head)
		threads_abandon(engine->threads, 0);
	return NULL;
}

static struct nrm_error *attach(struct engine *opaque, pid_t pid, enum attach_mode mode)
{
	struct driver_engine *engine = (struct driver_engine *)opaque;

	NRM_TRY(device_attach(&engine->device, pid, mode == ATTACH_AT_EXEC));
	return read_ring(engine, true);
}

static struct nrm_error *detach(struct engine *opaque, pid_t pid)
{
	struct driver_engine *engine = (struct driver_engine *)opaque;
	struct nrm_error *error = device_detach(&engine->device, pid);

	if (!error)
		error = read_ring(engine, true);
	threads_abandon(engine->threads, pid);
	return error;
}

static int poll_fd(const struct engine *opaque)
{
	return ((const struct driver_engine *)opaque)->device.fd;
}

static unsigned int targets(const struct engine *opaque)
{
	return threads_process_count(((const struct driver_engine *)opaque)->threads);
}

static struct nrm_error *drain(struct engine *opaque)
{
	struct driver_engine *engine = (struct driver_engine *)opaque;
	bool had_targets = targets(opaque);

	NRM_TRY(read_ring(engine, false));
	if (had_targets && !targets(opaque) && threads_miss_function(engine->threads))
		return engine_missing_function(engine->recording);
	return NULL;
}

static void destroy(struct engine *opaque)
{
	struct driver_engine *engine = (struct driver_engine *)opaque;

	threads_free(engine->threads);
	device_close(&engine->device);
	g_free(engine);
}

static const struct engine_ops driver_engine = {
	.name = "driver",
	.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_KERNEL | NRM_CAP_REGISTERS,
	.features = ENGINE_FUNCTION | ENGINE_KERNEL_FUNCTION | ENGINE_INTERRUPTS,
	.priority = 30,
	.probe = device_probe,
	.create = create,
	.attach = attach,
	.detach = detach,
	.poll_fd = poll_fd,
	.drain = drain,
	.targets = targets,
	.destroy = destroy,
};

ENGINE_REGISTER(driver_engine);
