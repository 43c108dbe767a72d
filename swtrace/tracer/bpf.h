/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_TRACER_BPF_H
#define SWTRACE_TRACER_BPF_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Whether a seccomp filter lets a call run, whatever *data holds after its first `known` bytes.
 * A program that is invalid, or too tangled to tell, does not.
 */
bool bpf_allows(const struct sock_filter *program, unsigned int length,
		const struct seccomp_data *data, size_t known);

#endif
