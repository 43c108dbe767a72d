// SPDX-License-Identifier: GPL-2.0-only
/* /dev/pitrace: hands each request to the file's session. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "access.h"
#include "arch.h"
#include "control.h"
#include "request.h"
#include "sample.h"
#include "tasks.h"

static struct pi_session *session_of(struct file *file)
{
	return smp_load_acquire(&file->private_data);
}

static int describe(struct pitrace_info *info)
{
	info->abi_version = PITRACE_ABI_VERSION;
	info->kernel_obstacle = pi_arch_kernel_obstacle() ?: pi_access_kernel();
	info->sessions = pi_session_count();
	info->tasks = pi_task_count();
	return 0;
}

static int create(struct file *file, const struct pitrace_create *request)
{
	struct pi_session *session;

	if (session_of(file))
		return -EEXIST;
	session = pi_session_open(request);
	if (IS_ERR(session))
		return PTR_ERR(session);
	if (!cmpxchg(&file->private_data, NULL, session))
		return 0;
	pi_session_close(session);
	return -EEXIST;
}

static int dispatch(struct file *file, unsigned int command, union pi_request *request)
{
	struct pi_session *session = session_of(file);

	switch (command) {
	case PITRACE_INFO:
		return describe(&request->info);
	case PITRACE_CREATE:
		return create(file, &request->create);
	case PITRACE_ATTACH:
		return session ? pi_session_attach(session, &request->target) : -ENXIO;
	case PITRACE_DETACH:
		return session ? pi_session_detach(session, &request->target) : -ENXIO;
	case PITRACE_CONSUME:
		return session ? pi_session_consume(session, &request->consume) : -ENXIO;
	case PITRACE_SET_FUNCTION:
		return session ? pi_session_set_function(session, &request->function) : -ENXIO;
	case PITRACE_SET_STACK:
		return session ? pi_session_set_stack(session, &request->stack) : -ENXIO;
	default:
		return -ENOTTY;
	}
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return pi_request_serve(file, command, argument, dispatch);
}

static int device_release(struct inode *inode, struct file *file)
{
	if (session_of(file))
		pi_session_close(session_of(file));
	return 0;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct pi_session *session = session_of(file);

	return session ? pi_ring_map(&session->ring, vma) : -ENXIO;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct pi_session *session = session_of(file);

	return session ? pi_ring_poll(&session->ring, file, table) : EPOLLERR;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = pi_request_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.mmap = device_mmap,
	.poll = device_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pitrace",
	.fops = &operations,
	.mode = 0600,
};

static int __init pitrace_init(void)
{
	int error = pi_sample_init();

	if (error)
		return error;
	error = misc_register(&device);
	if (error)
		pi_sample_exit();
	return error;
}

static void __exit pitrace_exit(void)
{
	misc_deregister(&device);
	pi_sample_exit();
	pi_tasks_flush();
	pi_arch_unload();
}

module_init(pitrace_init);
module_exit(pitrace_exit);
MODULE_DESCRIPTION("Instruction tracer");
MODULE_LICENSE("GPL");
