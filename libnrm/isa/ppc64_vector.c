/* SPDX-License-Identifier: MIT */
/* POWER's VMX, VSX and matrix instructions, but for loads and stores. */
#include "libnrm/isa/ppc64_opcodes.h"

#define FORM_VX(code, any) PPC64_FORM(4, code, 0x7ff & ~(any))
#define FORM_VXA(code, second, any) \
	PPC64_FORM(4, (second) << 16 | (code), (31 & ~(any)) << 16 | 0x7ff)
#define FORM_VA(code, any) FORM_VX(code, 0x7c0 | (any))
#define FORM_XX3(code, any) PPC64_FORM(60, (code) << 3, (0xff & ~(any)) << 3)
#define FORM_XX2(code, any) PPC64_FORM(60, (code) << 2, (0x1ff & ~(any)) << 2)
#define FORM_XX2A(code, second, any) \
	PPC64_FORM(60, (second) << 16 | (code) << 2, (31 & ~(any)) << 16 | 0x7fc)

const struct ppc64_opcode ppc64_vector_opcodes[] = {
	{ FORM_VA(44, 0), "Vvv-", PLAIN(VECTOR) }, /* vsldoi */
	{ FORM_VA(22, 0), "Vvv-", PLAIN(VECTOR) }, /* vsldbi, vsrdbi */
	{ FORM_VA(24, 7), "Vvvr", PLAIN(VECTOR) }, /* vextdubvlx and its kin */
	{ FORM_VA(20, 1), "V---", PLAIN(VECTOR) }, /* mtvsrbmi */
	{ FORM_VA(32, 31), "Vvvv", PLAIN(VECTOR) }, /* vperm, vsel, vmaddfp and their kin */
	{ FORM_VA(23, 0), "Vvvv", PLAIN(VECTOR) }, /* vmsumcud */
	{ FORM_VX(257, 64), "Cvv-", PLAIN(VECTOR) }, /* vcmpuq, vcmpsq */
	{ FORM_VX(1, 0x200), "Vv--", PLAIN(VECTOR) }, /* vmul10cuq, vmul10uq */
	{ FORM_VX(65, 0x200), "Vvv-", PLAIN(VECTOR) }, /* vmul10ecuq, vmul10euq */
	{ FORM_VX(1409, 0x200), "V-v-7", PLAIN(VECTOR) }, /* decimal conversions */
	{ FORM_VA(1, 0), "Vvv-7", PLAIN(VECTOR) }, /* bcdadd. and its kin */
	{ FORM_VXA(1538, 0, 1), "R-v-", PLAIN(VECTOR) }, /* vclzlsbb, vctzlsbb */
	{ FORM_VX(1538, 0), "V-v-", PLAIN(VECTOR) }, /* vneg, vprtyb, vexts, vctz */
	{ FORM_VXA(1602, 0, 7), "V-v-", PLAIN(VECTOR) }, /* vexpandbm and its kin */
	{ FORM_VXA(1602, 16, 7), "V-r-", PLAIN(VECTOR) }, /* mtvsrbm and its kin */
	{ FORM_VX(1602, 0), "R-v-", PLAIN(VECTOR) }, /* vextractbm, vcntmbb and their kin */
	{ FORM_VX(1794, 0xc1), "V-v-", PLAIN(VECTOR) }, /* vclz, vpopcnt */
	{ FORM_VX(1540, 0), "V---", PLAIN(VECTOR) }, /* mfvscr */
	{ FORM_VX(1604, 0), "--v-", PLAIN(VECTOR) }, /* mtvscr */
	{ FORM_VX(133, 64), "Vvv-+", PLAIN(VECTOR) }, /* vrlwmi, vrldmi */
	{ FORM_VX(69, 0), "Vvv-+", PLAIN(VECTOR) }, /* vrlqmi */
	{ FORM_VX(6, 0x7c1), "Vvv-6", PLAIN(VECTOR) }, /* comparisons */
	{ FORM_VX(1480, 0), "Vv--", PLAIN(VECTOR) }, /* vsbox */
	{ FORM_VX(1666, 64), "Vv--", PLAIN(VECTOR) }, /* vshasigmaw, vshasigmad */
	{ FORM_VX(266, 0x2c0), "V-v-", PLAIN(VECTOR) }, /* vrefp, vcfux and their kin */
	{ FORM_VX(522, 0xc0), "V-v-", PLAIN(VECTOR) }, /* vrfin and its kin */
	{ FORM_VX(780, 0xc0), "V---", PLAIN(VECTOR) }, /* vspltisb and its kin */
	{ FORM_VX(524, 0xc1), "V-v-", PLAIN(VECTOR) }, /* vsplt, vextract */
	{ FORM_VX(1292, 0), "V-v-", PLAIN(VECTOR) }, /* vgbbd */
	{ FORM_VX(1228, 0), "R-v-", PLAIN(VECTOR) }, /* vgnb */
	{ FORM_VX(13, 0x400), "V-v-6", PLAIN(VECTOR) }, /* vstribl and its kin */
	{ FORM_VX(397, 64), "Vvr-", PLAIN(VECTOR) }, /* vclrlb, vclrrb */
	{ FORM_VX(781, 0xc0), "V-v-+", PLAIN(VECTOR) }, /* vinsert */
	{ FORM_VX(1549, 0x1c0), "Rrv-", PLAIN(VECTOR) }, /* vextublx and its kin */
	{ FORM_VX(782, 0), "Vvv-", PLAIN(VECTOR) }, /* vpkpx */
	{ FORM_VX(526, 0x1c0), "V-v-", PLAIN(VECTOR) }, /* vupk */
	{ FORM_VX(1614, 128), "V-v-", PLAIN(VECTOR) }, /* vupkhsw, vupklsw */
	{ FORM_VX(207, 0x100), "V-r-+", PLAIN(VECTOR) }, /* vinsw, vinsd */
	{ FORM_VX(15, 0x1c0), "Vrv-+", PLAIN(VECTOR) }, /* vinsbvlx and its kin */
	{ FORM_VX(527, 0x1c0), "Vrr-+", PLAIN(VECTOR) }, /* vinsblx and its kin */
	{ FORM_VA(0, 15), "Vvv-", PLAIN(VECTOR) }, /* all other arithmetic, logic and permutation */
	{ PPC64_FORM(60, 0x30, 0x30), "Xxxx", PLAIN(VECTOR) }, /* xxsel */
	{ FORM_XX3(35, 24), "Cxx-", PLAIN(FLOAT) }, /* xscmpudp, xscmpodp, xscmpexpdp */
	{ FORM_XX3(61, 0), "Cxx-", PLAIN(FLOAT) }, /* xstdivdp */
	{ FORM_XX3(93, 32), "Cxx-", PLAIN(VECTOR) }, /* xvtdivsp, xvtdivdp */
	{ FORM_XX3(67, 0xb8), "Xxx-6", PLAIN(VECTOR) }, /* xvcmpeqsp and its kin */
	{ FORM_XX3(3, 24), "Xxx-", PLAIN(FLOAT) }, /* xscmpeqdp and its kin */
	{ FORM_XX3(1, 0xb8), "Xxx-+", PLAIN(FLOAT) }, /* xsmaddadp and its kin */
	{ FORM_XX3(65, 0xb8), "Xxx-+", PLAIN(VECTOR) }, /* xvmaddadp and its kin */
	{ FORM_XX3(0, 0xb8), "Xxx-", PLAIN(FLOAT) }, /* xsadddp, xsmaxdp and their kin */
	{ FORM_XX3(64, 0xb8), "Xxx-", PLAIN(VECTOR) }, /* xvadddp, xvmaxdp and their kin */
	{ FORM_X(60, 360), "X---", PLAIN(VECTOR) }, /* xxspltib, lxvkq */
	{ FORM_XX2(164, 1), "X-x-", PLAIN(VECTOR) }, /* xxspltw, xxextractuw */
	{ FORM_XX2(181, 0), "X-x-+", PLAIN(VECTOR) }, /* xxinsertw */
	{ FORM_XX3(26, 32), "Xxx-+", PLAIN(VECTOR) }, /* xxperm, xxpermr */
	{ FORM_XX3(2, 0xf8), "Xxx-", PLAIN(VECTOR) }, /* xxland, xxmrghw, xxpermdi and their kin */
	{ FORM_X(60, 918), "Xrr-", PLAIN(FLOAT) }, /* xsiexpdp */
	{ FORM_XS(60, 916, 33), "X-v-",
	  PLAIN(VECTOR) }, /* xxgenpcvbm, xxgenpcvhm, xxgenpcvwm, xxgenpcvdm */
	{ FORM_XX2(106, 0), "C-x-", PLAIN(FLOAT) }, /* xstsqrtdp */
	{ FORM_XX2(170, 64), "C-x-", PLAIN(VECTOR) }, /* xvtsqrtsp, xvtsqrtdp */
	{ FORM_XX2(298, 64), "C-x-", PLAIN(FLOAT) }, /* xststdcsp, xststdcdp */
	{ FORM_XX2A(347, 0, 1), "R-x-", PLAIN(FLOAT) }, /* xsxexpdp, xsxsigdp */
	{ FORM_XX2A(475, 2, 0), "C-x-", PLAIN(VECTOR) }, /* xvtlsbb */
	{ FORM_XX2(8, 0x173), "X-x-", PLAIN(FLOAT) }, /* scalar conversions, roundings and roots */
	{ FORM_XX2(136, 0x173), "X-x-", PLAIN(VECTOR) }, /* the same for vectors */
	{ PPC64_FORM(59, 0, 0x20), "Axx-+", PLAIN(VECTOR) }, /* xvf32ger and its kin */
	{ 0 },
};

/* After a prefix of type 1. */
const struct ppc64_opcode ppc64_prefixed_vector_opcodes[] = {
	{ PPC64_FORM(32, 0, 7 << 18), "W---+", PLAIN(VECTOR) }, /* xxsplti32dx */
	{ FORM_D(32), "W---", PLAIN(VECTOR) }, /* xxspltidp, xxspltiw */
	{ FORM_D(33), "Xxxx", PLAIN(VECTOR) }, /* xxblendv */
	{ FORM_D(34), "Xxxx", PLAIN(VECTOR) }, /* xxpermx, xxeval */
	{ 0 },
};
