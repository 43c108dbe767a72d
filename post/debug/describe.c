// SPDX-License-Identifier: GPL-3.0-or-later
/* The registers, threads and modules of the target, in gdb's forms. */
#include "libnrm/bytes.h"
#include "libnrm/isa/x86_64.h"
#include "post/debug/story.h"
#include "post/debug/target.h"

#define NOT_RECORDED NRM_REGISTER_LIMIT
#define PC (NRM_REGISTER_LIMIT + 1)
#define NO_CALL (NRM_REGISTER_LIMIT + 2)

/* gdb's registers in its order. Names are parted by spaces; ids count up from the first. */
static const struct group {
	const char *feature; /* That it begins, or NULL. */
	const char *names, *type;
	uint8_t id, offset, size;
} groups[] = {
	{ "core", "rax", "int64", X86_RAX, 0, 8 },
	{ NULL, "rbx", "int64", X86_RBX, 0, 8 },
	{ NULL, "rcx rdx", "int64", X86_RCX, 0, 8 },
	{ NULL, "rsi rdi", "int64", X86_RSI, 0, 8 },
	{ NULL, "rbp", "data_ptr", X86_RBP, 0, 8 },
	{ NULL, "rsp", "data_ptr", X86_RSP, 0, 8 },
	{ NULL, "r8 r9 r10 r11 r12 r13 r14 r15", "int64", X86_R8, 0, 8 },
	{ NULL, "rip", "code_ptr", PC, 0, 8 },
	{ NULL, "eflags", "status", X86_RFLAGS, 0, 4 },
	{ NULL, "cs ss ds es fs gs", "int32", NOT_RECORDED, 0, 4 },
	{ NULL, "st0 st1 st2 st3 st4 st5 st6 st7", "i387_ext", X86_ID_X87, 0, 10 },
	{ NULL, "fctrl fstat ftag fiseg fioff foseg fooff fop", "int32", NOT_RECORDED, 0, 4 },
	{ "sse", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7", "vec128", X86_ID_VECTOR, 0, 16 },
	{ NULL, "xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15", "vec128", X86_ID_VECTOR + 8, 0,
	  16 },
	{ NULL, "mxcsr", "int32", X86_ID_MXCSR, 0, 4 },
	{ "linux", "orig_rax", "int64", NO_CALL, 0, 8 },
	{ "segments", "fs_base gs_base", "int64", X86_FS_BASE, 0, 8 },
	{ "avx", "ymm0h ymm1h ymm2h ymm3h ymm4h ymm5h ymm6h ymm7h", "uint128", X86_ID_VECTOR, 16,
	  16 },
	{ NULL, "ymm8h ymm9h ymm10h ymm11h ymm12h ymm13h ymm14h ymm15h", "uint128",
	  X86_ID_VECTOR + 8, 16, 16 },
};

static void describe_types(const char *feature, GString *out)
{
	static const char *const flags[] = { "CF", NULL, "PF", NULL, "AF", NULL,
					     "ZF", "SF", "TF", "IF", "DF", "OF" };
	static const struct {
		const char *name, *type;
		unsigned int count;
	} views[] = {
		{ "float", "ieee_single", 4 }, { "double", "ieee_double", 2 },
		{ "int8", "int8", 16 },	       { "int16", "int16", 8 },
		{ "int32", "int32", 4 },       { "int64", "int64", 2 },
	};

	if (!strcmp(feature, "core")) {
		g_string_append(out, "<flags id=\"status\" size=\"4\">");
		for (unsigned int bit = 0; bit < G_N_ELEMENTS(flags); bit++)
			if (flags[bit])
				g_string_append_printf(
					out, "<field name=\"%s\" start=\"%u\" end=\"%u\"/>",
					flags[bit], bit, bit);
		g_string_append(out, "</flags>");
	} else if (!strcmp(feature, "sse")) {
		for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
			g_string_append_printf(out,
					       "<vector id=\"v%zu\" type=\"%s\" count=\"%u\"/>", i,
					       views[i].type, views[i].count);
		g_string_append(out, "<union id=\"vec128\">");
		for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
			g_string_append_printf(out, "<field name=\"v%u_%s\" type=\"v%zu\"/>",
					       views[i].count, views[i].name, i);
		g_string_append(out, "<field name=\"uint128\" type=\"uint128\"/></union>");
	}
}

void describe_processor(struct target *target, GString *out)
{
	(void)target;
	g_string_append(out,
			"<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>");
	for (const struct group *group = groups; group < groups + G_N_ELEMENTS(groups); group++) {
		g_auto(GStrv) names = g_strsplit(group->names, " ", 0);

		if (group->feature) {
			g_string_append_printf(out, "%s<feature name=\"org.gnu.gdb.i386.%s\">",
					       group == groups ? "" : "</feature>", group->feature);
			describe_types(group->feature, out);
		}
		for (char **name = names; *name; name++)
			g_string_append_printf(out, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\"/>",
					       *name, 8 * group->size, group->type);
	}
	g_string_append(out, "</feature></target>");
}

/* At its end, a thread stands where a signal killed it, or else behind its last instruction. */
static uint64_t next_address(struct scene *scene, struct nrm_moment moment)
{
	struct spot spot;

	if (moment.task == scene->last.task && moment.index == scene->last.index &&
	    scene->ending.signal.signal.address && scene->ending.signal.kind)
		return scene->ending.signal.signal.address;
	if (spot_of(scene, moment.task, moment.index, &spot))
		return spot.address;
	spot_of(scene, moment.task, moment.index - 1, &spot);
	return spot.address + spot.length;
}

/* NULL bytes are unknown. */
static void append_register(GString *out, const uint8_t *bytes, unsigned int size)
{
	for (unsigned int i = 0; i < size; i++)
		if (bytes)
			g_string_append_printf(out, "%02x", bytes[i]);
		else
			g_string_append(out, "xx");
}

void describe_registers(struct target *target, const struct nrm_task *task, GString *out)
{
	struct nrm_registers registers;
	struct nrm_moment moment;
	uint8_t word[sizeof(uint64_t)];

	nrm_moment_beside(target->scene->inspector, target->now, task, &moment);
	nrm_inspect_registers(target->scene->inspector, moment, &registers);
	for (const struct group *group = groups; group < groups + G_N_ELEMENTS(groups); group++) {
		g_auto(GStrv) names = g_strsplit(group->names, " ", 0);

		nrm_store64(word,
			    group->id == PC ? next_address(target->scene, moment) : UINT64_MAX);
		for (unsigned int i = 0, id = group->id; names[i]; i++, id++) {
			if (group->id >= NOT_RECORDED)
				append_register(out, group->id == NOT_RECORDED ? NULL : word,
						group->size);
			else if (registers.known[id] >= group->offset + group->size)
				append_register(out, registers.bytes[id] + group->offset,
						group->size);
			else
				append_register(out, NULL, group->size);
		}
	}
}

static void append_escaped(GString *out, const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	for (char *at = valid; *at; at++)
		*at = g_ascii_iscntrl(*at) ? '?' : *at;
	g_autofree char *escaped = g_markup_escape_text(valid, -1);

	g_string_append(out, escaped);
}

void describe_threads(struct target *target, GString *out)
{
	g_string_append(out, "<threads>");
	for (size_t i = 0; i < target->scene->tasks->len; i++) {
		const struct nrm_task *task = target->scene->tasks->pdata[i];
		struct nrm_moment moment;

		if (!nrm_moment_beside(target->scene->inspector, target->now, task, &moment))
			continue;
		g_string_append_printf(out, "<thread id=\"%x\" name=\"", task->tid);
		append_escaped(out, task->thread_name);
		g_string_append(out, "\"/>");
	}
	g_string_append(out, "</threads>");
}

static const char *file_of(const struct loaded_module *module)
{
	return module->binary->image->path;
}

/* gdb wants the address of each one's link map only to tell them apart. */
void describe_libraries(struct target *target, GString *out)
{
	g_autoptr(GArray) modules = scene_modules(target->scene, target->now);
	GElf_Phdr dynamic;

	g_string_append(out, "<library-list-svr4 version=\"1.0\">");
	for (size_t i = 1; i < modules->len; i++) {
		const struct loaded_module *module =
			&g_array_index(modules, struct loaded_module, i);

		if (!loaded_module_segment(module, PT_DYNAMIC, &dynamic))
			continue;
		g_string_append(out, "<library name=\"");
		append_escaped(out, file_of(module));
		g_string_append_printf(out,
				       "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64
				       "\" l_ld=\"0x%" PRIx64 "\" lmid=\"0x0\"/>",
				       module->origin, module->bias,
				       module->bias + dynamic.p_vaddr);
	}
	g_string_append(out, "</library-list-svr4>");
}

void describe_program(struct target *target, GString *out)
{
	g_autoptr(GArray) modules = scene_modules(target->scene, target->scene->last);

	if (modules->len)
		g_string_append(out, file_of(&g_array_index(modules, struct loaded_module, 0)));
}

static void append_pair(GString *out, uint64_t type, uint64_t value)
{
	char pair[2 * sizeof(value)];

	nrm_store64(pair, type);
	nrm_store64(pair + sizeof(value), value);
	g_string_append_len(out, pair, sizeof(pair));
}

/* From these gdb learns where the program and the dynamic loader lie. */
void describe_auxv(struct target *target, GString *out)
{
	g_autoptr(GArray) modules = scene_modules(target->scene, target->scene->last);

	for (size_t i = 0; i < modules->len; i++) {
		const struct loaded_module *module =
			&g_array_index(modules, struct loaded_module, i);
		const GElf_Ehdr *header = &module->binary->image->header;
		g_autofree char *name = g_path_get_basename(module->module->path);

		if (!i) {
			append_pair(out, AT_PHDR, module->origin + header->e_phoff);
			append_pair(out, AT_PHENT, header->e_phentsize);
			append_pair(out, AT_PHNUM, header->e_phnum);
			append_pair(out, AT_ENTRY, module->bias + header->e_entry);
		} else if (g_str_has_prefix(name, "ld-")) {
			append_pair(out, AT_BASE, module->origin);
		}
	}
	append_pair(out, AT_NULL, 0);
}
