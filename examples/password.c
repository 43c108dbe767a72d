// SPDX-License-Identifier: MIT
/*
 * A comparison whose path gives away how much of a guess is right:
 *
 *	cc -O1 -g examples/password.c -o password
 *	swtrace run --function verify -o a.nrm2 -- ./password sesame
 *	swtrace run --function verify -o b.nrm2 -- ./password secret
 *	post -r a.nrm2 -diff b.nrm2
 */
#include <stdio.h>

static const char password[] = "sesame";

static __attribute__((noinline)) int verify(const char *guess)
{
	for (size_t i = 0; i < sizeof(password); i++)
		if (guess[i] != password[i])
			return 0;
	return 1;
}

int main(int argc, char **argv)
{
	puts(argc == 2 && verify(argv[1]) ? "right" : "wrong");
	return 0;
}
