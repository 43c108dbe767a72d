// SPDX-License-Identifier: MIT
/* crash ROUNDS: works, then dies in the first instruction of a function. Build it with -O2. */
#include <stdlib.h>

struct item {
	long value;
	struct item *next;
};

static struct item last = { 2, NULL }, first = { 1, &last };
static volatile long sink;

__attribute__((noipa)) long value_of(const struct item *item)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the crash is the subject. */
	return item->value; /* crashes */
}

__attribute__((noipa)) void unlink_next(struct item *item)
{
	item->next = NULL; /* spoils */
}

__attribute__((noipa)) long sum(const struct item *item)
{
	return value_of(item->next) + item->value;
}

int main(int argc, char **argv)
{
	for (long rounds = atol(argv[argc - 1]); rounds; rounds--)
		sink += sum(&first);
	unlink_next(&first);
	sink += sum(&first);
	return 0;
}
