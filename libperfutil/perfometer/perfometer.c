// SPDX-License-Identifier: MIT
/* Alone in its file, so that libmpiperfometer can have a perfometer() of its own. */
#include <perfometer.h>

#include "libperfutil/perfometer/monitoring.h"

void perfometer(void)
{
	perfometer_begin(&(struct perfometer_job){ 0 });
}
