/* SPDX-License-Identifier: MIT */
/* Reaches the file behind a region, also when its path now names another file or none. */
#ifndef SWTRACE_IMAGES_MAPPED_FILE_H
#define SWTRACE_IMAGES_MAPPED_FILE_H

#include "symbols/elf_image.h"
#include "swtrace/images/regions.h"

/* A descriptor, or -1. */
int mapped_file_open(pid_t pid, const struct region *region);
/* What the process's memory holds of the file, or NULL. */
struct elf_image *mapped_file_rebuild(pid_t pid, const struct nrm_ranges *regions,
				      const struct region *region);

#endif
