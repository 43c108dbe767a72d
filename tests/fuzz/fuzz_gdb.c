// SPDX-License-Identifier: GPL-3.0-or-later
/* gdb's remote protocol, over the trace that $FUZZ_TRACE names. */
#include "post/debug/remote.h"
#include "tests/fuzz/fuzz.h"

static void serve(struct scene *scene, const void *data, size_t size)
{
	FILE *in = fmemopen((void *)data, size, "r"), *out = fopen("/dev/null", "we");

	if (in) {
		remote_serve(scene, scene->first, in, out);
		fclose(in);
	}
	fclose(out);
}

/* Checksums would stop nearly every change, so each line is also sent as a packet. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct replay *replay;
	static struct scene scene;
	g_autoptr(GString) packets = g_string_new("$");
	uint8_t sum = 0;

	if (!replay) {
		g_assert_null(replay_open(getenv("FUZZ_TRACE"), NULL, &replay));
		g_assert_null(scene_open(replay, NRM_ALL, &scene));
	}
	for (size_t i = 0; i < size; i++) {
		if (data[i] == '\n')
			g_string_append_printf(packets, "#%02x$", sum);
		else
			g_string_append_c(packets, (char)data[i]);
		sum = data[i] == '\n' ? 0 : sum + data[i];
	}
	serve(&scene, data, size);
	serve(&scene, packets->str, packets->len);
	return 0;
}
