/* SPDX-License-Identifier: MIT */
/* Decodes the records of /dev/pitrace-sample. */
#ifndef SWTRACE_ENGINES_SAMPLER_DRIVER_RECORDS_H
#define SWTRACE_ENGINES_SAMPLER_DRIVER_RECORDS_H

#include <pitrace_sample_abi.h>

#include "swtrace/engines/sampler/record.h"

/* Holds, for each CPU, the pieces of a stack until their sample comes. */
GHashTable *driver_stacks_new(void);
/* Appends what a record, whose header gives its size, stands for. */
void driver_record_decode(GHashTable *stacks, const struct pitrace_sample_record *stored,
			  GPtrArray *records);

#endif
