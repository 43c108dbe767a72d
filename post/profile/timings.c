// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/profile/timings.h"

#include <jansson.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libnrm/isa/arch.h"

/* The models for code of another architecture than this machine's. */
static const char *const foreign_cpus[] = {
	[NRM_ARCH_X86_64] = "skylake-avx512",
	[NRM_ARCH_PPC64LE] = "pwr9",
	[NRM_ARCH_PPC64] = "pwr9",
	[NRM_ARCH_AARCH64] = "neoverse-n1",
};

/* Runs an LLVM tool on text, and returns its output; NULL after a notice. */
static char *run_tool(const char *const *words, const char *input)
{
	g_autofree char *output = NULL, *complaint = NULL;
	g_autoptr(GError) failure = NULL;
	int fd = memfd_create("input", 0), status = 0;
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	g_strv_builder_addv(builder, (const char **)words);
	g_strv_builder_add(builder, path);
	g_auto(GStrv) command = g_strv_builder_end(builder);
	bool ran = dprintf(fd, "%s", input) >= 0 &&
		   g_spawn_sync(NULL, command, NULL,
				G_SPAWN_SEARCH_PATH | G_SPAWN_LEAVE_DESCRIPTORS_OPEN, NULL, NULL,
				&output, &complaint, &status, &failure);

	close(fd);
	if (ran && !status)
		return g_steal_pointer(&output);
	if (ran)
		notice("no latencies, since %s says '%.*s'; name another processor with -mcpu",
		       words[0], (int)strcspn(complaint, "\n"), complaint);
	else
		notice("no latencies, since %s cannot be run; install Debian's llvm package",
		       words[0]);
	return NULL;
}

/* LLVM reads only its own assembly, so it disassembles the bytes again. */
static char *llvm_assembly(const struct annotation *annotation, const char *triple,
			   const char *mcpu)
{
	g_autoptr(GString) bytes = g_string_new("");

	for (unsigned int i = 0; i < annotation->insns->len; i++) {
		const struct annotated_insn *insn = annotation_insn(annotation, i);

		for (unsigned int at = 0; at < insn->facts.length; at++)
			g_string_append_printf(bytes, "0x%02x ", insn->bytes[at]);
		g_string_append_c(bytes, '\n');
	}
	g_autofree char *text = run_tool(
		(const char *[]){ "llvm-mc", "--disassemble", triple, mcpu, NULL }, bytes->str);

	if (!text)
		return NULL;
	GString *assembly = g_string_new(text);

	/* It puts this prefix on a line of its own. */
	g_string_replace(assembly, "\tlock\n", "\tlock ", 0);
	return g_string_free(assembly, false);
}

static const char *default_cpu(const struct nrm_arch *arch)
{
	struct utsname machine;

	uname(&machine);
	return strcmp(machine.machine, arch->name) ? foreign_cpus[arch->id] : "native";
}

struct timings *timings_of(const struct annotation *annotation, const char *cpu)
{
	const struct nrm_arch *arch = nrm_arch_find(annotation->arch);

	if (!arch)
		return NULL;
	g_autofree char *triple = g_strdup_printf("--triple=%s", arch->triplet);
	g_autofree char *mtriple = g_strdup_printf("--mtriple=%s", arch->triplet);
	g_autofree char *mcpu = g_strdup_printf("--mcpu=%s", cpu ? cpu : default_cpu(arch));
	g_autofree char *assembly =
		llvm_assembly(annotation, triple, g_str_has_suffix(mcpu, "=native") ? NULL : mcpu);
	g_autofree char *report =
		assembly ? run_tool((const char *[]){ "llvm-mca", "--json", "--instruction-tables",
						      mtriple, mcpu, NULL },
				    assembly)
			 : NULL;
	json_auto_t *root = report ? json_loads(report, JSON_ALLOW_NUL, NULL) : NULL;
	json_t *list = NULL, *entry;
	const char *model;
	size_t i;

	if (!report)
		return NULL;
	if (json_unpack(root, "{s:[{s:{s:o}}],s:{s:s}}", "CodeRegions", "InstructionInfoView",
			"InstructionList", &list, "TargetInfo", "CPUName", &model) ||
	    json_array_size(list) != annotation->insns->len) {
		notice("no latencies for %s, since llvm-mca does not know all of its instructions",
		       annotation->name);
		return NULL;
	}
	struct timings *timings =
		g_malloc(sizeof(*timings) + json_array_size(list) * sizeof(struct timing));

	timings->cpu = g_strdup(model);
	json_array_foreach(list, i, entry)
		timings->each[i] =
			(struct timing){ json_number_value(json_object_get(entry, "Latency")),
					 json_number_value(json_object_get(entry, "RThroughput")) };
	return timings;
}

void timings_free(struct timings *timings)
{
	if (timings)
		g_free(timings->cpu);
	g_free(timings);
}
