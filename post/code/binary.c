// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/binary.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

char *build_id_text(const uint8_t *bytes, ssize_t size)
{
	GString *text = g_string_new("");

	for (ssize_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, false);
}

Elf *binary_open_elf(const char *path, int *fd)
{
	elf_version(EV_CURRENT);
	/* The path may come from a trace, and opening a FIFO or a device is not harmless. */
	*fd = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	return *fd < 0 ? NULL : elf_begin(*fd, ELF_C_READ_MMAP, NULL);
}

void binary_close_elf(Elf *elf, int fd)
{
	elf_end(elf);
	if (fd >= 0)
		close(fd);
}

/* The build id of an ELF file, empty when it has none; NULL for any other file. */
static char *read_build_id(const char *path, bool *has_dwarf)
{
	int fd;
	Elf *elf = binary_open_elf(path, &fd);
	const void *bytes = NULL;
	char *id = NULL;
	size_t names;

	if (elf_kind(elf) == ELF_K_ELF && !elf_getshdrstrndx(elf, &names)) {
		ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

		id = build_id_text(bytes, size);
		for (Elf_Scn *section = NULL; has_dwarf && (section = elf_nextscn(elf, section));) {
			GElf_Shdr header;
			const char *name = gelf_getshdr(section, &header)
						   ? elf_strptr(elf, names, header.sh_name)
						   : NULL;

			*has_dwarf |= name && g_str_has_suffix(name, "debug_info");
		}
	}
	binary_close_elf(elf, fd);
	return id;
}

static GPtrArray *search_folders(const struct replay_settings *settings)
{
	GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
	const char *variable = g_getenv("PITRACE_DEBUG_PATH");
	g_auto(GStrv) shared = g_strsplit(variable ? variable : "", ":", -1);

	for (size_t i = 0; settings->symbol_paths && i < settings->symbol_paths->len; i++) {
		g_auto(GStrv) parts = g_strsplit(settings->symbol_paths->pdata[i], ":", -1);

		for (char **part = parts; *part; part++) {
			if (**part && !g_file_test(*part, G_FILE_TEST_EXISTS))
				notice("%s, which -sympath names, does not exist", *part);
			else if (**part)
				g_ptr_array_add(folders, g_canonicalize_filename(*part, NULL));
		}
	}
	for (char **part = shared; *part; part++)
		if (**part)
			g_ptr_array_add(folders, g_canonicalize_filename(*part, NULL));
	g_ptr_array_add(folders, g_strdup(SYSTEM_DEBUG_FOLDER));
	return folders;
}

/* Where a binary or its debug file may be, best first. `link` is its debuglink, or NULL. */
static GPtrArray *candidates(const struct binary *binary, const char *link)
{
	const struct nrm_module *traced = binary->traced;
	g_autoptr(GPtrArray) folders = search_folders(binary->settings);
	g_autofree char *name = g_path_get_basename(traced->path);
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	if (traced->kind == NRM_MODULE_KERNEL && binary->settings->kernel_image)
		g_ptr_array_add(paths, g_strdup(binary->settings->kernel_image));
	if (traced->kind == NRM_MODULE_FILE)
		g_ptr_array_add(paths, g_strdup(traced->path));
	for (size_t i = 0; i < folders->len; i++) {
		const char *folder = folders->pdata[i];

		g_ptr_array_add(paths, g_strdup(folder));
		g_ptr_array_add(paths, g_build_filename(folder, traced->path, NULL));
		g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
		g_ptr_array_add(paths, g_strdup_printf("%s/%s.debug", folder, name));
		if (link)
			g_ptr_array_add(paths, g_build_filename(folder, link, NULL));
		if (strlen(traced->build_id) > 2)
			g_ptr_array_add(paths,
					g_strdup_printf("%s/.build-id/%.2s/%s.debug", folder,
							traced->build_id, traced->build_id + 2));
	}
	return paths;
}

static bool fits(const struct binary *binary, const char *path, const char *id)
{
	g_autofree char *name = g_path_get_basename(binary->traced->path);
	g_autofree char *found_name = g_path_get_basename(path);

	if (*binary->traced->build_id && !strcmp(id, binary->traced->build_id))
		return true;
	if (*binary->traced->build_id && !binary->settings->no_validation)
		return false;
	return g_str_has_prefix(found_name, name) ||
	       !g_strcmp0(path, binary->settings->kernel_image);
}

static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
			   const char *file, const char *link, GElf_Word crc, char **ret)
{
	const struct binary *binary = *user;
	g_autoptr(GPtrArray) paths = candidates(binary, link);
	Dwarf_Addr debug_bias;

	/* With the debug file open, libdwfl is asking for the file that dwz shares among several.
	 */
	dwfl_module_info(module, NULL, NULL, NULL, &debug_bias, NULL, NULL, NULL);
	for (size_t i = 0; debug_bias == (Dwarf_Addr)-1 && i < paths->len; i++) {
		bool has_dwarf = false;
		g_autofree char *id = read_build_id(paths->pdata[i], &has_dwarf);

		if (id && has_dwarf && fits(binary, paths->pdata[i], id)) {
			*ret = strdup(paths->pdata[i]);
			return open(*ret, O_RDONLY | O_CLOEXEC);
		}
	}
	return dwfl_standard_find_debuginfo(module, user, name, base, file, link, crc, ret);
}

static char *find_binary(const struct binary *binary)
{
	const struct nrm_module *traced = binary->traced;
	g_autoptr(GPtrArray) paths = candidates(binary, NULL);
	bool replaced = false;

	for (size_t i = 0; i < paths->len; i++) {
		g_autofree char *id = read_build_id(paths->pdata[i], NULL);

		if (id && fits(binary, paths->pdata[i], id))
			return g_ptr_array_steal_index(paths, i);
		replaced |= id && !strcmp(paths->pdata[i], traced->path);
	}
	if (traced->kind == NRM_MODULE_FILE)
		notice_of_many(
			"further binaries are missing or changed too",
			"%s %s, so it has no source lines; name a folder with the traced build%s%s in -sympath",
			traced->path, replaced ? "has changed since it was traced" : "is missing",
			*traced->build_id ? " " : "", traced->build_id);
	else if (traced->kind == NRM_MODULE_KERNEL)
		notice("the kernel has no source lines; name its vmlinux with -k");
	return NULL;
}

struct binary *binary_open(const struct nrm_module *traced, const struct replay_settings *settings)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = find_debug_file,
		.section_address = dwfl_offline_section_address,
	};
	struct binary *binary = g_new0(struct binary, 1);
	void **user;

	binary->traced = traced;
	binary->settings = settings;
	if (traced->kind == NRM_MODULE_ANONYMOUS || !(binary->path = find_binary(binary)))
		return binary;
	binary->session = dwfl_begin(&callbacks);
	binary->module = dwfl_report_elf(binary->session, traced->path, binary->path, -1, 0, true);
	dwfl_report_end(binary->session, NULL, NULL);
	if (!binary->module) {
		notice("cannot read %s: %s", binary->path, dwfl_errmsg(-1));
		g_clear_pointer(&binary->path, g_free);
		return binary;
	}
	dwfl_module_info(binary->module, &user, NULL, NULL, NULL, NULL, NULL, NULL);
	*user = binary;
	dwfl_module_getelf(binary->module, &binary->bias);
	return binary;
}

void binary_close(struct binary *binary)
{
	dwfl_end(binary->session);
	g_free(binary->path);
	g_free(binary);
}
