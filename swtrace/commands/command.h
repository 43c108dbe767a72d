/* SPDX-License-Identifier: MIT */
/* A sub-command of swtrace. Dispatch, option parsing and --help all read this table. */
#ifndef SWTRACE_COMMANDS_COMMAND_H
#define SWTRACE_COMMANDS_COMMAND_H

#include "common/options.h"
#include "common/registry.h"
#include "swtrace/system/say.h"

/* Headings of `swtrace --help`, in order. */
enum command_group {
	COMMANDS_ONE_STEP,
	COMMANDS_COLLECTOR,
	COMMANDS_CLASSIC,
	COMMANDS_OTHER,
	COMMAND_GROUPS,
};

#define COMMAND_MAX_TABLES 4

struct command {
	const char *name;
	const char *alias; /* Optional. */
	const char *arguments; /* For the usage line. NULL: words other than options are refused. */
	const char *summary;
	enum command_group group;
	/* Parsed before run(), so their values are static variables. */
	const struct option_spec *options[COMMAND_MAX_TABLES];
	enum option_order order;
	/*
	 * `words` are those that were not options. *status starts as 0 and is a wait status:
	 * swtrace exits with its code, or dies of its signal. After an error it exits 2.
	 */
	struct nrm_error *(*run)(char **words, int *status);
};

#define COMMAND_REGISTER(object) REGISTRY_ADD(swtrace_commands, struct command, object)

#endif
