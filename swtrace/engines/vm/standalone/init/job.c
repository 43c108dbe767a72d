/* SPDX-License-Identifier: MIT */
/*
 * What the relay says about the command. Those with a + may be repeated.
 *
 *   program, argument+, variable+, folder      what to run, and where
 *   pid, user, group, member+, umask           as the relay has them
 *   limit+                                     RESOURCE SOFT HARD
 *   ignored, blocked                           sets of signals
 *   host, time                                 this machine's name, and its clock in nanoseconds
 *   seed                                       for the kernel's random numbers
 *   terminal, modes, window                    a bit for each stream that is one, and its state
 *   joined                                     standard output and error are one file
 *   input, offset                              the file that standard input reads
 *   share+, scratch+, sysroot                  folders; share N is the device "shareN"
 *   disk, disk-type                            where to mount the disk, and as what
 *   tracing, init                              whether it is on at first; our own file on the host
 */
#include <stdlib.h>
#include <string.h>

#include "swtrace/engines/vm/standalone/init/init.h"

static char **settings;
static size_t count;

void job_read(void)
{
	port_send(VM_MESSAGE_BOOTED, 0, "", 0);
	port_flush(true);
	for (const struct vm_message *message;
	     (message = port_receive(true))->kind != VM_MESSAGE_GO;) {
		char **longer = reallocarray(settings, count + 1, sizeof(*settings));

		if (!longer)
			give_up("cannot read the command: %m");
		settings = longer;
		settings[count++] = format_text("%s", (const char *)(message + 1));
	}
}

const char *job_next(const char *name, size_t *position)
{
	size_t length = strlen(name);

	while (*position < count) {
		const char *setting = settings[(*position)++];

		if (strncmp(setting, name, length) == 0 && setting[length] == '=')
			return setting + length + 1;
	}
	return NULL;
}

const char *job_setting(const char *name)
{
	return job_next(name, &(size_t){ 0 });
}

long long job_number(const char *name)
{
	const char *value = job_setting(name);

	return value ? (long long)strtoull(value, NULL, 10) : 0;
}
