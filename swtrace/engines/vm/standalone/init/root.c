/* SPDX-License-Identifier: MIT */
/*
 * Makes the guest's files look like the host's. The emulator, not this code, keeps the guest from
 * writing outside the shared folders.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "swtrace/engines/vm/standalone/init/init.h"

#define NEW_ROOT "/root"
#define TRANSPORT "trans=virtio,version=9p2000.L,msize=512000,access=client"
#define MAX_SCRATCH 4

/* What the command has written to each scratch folder. */
static struct {
	const char *folder;
	DIR *written;
} scratches[MAX_SCRATCH];

static void make_folders(const char *path)
{
	char *copy = format_text("%s/", path);

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(copy, 0755);
	}
	free(copy);
}

static void attach(const char *source, const char *target, const char *type, unsigned long flags,
		   const char *options)
{
	make_folders(target);
	if (mount(source, target, type, flags, options) == 0)
		return;
	if (errno == ENODEV || (errno == EINVAL && strcmp(type, "9p") == 0))
		give_up("the guest's kernel lacks %s, or its modules; name another with --vm-kernel",
			strcmp(type, "9p") == 0 ? "CONFIG_9P_FS or CONFIG_NET_9P_VIRTIO"
						: format_text("the file system %s", type));
	give_up("the guest cannot mount %s on %s: %m; check that both are sound", source, target);
}

/* Others may change a shared folder meanwhile, so only what is mapped is cached. */
static void attach_share(const char *device, const char *target, bool writable)
{
	attach(device, target, "9p", writable ? 0 : MS_RDONLY,
	       writable ? TRANSPORT ",cache=mmap" : TRANSPORT ",cache=loose");
}

/* Overlay's options take no odd names, so the folder goes by a descriptor. */
static char *plain_name(const char *folder)
{
	return format_text("/proc/self/fd/%d", open(folder, O_PATH | O_CLOEXEC));
}

static void attach_host(void)
{
	const char *sysroot = job_setting("sysroot"), *share = job_setting("share");

	if (share && strcmp(share, "/") == 0 && !sysroot)
		return attach_share("share0", NEW_ROOT, true);
	attach_share("host", sysroot ? "/host" : NEW_ROOT, false);
	if (!sysroot)
		return;
	attach_share("sysroot", "/sysroot", false);
	attach("overlay", NEW_ROOT, "overlay", MS_RDONLY,
	       format_text("lowerdir=%s:/host", plain_name(format_text("/sysroot%s", sysroot))));
}

/* Programs must be able to write there, and still find what the host has there. */
static void attach_scratch(const char *folder, unsigned int index)
{
	char *upper = format_text("/scratch/%u", index), *work = format_text("%s-work", upper);
	char *lower = format_text("%s%s", job_setting("sysroot") ? "/host" : NEW_ROOT, folder);

	make_folders(upper);
	make_folders(work);
	chmod(upper, 01777);
	attach("overlay", format_text(NEW_ROOT "%s", folder), "overlay", 0,
	       format_text("lowerdir=%s,upperdir=%s,workdir=%s", plain_name(lower), upper, work));
	scratches[index].folder = folder;
	scratches[index].written = opendir(upper);
}

static void attach_kernel_files(void)
{
	static const char *const moved[] = { "/dev", "/sys", "/run", "/proc" };
	static const char *const links[][2] = {
		{ "/proc/self/fd", "/dev/fd" },
		{ "/proc/self/fd/0", "/dev/stdin" },
		{ "/proc/self/fd/1", "/dev/stdout" },
		{ "/proc/self/fd/2", "/dev/stderr" },
	};

	for (size_t i = 0; i < COUNT_OF(links); i++) {
		if (symlink(links[i][0], links[i][1]))
			give_up("the guest cannot make %s: %m", links[i][1]);
	}
	attach("devpts", "/dev/pts", "devpts", 0, "mode=620,ptmxmode=666");
	attach("tmpfs", "/dev/shm", "tmpfs", 0, NULL);
	for (size_t i = 0; i < COUNT_OF(moved); i++)
		attach(moved[i], format_text(NEW_ROOT "%s", moved[i]), "none", MS_BIND | MS_REC,
		       NULL);
}

void root_enter(void)
{
	const char *folder;
	size_t position = 0;

	attach_host();
	attach("tmpfs", "/scratch", "tmpfs", 0, NULL);
	for (unsigned int i = 0; i < MAX_SCRATCH && (folder = job_next("scratch", &position)); i++)
		attach_scratch(folder, i);
	attach_kernel_files();
	if (chdir(NEW_ROOT) || mount(".", "/", NULL, MS_MOVE, NULL) || chroot("."))
		give_up("the guest cannot enter the host's files: %m");
	position = 0;
	for (unsigned int i = 0; (folder = job_next("share", &position)); i++) {
		if (strcmp(folder, "/") != 0)
			attach_share(format_text("share%u", i), folder, true);
	}
	if (job_setting("disk"))
		attach("/dev/vda", job_setting("disk"), job_setting("disk-type"), 0, NULL);
}

/* A character device is how an overlay notes that a file was removed. */
static void mention_scratch(const char *folder, DIR *written)
{
	for (const struct dirent *entry; (entry = readdir(written));) {
		if (entry->d_type != DT_CHR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			return port_note(format_text(
				"what the command wrote to %s, such as %s, went with the virtual machine; --vm-share %s keeps it",
				folder, entry->d_name, folder));
	}
}

void root_leave(void)
{
	for (unsigned int i = 0; i < MAX_SCRATCH && scratches[i].written; i++)
		mention_scratch(scratches[i].folder, scratches[i].written);
	sync();
	if (job_setting("disk") && umount(job_setting("disk")))
		mount(NULL, job_setting("disk"), NULL, MS_REMOUNT | MS_RDONLY, NULL);
}
