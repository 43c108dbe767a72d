/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/initramfs.h"

#include <string.h>
#include <sys/stat.h>

#define DEPENDS "\0depends="

struct archive {
	GString *bytes;
	GHashTable *files; /* The paths of the modules that are not in it yet, by name. */
	unsigned int entry_count;
};

static void pad(GString *bytes)
{
	while (bytes->len % 4)
		g_string_append_c(bytes, '\0');
}

/* In cpio's "new ASCII" format. A character device is the console. */
static void add_entry(struct archive *archive, const char *name, mode_t mode, const void *bytes,
		      size_t size)
{
	const size_t fields[] = { ++archive->entry_count,
				  mode,
				  0,
				  0,
				  1,
				  0,
				  size,
				  0,
				  0,
				  S_ISCHR(mode) ? 5 : 0,
				  S_ISCHR(mode) ? 1 : 0,
				  strlen(name) + 1,
				  0 };

	g_string_append(archive->bytes, "070701");
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		g_string_append_printf(archive->bytes, "%08zx", fields[i]);
	pad(g_string_append_len(archive->bytes, name, (gssize)strlen(name) + 1));
	pad(g_string_append_len(archive->bytes, bytes, (gssize)size));
}

static char *module_name(const char *file)
{
	return g_strdelimit(g_strndup(file, strcspn(file, ".")), "-", '_');
}

/* An unpacked package has no modules.dep, but it has this list. */
static void list_modules(struct archive *archive, const char *folder)
{
	g_autofree char *path = g_build_filename(folder, "modules.order", NULL);
	g_autofree char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (strchr(line, '/'))
			g_hash_table_insert(archive->files, module_name(strrchr(line, '/') + 1),
					    g_build_filename(folder, line, NULL));
	}
}

static GBytes *read_module(const char *path)
{
	static const char *const endings[] = { "", ".xz", ".zst", ".gz" };
	GBytes *code = NULL;

	for (size_t i = 0; !code && i < G_N_ELEMENTS(endings); i++) {
		g_autofree char *file = g_strconcat(path, endings[i], NULL);

		code = vm_unpack_elf(file);
	}
	return code;
}

static void add_module(struct archive *archive, const char *wanted)
{
	g_autofree char *name = module_name(wanted);
	const char *path = g_hash_table_lookup(archive->files, name), *bytes, *depends;
	g_autoptr(GBytes) code = path ? read_module(path) : NULL;
	g_autofree char *entry = NULL;
	size_t size;

	if (!code)
		return;
	g_hash_table_remove(archive->files, name);
	bytes = g_bytes_get_data(code, &size);
	depends = memmem(bytes, size, DEPENDS, sizeof(DEPENDS) - 1);
	if (depends) {
		g_autofree char *list =
			g_strndup(depends + sizeof(DEPENDS) - 1,
				  MIN(bytes + size - depends - (sizeof(DEPENDS) - 1), 1024));

		for (char *rest = list, *needed; (needed = strsep(&rest, ","));)
			add_module(archive, needed);
	}
	entry = g_strdup_printf("modules/%03u-%s", archive->entry_count, name);
	add_entry(archive, entry, S_IFREG | 0444, bytes, size);
}

struct nrm_error *vm_initramfs_write(const char *path, const char *init,
				     const struct vm_kernel *kernel, const char *const *modules)
{
	static const char *const folders[] = { "dev", "proc", "sys", "run", "modules" };
	g_autoptr(GHashTable) files =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GString) bytes = g_string_new("");
	struct archive archive = { bytes, files, 0 };
	g_autoptr(GError) failure = NULL;
	g_autofree char *program = NULL;
	size_t size;

	if (!g_file_get_contents(init, &program, &size, &failure))
		return nrm_error_new("%s; install pitrace again", failure->message);
	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
		add_entry(&archive, folders[i], S_IFDIR | 0755, "", 0);
	add_entry(&archive, "dev/console", S_IFCHR | 0600, "", 0);
	add_entry(&archive, "init", S_IFREG | 0755, program, size);
	if (kernel->modules)
		list_modules(&archive, kernel->modules);
	for (; *modules; modules++)
		add_module(&archive, *modules);
	add_entry(&archive, "TRAILER!!!", 0, "", 0);
	if (!g_file_set_contents_full(path, bytes->str, (gssize)bytes->len,
				      G_FILE_SET_CONTENTS_NONE, 0600, &failure))
		return nrm_error_new("%s; make room there, or set TMPDIR", failure->message);
	return NULL;
}
