/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_IO_NOTICE_H
#define POST_IO_NOTICE_H

#include "libnrm/error.h"

/* A line on standard error about something that is no failure. A repeat is not shown. */
void notice(const char *format, ...) NRM_PRINTF(1, 2);
/* For what may hold of hundreds of files: past a few with one summary, one line stands for all. */
void notice_of_many(const char *summary, const char *format, ...) NRM_PRINTF(2, 3);

#endif
