// SPDX-License-Identifier: MIT
#include <stdint.h>

#include "swtrace/tracer/bpf.h"
#include "tests/unit/unit.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(verdict) BPF_STMT(BPF_RET, SECCOMP_RET_##verdict)
#define UNLESS(condition, value) BPF_JUMP(BPF_JMP | (condition), value, 0, 1)
#define NUMBER 9
#define ARGUMENT 5
#define LONGEST 8

/* Whether each allows call 9: with 5 for its first argument, and with any. */
static const struct {
	struct sock_filter program[LONGEST];
	bool with_argument, always;
} filters[] = {
	{ { RETURN(LOG) }, true, true },
	{ { RETURN(ERRNO) }, false, false },
	{ { LOAD(nr), UNLESS(BPF_JEQ, NUMBER), RETURN(TRAP), RETURN(ALLOW) }, false, false },
	{ { LOAD(nr), UNLESS(BPF_JGT, NUMBER), RETURN(KILL), RETURN(ALLOW) }, true, true },
	{ { LOAD(args), UNLESS(BPF_JSET, 2), RETURN(KILL), RETURN(ALLOW) }, true, false },
	{ { LOAD(args), UNLESS(BPF_JGE, 1), RETURN(LOG), RETURN(ALLOW) }, true, true },
	{ { LOAD(args), BPF_STMT(BPF_ST, 3), BPF_STMT(BPF_LDX | BPF_MEM, 3), LOAD(nr),
	    BPF_STMT(BPF_ALU | BPF_SUB | BPF_X, 0), UNLESS(BPF_JEQ, NUMBER - ARGUMENT),
	    RETURN(ALLOW), RETURN(KILL) },
	  true,
	  false },
	{ { BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX), RETURN(ALLOW) }, false, false },
	{ { BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0), RETURN(ALLOW) }, false, false },
};

START_TEST(filter_gives_its_verdict)
{
	const struct seccomp_data call = { .nr = NUMBER, .args = { ARGUMENT } };
	const struct sock_filter *program = filters[_i].program;

	ck_assert_int_eq(bpf_allows(program, LONGEST, &call, sizeof(call)),
			 filters[_i].with_argument);
	ck_assert_int_eq(bpf_allows(program, LONGEST, &call, offsetof(struct seccomp_data, args)),
			 filters[_i].always);
}
END_TEST

START_TEST(tangled_filter_is_given_up_on)
{
	struct sock_filter program[200] = { LOAD(args) };

	for (size_t i = 1; i < G_N_ELEMENTS(program); i++)
		program[i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, i, 0, 0);
	program[G_N_ELEMENTS(program) - 1] = (struct sock_filter)RETURN(ALLOW);
	ck_assert(!bpf_allows(program, G_N_ELEMENTS(program), &(struct seccomp_data){ 0 },
			      offsetof(struct seccomp_data, args)));
}
END_TEST

void add_tests(TCase *tests)
{
	add_table_test(tests, filter_gives_its_verdict, filters);
	tcase_add_test(tests, tangled_filter_is_given_up_on);
}
