// SPDX-License-Identifier: GPL-2.0-only
#include <linux/uaccess.h>

#include "request.h"

long pi_request_serve(struct file *file, unsigned int command, unsigned long argument,
		      pi_dispatch_fn *dispatch)
{
	void __user *pointer = (void __user *)argument;
	size_t size = _IOC_SIZE(command);
	union pi_request request;
	int result;

	if (_IOC_TYPE(command) != PITRACE_IOCTL_TYPE || size > sizeof(request))
		return -ENOTTY;
	memset(&request, 0, sizeof(request));
	if ((_IOC_DIR(command) & _IOC_WRITE) && copy_from_user(&request, pointer, size))
		return -EFAULT;
	result = dispatch(file, command, &request);
	if (result >= 0 && (_IOC_DIR(command) & _IOC_READ) && copy_to_user(pointer, &request, size))
		return -EFAULT;
	return result;
}

int pi_request_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return nonseekable_open(inode, file);
}
