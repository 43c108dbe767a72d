/* SPDX-License-Identifier: GPL-2.0-only */
/* The only file that tests the kernel's version. A shim goes when its last kernel does. */
#ifndef PITRACE_COMPAT_H
#define PITRACE_COMPAT_H

#include <linux/mm.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "pitrace needs Linux 6.1 or later"
#endif

#ifdef CONFIG_PREEMPT_RT
#error "pitrace does not support PREEMPT_RT; use the fast engine"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0) /* vm_flags became private. */
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0) /* An overlay's mapped files got two paths. */
#define file_user_path(file) (&(file)->f_path)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0) /* hrtimer_init() was replaced. */
#define hrtimer_setup(timer, callback, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = (callback))
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0) /* FRED arrived. */
#define pi_x86_uses_fred() cpu_feature_enabled(X86_FEATURE_FRED)
#else
#define pi_x86_uses_fred() false
#endif

#if defined(CONFIG_PPC64) && !defined(CONFIG_HAVE_FUNCTION_ARG_ACCESS_API)
#define regs_get_kernel_argument(regs, index) ((regs)->gpr[3 + (index)])
#endif

#endif
