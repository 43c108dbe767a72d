// SPDX-License-Identifier: MIT
#include "swtrace/collector/message.h"
#include "tests/unit/unit.h"

static const struct {
	const char *name;
	uint32_t magic, pid_count;
	int32_t pid;
	size_t pids_sent, text_size, cut;
	const char *complaint; /* NULL when it is well formed. */
} requests[] = {
	{ "bare", COLLECTOR_MAGIC, 0, 0, 0, 0, 0, NULL },
	{ "largest", COLLECTOR_MAGIC, COLLECTOR_MAX_PIDS, 7, COLLECTOR_MAX_PIDS,
	  COLLECTOR_MAX_TEXT - 1, 0, NULL },
	{ "cut header", COLLECTOR_MAGIC, 0, 0, 0, 0, 1, "cut short" },
	{ "other protocol", 0x20544547, 0, 0, 0, 0, 0, "protocol" },
	{ "cut pids", COLLECTOR_MAGIC, 2, 7, 2, 0, 1, "number of pids" },
	{ "too many pids", COLLECTOR_MAGIC, COLLECTOR_MAX_PIDS + 1, 7, COLLECTOR_MAX_PIDS + 1, 0, 0,
	  "number of pids" },
	{ "count that wraps", COLLECTOR_MAGIC, 1U << 30, 7, 1, 0, 0, "number of pids" },
	{ "pid 0, which engines take for all", COLLECTOR_MAGIC, 1, 0, 1, 0, 0, "not positive" },
	{ "negative pid", COLLECTOR_MAGIC, 1, -1, 1, 0, 0, "not positive" },
	{ "long text", COLLECTOR_MAGIC, 0, 0, 0, COLLECTOR_MAX_TEXT, 0, "too long" },
	{ "zero byte in the text", COLLECTOR_MAGIC, 0, 7, 1, 1, 0, "zero byte" },
};

START_TEST(request_is_checked)
{
	const struct collector_request header = { .magic = requests[_i].magic,
						  .pid_count = requests[_i].pid_count };
	g_autoptr(GString) bytes = g_string_new_len((const char *)&header, sizeof(header));
	struct nrm_error *error;
	struct message message;

	for (size_t i = 0; i < requests[_i].pids_sent; i++)
		g_string_append_len(bytes, (const char *)&requests[_i].pid, sizeof(int32_t));
	for (size_t i = 0; i < requests[_i].text_size; i++)
		g_string_append_c(bytes, 'x');
	error = message_parse(bytes->str, bytes->len - requests[_i].cut, &message);
	ck_assert_msg(!error == !requests[_i].complaint, "%s", requests[_i].name);
	if (error) {
		assert_fails_with(error, requests[_i].complaint);
		return;
	}
	ck_assert_uint_eq(strlen(message.text), requests[_i].text_size);
	for (size_t i = 0; i < requests[_i].pid_count; i++)
		ck_assert_int_eq(message.pids[i], requests[_i].pid);
}
END_TEST

void add_tests(TCase *tests)
{
	add_table_test(tests, request_is_checked, requests);
}
