// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/source.h"

#include <dwarf.h>
#include <string.h>
#include <sys/stat.h>

#include "post/code/binary.h"
#include "post/io/numbers.h"
#include "post/io/text.h"

#define MAX_SOURCE_BYTES (64 << 20)
#define MAX_SCOPE_DEPTH 256
#define MOST_NAMED 3

/* The addresses of a compilation unit or of a function. */
struct die_range {
	uint64_t start, end;
	Dwarf_Die die;
};

/* One range of an inlined call. */
struct inlined_range {
	uint64_t start, end;
	const char *name;
};

struct debug_info {
	struct binary *binary;
	bool indexed, has_dwarf;
	bool asked, asked_for_lines; /* What is missing has had its notice. */
	uint64_t bias; /* The module's own addresses less DWARF's. */
	/* Of struct die_range. Not every compiler writes .debug_aranges, which libdw would need. */
	GArray *units;
	GHashTable *functions_of_unit;
	GHashTable
		*inlined_of_function; /* To a GArray of struct inlined_range, outer ones first. */
};

struct sources {
	struct replay_settings settings;
	const struct nrm_trace *trace;
	GHashTable *modules; /* To struct debug_info. */
	GHashTable *files; /* From libdw's own string. */
	GHashTable *names; /* The same. */
	GHashTable *texts; /* From a path to a GPtrArray of its lines. */
	GPtrArray *without_lines; /* Modules, which get one notice at the end. */
	GStringChunk *strings;
};

static void debug_info_free(void *item)
{
	struct debug_info *info = item;

	g_hash_table_unref(info->functions_of_unit);
	g_hash_table_unref(info->inlined_of_function);
	g_array_unref(info->units);
	binary_close(info->binary);
	g_free(info);
}

struct sources *sources_new(const struct replay_settings *settings, const struct nrm_trace *trace)
{
	struct sources *sources = g_new0(struct sources, 1);

	if (settings)
		sources->settings = *settings;
	sources->trace = trace;
	sources->modules = g_hash_table_new_full(NULL, NULL, NULL, debug_info_free);
	sources->files = g_hash_table_new(NULL, NULL);
	sources->names = g_hash_table_new(NULL, NULL);
	sources->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)g_ptr_array_unref);
	sources->without_lines = g_ptr_array_new();
	sources->strings = g_string_chunk_new(65536);
	return sources;
}

static void notice_no_lines(const GPtrArray *modules)
{
	g_autoptr(GString) names = g_string_new("");

	for (guint i = 0; i < MIN(modules->len, MOST_NAMED); i++)
		g_string_append_printf(
			names, "%s%s", i ? ", " : "",
			path_file_name(((const struct nrm_module *)modules->pdata[i])->path));
	if (modules->len > MOST_NAMED)
		g_string_append_printf(names, " and %u more", modules->len - MOST_NAMED);

	const char *id =
		modules->len == 1 ? ((const struct nrm_module *)modules->pdata[0])->build_id : "";

	if (strlen(id) > 2)
		notice("no source lines for %s; build with -g, or install /usr/lib/debug/.build-id/%.2s/%s.debug",
		       names->str, id, id + 2);
	else if (modules->len)
		notice("no source lines for %s; build with -g, or install the debug files",
		       names->str);
}

void sources_free(struct sources *sources)
{
	if (!sources)
		return;
	notice_no_lines(sources->without_lines);
	g_ptr_array_unref(sources->without_lines);
	g_hash_table_unref(sources->modules);
	g_hash_table_unref(sources->files);
	g_hash_table_unref(sources->names);
	g_hash_table_unref(sources->texts);
	g_string_chunk_free(sources->strings);
	g_free(sources);
}

static struct debug_info *open_module(struct sources *sources, const struct nrm_module *module)
{
	struct debug_info *info = g_hash_table_lookup(sources->modules, module);

	if (!info) {
		info = g_new0(struct debug_info, 1);
		info->binary = binary_open(module, &sources->settings, sources->trace);
		info->units = TABLE_NEW(struct die_range);
		info->functions_of_unit =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
		info->inlined_of_function =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
		g_hash_table_insert(sources->modules, (void *)module, info);
	}
	return info;
}

/* NULL when the module has no binary here. */
static struct debug_info *info_of(struct sources *sources, const struct nrm_module *module)
{
	struct debug_info *info = module ? open_module(sources, module) : NULL;

	if (!info)
		return NULL;
	if (!info->asked)
		binary_notice_missing(info->binary);
	info->asked = true;
	return info->binary->module ? info : NULL;
}

const struct binary *source_binary(struct sources *sources, const struct nrm_module *module)
{
	const struct debug_info *info = info_of(sources, module);

	return info ? info->binary : NULL;
}

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
	struct die_range range = { .die = *die };
	Dwarf_Addr base;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
		if (range.start < range.end)
			g_array_append_val(ranges, range);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct die_range *a = left, *b = right;

	return order_of(a->start, b->start);
}

static struct die_range *find_range(const GArray *ranges, uint64_t address)
{
	struct die_range *all = (struct die_range *)ranges->data;
	size_t low = 0, high = ranges->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address < all[low - 1].end ? &all[low - 1] : NULL;
}

static struct die_range *find_unit(struct debug_info *info, uint64_t address)
{
	if (!info->indexed) {
		Dwarf_Addr bias = 0;
		Dwarf *dwarf = dwfl_module_getdwarf(info->binary->module, &bias);
		Dwarf_Die die;

		info->indexed = true;
		info->has_dwarf = dwarf;
		info->bias = bias - info->binary->bias;
		for (Dwarf_CU *unit = NULL;
		     dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);)
			add_ranges(info->units, &die);
		g_array_sort(info->units, compare_ranges);
	}
	return find_range(info->units, address - info->bias);
}

static char *map_path(const struct sources *sources, const char *path)
{
	const GPtrArray *maps = sources->settings.source_maps;

	for (size_t i = 0; maps && i < maps->len; i++) {
		const char *map = maps->pdata[i];
		size_t length = strcspn(map, "=");
		const char *replacement = map + length + !!map[length];

		while (length && map[length - 1] == '/')
			length--;
		if (!strncmp(path, map, length) && (path[length] == '/' || !length))
			return g_build_filename(replacement, path + length, NULL);
	}
	return g_strdup(path);
}

static const char *file_path(struct sources *sources, Dwarf_Die *unit, const char *file)
{
	const char *path = g_hash_table_lookup(sources->files, file);
	Dwarf_Attribute attribute;

	if (path || !file)
		return path;

	const char *folder =
		dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
	g_autofree char *whole = NULL;

	if (g_path_is_absolute(file) || (folder && g_path_is_absolute(folder)))
		whole = g_canonicalize_filename(file, g_path_is_absolute(file) ? NULL : folder);
	else if (folder && !g_str_has_prefix(file, folder))
		whole = g_build_filename(folder, file, NULL);
	path = text_keep(sources->strings, map_path(sources, whole ? whole : file));
	g_hash_table_insert(sources->files, (void *)file, (void *)path);
	return path;
}

/* Returns the unit that holds the address, or NULL. */
static struct die_range *find_line(struct sources *sources, struct debug_info *info,
				   uint64_t address, struct source_frame *ret)
{
	int number = 0;

	*ret = (struct source_frame){ 0 };
	if (!info)
		return NULL;

	struct die_range *unit = find_unit(info, address);

	if (!info->has_dwarf && !info->asked_for_lines)
		g_ptr_array_add(sources->without_lines, (void *)info->binary->traced);
	info->asked_for_lines = true;

	Dwarf_Line *line = unit ? dwarf_getsrc_die(&unit->die, address - info->bias) : NULL;

	if (!line)
		return NULL;
	dwarf_lineno(line, &number);
	ret->file = file_path(sources, &unit->die, dwarf_linesrc(line, NULL, NULL));
	ret->line = number;
	return ret->file ? unit : NULL;
}

bool source_line(struct sources *sources, const struct nrm_module *module, uint64_t address,
		 struct source_frame *ret)
{
	return find_line(sources, info_of(sources, module), address, ret);
}

static void index_functions(GArray *ranges, Dwarf_Die *parent, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > MAX_SCOPE_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			add_ranges(ranges, &die);
		index_functions(ranges, &die, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

static const GArray *functions_of(struct debug_info *info, Dwarf_Die *unit)
{
	GArray *ranges = g_hash_table_lookup(info->functions_of_unit, unit->addr);
	Dwarf_Attribute attribute;
	Dwarf_Die split = { 0 };
	uint8_t type = 0;

	if (ranges)
		return ranges;
	ranges = TABLE_NEW(struct die_range);
	dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	if (type == DW_UT_skeleton && !split.addr) {
		const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute));

		if (!name)
			name = dwarf_formstring(dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
		notice_of_many(
			"further .dwo files are missing too",
			"%s is missing, so inlined functions of %s are not told apart; put it back where it was built",
			name ? name : "a .dwo file", info->binary->traced->path);
	}
	index_functions(ranges, type == DW_UT_skeleton && split.addr ? &split : unit, 0);
	g_array_sort(ranges, compare_ranges);
	g_hash_table_insert(info->functions_of_unit, unit->addr, ranges);
	return ranges;
}

static const char *linkage_name(Dwarf_Die *die)
{
	static const int kinds[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	const char *raw = NULL;
	Dwarf_Attribute attribute;

	for (size_t i = 0; !raw && i < G_N_ELEMENTS(kinds); i++)
		raw = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
	return raw;
}

static const char *function_name(struct sources *sources, Dwarf_Die *die)
{
	const char *raw = linkage_name(die), *name = g_hash_table_lookup(sources->names, raw);

	if (raw && !name) {
		name = text_keep(sources->strings, sources->settings.no_demangling
							   ? g_strdup(raw)
							   : name_demangle(raw, false));
		g_hash_table_insert(sources->names, (void *)raw, (void *)name);
	}
	return name;
}

/* Moves *scope to its child that holds the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;

	for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
		if (dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static struct source_frame call_place(struct sources *sources, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Word file = 0, line = 0;
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	const char *path = NULL;

	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) &&
	    !dwarf_getsrcfiles(unit, &files, NULL))
		path = file_path(sources, unit, dwarf_filesrc(files, file, NULL, NULL));
	return (struct source_frame){ .file = path ? path
						   : text_keep(sources->strings, g_strdup("??")),
				      .line = line };
}

unsigned int source_frames(struct sources *sources, const struct nrm_module *module,
			   uint64_t address, struct source_frame ret[SOURCE_MAX_FRAMES])
{
	struct debug_info *info = info_of(sources, module);
	struct die_range *unit = find_line(sources, info, address, ret);

	if (!unit)
		return 0;
	address -= info->bias;

	const struct die_range *function = find_range(functions_of(info, &unit->die), address);
	Dwarf_Die chain[SOURCE_MAX_FRAMES];
	unsigned int count = 1;

	if (!function)
		return 1;

	Dwarf_Die scope = chain[0] = function->die;

	for (int depth = 0;
	     depth < MAX_SCOPE_DEPTH && count < SOURCE_MAX_FRAMES && descend(&scope, address);
	     depth++)
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			chain[count++] = scope;
	for (unsigned int i = 0; i < count; i++) {
		if (i)
			ret[i] = call_place(sources, &unit->die, &chain[count - i]);
		ret[i].function = function_name(sources, &chain[count - i - 1]);
	}
	return count;
}

static void list_inlined(GArray *ranges, Dwarf_Die *scope, unsigned int depth)
{
	Dwarf_Die die;

	if (depth > MAX_SCOPE_DEPTH || dwarf_child(scope, &die))
		return;
	do {
		const int tag = dwarf_tag(&die);
		struct inlined_range range = { 0 };
		Dwarf_Addr base;

		if (tag == DW_TAG_inlined_subroutine && (range.name = linkage_name(&die)))
			for (ptrdiff_t at = 0;
			     (at = dwarf_ranges(&die, at, &base, &range.start, &range.end)) > 0;)
				g_array_append_val(ranges, range);
		if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
			list_inlined(ranges, &die, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

unsigned int source_inlined(struct sources *sources, const struct nrm_module *module,
			    uint64_t address, const char *ret[NRM_MAX_INLINE_DEPTH])
{
	struct debug_info *info = open_module(sources, module);
	struct die_range *unit = info->binary->module ? find_unit(info, address) : NULL;
	unsigned int count = 0;

	address -= info->bias;

	struct die_range *function =
		unit ? find_range(functions_of(info, &unit->die), address) : NULL;

	if (!function)
		return 0;

	GArray *ranges = g_hash_table_lookup(info->inlined_of_function, function->die.addr);

	if (!ranges) {
		ranges = TABLE_NEW(struct inlined_range);
		list_inlined(ranges, &function->die, 0);
		g_hash_table_insert(info->inlined_of_function, function->die.addr, ranges);
	}
	for (guint i = 0; i < ranges->len && count < NRM_MAX_INLINE_DEPTH; i++) {
		const struct inlined_range *range = &g_array_index(ranges, struct inlined_range, i);

		if (address >= range->start && address < range->end)
			ret[count++] = range->name;
	}
	return count;
}

const uint8_t *source_code(struct sources *sources, const struct nrm_module *module,
			   uint64_t address, size_t *size)
{
	const struct debug_info *info = info_of(sources, module);
	Dwarf_Addr bias;
	Elf *elf = info ? dwfl_module_getelf(info->binary->module, &bias) : NULL;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
		    !(header.sh_flags & SHF_EXECINSTR))
			continue;

		const Elf_Data *data = elf_rawdata(section, NULL);
		uint64_t offset = address - header.sh_addr;

		if (data && data->d_buf && offset < data->d_size) {
			*size = data->d_size - offset;
			return (const uint8_t *)data->d_buf + offset;
		}
	}
	return NULL;
}

bool source_symbol(struct sources *sources, const struct nrm_module *module, uint64_t address,
		   struct nrm_symbol *ret)
{
	struct debug_info *info = info_of(sources, module);
	const struct symbol *symbol;
	Dwarf_Addr bias;

	if (!info)
		return false;
	/* That fetches the debug file. */
	if (sources->settings.debuginfod)
		dwfl_module_getdwarf(info->binary->module, &bias);
	elf_image_load_symbols(info->binary->image);
	symbol = symbols_at(info->binary->image->symbols, address);
	if (symbol)
		*ret = (struct nrm_symbol){ 0, module->id, symbol->start, symbol->size,
					    symbol->name };
	return symbol;
}

static GPtrArray *read_lines(const char *path)
{
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *text = NULL;
	struct stat status;
	size_t size;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
	    status.st_size > MAX_SOURCE_BYTES || !g_file_get_contents(path, &text, &size, NULL)) {
		notice_of_many(
			"further source files are missing too",
			"cannot read the source file %s; say where it is with -srcmap OLD=NEW",
			path);
		return lines;
	}
	for (const char *at = text, *end; at < text + size; at = end + 1) {
		end = memchr(at, '\n', text + size - at);
		end = end ? end : text + size;
		g_ptr_array_add(lines,
				g_utf8_make_valid(at, end - at - (end > at && end[-1] == '\r')));
	}
	return lines;
}

const char *source_text(struct sources *sources, const char *file, unsigned int line)
{
	GPtrArray *lines = g_hash_table_lookup(sources->texts, file);

	if (!lines) {
		lines = read_lines(file);
		g_hash_table_insert(sources->texts, g_strdup(file), lines);
	}
	return line && line <= lines->len ? lines->pdata[line - 1] : NULL;
}
