/* SPDX-License-Identifier: MIT */
/* The emulator's command line. */
#include <errno.h>
#include <string.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/qemu/qemu.h"
#include "swtrace/system/launch.h"

#define PLUGIN_NAME "qemu-plugin.so"

/*
 * The newest processors, so that any program runs. The emulator does not report the accesses of
 * scalable vectors, which the C library would use for memcpy.
 */
static const char *const default_models[] = {
	[NRM_ARCH_PPC64LE] = "power10",
	[NRM_ARCH_PPC64] = "power10",
	[NRM_ARCH_AARCH64] = "max,sve=off,sme=off,pauth-impdef=on",
};

static void append_option(GString *text, const char *name, const char *value)
{
	g_autoptr(GString) escaped = g_string_new(value);

	g_string_replace(escaped, ",", ",,", 0);
	g_string_append_printf(text, "%s%s=%s", text->len ? "," : "", name, escaped->str);
}

/* Finds the emulator, and starts the value of its -plugin option. */
static struct nrm_error *find_parts(uint32_t arch, GString *plugin, char **emulator)
{
	g_autofree char *name = g_strconcat("qemu-", nrm_arch_name(arch), NULL);
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self ? self : "/");
	g_autofree char *path = g_canonicalize_filename("../lib/pitrace/" PLUGIN_NAME, folder);

	if (arch >= G_N_ELEMENTS(default_models) || !default_models[arch])
		return nrm_error_coded(ENOTSUP,
				       "it runs ppc64le, ppc64 and aarch64 programs, not %s "
				       "ones; leave out --engine",
				       nrm_arch_name(arch));
	if (access(path, R_OK))
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot read the plugin %s", path),
			"build pitrace on an x86-64 machine, and install lib/ beside bin/");
	*emulator = g_find_program_in_path(name);
	if (!*emulator)
		return nrm_error_coded(ENOENT, "%s is not on PATH; install the package qemu-user",
				       name);
	append_option(plugin, "file", path);
	append_option(plugin, "arch", nrm_arch_name(arch));
	return NULL;
}

/* Without the collector's memory the plugin only says whether it fits, and ends the emulator. */
struct nrm_error *qemu_probe(const struct trace_options *options)
{
	g_autoptr(GString) plugin = g_string_new("");
	g_autofree char *emulator = NULL;
	g_autofree char *complaint = NULL;
	g_autoptr(GError) failure = NULL;

	NRM_TRY(find_parts(options->arch, plugin, &emulator));
	if (!g_spawn_sync(NULL, (char *[]){ emulator, "-plugin", plugin->str, "/dev/null", NULL },
			  NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &complaint, NULL,
			  &failure))
		return nrm_error_new("%s; install the package qemu-user again", failure->message);
	if (strstr(complaint, QEMU_PROBE_PASSED))
		return NULL;
	complaint[strcspn(complaint, "\n")] = '\0';
	return nrm_error_coded(ENOTSUP,
			       "%s cannot load the plugin: %s; use a QEMU with version 1 of the "
			       "plugin interface, such as Debian 12's qemu-user 7.2",
			       emulator, complaint);
}

struct nrm_error *qemu_wrap_command(const struct trace_options *options, const char *directory,
				    char *const *argv, char ***ret)
{
	g_autofree char *shared = g_build_filename(directory, QEMU_SHARED_NAME, NULL);
	g_autofree char *name = g_path_get_basename(argv[0]);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	g_autoptr(GString) plugin = g_string_new("");
	g_autofree char *cross_root = NULL;
	g_autofree char *emulator = NULL;
	g_autofree char *program = NULL;

	NRM_TRY(find_parts(options->arch, plugin, &emulator));
	NRM_TRY(launch_find(argv[0], &program));
	append_option(plugin, "shared", shared);
	append_option(plugin, "name", name);
	g_strv_builder_add_many(words, emulator, "-plugin", plugin->str, "-0", argv[0], NULL);
	if (!g_getenv("QEMU_CPU"))
		g_strv_builder_add_many(words, "-cpu", default_models[options->arch], NULL);
	cross_root = g_build_filename("/usr", nrm_arch_find(options->arch)->triplet, NULL);
	if (options->sysroot || !g_getenv("QEMU_LD_PREFIX"))
		g_strv_builder_add_many(words, "-L",
					options->sysroot ? options->sysroot : cross_root, NULL);
	g_strv_builder_add_many(words, "--", program, NULL);
	g_strv_builder_addv(words, (const char **)argv + 1);
	*ret = g_strv_builder_end(words);
	return NULL;
}
