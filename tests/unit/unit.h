/* SPDX-License-Identifier: MIT */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <check.h>
#include <glib.h>

#include "libnrm/error.h"

/* Each test_NAME.c defines this. */
void add_tests(TCase *tests);

#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, G_N_ELEMENTS(table))

void assert_ok(struct nrm_error *error);
/* Frees the error. */
void assert_fails_with(struct nrm_error *error, const char *words);

#endif
