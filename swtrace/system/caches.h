/* SPDX-License-Identifier: MIT */
#ifndef SWTRACE_SYSTEM_CACHES_H
#define SWTRACE_SYSTEM_CACHES_H

/*
 * This machine's first and last levels of cache, as "I1=SIZE,WAYS,LINE D1=... LL=...", without
 * those that the kernel does not describe. Free it with g_free().
 */
char *caches_describe(void);

#endif
