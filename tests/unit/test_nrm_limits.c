// SPDX-License-Identifier: MIT
/* What the writer does at the limits of docs/format.md. tests/e2e/test_limits.py has the reader. */
#include "tests/unit/model_trace.h"

static struct nrm_writer *open_writer(const struct model *model)
{
	struct nrm_writer *writer;

	assert_ok(nrm_writer_open(model->fd, &(struct nrm_info){ 0 }, NULL, &writer));
	return writer;
}

START_TEST(a_long_name_is_cut)
{
	g_autofree char *name = g_strnfill(NRM_MAX_TEXT + 1, 'n');
	struct model model = model_empty();
	struct nrm_writer *writer = open_writer(&model);
	struct nrm_reader *reader;

	nrm_define_module(writer, &(struct nrm_module){ .path = name, .build_id = "ab" });
	assert_ok(nrm_writer_finish(writer));
	assert_ok(nrm_reader_open(model.path, &reader));
	ck_assert_ptr_null(nrm_reader_damage(reader));
	ck_assert_uint_eq(strlen(nrm_reader_module(reader, 1)->path), NRM_MAX_TEXT);
	ck_assert_str_eq(nrm_reader_module(reader, 1)->build_id, "ab");
	nrm_reader_close(reader);
	model_free(&model);
}
END_TEST

START_TEST(recording_stops_after_the_last_thread)
{
	struct model model = model_empty();
	struct nrm_writer *writer = open_writer(&model);

	for (int32_t tid = 1; tid <= NRM_MAX_TASKS; tid++)
		nrm_stream_close(nrm_stream_open(writer, 1, tid));
	ck_assert(!nrm_writer_failed(writer));
	ck_assert_ptr_null(nrm_stream_open(writer, 1, 1));
	assert_fails_with(nrm_writer_finish(writer), "limit of 1048575 threads; record less");
	model_free(&model);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_long_name_is_cut);
	tcase_add_test(tests, recording_stops_after_the_last_thread);
}
