// SPDX-License-Identifier: MIT
#include <errno.h>
#include <math.h>
#include <sodium.h>

#include "perfometer/wire/cipher.h"
#include "perfometer/wire/socket.h"
#include "perfometer/server/alarm.h"
#include "perfometer/server/history.h"
#include "perfometer/agent/event_counter.h"
#include "tests/unit/unit.h"

static const struct {
	const char *text, *fault;
} messages[] = {
	{ "{\"type\":\"pause\"}", NULL },
	{ "{\"type\":\"ack\",\"count\":3,\"added later\":[]}", NULL },
	{ "{\"type\":\"sample\",\"seq\":1,\"t\":0.5,\"span\":1,\"paused\":false,\"values\":{\"a\":-1}}",
	  NULL },
	{ "{\"type\":\"sample\",\"seq\":1,\"t\":0.5,\"span\":1,\"paused\":false,\"values\":{\"a\":\"1\"}}",
	  "\"values\"" },
	{ "{\"type\":\"mark\",\"seq\":1,\"t\":0,\"color\":16777216,\"label\":\"\",\"skipped\":0}",
	  "\"color\"" },
	{ "{\"type\":\"gap\",\"seq\":1,\"t\":-1,\"count\":1}", "\"t\"" },
	{ "{\"type\":\"ack\",\"count\":1.5}", "\"count\"" },
	{ "{\"type\":\"ack\"}", "\"count\"" },
	{ "{\"type\":\"alarms\",\"alarms\":[7]}", "\"alarms\"" },
	{ "{\"type\":\"capture\",\"kind\":\"../x\",\"seconds\":1,\"instructions\":1}", "\"kind\"" },
	{ "{\"type\":\"file\",\"kind\":\"trace\",\"size\":1073741825}", "\"size\"" },
	{ "{\"type\":\"select\",\"metric\":\"\xff\",\"on\":true}", "not JSON" },
	{ "{\"type\":\"select\",\"metric\":\"a\\u0000b\",\"on\":true}", "not JSON" },
	{ "{\"type\":\"dance\"}", "no known type" },
	{ "[]", "no known type" },
	{ "{\"type\":\"pause\"", "not JSON" },
};

START_TEST(messages_are_checked)
{
	g_autoptr(json_t) message = NULL;
	enum wire_type type;
	struct nrm_error *error =
		wire_message_parse(messages[_i].text, strlen(messages[_i].text), &type, &message);

	if (messages[_i].fault)
		assert_fails_with(error, messages[_i].fault);
	else
		assert_ok(error);
}
END_TEST

START_TEST(text_is_cut_between_characters)
{
	g_autoptr(json_t) cut = wire_string("aéé", 4);
	g_autoptr(json_t) mended = wire_string("a\xff", 9);

	ck_assert_str_eq(json_string_value(cut), "aé");
	ck_assert_str_eq(json_string_value(mended), "a\uFFFD");
}
END_TEST

struct end {
	struct wire_cipher cipher;
	GByteArray *sent;
};

/* Gives `to` all that `from` has sent, a byte at a time. Messages are appended to `heard`. */
static struct nrm_error *carry(struct end *from, struct end *to, GString *heard)
{
	for (size_t size = 0; size <= from->sent->len; size++) {
		struct wire_frame frame;

		NRM_TRY(wire_cipher_read(&to->cipher, from->sent->data, size, to->sent, &frame));
		if (!frame.consumed)
			continue;
		if (frame.size)
			g_string_append_len(heard, frame.text, frame.size);
		g_byte_array_remove_range(from->sent, 0, frame.consumed);
		size = 0;
	}
	return NULL;
}

static const struct wire_key key = { { 1 } }, other_key = { { 2 } };
static struct end dialer, listener;
static GString *heard;

static struct nrm_error *shake_hands(const struct wire_key *listener_key)
{
	ck_assert_int_ge(sodium_init(), 0);
	heard = g_string_new(NULL);
	dialer.sent = g_byte_array_new();
	listener.sent = g_byte_array_new();
	wire_cipher_start(&dialer.cipher, &key, true, dialer.sent);
	wire_cipher_start(&listener.cipher, listener_key, false, listener.sent);
	NRM_TRY(carry(&dialer, &listener, heard));
	NRM_TRY(carry(&listener, &dialer, heard));
	return carry(&dialer, &listener, heard);
}

START_TEST(a_frame_is_secret_and_counts_once)
{
	g_autoptr(GByteArray) copy = g_byte_array_new();

	assert_ok(shake_hands(&key));
	wire_cipher_write(&dialer.cipher, "a secret", 8, dialer.sent);
	ck_assert_ptr_null(memmem(dialer.sent->data, dialer.sent->len, "secret", 6));
	g_byte_array_append(copy, dialer.sent->data, dialer.sent->len);
	assert_ok(carry(&dialer, &listener, heard));
	ck_assert_str_eq(heard->str, "a secret");
	g_byte_array_append(dialer.sent, copy->data, copy->len);
	assert_fails_with(carry(&dialer, &listener, heard), "changed on its way");
}
END_TEST

START_TEST(a_frame_is_no_good_to_its_sender)
{
	assert_ok(shake_hands(&key));
	wire_cipher_write(&dialer.cipher, "echo", 4, dialer.sent);
	assert_fails_with(carry(&dialer, &dialer, heard), "changed on its way");
}
END_TEST

START_TEST(another_key_is_refused)
{
	assert_fails_with(shake_hands(&other_key), "different key");
}
END_TEST

#define HALF_KEY "0123456789abcdef0123456789ABCDEF"
static const struct {
	const char *text;
	bool valid;
} keys[] = {
	{ HALF_KEY HALF_KEY, true },
	{ "\n " HALF_KEY "\r\n" HALF_KEY " \r\n\r\n", true },
	{ HALF_KEY, false },
	{ HALF_KEY HALF_KEY "00", false },
	{ HALF_KEY HALF_KEY " x", false },
	{ "", false },
};

START_TEST(keys_are_read_as_saved)
{
	struct wire_key parsed;

	ck_assert_int_eq(wire_key_parse(keys[_i].text, strlen(keys[_i].text), &parsed),
			 keys[_i].valid);
}
END_TEST

static const struct {
	const char *text, *result;
} addresses[] = {
	{ "80", "127.0.0.1:80" },
	{ " node1:80\r\n", "node1:80" },
	{ "node1   80", "node1:80" },
	{ "node1 : 80", "node1:80" },
	{ "[::1]:80", "[::1]:80" },
	{ "::1 80", "[::1]:80" },
	{ "node1", NULL },
	{ "node1:65536", NULL },
	{ ":80", NULL },
	{ "http://node1:80", NULL },
	{ "", NULL },
};

START_TEST(addresses_are_read_as_typed)
{
	struct wire_address address;
	struct nrm_error *error = wire_address_parse("it", addresses[_i].text, &address);
	g_autofree char *text = error ? NULL : wire_address_text(&address);

	ck_assert_pstr_eq(text, addresses[_i].result);
	nrm_error_free(error);
}
END_TEST

static const struct {
	const char *text, *metric;
	bool above;
	double threshold;
	const char *action; /* Or the fault, when there is no metric. */
} alarms[] = {
	{ "cpu>80", "cpu", true, 80, "pause" },
	{ " cpu < 12.5 % : trace ", "cpu", false, 12.5, "trace" },
	{ "memory>2 GB:note", "memory", true, 2e9, "note" },
	{ "read>1MiB/s:profile", "read", true, 1048576, "profile" },
	{ "app.a<b:c>-1.5k", "app.a<b:c", true, -1500, "pause" },
	{ "cpu", .action = "no > or <" },
	{ ">1", .action = "name is empty" },
	{ "cpu>", .action = "not a threshold" },
	{ "cpu>nan", .action = "not a threshold" },
	{ "cpu>1,5", .action = "not a threshold" },
	{ "cpu>1:kill", .action = "choose pause" },
};

START_TEST(alarms_are_read_as_typed)
{
	g_autoptr(json_t) alarm = NULL;
	struct nrm_error *error = alarm_parse(alarms[_i].text, &alarm);

	if (!alarms[_i].metric) {
		assert_fails_with(error, alarms[_i].action);
		return;
	}
	assert_ok(error);
	ck_assert_str_eq(wire_text(alarm, "metric"), alarms[_i].metric);
	ck_assert_int_eq(wire_flag(alarm, "above"), alarms[_i].above);
	ck_assert_double_eq(wire_number(alarm, "threshold"), alarms[_i].threshold);
	ck_assert_str_eq(wire_text(alarm, "action"), alarms[_i].action);
}
END_TEST

static double column(const json_t *rows, size_t row, size_t index)
{
	return json_number_value(json_array_get(json_array_get(rows, row), index));
}

START_TEST(many_short_samples_do_not_outweigh_a_long_one)
{
	struct history *history = history_new();
	g_autoptr(json_t) values = NULL;

	for (int i = 1; i <= 100; i++)
		history_add_value(history, "m", i * 0.001, 0.001, 1000);
	history_add_value(history, "m", 1, 0.9, 0);
	values = history_values(history, "m", &(struct graph_window){ 0, 2, 1 });
	ck_assert_int_eq(json_array_size(values), 1);
	ck_assert_double_eq_tol(column(values, 0, 2), 100, 0.01);
	history_free(history);
}
END_TEST

START_TEST(a_mean_stays_within_its_phase)
{
	struct history *history = history_new();
	g_autoptr(json_t) values = NULL;

	history_add_mark(history, 2.9, 0, "second");
	for (int i = 1; i <= 8; i++)
		history_add_value(history, "m", i, 1, i <= 3 ? 10 : 20);
	values = history_values(history, "m", &(struct graph_window){ 0, 100, 1 });
	ck_assert_int_eq(json_array_size(values), 2);
	ck_assert_double_eq(column(values, 0, 2), 10);
	ck_assert_double_eq(column(values, 1, 2), 20);
	history_free(history);
}
END_TEST

static json_t *totals_of(const struct history *history, double to)
{
	unsigned int more;

	return history_phase_totals(history, "m", &(struct graph_window){ 0, to, 10 }, &more);
}

/* There are far more phases than the graph has points, and than the history keeps unmerged. */
START_TEST(phases_have_their_own_means_in_a_crowded_graph)
{
	struct history *history = history_new();
	g_autoptr(json_t) totals = NULL;
	const int rounds = 200000;

	for (int i = 0; i < rounds; i++) {
		history_add_mark(history, i * 0.05, 1, "slow");
		history_add_value(history, "m", i * 0.05 + 0.04, 0.04, 1000);
		history_add_mark(history, i * 0.05 + 0.04, 2, "fast");
		history_add_value(history, "m", i * 0.05 + 0.05, 0.01, 9000);
	}
	totals = totals_of(history, rounds * 0.05);
	ck_assert_double_eq_tol(column(totals, 0, 4) / column(totals, 0, 3), 1000, 0.01);
	ck_assert_double_eq_tol(column(totals, 1, 4) / column(totals, 1, 3), 9000, 0.01);
	history_free(history);
}
END_TEST

START_TEST(pauses_gaps_and_lost_marks_are_in_no_phase)
{
	struct history *history = history_new();
	g_autoptr(json_t) totals = NULL;

	history_add_mark(history, 1, 1, "known");
	history_add_value(history, "m", 3, 2, 10);
	history_add_value(history, "m", 4, 1, 0);
	history_add_value(history, HISTORY_PAUSED, 4, 1, 1);
	history_lose_samples(history, 0, 7);
	history_add_value(history, "m", 8, 1, 10);
	history_add_value(history, "m", 9, 1, 500);
	history_lose_marks(history, 9);
	totals = totals_of(history, 9);
	ck_assert_double_eq(column(totals, 0, 2), 3);
	ck_assert_double_eq(column(totals, 0, 4), 30);
	ck_assert_double_eq(column(totals, 1, 4), 500);
	history_free(history);
}
END_TEST

START_TEST(an_instant_is_no_spike)
{
	struct history *history = history_new();
	g_autoptr(json_t) values = NULL;

	history_add_mark(history, 1, 1, "instant");
	history_add_value(history, "m", 1 + 1e-7, 1e-7, 1e9);
	history_add_mark(history, 1 + 1e-7, 2, "long");
	history_add_value(history, "m", 2, 1 - 1e-7, 0);
	values = history_values(history, "m", &(struct graph_window){ 0, 2, 500 });
	ck_assert_double_eq_tol(column(values, 0, 2), 100, 0.01);
	history_free(history);
}
END_TEST

START_TEST(a_long_run_keeps_its_area_in_bounded_memory)
{
	enum {
		SAMPLES = 1000000
	};
	struct history *history = history_new();
	g_autoptr(json_t) values = NULL;
	double area = 0;

	for (int i = 1; i <= SAMPLES; i++)
		history_add_value(history, "m", i, 1, i % 10 ? 0 : 10);
	values = history_values(history, "m", &(struct graph_window){ 0, SAMPLES, 2 * SAMPLES });
	ck_assert_int_le(json_array_size(values), 1 << 18);
	for (size_t i = 0; i < json_array_size(values); i++)
		area += (column(values, i, 1) - column(values, i, 0)) * column(values, i, 2);
	ck_assert_double_eq_tol(area, SAMPLES, 1);
	history_free(history);
}
END_TEST

START_TEST(a_shared_counter_is_scaled_and_an_unscheduled_one_unknown)
{
	ck_assert_double_eq(event_readings_scale(&(struct event_reading){ 50, 1000, 250 }, 1), 200);
	ck_assert_double_nan(event_readings_scale(&(struct event_reading){ 0, 1000, 0 }, 1));
	ck_assert_double_eq(event_readings_scale(&(struct event_reading){ 0 }, 1), 0);
}
END_TEST

START_TEST(time_on_another_kind_of_core_is_not_scaled_for)
{
	const struct event_reading whole[] = { { 90, 1000, 250 }, { 10, 1000, 750 } };
	const struct event_reading shared[] = { { 90, 1000, 250 }, { 10, 1000, 250 } };

	ck_assert_double_eq(event_readings_scale(whole, 2), 100);
	ck_assert_double_eq(event_readings_scale(shared, 2), 200);
}
END_TEST

void add_tests(TCase *tests)
{
	add_table_test(tests, messages_are_checked, messages);
	add_table_test(tests, keys_are_read_as_saved, keys);
	add_table_test(tests, addresses_are_read_as_typed, addresses);
	add_table_test(tests, alarms_are_read_as_typed, alarms);
	tcase_add_test(tests, text_is_cut_between_characters);
	tcase_add_test(tests, a_frame_is_secret_and_counts_once);
	tcase_add_test(tests, a_frame_is_no_good_to_its_sender);
	tcase_add_test(tests, another_key_is_refused);
	tcase_add_test(tests, many_short_samples_do_not_outweigh_a_long_one);
	tcase_add_test(tests, a_mean_stays_within_its_phase);
	tcase_add_test(tests, phases_have_their_own_means_in_a_crowded_graph);
	tcase_add_test(tests, pauses_gaps_and_lost_marks_are_in_no_phase);
	tcase_add_test(tests, an_instant_is_no_spike);
	tcase_add_test(tests, time_on_another_kind_of_core_is_not_scaled_for);
	tcase_add_test(tests, a_long_run_keeps_its_area_in_bounded_memory);
	tcase_add_test(tests, a_shared_counter_is_scaled_and_an_unscheduled_one_unknown);
}
