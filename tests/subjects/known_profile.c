// SPDX-License-Identifier: MIT
/* Writes to standard output a profile whose every weight is known: see test_profile_reports.py. */
#include "libnrm/writer.h"

#define MILLISECOND 1000000ULL
#define START (1000 * MILLISECOND)

static struct nrm_writer *writer;

static uint32_t define_code(const char *path, uint32_t kind, const char *const *names)
{
	uint32_t module =
		nrm_define_module(writer, &(struct nrm_module){ .kind = kind, .path = path });

	for (uint64_t i = 0; names[i]; i++)
		nrm_define_symbol(writer, &(struct nrm_symbol){ 0, module, 0x100 * (i + 1), 0x100,
								names[i] });
	return nrm_define_mapping(writer, &(struct nrm_mapping){ .module = module, .end = 0x1000 });
}

static uint32_t frame(uint32_t caller, uint32_t mapping, uint64_t address)
{
	return nrm_define_frame(writer, &(struct nrm_frame){ 0, caller, mapping, 0, address });
}

static void add(struct nrm_stream *stream, uint64_t *time, unsigned int count,
		struct nrm_event sample)
{
	sample.kind = NRM_EVENT_SAMPLE;
	while (count--) {
		sample.time = *time += sample.sample.weight;
		nrm_stream_event(stream, &sample);
	}
}

#define SAMPLE(...) ((struct nrm_event){ .sample = { __VA_ARGS__ } })

int main(void)
{
	const struct nrm_info info = {
		.arch = NRM_ARCH_X86_64,
		.capabilities = NRM_CAP_SAMPLES | NRM_CAP_WAITS,
		.cpus = 2,
		.start_time = START,
	};
	uint64_t first_time = START, second_time = START;

	if (nrm_writer_open(1, &info, NULL, &writer))
		return 1;
	uint32_t app = define_code(
		"/opt/my app", NRM_MODULE_FILE,
		(const char *[]){ "main", "work", "_Zlt1AS_", "a;b\n\"</script>\xff", NULL });
	uint32_t libc = define_code("/lib/libc.so.6", NRM_MODULE_FILE,
				    (const char *[]){ "memcpy", "read", NULL });
	uint32_t kernel =
		define_code("[kernel]", NRM_MODULE_KERNEL, (const char *[]){ "copy", NULL });
	uint32_t in_main = frame(0, app, 0x110), in_work = frame(in_main, app, 0x210);
	uint32_t in_read = frame(in_main, libc, 0x204);
	struct nrm_stream *first = nrm_stream_open(writer, 1234, 1234);
	struct nrm_stream *second = nrm_stream_open(writer, 2000, 2001);

	nrm_stream_name(first, "demo", "demo");
	nrm_stream_name(second, "other", "worker");
	add(first, &first_time, 50, SAMPLE(in_work, MILLISECOND));
	add(first, &first_time, 20, SAMPLE(frame(in_work, libc, 0x108), MILLISECOND));
	add(first, &first_time, 10, SAMPLE(frame(in_work, app, 0x220), MILLISECOND));
	add(first, &first_time, 5, SAMPLE(frame(in_read, kernel, 0x100), MILLISECOND));
	add(first, &first_time, 1, SAMPLE(in_read, 15 * MILLISECOND, NRM_SAMPLE_IO));
	nrm_stream_event(
		first,
		&(struct nrm_event){ .kind = NRM_EVENT_MARK, .time = first_time, .text = "done" });
	add(second, &second_time, 90, SAMPLE(frame(in_main, app, 0x300), MILLISECOND, .cpu = 1));
	add(second, &second_time, 10,
	    SAMPLE(frame(0, app, 0x400), MILLISECOND, .stack_end = NRM_STACK_CUT_COPY, .cpu = 1));
	return nrm_writer_finish(writer) != NULL;
}
