/* SPDX-License-Identifier: MIT */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <net/if.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define PATIENCE_MS 2000
#define NANOSECONDS 1000000000

static struct {
	pid_t pid;
	int status;
	bool ended, abandoned;
} command;

void give_up(const char *format, ...)
{
	va_list arguments;
	char text[1024];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "\n" VM_COMPLAINT "%s\n", text);
	tcdrain(STDERR_FILENO);
	reboot(RB_AUTOBOOT);
	_exit(EXIT_FAILURE);
}

char *format_text(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		give_up("the guest is out of memory; give it more with --vm-memory");
	va_end(arguments);
	return text;
}

void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	dprintf(fd, "%s", text);
	close(fd);
}

static void mount_kernel_files(void)
{
	static const char *const mounts[][3] = {
		{ "devtmpfs", "/dev", "CONFIG_DEVTMPFS" },
		{ "proc", "/proc", "CONFIG_PROC_FS" },
		{ "sysfs", "/sys", "CONFIG_SYSFS" },
		{ "tmpfs", "/run", "CONFIG_TMPFS" },
	};

	for (size_t i = 0; i < COUNT_OF(mounts); i++) {
		if (mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL))
			give_up("the guest's kernel lacks %s; name another with --vm-kernel",
				mounts[i][2]);
	}
}

/* Their names start with their place in the order. A saved machine must not know the disk yet. */
static void load_modules(bool for_disk)
{
	struct dirent **entries;
	int count = scandir("/modules", &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		bool wanted = *name != '.' && for_disk == (strstr(name, "virtio_blk") != NULL);
		int fd = wanted ? open(format_text("/modules/%s", name), O_RDONLY | O_CLOEXEC) : -1;

		if (fd >= 0 && syscall(SYS_finit_module, fd, "", 0) && errno != EEXIST &&
		    errno != ENODEV)
			give_up("the guest's kernel refuses its module %s: %m; check that its lib/modules belongs to it",
				strchr(name, '-') + 1);
		close(fd);
	}
}

static void seed_random_numbers(void)
{
	struct {
		int bits, size;
		char bytes[44];
	} seed = { 256, sizeof(seed.bytes), "" };
	int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

	if (job_setting("seed"))
		memcpy(seed.bytes, job_setting("seed"),
		       strnlen(job_setting("seed"), sizeof(seed.bytes)));
	ioctl(fd, RNDADDENTROPY, &seed);
	ioctl(fd, RNDRESEEDCRNG);
	close(fd);
}

static void imitate_host(void)
{
	struct ifreq loopback = { .ifr_name = "lo",
				  .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	long long now = job_number("time");

	clock_settime(CLOCK_REALTIME, &(struct timespec){ now / NANOSECONDS, now % NANOSECONDS });
	ioctl(fd, SIOCSIFFLAGS, &loopback);
	close(fd);
	write_file("/proc/sys/kernel/hostname", job_setting("host"));
	write_file("/proc/sys/kernel/pid_max", "4194304");
}

/* Returns whether any process is left. */
static bool reap(void)
{
	for (int status;;) {
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);

		if (pid <= 0)
			return pid == 0;
		if (pid == command.pid) {
			command.ended = true;
			command.status = status;
		}
	}
}

static void take_message(const struct vm_message *message)
{
	pid_t group = streams_foreground() ? streams_foreground() : command.pid;

	if (message->kind != VM_MESSAGE_SIGNAL && message->kind != VM_MESSAGE_GROUP_SIGNAL)
		streams_take(message);
	else if (command.ended)
		command.abandoned = true;
	else if (message->kind == VM_MESSAGE_SIGNAL || kill(-group, (int)message->value))
		kill(command.pid, (int)message->value);
}

/* The machine ends with us, so we wait for whatever the command has left running too. */
static void serve(int children)
{
	struct pollfd events[2 + STREAM_EVENTS + REQUEST_EVENTS];
	struct pollfd *streams = events + 2, *requests = streams + STREAM_EVENTS;
	struct signalfd_siginfo information;
	bool explained = false;

	for (bool running = reap(); running && !command.abandoned;) {
		events[0] = (struct pollfd){ children, POLLIN, 0 };
		events[1] = port_events();
		streams_events(streams);
		requests_events(requests);
		if (!poll(events, COUNT_OF(events),
			  command.ended && !explained ? PATIENCE_MS : -1)) {
			port_note(
				"the command has ended, and its children still run; Ctrl-C ends them");
			explained = true;
		}
		if (events[0].revents && read(children, &information, sizeof(information)) > 0)
			running = reap();
		for (const struct vm_message *message;
		     events[1].revents && (message = port_receive(false));)
			take_message(message);
		streams_serve(streams);
		requests_serve(requests);
		port_flush(false);
	}
}

int main(void)
{
	sigset_t children;

	if (getpid() != 1) {
		fputs("only swtrace runs this program, in its virtual machine\n", stderr);
		return EXIT_FAILURE;
	}
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	signal(SIGPIPE, SIG_IGN);
	mount_kernel_files();
	load_modules(false);
	port_open();
	job_read();
	load_modules(true);
	seed_random_numbers();
	imitate_host();
	root_enter();
	requests_listen(job_number("tracing"));
	streams_open();
	plugin_prepare();
	command.pid = command_start();
	streams_start();
	serve(signalfd(-1, &children, SFD_CLOEXEC));
	kill(-1, SIGKILL);
	while (wait(NULL) > 0 || plugin_ask(VM_REQUEST_FINISH, 0, 0, 0, "") == VM_ANSWER_NO)
		usleep(100);
	plugin_ask(VM_REQUEST_TRACE, 0, UINT64_MAX, false, "");
	streams_finish();
	root_leave();
	port_send(VM_MESSAGE_EXIT, command.status, "", 0);
	port_flush(true);
	for (;;)
		pause();
}
