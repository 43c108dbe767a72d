/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_CLI_HELP_H
#define POST_CLI_HELP_H

#include "post/report/report.h"

/* The option that asks for a report. It stores its value nowhere. */
struct option_spec report_naming_option(const struct report *report);
/* `reports` holds pointers to struct report; this sorts it. */
void help_print(GPtrArray *reports, const struct option_spec *common_options);

#endif
