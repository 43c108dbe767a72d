// SPDX-License-Identifier: MIT
#include <string.h>

#include "tests/unit/unit.h"

void assert_ok(struct nrm_error *error)
{
	ck_assert_msg(!error, "%s", error ? nrm_error_message(error) : "");
}

void assert_fails_with(struct nrm_error *error, const char *words)
{
	const char *message = error ? nrm_error_message(error) : "success";

	ck_assert_msg(error && strstr(message, words), "wanted '%s', got '%s'", words, message);
	nrm_error_free(error);
}

int main(void)
{
	Suite *suite = suite_create("unit");
	TCase *tests = tcase_create("all");
	SRunner *runner = srunner_create(suite);

	tcase_set_timeout(tests, 120);
	add_tests(tests);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_ENV);
	bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;

	srunner_free(runner);
	return passed ? 0 : 1;
}
