/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/guest.h"

#include <errno.h>
#include <string.h>
#include <utime.h>

#include "swtrace/engines/vm/kernel.h"
#include "swtrace/images/images.h"

static const char *const hook_names[VM_HOOK_COUNT] = {
	[VM_HOOK_SWITCH] = "__switch_to",	[VM_HOOK_NEW_TASK] = "wake_up_new_task",
	[VM_HOOK_EXEC] = "begin_new_exec",	[VM_HOOK_MAPPING] = "perf_event_mmap",
	[VM_HOOK_SIGNAL] = "signal_setup_done", [VM_HOOK_EXIT] = "do_exit",
	[VM_HOOK_DEAD] = "do_task_dead",	[VM_HOOK_COMPAT] = "compat_start_thread",
	[VM_HOOK_CRASH] = "do_coredump",	[VM_HOOK_CRASH_RENAMED] = "vfs_coredump",
	[VM_HOOK_VECTORS] = "vectors",
};

void vm_guest_init(struct vm_guest *guest)
{
	for (unsigned int i = 0; i < VM_FILE_COUNT; i++)
		guest->files[i] = g_string_new("");
}

void vm_guest_deinit(struct vm_guest *guest)
{
	for (unsigned int i = 0; i < VM_FILE_COUNT; i++)
		g_string_free(guest->files[i], true);
}

/* The identity holds the addresses of the modules. */
static char *cache_path(const struct vm_guest *guest)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	g_autofree char *name = NULL;

	for (enum vm_file file = 0; file < VM_FILE_COUNT; file++) {
		if (file == VM_FILE_IDENTITY || file == VM_FILE_NOTES)
			g_checksum_update(sum, (const guchar *)guest->files[file]->str,
					  (gssize)guest->files[file]->len);
	}
	name = g_strdup_printf("kallsyms-%.24s", g_checksum_get_string(sum));
	return vm_cache_path(name);
}

/* Appends the address of each function of that name, and of the compiler's variants of it. */
static unsigned int find_function(const char *symbols, const char *name, uint64_t *out,
				  unsigned int room)
{
	const size_t prefix = strlen("0123456789abcdef T");
	g_autofree char *word = g_strconcat(" ", name, NULL);
	unsigned int count = 0;

	for (const char *at = symbols; count < room && (at = strstr(at, word)); at++) {
		const char *end = at + strlen(word);

		if (at >= symbols + prefix && at[-2] == ' ' && strchr("tTwW", at[-1]) &&
		    (*end == '\n' || *end == '\t' || g_str_has_prefix(end, ".isra") ||
		     g_str_has_prefix(end, ".constprop") || g_str_has_prefix(end, ".llvm")))
			out[count++] = g_ascii_strtoull(at - prefix, NULL, 16);
	}
	return count;
}

static struct nrm_error *find_entries(const char *symbols, const char *names,
				      struct vm_shared *shared)
{
	g_auto(GStrv) each = g_strsplit(names ? names : "", "\n", -1);

	for (char **name = each; *name; name++) {
		unsigned int count = shared->kernel_entry_count;

		shared->kernel_entry_count += find_function(
			symbols, *name, shared->kernel_entries + count, QEMU_MAX_ENTRIES - count);
		if (shared->kernel_entry_count == count)
			return nrm_error_coded(
				ENOENT,
				"the guest's kernel has no function named '%s'; look for it with: swtrace run --engine vm --user-only -- grep NAME /proc/kallsyms",
				*name);
	}
	return NULL;
}

static void tell_images(const struct vm_guest *guest, struct recording *recording)
{
	/* The images borrow it beyond the engine's end. A collector runs one guest at most. */
	static struct guest_system system;
	const GString *notes = guest->files[VM_FILE_NOTES], *vdso = guest->files[VM_FILE_VDSO];
	const char *identity = guest->files[VM_FILE_IDENTITY]->str;
	g_autofree char *version = g_strndup(identity, strcspn(identity, "\n"));

	system = (struct guest_system){
		.kallsyms = g_strdup(guest->files[VM_FILE_SYMBOLS]->str),
		.kernel_notes = g_memdup2(notes->str, notes->len),
		.kernel_notes_size = notes->len,
		.vdso = g_memdup2(vdso->str, vdso->len),
		.vdso_size = vdso->len,
	};
	images_use_guest(recording_images(recording), &system);
	nrm_define_property(recording_writer(recording), "vm.kernel", version);
}

struct nrm_error *vm_guest_settle(struct vm_guest *guest, bool sent, struct recording *recording,
				  struct vm_shared *shared)
{
	GString *symbols = guest->files[VM_FILE_SYMBOLS];
	g_autofree char *path = cache_path(guest);
	g_autofree char *kept = NULL;

	if (!sent && (utime(path, NULL) || !g_file_get_contents(path, &kept, NULL, NULL)))
		return NULL;
	if (kept)
		g_string_assign(symbols, kept);
	for (enum vm_hook hook = 0; hook < VM_HOOK_COUNT; hook++) {
		if (!find_function(symbols->str, hook_names[hook], &shared->hooks[hook], 1) &&
		    hook < VM_HOOK_COMPAT)
			return nrm_error_coded(
				ENOTSUP,
				"the guest's kernel has no symbol %s; name Linux 5.8 or later, with CONFIG_KALLSYMS and CONFIG_PERF_EVENTS, with --vm-kernel",
				hook_names[hook]);
	}
	if (sent)
		vm_cache_store(path, symbols->str, symbols->len);
	NRM_TRY(find_entries(symbols->str, recording_options(recording)->kernel_function, shared));
	tell_images(guest, recording);
	guest->known = true;
	return NULL;
}
