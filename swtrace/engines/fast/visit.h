/* SPDX-License-Identifier: MIT */
/* Takes a stopped thread into the cache, and out of it again from wherever it has stopped. */
#ifndef SWTRACE_ENGINES_FAST_VISIT_H
#define SWTRACE_ENGINES_FAST_VISIT_H

#include "swtrace/engines/fast/fast.h"

struct visit *visit_of(struct thread *thread);
/* The residence is prepared, and the flavour chosen. Resumes the thread if it is ADMITTED. */
enum admission visit_begin(struct residence *residence, struct thread *thread);
/* Records what ran and, unless the thread is `lost`, makes thread->cpu the program's own state. */
void visit_end(struct thread *thread, bool lost);

/* Brings the thread's scope up to date: the runtime begins and ends calls of --function. */
void visit_follow_scope(struct visit *visit, uint64_t status);
/* Tells the runtime about the call of --function that has begun. */
void visit_describe_call(struct visit *visit);
/* The flavour of the code that it runs next. */
unsigned int visit_flavour(const struct thread *thread, unsigned int inside);

#endif
