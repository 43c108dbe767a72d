// SPDX-License-Identifier: GPL-2.0-only
/* /dev/pitrace-sample: the life of a sampling session, and the requests made of it. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "access.h"
#include "request.h"
#include "sample.h"

static struct pi_sampler *sampler_of(struct file *file)
{
	return smp_load_acquire(&file->private_data);
}

static int check(const struct pitrace_sample_create *request)
{
	if (request->abi_version != PITRACE_ABI_VERSION)
		return -EPROTO;
	if ((request->flags & ~PITRACE_SAMPLE_SESSION_FLAGS) ||
	    request->period < PITRACE_SAMPLE_MIN_PERIOD ||
	    request->period > PITRACE_SAMPLE_MAX_PERIOD ||
	    request->stack_bytes > PITRACE_SAMPLE_MAX_STACK ||
	    request->stack_bytes > request->ring_bytes / 2)
		return -EINVAL;
	if (((request->flags & PITRACE_SAMPLE_WITH_KERNEL) ||
	     request->period < PITRACE_SAMPLE_MIN_USER_PERIOD) &&
	    pi_access_kernel())
		return -EPERM;
	return 0;
}

static void destroy(struct pi_sampler *sampler)
{
	pi_sample_stop(sampler);
	pi_probe_set_put(&pi_sample_probes);
	free_percpu(sampler->timers);
	pi_ring_destroy(&sampler->ring);
	put_pid_ns(sampler->pids);
	put_cred(sampler->owner);
	kfree(sampler);
}

static int create(struct file *file, const struct pitrace_sample_create *request)
{
	struct pi_sampler *sampler;
	int error = sampler_of(file) ? -EEXIST : check(request);

	if (error)
		return error;
	sampler = kzalloc(sizeof(*sampler), GFP_KERNEL_ACCOUNT);
	if (!sampler)
		return -ENOMEM;
	error = pi_ring_init(&sampler->ring, request->ring_bytes);
	if (error)
		goto free_sampler;
	error = pi_sample_timers_create(sampler) ?: pi_probe_set_get(&pi_sample_probes);
	if (error)
		goto free_ring;
	sampler->flags = request->flags;
	sampler->stack_bytes = request->stack_bytes;
	sampler->period = request->period;
	sampler->owner = get_current_cred();
	sampler->sees_everything = pi_access_everything();
	sampler->pids = get_pid_ns(task_active_pid_ns(current));
	mutex_init(&sampler->lock);
	if (!cmpxchg(&file->private_data, NULL, sampler))
		return 0;
	destroy(sampler);
	return -EEXIST;

free_ring:
	free_percpu(sampler->timers);
	pi_ring_destroy(&sampler->ring);
free_sampler:
	kfree(sampler);
	return error;
}

static int serve(struct pi_sampler *sampler, unsigned int command, union pi_request *request)
{
	switch (command) {
	case PITRACE_ATTACH:
		return pi_sample_attach(sampler, &request->target);
	case PITRACE_SAMPLE_STOP:
		pi_sample_stop(sampler);
		return 0;
	case PITRACE_SAMPLE_CONSUME:
		request->sample_consume.head = atomic64_read(&sampler->ring.head);
		request->sample_consume.lost_samples = atomic64_read(&sampler->lost_samples);
		request->sample_consume.lost_events = atomic64_read(&sampler->lost_events);
		return pi_ring_consume(&sampler->ring, request->sample_consume.position);
	default:
		return -ENOTTY;
	}
}

static int dispatch(struct file *file, unsigned int command, union pi_request *request)
{
	struct pi_sampler *sampler = sampler_of(file);
	int result;

	if (command == PITRACE_INFO) {
		request->info.abi_version = PITRACE_ABI_VERSION;
		request->info.kernel_obstacle = pi_access_kernel();
		return IS_ENABLED(CONFIG_KPROBES) && IS_ENABLED(CONFIG_PERF_EVENTS) ? 0
										    : -EOPNOTSUPP;
	}
	if (command == PITRACE_SAMPLE_CREATE)
		return create(file, &request->sample_create);
	if (!sampler)
		return -ENXIO;
	if (mutex_lock_killable(&sampler->lock))
		return -EINTR;
	result = serve(sampler, command, request);
	mutex_unlock(&sampler->lock);
	return result;
}

static long sample_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return pi_request_serve(file, command, argument, dispatch);
}

static int sample_release(struct inode *inode, struct file *file)
{
	if (sampler_of(file))
		destroy(sampler_of(file));
	return 0;
}

static int sample_mmap(struct file *file, struct vm_area_struct *vma)
{
	return sampler_of(file) ? pi_ring_map(&sampler_of(file)->ring, vma) : -ENXIO;
}

static __poll_t sample_poll(struct file *file, poll_table *table)
{
	return sampler_of(file) ? pi_ring_poll(&sampler_of(file)->ring, file, table) : EPOLLERR;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = pi_request_open,
	.release = sample_release,
	.unlocked_ioctl = sample_ioctl,
	.mmap = sample_mmap,
	.poll = sample_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pitrace-sample",
	.fops = &operations,
	.mode = 0600,
};

int pi_sample_init(void)
{
	int error = pi_sample_records_init() ?: misc_register(&device);

	if (error)
		pi_sample_records_exit();
	return error;
}

void pi_sample_exit(void)
{
	misc_deregister(&device);
	pi_sample_records_exit();
}
