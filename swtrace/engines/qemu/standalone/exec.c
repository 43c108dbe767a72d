/* SPDX-License-Identifier: MIT */
/*
 * QEMU hands an exec to the host, which cannot run a foreign program, or runs it without us. So the
 * plugin makes the exec itself, of a new emulator.
 */
#include <elf.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

/* The kernel's limits. */
#define LONGEST_ARGUMENT (128 << 10)
#define FIRST_LINE_BYTES 256

/* The emulator's command line, as qemu_wrap_command() makes it. */
enum command_word {
	WORD_PLUGIN = 2,
	WORD_ARGV0 = 8,
	WORD_PROGRAM = 10,
	WORD_COUNT,
};

static char *command[WORD_COUNT];

__attribute__((constructor)) static void keep_command(int argc, char **argv)
{
	for (int i = 0; argc >= WORD_COUNT && i < WORD_COUNT; i++)
		command[i] = g_strdup(argv[i]);
}

/* The program may change its folder before it runs itself again. */
void exec_prepare(void)
{
	char *path = command[WORD_PROGRAM] ? realpath(command[WORD_PROGRAM], NULL) : NULL;

	if (!path)
		return;
	g_free(command[WORD_PROGRAM]);
	command[WORD_PROGRAM] = path;
}

static void read_texts(uint64_t list, GPtrArray *texts)
{
	g_autofree char *text = g_malloc(LONGEST_ARGUMENT + 1);

	for (uint64_t address; (address = guest_read64(list)); list += sizeof(address)) {
		size_t size = 256;

		guest_read_text(address, text, size);
		if (strlen(text) == size - 1)
			guest_read_text(address, text, LONGEST_ARGUMENT + 1);
		g_ptr_array_add(texts, g_strdup(text));
	}
}

static bool read_start(const char *path, char out[FIRST_LINE_BYTES])
{
	struct stat status;
	int fd;

	if (access(path, X_OK) || stat(path, &status) || !S_ISREG(status.st_mode) ||
	    (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		return false;
	memset(out, 0, FIRST_LINE_BYTES);
	status.st_size = read(fd, out, FIRST_LINE_BYTES - 1);
	close(fd);
	return status.st_size > 0;
}

static bool is_emulated(const char start[FIRST_LINE_BYTES])
{
	const struct nrm_arch *arch = nrm_arch_find(isa->arch);
	const uint8_t *machine = (const uint8_t *)start + offsetof(Elf64_Ehdr, e_machine);

	return memcmp(start, ELFMAG, SELFMAG) == 0 && start[EI_CLASS] == ELFCLASS64 &&
	       (start[EI_DATA] == ELFDATA2MSB) == arch->big_endian &&
	       (machine[arch->big_endian] | machine[!arch->big_endian] << 8) == arch->elf_machine;
}

/* Puts a script's interpreter, its one argument and the script in place of argv[0]. */
static void add_interpreter(char *line, const char *script, GPtrArray *arguments)
{
	char *interpreter, *rest;

	line[strcspn(line, "\n")] = '\0';
	interpreter = g_strstrip(line);
	rest = interpreter + strcspn(interpreter, " \t");
	g_free(arguments->pdata[0]);
	arguments->pdata[0] = g_strdup(script);
	if (*rest) {
		*rest++ = '\0';
		g_ptr_array_insert(arguments, 0, g_strdup(g_strchug(rest)));
	}
	g_ptr_array_insert(arguments, 0, g_strdup(interpreter));
}

/* The file to emulate, or NULL. Free it with g_free(). */
static char *find_program(const char *path, GPtrArray *arguments)
{
	g_autofree char *own = g_strdup_printf("/proc/%d/exe", getpid());
	g_autofree char *resolved = NULL;
	char start[FIRST_LINE_BYTES];

	if (strcmp(path, "/proc/self/exe") == 0 || strcmp(path, own) == 0)
		return g_strdup(command[WORD_PROGRAM]);
	/* Such a name may stand for a descriptor that the exec closes. */
	if (g_str_has_prefix(path, "/proc/") && (resolved = realpath(path, NULL)))
		path = resolved;
	if (!read_start(path, start))
		return NULL;
	if (g_str_has_prefix(start, "#!")) {
		add_interpreter(start + 2, path, arguments);
		path = arguments->pdata[0];
		if (!read_start(path, start))
			return NULL;
	}
	return is_emulated(start) ? g_strdup(path) : NULL;
}

/* The name comes last in the option, since it alone may have anything in it. */
static char *plugin_option(const char *path, const char *exec)
{
	g_autofree char *name = g_path_get_basename(path);
	g_autoptr(GString) escaped = g_string_new(name);
	const char *end = strstr(command[WORD_PLUGIN], ",exec=");

	end = end ? end : strstr(command[WORD_PLUGIN], ",name=");
	g_string_replace(escaped, ",", ",,", 0);
	return g_strdup_printf("%.*s,exec=%s,name=%s", (int)(end - command[WORD_PLUGIN]),
			       command[WORD_PLUGIN], exec, escaped->str);
}

void exec_follow(const uint64_t *arguments, bool with_plugin, bool in_scope)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) environment = g_ptr_array_new_with_free_func(g_free);
	char path[PATH_MAX], *program, *argv0;

	if (!command[WORD_PROGRAM] || !strstr(command[WORD_PLUGIN], ",name="))
		return;
	guest_read_text(arguments[0], path, sizeof(path));
	read_texts(arguments[1], words);
	if (!words->len)
		g_ptr_array_add(words, g_strdup(""));
	program = find_program(path, words);
	if (!program)
		return;
	argv0 = words->pdata[0];
	words->pdata[0] = program;
	for (int i = 0; i < WORD_PROGRAM; i++) {
		const char *exec = !with_plugin ? "untraced" : in_scope ? "inside" : "outside";

		g_ptr_array_insert(words, i,
				   i == WORD_ARGV0    ? argv0
				   : i == WORD_PLUGIN ? plugin_option(path, exec)
						      : g_strdup(command[i]));
	}
	read_texts(arguments[2], environment);
	g_ptr_array_add(words, NULL);
	g_ptr_array_add(environment, NULL);
	execve(command[0], (char **)words->pdata, (char **)environment->pdata);
}
