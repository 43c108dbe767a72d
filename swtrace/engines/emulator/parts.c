/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/emulator/parts.h"

#include <errno.h>
#include <string.h>

#include "swtrace/engines/emulator/records.h"

/*
 * A plugin must name one version of QEMU's interface before it can ask which there is. These suit
 * QEMU up to 8.2, from 9.0, and from 11.1.
 */
static const char *const interfaces[] = { "1", "2", "7" };

char *qemu_own_file(const char *name)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self ? self : "/");
	g_autofree char *relative = g_strconcat("../lib/pitrace/", name, NULL);

	return g_canonicalize_filename(relative, folder);
}

void qemu_append_option(GString *list, const char *name, const char *value)
{
	g_autoptr(GString) escaped = g_string_new(value);

	g_string_replace(escaped, ",", ",,", 0);
	g_string_append_printf(list, "%s%s=%s", list->len ? "," : "", name, escaped->str);
}

/* Without the collector's memory a plugin only says whether it fits, and ends the emulator. */
static struct nrm_error *try_plugin(const struct qemu_request *request, const char *emulator,
				    const char *plugin, char **complaint)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_autoptr(GError) failure = NULL;
	g_auto(GStrv) words = NULL;

	g_strv_builder_add_many(builder, emulator, "-plugin", plugin, NULL);
	g_strv_builder_addv(builder, (const char **)request->trial);
	words = g_strv_builder_end(builder);
	if (!g_spawn_sync(NULL, words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
			  complaint, NULL, &failure))
		return nrm_error_new("%s; install the package %s again", failure->message,
				     request->package);
	return NULL;
}

static struct nrm_error *find_interface(const struct qemu_request *request, const char *emulator,
					GString *plugin)
{
	g_autofree char *complaint = NULL;
	size_t length = plugin->len;

	for (size_t i = 0; i < G_N_ELEMENTS(interfaces); i++) {
		qemu_append_option(g_string_truncate(plugin, length), "interface", interfaces[i]);
		g_free(g_steal_pointer(&complaint));
		NRM_TRY(try_plugin(request, emulator, plugin->str, &complaint));
		if (strstr(complaint, QEMU_PROBE_PASSED))
			return NULL;
		if (!strstr(complaint, "API version"))
			break;
	}
	complaint[strcspn(complaint, "\n")] = '\0';
	if (strstr(complaint, "unknown option") || strstr(complaint, "invalid option"))
		return nrm_error_coded(ENOTSUP, "%s was built without plugins; %s", emulator,
				       request->without_plugins);
	return nrm_error_coded(ENOTSUP, "%s cannot load the plugin: %s; use QEMU 7.2 to 11.1",
			       emulator, complaint);
}

struct nrm_error *qemu_find_parts(const struct qemu_request *request, char **emulator,
				  GString *plugin)
{
	/* An engine is probed several times before it runs, and each trial takes a while. */
	static char *fitting_emulator, *fitting_plugin;
	g_autofree char *path = qemu_own_file(request->plugin);

	if (access(path, R_OK))
		return nrm_error_remedy(
			nrm_error_os(errno, "cannot read the plugin %s", path),
			"build pitrace on an x86-64 machine, and install lib/ beside bin/");
	*emulator = g_find_program_in_path(request->emulator);
	if (!*emulator)
		return nrm_error_coded(ENOENT, "%s is not on PATH; install the package %s",
				       request->emulator, request->package);
	if (!g_strcmp0(*emulator, fitting_emulator)) {
		g_string_assign(plugin, fitting_plugin);
		return NULL;
	}
	qemu_append_option(plugin, "file", path);
	qemu_append_option(plugin, "arch", nrm_arch_name(request->arch));
	NRM_TRY(find_interface(request, *emulator, plugin));
	g_free(fitting_emulator);
	g_free(fitting_plugin);
	fitting_emulator = g_strdup(*emulator);
	fitting_plugin = g_strdup(plugin->str);
	return NULL;
}
