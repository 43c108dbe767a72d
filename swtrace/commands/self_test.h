/* SPDX-License-Identifier: MIT */
/* Traces a known program, to find out whether the engines are exact on this machine. */
#ifndef SWTRACE_COMMANDS_SELF_TEST_H
#define SWTRACE_COMMANDS_SELF_TEST_H

#include <nrm.h>

struct self_test;

NRM_MUST_CHECK struct nrm_error *self_test_new(struct self_test **ret);
void self_test_free(struct self_test *test);
/*
 * Says what is wrong with the engine's trace. The first right one is what the later ones must
 * equal. On success, free *summary_ret with g_free().
 */
NRM_MUST_CHECK struct nrm_error *self_test_run(struct self_test *test, const char *engine,
					       bool with_kernel, char **summary_ret);

#endif
