// SPDX-License-Identifier: MIT
#include "swtrace/process.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define KERNEL_THREAD_FLAG 0x00200000 /* PF_KTHREAD */

struct process_stat {
	bool ended;
	bool kernel_thread;
	pid_t parent;
	uint64_t birth;
};

static char *read_proc(pid_t pid, const char *name, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, size, NULL) ? text : NULL;
}

static bool read_stat(pid_t pid, struct process_stat *ret)
{
	enum {
		STATE = 0,
		PARENT = 1,
		FLAGS = 6,
		THREADS = 17,
		BIRTH = 19
	};
	g_autofree char *text = read_proc(pid, "stat", NULL);
	const char *name_end = text ? strrchr(text, ')') : NULL;
	g_auto(GStrv) fields = name_end ? g_strsplit(name_end + 2, " ", -1) : NULL;

	if (!fields || g_strv_length(fields) <= BIRTH)
		return false;
	/* The first thread is a zombie also while the others run on. */
	ret->ended = strchr("ZX", fields[STATE][0]) && strtol(fields[THREADS], NULL, 10) <= 1;
	ret->kernel_thread = strtoul(fields[FLAGS], NULL, 10) & KERNEL_THREAD_FLAG;
	ret->parent = strtol(fields[PARENT], NULL, 10);
	ret->birth = strtoull(fields[BIRTH], NULL, 10);
	return true;
}

/* The first number of a line of /proc/PID/status, or 0. */
static uint64_t status_field(pid_t pid, const char *name, int base)
{
	g_autofree char *text = read_proc(pid, "status", NULL);
	g_autofree char *label = g_strdup_printf("\n%s:", name);
	const char *line = text ? strstr(text, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

struct nrm_error *process_find(pid_t pid, struct process *ret)
{
	pid_t leader = status_field(pid, "Tgid", 10);
	struct process_stat stat;

	if (!leader || !read_stat(leader, &stat) || stat.ended)
		return nrm_error_coded(ESRCH,
				       "no such process: pid %d is not running; look the "
				       "pid up with ps or pgrep",
				       pid);
	if (stat.kernel_thread)
		return nrm_error_coded(EINVAL, "pid %d is a kernel thread; choose a program's pid",
				       pid);
	*ret = (struct process){ .pid = leader, .birth = stat.birth };
	return NULL;
}

bool process_lives(const struct process *process)
{
	struct process_stat stat;

	return read_stat(process->pid, &stat) && !stat.ended && stat.birth == process->birth;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
	struct process_stat stat;

	while (pid != ancestor && read_stat(pid, &stat))
		pid = stat.parent;
	return pid == ancestor;
}

GArray *process_list(void)
{
	GArray *pids = g_array_new(false, false, sizeof(pid_t));
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	const char *name;

	while (proc && (name = g_dir_read_name(proc))) {
		pid_t pid = strtol(name, NULL, 10);

		if (pid > 0)
			g_array_append_val(pids, pid);
	}
	return pids;
}

struct nrm_error *process_parse_pids(const char *text, GArray *pids)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);

	for (char **word = words; *word; word++) {
		guint64 number;
		pid_t pid;

		if (!**word)
			continue;
		if (!g_ascii_string_to_unsigned(*word, 10, 1, INT32_MAX, &number, NULL))
			return nrm_error_new("'%s' is not a pid; give a positive number, as ps or "
					     "pgrep prints it",
					     *word);
		pid = number;
		g_array_append_val(pids, pid);
	}
	return NULL;
}

char *process_command_line(pid_t pid)
{
	size_t size = 0;
	char *text = read_proc(pid, "cmdline", &size);

	for (size_t i = 0; i + 1 < size; i++)
		if (!text[i])
			text[i] = ' ';
	return text ? text : g_strdup("");
}

/* 0 where there is no Yama. */
static int yama_scope(void)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL))
		return 0;
	return strtol(text, NULL, 10);
}

static bool may_trace_any_process(void)
{
	return status_field(getpid(), "CapEff", 16) >> CAP_SYS_PTRACE & 1;
}

/* The files of a process that is not dumpable belong to root. */
static bool is_dumpable(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
	struct stat file;

	return stat(path, &file) || file.st_uid == geteuid();
}

const char *process_yama_obstacle(void)
{
	int scope = yama_scope();

	if (scope >= 3)
		return "kernel.yama.ptrace_scope is 3, which forbids tracing; boot with a lower setting";
	if (!scope || may_trace_any_process())
		return NULL;
	if (scope == 2)
		return "kernel.yama.ptrace_scope is 2; set it to 1 or 0 with sysctl, or trace with "
		       "CAP_SYS_PTRACE (as root)";
	return "kernel.yama.ptrace_scope is 1; start the program with 'swtrace run', have it call "
	       "ITrace_On_CurPID(), set the scope to 0 with sysctl, or trace with CAP_SYS_PTRACE "
	       "(as root)";
}

static char *reason_for_refusal(pid_t pid)
{
	pid_t tracer = status_field(pid, "TracerPid", 10);
	uid_t owner = status_field(pid, "Uid", 10);

	if (tracer && tracer != getpid())
		return g_strdup_printf("process %d already traces it; end that debugger or tracer "
				       "first",
				       tracer);
	if (!may_trace_any_process() && owner != geteuid())
		return g_strdup_printf("it belongs to user %u; trace it as that user, or with "
				       "CAP_SYS_PTRACE (as root)",
				       owner);
	if (!may_trace_any_process() && !is_dumpable(pid))
		return g_strdup("it is setuid or not dumpable; trace it with CAP_SYS_PTRACE (as "
				"root)");
	return g_strdup(process_yama_obstacle());
}

struct nrm_error *process_explain_refusal(pid_t pid, struct nrm_error *error)
{
	int code = nrm_error_errno(error);
	g_autofree char *reason = code == EPERM || code == EACCES ? reason_for_refusal(pid) : NULL;

	if (!reason)
		return error;
	nrm_error_free(error);
	return nrm_error_coded(code, "permission to trace pid %d is refused: %s", pid, reason);
}

/* False for a file that is no 64-bit ELF program. */
static bool read_elf_machine(const char *path, unsigned int *machine, bool *big_endian)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header;
	bool whole;

	if (fd < 0)
		return false;
	whole = read(fd, &header, sizeof(header)) == sizeof(header);
	close(fd);
	if (!whole || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	*big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	*machine = *big_endian ? be16toh(header.e_machine) : le16toh(header.e_machine);
	return true;
}

static uint32_t arch_of_machine(unsigned int machine, bool big_endian)
{
	switch (machine) {
	case EM_X86_64:
		return NRM_ARCH_X86_64;
	case EM_PPC64:
		return big_endian ? NRM_ARCH_PPC64 : NRM_ARCH_PPC64LE;
	case EM_AARCH64:
		return big_endian ? 0 : NRM_ARCH_AARCH64;
	default:
		return 0;
	}
}

uint32_t program_native_arch(void)
{
	/* The linker puts our own ELF header here. */
	extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

	return arch_of_machine(__ehdr_start.e_machine,
			       __ehdr_start.e_ident[EI_DATA] == ELFDATA2MSB);
}

struct nrm_error *program_arch(const char *path, uint32_t *ret)
{
	unsigned int machine;
	bool big_endian;

	if (!read_elf_machine(path, &machine, &big_endian)) {
		*ret = program_native_arch();
		return NULL;
	}
	*ret = arch_of_machine(machine, big_endian);
	if (!*ret)
		return nrm_error_new("%s is for an architecture that no engine knows (ELF machine "
				     "%u); build it for x86-64, POWER or AArch64",
				     path, machine);
	return NULL;
}

bool program_gains_privileges(const char *path)
{
	struct stat file;

	if (may_trace_any_process() || stat(path, &file))
		return false;
	return ((file.st_mode & S_ISUID) && file.st_uid != geteuid()) ||
	       ((file.st_mode & S_ISGID) && file.st_gid != getegid()) ||
	       getxattr(path, "security.capability", NULL, 0) > 0;
}
