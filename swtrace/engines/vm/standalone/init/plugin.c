/* SPDX-License-Identifier: MIT */
/* Our side of hypercall.h. */
#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define TEXT_OF_(...) #__VA_ARGS__
#define TEXT_OF(...) TEXT_OF_(__VA_ARGS__)

#if defined(__x86_64__)
#define MARKER_CODE ".byte " TEXT_OF(VM_MARKER_X86_64) "; mov (%rsi), %rax; ret"
#elif defined(__powerpc64__)
#define MARKER_CODE ".byte " TEXT_OF(VM_MARKER_POWER) "; ld 3, 0(4); blr"
#else
#define MARKER_CODE ".byte " TEXT_OF(VM_MARKER_AARCH64) "; ldr x0, [x1]; ret"
#endif

/* Values that nothing else in the kernel's structures is likely to have. */
#define PROBE_PID 3141592
#define PROBE_PAGES 0x2718281
#define PROBE_NAME "pitrace-probing"
#define PROBE_FILE COLLECTOR_FOLDER "/probe"
#define FRAME_NUMBER ((UINT64_C(1) << 55) - 1)

void marker(uint64_t mailbox, const void *word, uint64_t itself);
__asm__(".pushsection .text; .p2align 4; .type marker, %function; marker: " MARKER_CODE
	"; .size marker, . - marker; .popsection");

/* The linker's. */
extern const char code_start[] __asm__("__executable_start"), code_end[] __asm__("etext");

static struct vm_mailbox *mail;
static uint64_t mail_physical, marker_physical;

/* Also keeps the page where it is. */
static uint64_t physical_address(const void *pointer)
{
	uint64_t page = getpagesize(), address = (uintptr_t)pointer, entry = 0;
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);

	if (mlock(pointer, 1) ||
	    pread(fd, &entry, sizeof(entry), (off_t)(address / page * sizeof(entry))) <= 0)
		give_up("the guest's kernel lacks CONFIG_PROC_PAGE_MONITOR; name another with --vm-kernel");
	close(fd);
	return (entry & FRAME_NUMBER) * page + address % page;
}

static enum vm_answer call(const void *word)
{
	mail->answer = VM_ANSWER_NONE;
	marker(mail_physical, word, marker_physical);
	return mail->answer;
}

enum vm_answer plugin_ask(enum vm_request request, uint64_t first, uint64_t second, uint64_t third,
			  const char *text)
{
	*mail = (struct vm_mailbox){
		request, 0, { first, second, third }, strnlen(text, VM_MAILBOX_TEXT), ""
	};
	memcpy(mail->text, text, mail->text_bytes);
	return call(mail);
}

static void send_bytes(enum vm_file file, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += mail->text_bytes) {
		mail->request = VM_REQUEST_FILE;
		mail->numbers[0] = file;
		mail->text_bytes = size - done < VM_MAILBOX_TEXT ? size - done : VM_MAILBOX_TEXT;
		memcpy(mail->text, bytes + done, mail->text_bytes);
		call(mail);
	}
}

static void send_file(enum vm_file file, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char bytes[VM_MAILBOX_TEXT];

	for (ssize_t size; (size = read(fd, bytes, sizeof(bytes))) > 0;)
		send_bytes(file, bytes, size);
	close(fd);
}

/* Listing the symbols takes as long as the boot, so the collector keeps them from run to run. */
static bool send_symbols(void)
{
	const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	enum vm_answer answer;

	if (vdso)
		send_bytes(VM_FILE_VDSO, (const char *)vdso,
			   vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize);
	send_file(VM_FILE_NOTES, "/sys/kernel/notes");
	send_file(VM_FILE_IDENTITY, "/proc/version");
	send_file(VM_FILE_IDENTITY, "/proc/modules");
	answer = plugin_ask(VM_REQUEST_SYMBOLS, 0, 0, 0, "");
	if (answer == VM_ANSWER_NO) {
		write_file("/proc/sys/kernel/kptr_restrict", "0");
		send_file(VM_FILE_SYMBOLS, "/proc/kallsyms");
		answer = plugin_ask(VM_REQUEST_SYMBOLS, true, 0, 0, "");
	}
	if (answer == VM_ANSWER_STOP) {
		port_send(VM_MESSAGE_EXIT, W_EXITCODE(2, 0), "", 0);
		port_flush(true);
		pause();
	}
	return answer == VM_ANSWER_YES;
}

/* The plugin knows what a CPU runs from its first switch on. */
static void visit_cpus(void)
{
	cpu_set_t all, one;

	sched_getaffinity(0, sizeof(all), &all);
	for (int cpu = 0; cpu < CPU_COUNT(&all); cpu++) {
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
		usleep(1);
	}
	sched_setaffinity(0, sizeof(all), &all);
}

static void show_layouts(void)
{
	long page = getpagesize();
	int fd = open(PROBE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	const void *untouched = mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	prctl(PR_SET_NAME, PROBE_NAME);
	if (getpid() != PROBE_PID)
		give_up("the guest's kernel lacks CONFIG_CHECKPOINT_RESTORE; name another with --vm-kernel");
	if (plugin_ask(VM_REQUEST_TASK_LAYOUT, getpid(), 0, 0, PROBE_NAME) == VM_ANSWER_NO)
		give_up("cannot read the guest's tasks; name a kernel without CONFIG_RANDSTRUCT with --vm-kernel");
	if (mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PROBE_PAGES * page) ==
		    MAP_FAILED ||
	    plugin_ask(VM_REQUEST_MAPPING_LAYOUT, PROBE_PAGES, page, 0, PROBE_FILE) == VM_ANSWER_NO)
		give_up("cannot read the guest's mappings; name a kernel without CONFIG_RANDSTRUCT or CONFIG_LOCKDEP with --vm-kernel");
	mail->request = VM_REQUEST_EXPECT_FAULT;
	call(untouched);
	if (plugin_ask(VM_REQUEST_FAULT_LAYOUT, 0, 0, 0, "") == VM_ANSWER_NO)
		give_up("cannot follow the guest's exceptions; leave out QEMU_CPU and --vm-append, or use another QEMU");
	unlink(PROBE_FILE);
	_exit(EXIT_SUCCESS);
}

void plugin_prepare(void)
{
	write_file("/proc/sys/vm/compact_unevictable_allowed", "0");
	mail = mmap(NULL, sizeof(*mail), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	mail_physical = physical_address(mail);
	marker_physical = physical_address(marker);
	if (!send_symbols())
		return;
	while (plugin_ask(VM_REQUEST_INSTRUMENT, (uintptr_t)code_start, (uintptr_t)code_end, 0,
			  job_setting("init")) == VM_ANSWER_NO)
		usleep(1);
	visit_cpus();
	write_file("/proc/sys/kernel/ns_last_pid", format_text("%d", PROBE_PID - 1));
	if (!fork())
		show_layouts();
	wait(NULL);
}
