// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/commands/command.h"

#define EXIT_TROUBLE 2

REGISTRY_DECLARE(swtrace_commands, struct command);

static struct nrm_error *find_command(const char *name, const struct command **ret)
{
	REGISTRY_FOR_EACH(swtrace_commands, entry) {
		if (!strcmp((*entry)->name, name) || !g_strcmp0((*entry)->alias, name)) {
			*ret = *entry;
			return NULL;
		}
	}
	return nrm_error_new("unknown command '%s'; 'swtrace --help' lists the commands", name);
}

static void print_command_help(const struct command *command)
{
	printf("usage: swtrace %s%s%s%s\n%c%s.\n", command->name,
	       command->options[0] ? " [OPTION...]" : "", command->arguments ? " " : "",
	       command->arguments ? command->arguments : "", g_ascii_toupper(command->summary[0]),
	       command->summary + 1);
	for (int i = 0; i < COMMAND_MAX_TABLES && command->options[i]; i++)
		options_print(stdout, command->options[i], "--");
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct command *const *)a)->name,
		      (*(const struct command *const *)b)->name);
}

static void print_group(enum command_group group, bool with_options)
{
	g_autoptr(GPtrArray) commands = g_ptr_array_new();

	REGISTRY_FOR_EACH(swtrace_commands, entry)
		if ((*entry)->group == group)
			g_ptr_array_add(commands, (void *)*entry);
	g_ptr_array_sort(commands, by_name);
	for (unsigned int i = 0; i < commands->len; i++) {
		const struct command *command = commands->pdata[i];

		if (with_options) {
			putchar('\n');
			print_command_help(command);
		} else {
			printf("  %-12s %s\n", command->name, command->summary);
		}
	}
}

static void print_help(bool with_options)
{
	static const char *const headings[COMMAND_GROUPS] = {
		[COMMANDS_ONE_STEP] = "In one step",
		[COMMANDS_COLLECTOR] = "With a collector",
		[COMMANDS_CLASSIC] = "Classic controls",
		[COMMANDS_OTHER] = "Other",
	};

	puts("usage: swtrace COMMAND [OPTION...] [ARGUMENT...]\n"
	     "Records what programs execute, for post(1) to decode.");
	for (unsigned int group = 0; group < COMMAND_GROUPS; group++) {
		printf("\n%s:\n", headings[group]);
		print_group(group, with_options);
	}
	if (!with_options)
		puts("\n'swtrace COMMAND --help' lists a command's options, and 'swtrace -?\?' all.");
}

static struct nrm_error *run_help(char **words, int *status G_GNUC_UNUSED)
{
	const struct command *command = NULL;

	if (!words[0]) {
		print_help(false);
		return NULL;
	}
	NRM_TRY(find_command(words[0], &command));
	print_command_help(command);
	return NULL;
}

static const struct command help_command = {
	.name = "help",
	.alias = "-?",
	.arguments = "[COMMAND]",
	.summary = "list the commands, or the options of one",
	.group = COMMANDS_OTHER,
	.run = run_help,
};
COMMAND_REGISTER(help_command);

static void print_version(void)
{
	puts("swtrace (pitrace) " PITRACE_VERSION);
}

static struct nrm_error *run_command(const struct command *command, char **words, int *status)
{
	g_autofree char *title = g_strconcat("swtrace ", command->name, NULL);
	bool help = false, version = false;
	const struct option_spec common[] = {
		{ .name = "help", .type = OPTION_FLAG, .value = &help },
		{ .name = "h", .type = OPTION_FLAG, .value = &help },
		{ .name = "version", .type = OPTION_FLAG, .value = &version },
		{ 0 },
	};
	const struct option_spec *tables[COMMAND_MAX_TABLES + 2] = { common };

	memcpy(tables + 1, command->options, sizeof(command->options));
	NRM_TRY(options_parse(title, tables, command->order, words));
	if (help)
		print_command_help(command);
	else if (version)
		print_version();
	else if (words[0] && !command->arguments)
		return nrm_error_new("%s takes no argument; leave out '%s'", title, words[0]);
	else
		return command->run(words, status);
	return NULL;
}

static struct nrm_error *dispatch(char **words, int *status)
{
	const struct command *command = NULL;

	if (!words[0])
		return nrm_error_new("no command given; try 'swtrace run -- PROGRAM', or "
				     "'swtrace --help' for the rest");
	if (!strcmp(words[0], "--help") || !strcmp(words[0], "-h")) {
		print_help(false);
	} else if (!strcmp(words[0], "-??")) {
		print_help(true);
	} else if (!strcmp(words[0], "--version")) {
		print_version();
	} else {
		NRM_TRY(find_command(words[0], &command));
		NRM_TRY(run_command(command, words + 1, status));
	}
	if (fflush(stdout))
		return nrm_error_os(errno, "cannot write to standard output");
	return NULL;
}

/* Keeps our own files off a closed standard stream; a command still finds that stream closed. */
static void reserve_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

static void die_of(int number)
{
	sigset_t only;

	/* A core file of ours would replace the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
	struct nrm_error *error;
	int status = 0;

	reserve_standard_streams();
	error = dispatch(argv + 1, &status);
	if (error) {
		command_say("%s", nrm_error_message(error));
		nrm_error_free(error);
		return EXIT_TROUBLE;
	}
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	die_of(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
