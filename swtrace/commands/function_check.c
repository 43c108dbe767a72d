/* SPDX-License-Identifier: MIT */
#include "swtrace/commands/function_check.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "swtrace/commands/command.h"
#include "swtrace/images/mapped_file.h"
#include "swtrace/system/proc.h"
#include "symbols/elf_image.h"

/* The starts of the names by which C, Fortran and Go load a library or start a program. */
static const char *const ways_to_more_code[] = {
	"dlopen",
	"dlmopen",
	"execl",
	"execv",
	"fexecve",
	"posix_spawn",
	"system",
	"popen",
	"wordexp",
	"getpw",
	"getgr",
	"gethostby",
	"getaddrinfo",
	"iconv_open",
	"_gfortran_execute_command",
	"_gfortran_system_sub",
	"syscall.Exec",
	"syscall.forkExec",
	"plugin.Open",
};

/* These take such ways only for a caller that does. */
static const char *const runtimes[] = { "/libc.",	 "/ld-",      "/ld64.",
					"/libgfortran.", "/libgomp.", "/libstdc++." };

static bool is_way_to_more_code(const char *name)
{
	for (size_t i = 0; name && i < G_N_ELEMENTS(ways_to_more_code); i++)
		if (g_str_has_prefix(name, ways_to_more_code[i]))
			return true;
	return false;
}

/* A table that is not there may have had one. */
static bool table_has_way(Elf *elf, const char *table)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_getdata(elf_section_named(elf, table, &header), NULL);
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
		if (is_way_to_more_code(elf_strptr(elf, header.sh_link, symbol.st_name)))
			return true;
	return !symbols;
}

static bool is_runtime(const struct elf_image *library)
{
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		if (g_str_has_prefix(strrchr(library->path, '/') ?: "", runtimes[i]))
			return true;
	return false;
}

/* NULL for a static program. */
static char *loader_of(struct elf_image *program)
{
	char path[PATH_MAX] = "";
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(program->elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP &&
		    elf_image_read(program, segment.p_vaddr, path,
				   MIN(segment.p_filesz, PATH_MAX - 1)))
			return g_strdup(path);
	return NULL;
}

static void add_image(GPtrArray *images, struct elf_image *image)
{
	if (image)
		g_ptr_array_add(images, image);
}

/* Asks the loader, as ldd does. False when that cannot tell, as for another architecture. */
static bool add_libraries(GPtrArray *images, const char *loader, const char *program)
{
	g_autofree char *whole = realpath(program, NULL), *listing = NULL, *complaints = NULL;
	const char *argv[] = { loader, "--list", whole, NULL };
	g_auto(GStrv) lines = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, &listing, &complaints, &status,
			  NULL) ||
	    status)
		return false;
	lines = g_strsplit(listing, "\n", -1);
	for (char **line = lines; *line; line++) {
		char *arrow = strstr(*line, " => "), *address = g_strrstr(*line, " (0x");

		if (address)
			*address = 0;
		add_image(images,
			  elf_image_open(arrow ? arrow + strlen(" => ") : g_strchug(*line)));
	}
	return true;
}

static bool is_in_any(const GPtrArray *images, const char *name)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(uint64_t));
	bool found = false;

	for (size_t i = 0; i < images->len && !found; i++)
		found = elf_image_find_function(images->pdata[i], name, entries);
	return found;
}

static struct suggestions suggest(const GPtrArray *images, size_t count, const char *name)
{
	struct suggestions suggestions = { .wanted = name };

	for (size_t i = 0; i < count; i++)
		elf_image_suggest(images->pdata[i], &suggestions);
	return suggestions;
}

static struct nrm_error *check_name(struct elf_image *program, GPtrArray *images, const char *name)
{
	g_autofree char *loader = loader_of(program), *advice = NULL;
	struct suggestions suggestions;
	bool is_all = true, has_suggestions;

	if (is_in_any(images, name))
		return NULL;
	g_ptr_array_set_size(images, 1);
	if (loader)
		is_all = add_libraries(images, loader, program->path);
	is_all &= !table_has_way(program->elf,
				 loader && !elf_image_go_table(program) ? ".dynsym" : ".symtab");
	for (size_t i = 1; i < images->len; i++) {
		struct elf_image *library = images->pdata[i];

		is_all &= is_runtime(library) || !table_has_way(library->elf, ".dynsym");
	}
	add_image(images, elf_image_vdso());
	if (is_in_any(images, name))
		return NULL;
	suggestions = suggest(images, is_all ? images->len : 1, name);
	has_suggestions = *suggestions.names;
	advice = suggestions_finish(&suggestions);
	if (is_all)
		return nrm_error_coded(
			ENOENT, "no function named '%s' is in the program or its libraries; %s",
			name, advice);
	if (has_suggestions)
		command_say(
			"%s has no function named '%s', but may yet load or start code that has; %s",
			program->path, name, advice);
	return NULL;
}

struct nrm_error *function_check_program(const char *names, const char *path)
{
	g_autoptr(GPtrArray) images =
		g_ptr_array_new_with_free_func((GDestroyNotify)elf_image_free);
	g_auto(GStrv) list = g_strsplit(names, "\n", -1);

	add_image(images, elf_image_open(path));
	for (char **name = list; images->len && *name; name++)
		NRM_TRY(check_name(images->pdata[0], images, *name));
	return NULL;
}

/* False when a file is out of reach. */
static bool add_mapped(GPtrArray *images, GHashTable *seen, GStringChunk *paths, pid_t pid)
{
	g_autofree char *text = proc_text(pid, "maps", NULL);
	g_autoptr(Regions) regions = regions_parse(text, paths);
	bool is_all = nrm_ranges_next(regions, 0);

	FOR_EACH_REGION(region, regions) {
		int fd;

		if (!(region->at.protection & PROT_EXEC) || *region->at.path != '/' ||
		    !g_hash_table_add(seen, (void *)region->at.path))
			continue;
		fd = mapped_file_open(pid, region);
		is_all &= fd >= 0;
		add_image(images, elf_image_from_fd(fd, region->at.path));
	}
	return is_all;
}

void function_check_processes(const char *names, const GArray *pids)
{
	g_autoptr(GPtrArray) images =
		g_ptr_array_new_with_free_func((GDestroyNotify)elf_image_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GStringChunk) paths = g_string_chunk_new(4096);
	g_auto(GStrv) list = g_strsplit(names, "\n", -1);

	for (size_t i = 0; i < pids->len; i++)
		if (!add_mapped(images, seen, paths, g_array_index(pids, pid_t, i)))
			return;
	add_image(images, elf_image_vdso());
	for (char **name = list; *name; name++) {
		struct suggestions suggestions;
		g_autofree char *advice = NULL;

		if (is_in_any(images, *name))
			continue;
		suggestions = suggest(images, images->len, *name);
		advice = suggestions_finish(&suggestions);
		command_say(
			"no function named '%s' is loaded yet, so nothing is recorded until one is; %s",
			*name, advice);
	}
}
