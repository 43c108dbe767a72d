/* SPDX-License-Identifier: MIT */
/* Puts the cache into an address space, keeps its header true, and takes it out again. */
#ifndef SWTRACE_ENGINES_FAST_RESIDENCE_H
#define SWTRACE_ENGINES_FAST_RESIDENCE_H

#include "swtrace/engines/fast/fast.h"

struct residence *residence_of(struct space *space);
void residence_fork(struct space *child, const struct space *parent);
void residence_free(struct space *space);

/* Maps what the thread needs to enter. ADMITTED here means only that it is there. */
enum admission residence_prepare(struct residence *residence, struct thread *thread);
/* Tells the runtime about the process as it is now. */
void residence_describe(struct residence *residence, const struct thread *thread);
void residence_describe_mappings(struct residence *residence);
void residence_set_mute(struct residence *residence, bool mute);
/* The progress between two time stamps. */
uint64_t residence_interval(const struct residence *residence, unsigned int flavour);

bool residence_overlaps(const struct residence *residence, uint64_t start, uint64_t end);
/* Interrupts the visit. It ends when that stop is handled. */
void residence_evict(struct visit *visit);
/* Returns once no evicted thread runs another instruction of the cache. */
void residence_await_evicted(const struct residence *residence);
void residence_visit_ended(struct residence *residence, const struct visit *visit);
/* Gives the memory up. With a thread, that one unmaps it. False if there was none. */
bool residence_abandon(struct residence *residence, struct thread *thread);

#endif
