/* SPDX-License-Identifier: MIT */
/* Two loops alike, the second three times as long. */
#define ROUNDS 300000

static volatile long sum;

__attribute__((noinline)) static void early(void)
{
	for (long i = 0; i < ROUNDS; i++)
		sum += i;
}

__attribute__((noinline)) static void late(void)
{
	for (long i = 0; i < 3L * ROUNDS; i++)
		sum -= i;
}

int main(void)
{
	early();
	late();
	return 0;
}
