// SPDX-License-Identifier: MIT
/* Instructions whose addresses depend on masks, vectors or processor state. */
#include "hard.h"

int table[64];
int indexes[16] = { 3, 1, 4, 15, 9, 2, 6, 5, 35, 8, 97, 7, 32, 38, 46, -1 };
int lanes[8] = { -1, 0, -1, 0, 0, -1, 0, -1 };
char state[16384] __attribute__((aligned(64)));

ASSEMBLY(gather_256,
	 "vmovdqu (%rsi), %ymm1; vmovdqu (%rdx), %ymm2; vpxor %ymm0, %ymm0, %ymm0;"
	 "vpgatherdd %ymm2, (%rdi, %ymm1, 4), %ymm0; vmovd %xmm0, %eax; vzeroupper; ret");
ASSEMBLY(masked_256, "vmovdqu (%rdx), %ymm2; vpmaskmovd %ymm2, %ymm2, (%rdi); vzeroupper; ret");
#define GATHER_BY(indexes)                                                            \
	"vmovdqu32 (%rsi), " indexes "; kmovw %edx, %k1; vpxord %zmm0, %zmm0, %zmm0;" \
	"vpgatherdd 4(%rdi, " indexes ", 4), %zmm0{%k1}; vmovd %xmm0, %eax; vzeroupper; ret"
ASSEMBLY(gather_512, GATHER_BY("%zmm2"));
ASSEMBLY(gather_high, GATHER_BY("%zmm17"));
ASSEMBLY(scatter_512, "vmovdqu32 (%rsi), %zmm1; kmovw %edx, %k2;"
		      "vpscatterdd %zmm1, 4(%rdi, %zmm1, 4){%k2}; vzeroupper; ret");
ASSEMBLY(masked_512, "kmovq %rdx, %k3; vmovdqu8 64(%rdi), %zmm0{%k3}{z}; vzeroupper; ret");
ASSEMBLY(save_state, "mov $7, %eax; xor %edx, %edx; xsavec (%rdi); xrstor (%rdi); ret");

static void fill(void)
{
	for (int i = 0; i < 64; i++)
		table[i] = 100 + i;
}

static void avx2(void)
{
	fill();
	printf("%ld\n", gather_256((long)table, (long)indexes, (long)lanes));
	masked_256((long)table, 0, (long)lanes);
	printf("%d %d\n", table[0], table[1]);
}

static void avx512(void)
{
	fill();
	printf("%ld\n", gather_512((long)table, (long)indexes, 0x8109));
	scatter_512((long)table, (long)indexes, 0x0006);
	masked_512((long)table, 0, 0xff0);
	masked_512(0, 0, 0);
	printf("%d %d\n", table[2], table[5]);
}

static void high(void)
{
	fill();
	printf("%ld\n", gather_high((long)table, (long)indexes, 0x8109));
}

static void xsavec(void)
{
	printf("%ld\n", save_state((long)state, 0, 0));
}

MODES({ "avx2", avx2 }, { "avx512", avx512 }, { "high", high }, { "xsavec", xsavec })
