// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/binary.h"

#include <string.h>
#include <unistd.h>

static char *named_folders(const struct replay_settings *settings)
{
	GString *folders = g_string_new(NULL);

	for (size_t i = 0; settings->symbol_paths && i < settings->symbol_paths->len; i++)
		g_string_append_printf(folders, "%s:", (char *)settings->symbol_paths->pdata[i]);

	g_auto(GStrv) parts = g_strsplit(folders->str, ":", -1);

	for (char **part = parts; *part; part++)
		if (**part && !g_file_test(*part, G_FILE_TEST_EXISTS))
			notice("%s, which -sympath names, does not exist", *part);
	return g_string_free(folders, false);
}

static bool holds_block(struct elf_image *image, const struct nrm_block *block, uint64_t bias)
{
	for (const struct nrm_insn *insn = block->insns; insn < block->insns + block->insn_count;
	     insn++) {
		uint8_t bytes[NRM_MAX_INSN_BYTES];

		if (!elf_image_read(image, insn->address - bias, bytes, insn->length) ||
		    memcmp(bytes, insn->bytes, insn->length) != 0)
			return false;
	}
	return true;
}

/* For a module without a build id. A trace that lacks its checksum still has the code that ran. */
static bool has_traced_code(const struct binary *binary, const struct nrm_trace *trace,
			    struct elf_image *image)
{
	g_autofree char *key = g_strdup_printf(CHECKSUM_PROPERTY, binary->traced->id);
	const char *checksum = nrm_trace_property(trace, key);
	const struct nrm_block *block;
	GElf_Shdr header;

	/* A debug file has no code to compare. */
	if (!elf_section_named(image->elf, ".text", &header))
		return !image->header.e_shnum;
	if (checksum)
		return g_ascii_strtoull(checksum, NULL, 16) == elf_image_checksum(image);
	for (uint32_t id = 1; (block = nrm_trace_block(trace, id)); id++) {
		const struct nrm_mapping *mapping = nrm_trace_mapping(trace, block->mapping);

		if (mapping && mapping->module == binary->traced->id && !block->generation &&
		    !holds_block(image, block, mapping->bias))
			return false;
	}
	return true;
}

static bool fits(const struct binary *binary, const struct replay_settings *settings,
		 const struct nrm_trace *trace, struct elf_image *image)
{
	const struct nrm_module *traced = binary->traced;

	if (*traced->build_id && !strcmp(image->build_id, traced->build_id))
		return true;
	if (!elf_image_is_named_like(image, traced->path) &&
	    g_strcmp0(image->path, settings->kernel_image) != 0)
		return false;
	return settings->no_validation ||
	       (!*traced->build_id && (!trace || traced->kind != NRM_MODULE_FILE ||
				       has_traced_code(binary, trace, image)));
}

static struct elf_image *find_binary(struct binary *binary, const struct replay_settings *settings,
				     const struct nrm_trace *trace)
{
	const struct nrm_module *traced = binary->traced;
	const struct elf_search search = { binary->folders, settings->no_validation };
	g_autoptr(GPtrArray) paths =
		elf_search_paths(&search, traced->path, traced->build_id, NULL);

	if (traced->kind == NRM_MODULE_KERNEL && settings->kernel_image)
		g_ptr_array_insert(paths, 0, g_strdup(settings->kernel_image));
	if (traced->kind == NRM_MODULE_FILE)
		g_ptr_array_insert(paths, 0, g_strdup(traced->path));
	for (size_t i = 0; i < paths->len; i++) {
		struct elf_image *image = elf_image_open(paths->pdata[i]);

		if (image && fits(binary, settings, trace, image)) {
			image->search = search;
			return image;
		}
		binary->replaced |= image && !strcmp(image->path, traced->path);
		elf_image_free(image);
	}
	return NULL;
}

void binary_notice_missing(const struct binary *binary)
{
	const struct nrm_module *traced = binary->traced;

	if (binary->image)
		return;
	if (traced->kind == NRM_MODULE_FILE)
		notice_of_many(
			"further binaries are missing or changed too",
			"%s %s, so it has no source lines; name a folder with the traced build%s%s in -sympath",
			traced->path,
			binary->replaced ? "has changed since it was traced" : "is missing",
			*traced->build_id ? " " : "", traced->build_id);
	else if (traced->kind == NRM_MODULE_KERNEL)
		notice("the kernel has no source lines; name its vmlinux with -k");
}

static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
			   const char *file, const char *link, GElf_Word crc, char **ret)
{
	struct elf_image *image = *user;
	Dwarf_Addr debug_bias;

	/* With the debug file open, libdwfl asks for the one that dwz shares among several. */
	dwfl_module_info(module, NULL, NULL, NULL, &debug_bias, NULL, NULL, NULL);
	if (debug_bias != (Dwarf_Addr)-1)
		return dwfl_standard_find_debuginfo(module, user, name, base, file, link, crc, ret);
	/* This one also asks the servers of -debuginfod. */
	if (!elf_image_debug(image) && *image->build_id)
		image->debug =
			elf_image_from_fd(dwfl_standard_find_debuginfo(module, user, name, base,
								       file, link, crc, ret),
					  image->path);
	if (image->debug && !*ret)
		*ret = strdup(image->debug->path);
	return image->debug ? elf_image_unpacked(image->debug) : -1;
}

struct binary *binary_open(const struct nrm_module *traced, const struct replay_settings *settings,
			   const struct nrm_trace *trace)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = find_debug_file,
		.section_address = dwfl_offline_section_address,
	};
	struct binary *binary = g_new0(struct binary, 1);
	void **user;

	binary->traced = traced;
	binary->folders = named_folders(settings);
	if (traced->kind == NRM_MODULE_ANONYMOUS ||
	    !(binary->image = find_binary(binary, settings, trace)))
		return binary;
	binary->session = dwfl_begin(&callbacks);
	binary->module = dwfl_report_elf(binary->session, traced->path, binary->image->path,
					 elf_image_unpacked(binary->image), 0, true);
	dwfl_report_end(binary->session, NULL, NULL);
	if (!binary->module) {
		notice("cannot read %s: %s", binary->image->path, dwfl_errmsg(-1));
		return binary;
	}
	dwfl_module_info(binary->module, &user, NULL, NULL, NULL, NULL, NULL, NULL);
	*user = binary->image;
	dwfl_module_getelf(binary->module, &binary->bias);
	return binary;
}

void binary_close(struct binary *binary)
{
	dwfl_end(binary->session);
	elf_image_free(binary->image);
	g_free(binary->folders);
	g_free(binary);
}
