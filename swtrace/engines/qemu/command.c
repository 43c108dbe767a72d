/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/qemu/command.h"

#include <errno.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/emulator/parts.h"
#include "swtrace/engines/emulator/records.h"
#include "swtrace/system/launch.h"

/* The newest processors, so that any program runs. We cannot decode SME. */
static const char *const default_models[] = {
	[NRM_ARCH_PPC64LE] = "power10",
	[NRM_ARCH_PPC64] = "power10",
	[NRM_ARCH_AARCH64] = "max,sme=off,pauth-impdef=on",
};

static struct nrm_error *find_parts(uint32_t arch, GString *plugin, char **emulator)
{
	g_autofree char *name = g_strconcat("qemu-", nrm_arch_name(arch), NULL);
	const struct qemu_request request = {
		.emulator = name,
		.package = "qemu-user",
		.plugin = "qemu-plugin.so",
		.arch = arch,
		.trial = (const char *const[]){ "/dev/null", NULL },
		.without_plugins = "use --engine vm --user-only, or build QEMU without --static",
	};

	if (arch >= G_N_ELEMENTS(default_models) || !default_models[arch])
		return nrm_error_coded(ENOTSUP,
				       "it runs ppc64le, ppc64 and aarch64 programs, not %s "
				       "ones; leave out --engine",
				       nrm_arch_name(arch));
	return qemu_find_parts(&request, emulator, plugin);
}

struct nrm_error *qemu_probe(const struct trace_options *options)
{
	g_autoptr(GString) plugin = g_string_new("");
	g_autofree char *emulator = NULL;

	return find_parts(options->arch, plugin, &emulator);
}

/* To follow an exec, the plugin makes a new command line from this one: see enum command_word. */
struct nrm_error *qemu_wrap_command(const struct trace_options *options, const char *directory,
				    char *const *argv, char ***ret)
{
	g_autofree char *shared = g_build_filename(directory, QEMU_SHARED_NAME, NULL);
	g_autofree char *name = g_path_get_basename(argv[0]);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autoptr(GString) plugin = g_string_new("");
	const char *model = g_getenv("QEMU_CPU"), *root = options->sysroot;
	g_autofree char *absolute_root = NULL;
	g_autofree char *cross_root = NULL;
	g_autofree char *emulator = NULL;
	g_autofree char *program = NULL;

	NRM_TRY(find_parts(options->arch, plugin, &emulator));
	NRM_TRY(launch_find(argv[0], &program));
	cross_root = g_build_filename("/usr", nrm_arch_find(options->arch)->triplet, NULL);
	root = root ? root : g_getenv("QEMU_LD_PREFIX");
	absolute_root = g_canonicalize_filename(root ? root : cross_root, NULL);
	qemu_append_option(plugin, "shared", shared);
	qemu_append_option(plugin, "name", name);
	g_strv_builder_add_many(words, emulator, "-plugin", plugin->str, "-cpu",
				model ? model : default_models[options->arch], "-L", absolute_root,
				"-0", argv[0], "--", program, NULL);
	g_strv_builder_addv(words, (const char **)argv + 1);
	*ret = g_strv_builder_end(words);
	return NULL;
}
