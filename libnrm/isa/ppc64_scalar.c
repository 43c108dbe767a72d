/* SPDX-License-Identifier: MIT */
/* POWER's fixed-point, floating-point, branch and system instructions. */
#include "libnrm/isa/ppc64_opcodes.h"

const struct ppc64_opcode ppc64_scalar_opcodes[] = {
	{ FORM_D(2), "-r--", PLAIN(SYSTEM) }, /* tdi */
	{ FORM_D(3), "-r--", PLAIN(SYSTEM) }, /* twi */
	{ FORM_D(7), "Rr--", PLAIN(MULTIPLY) }, /* mulli */
	{ FORM_D(8), "Rr--K", PLAIN(INTEGER) }, /* subfic */
	{ FORM_D(10), "Cr--", PLAIN(INTEGER) }, /* cmpli */
	{ FORM_D(11), "Cr--", PLAIN(INTEGER) }, /* cmpi */
	{ FORM_D(12), "Rr--K", PLAIN(INTEGER) }, /* addic */
	{ FORM_D(13), "Rr--K0", PLAIN(INTEGER) }, /* addic. */
	{ PPC64_FORM(14, 0, 31 << 16), "R---", PLAIN(MOVE) }, /* li */
	{ PPC64_FORM(15, 0, 31 << 16), "R---", PLAIN(MOVE) }, /* lis */
	{ FORM_D(14), "Rz--", PLAIN(INTEGER) }, /* addi */
	{ FORM_D(15), "Rz--", PLAIN(INTEGER) }, /* addis */
	{ FORM_D(16), "----", PLAIN(BRANCH) }, /* bc */
	{ FORM_D(17), "----", PLAIN(SYSTEM) }, /* sc, scv */
	{ FORM_D(18), "----", PLAIN(BRANCH) }, /* b */
	{ FORM_X(19, 16), "----", PLAIN(BRANCH) }, /* bclr */
	{ FORM_XS(19, 528, 32), "----", PLAIN(BRANCH) }, /* bcctr, bctar */
	{ FORM_X(19, 0), "Cc--", PLAIN(INTEGER) }, /* mcrf */
	{ FORM_A(19, 1), "Ccc-+", PLAIN(INTEGER) }, /* crand and its kin */
	{ FORM_A(19, 2), "R---", PLAIN(INTEGER) }, /* addpcis */
	{ FORM_A(19, 18), "----", PLAIN(SYSTEM) }, /* rfid and its kin, stop */
	{ FORM_X(19, 150), "----", PLAIN(ATOMIC) }, /* isync */
	{ FORM_D(20), "rR--&.", PLAIN(INTEGER) }, /* rlwimi */
	{ FORM_D(21), "rR--.", PLAIN(INTEGER) }, /* rlwinm */
	{ FORM_D(23), "rRr-.", PLAIN(INTEGER) }, /* rlwnm */
	{ PPC64_FORM(24, 0, 0x3ffffff), "----", PLAIN(NOP) }, /* nop */
	{ FORM_D(24), "rR--", PLAIN(INTEGER) }, /* ori */
	{ FORM_D(25), "rR--", PLAIN(INTEGER) }, /* oris */
	{ FORM_D(26), "rR--", PLAIN(INTEGER) }, /* xori */
	{ FORM_D(27), "rR--", PLAIN(INTEGER) }, /* xoris */
	{ FORM_D(28), "rR--0", PLAIN(INTEGER) }, /* andi. */
	{ FORM_D(29), "rR--0", PLAIN(INTEGER) }, /* andis. */
	{ PPC64_FORM(30, 0xc, 0x1c), "rR--&.", PLAIN(INTEGER) }, /* rldimi */
	{ PPC64_FORM(30, 0, 0x10), "rR--.", PLAIN(INTEGER) }, /* rldicl, rldicr, rldic */
	{ PPC64_FORM(30, 0x10, 0x1c), "rRr-.", PLAIN(INTEGER) }, /* rldcl, rldcr */
	{ FORM_XS(31, 0, 32), "Crr-", PLAIN(INTEGER) }, /* cmp, cmpl */
	{ FORM_XS(31, 192, 32), "Crr-", PLAIN(INTEGER) }, /* cmprb, cmpeqb */
	{ FORM_X(31, 128), "Rc--", PLAIN(INTEGER) }, /* setb */
	{ FORM_XS(31, 384, 96), "Rc--", PLAIN(INTEGER) }, /* setbc and its kin */
	{ FORM_X(31, 576), "C---k", PLAIN(INTEGER) }, /* mcrxrx */
	{ FORM_XS(31, 4, 64), "-rr-", PLAIN(SYSTEM) }, /* tw, td */
	{ FORM_A(31, 15), "Rzrc", PLAIN(MOVE) }, /* isel */
	{ FORM_XO(266), "Rrr-o.", PLAIN(INTEGER) }, /* add */
	{ FORM_XO(40), "Rrr-o.", PLAIN(INTEGER) }, /* subf */
	{ FORM_XO(104), "Rr--o.", PLAIN(INTEGER) }, /* neg */
	{ FORM_XS(31, 8, 0x202), "Rrr-K.", PLAIN(INTEGER) }, /* subfc, addc */
	{ FORM_XS(31, 136, 0x202), "Rrr-kK.", PLAIN(INTEGER) }, /* subfe, adde */
	{ FORM_XS(31, 200, 0x222), "Rr--kK.", PLAIN(INTEGER) }, /* subfze, addze, subfme, addme */
	{ FORM_XS(31, 170, 0x300), "Rrr-kK", PLAIN(INTEGER) }, /* addex */
	{ FORM_XO(74), "Rrr-", PLAIN(INTEGER) }, /* addg6s */
	{ FORM_XS(31, 233, 0x202), "Rrr-o.", PLAIN(MULTIPLY) }, /* mulld, mullw */
	{ FORM_XS(31, 9, 0x42), "Rrr-.", PLAIN(MULTIPLY) }, /* mulhdu, mulhwu, mulhd, mulhw */
	{ FORM_XS(31, 393, 0x262), "Rrr-o.", PLAIN(DIVIDE) }, /* divd, divw and their kin */
	{ FORM_XS(31, 265, 0x202), "Rrr-", PLAIN(DIVIDE) }, /* modud, moduw, modsd, modsw */
	{ PPC64_FORM(4, 48, 0x3c), "Rrrr", PLAIN(MULTIPLY) }, /* maddhd, maddhdu, maddld */
	{ FORM_XS(31, 28, 0x1e0), "rRr-.",
	  PLAIN(INTEGER) }, /* and, or, xor and their kin, cmpb, bpermd, pdepd */
	{ FORM_XS(31, 24, 0x200), "rRr-.", PLAIN(INTEGER) }, /* slw, srw */
	{ FORM_XS(31, 27, 0x200), "rRr-.", PLAIN(INTEGER) }, /* sld, srd */
	{ FORM_XS(31, 792, 2), "rRr-K.", PLAIN(INTEGER) }, /* sraw, srad */
	{ FORM_X(31, 824), "rR--K.", PLAIN(INTEGER) }, /* srawi */
	{ FORM_XS(31, 826, 1), "rR--K.", PLAIN(INTEGER) }, /* sradi */
	{ FORM_XS(31, 890, 1), "rR--.", PLAIN(INTEGER) }, /* extswsli */
	{ FORM_XS(31, 26, 0x220), "rR--.", PLAIN(INTEGER) }, /* cntlzw, cntlzd, cnttzw, cnttzd */
	{ FORM_XS(31, 922, 0x60), "rR--.", PLAIN(INTEGER) }, /* extsh, extsb, extsw */
	{ FORM_XS(31, 26, 0x1e0), "rR--", PLAIN(INTEGER) }, /* popcnt, prty, cdtbcd, cbcdtd */
	{ FORM_X(31, 155), "rR--", PLAIN(INTEGER) }, /* brw */
	{ FORM_X(31, 187), "rR--", PLAIN(INTEGER) }, /* brd */
	{ FORM_X(31, 219), "rR--", PLAIN(INTEGER) }, /* brh */
	{ FORM_XS(31, 59, 0x200), "rRr-", PLAIN(INTEGER) }, /* cntlzdm, cnttzdm */
	{ FORM_X(31, 755), "R---", PLAIN(SYSTEM) }, /* darn */
	{ FORM_X(31, 19), "R---m", PLAIN(MOVE) }, /* mfcr, mfocrf */
	{ FORM_X(31, 144), "r---M", PLAIN(MOVE) }, /* mtcrf, mtocrf */
	{ FORM_XS(31, 339, 32), "R---n", PLAIN(MOVE) }, /* mfspr, mftb */
	{ FORM_X(31, 467), "r---N", PLAIN(MOVE) }, /* mtspr */
	{ FORM_XS(31, 51, 0x140), "xR--", PLAIN(MOVE) }, /* mfvsrd, mfvsrwz, mfvsrld */
	{ FORM_X(31, 435), "Xzr-", PLAIN(MOVE) }, /* mtvsrdd */
	{ FORM_X(31, 179), "Xr--", PLAIN(MOVE) }, /* mtvsrd */
	{ FORM_XS(31, 211, 32), "Xr--", PLAIN(MOVE) }, /* mtvsrwa, mtvsrwz */
	{ FORM_X(31, 403), "Xr--", PLAIN(MOVE) }, /* mtvsrws */
	{ FORM_XS(31, 6, 32), "Vzr-", PLAIN(VECTOR) }, /* lvsl, lvsr */
	{ FORM_X(31, 177), "A---+", PLAIN(VECTOR) }, /* xxmfacc, xxmtacc, xxsetaccz */
	{ FORM_X(31, 598), "----", PLAIN(ATOMIC) }, /* sync */
	{ FORM_X(31, 854), "----", PLAIN(ATOMIC) }, /* eieio */
	{ FORM_X(31, 278), "-zr-", PLAIN(NOP) }, /* dcbt */
	{ FORM_X(31, 246), "-zr-", PLAIN(NOP) }, /* dcbtst */
	{ FORM_X(31, 22), "-zr-", PLAIN(NOP) }, /* icbt */
	{ FORM_XS(31, 342, 32), "-rr-", PLAIN(NOP) }, /* dst, dstst */
	{ FORM_X(31, 822), "----", PLAIN(NOP) }, /* dss */
	{ FORM_XS(31, 658, 96), "-rr-",
	  PLAIN(NOP) }, /* hashst, hashchk and their privileged forms */
	{ FORM_X(31, 54), "-zr-", PLAIN(SYSTEM) }, /* dcbst */
	{ FORM_X(31, 86), "-zr-", PLAIN(SYSTEM) }, /* dcbf */
	{ FORM_X(31, 982), "-zr-", PLAIN(SYSTEM) }, /* icbi */
	{ FORM_X(31, 774), "-zr-", PLAIN(SYSTEM) }, /* copy */
	{ FORM_X(31, 902), "-zr-0", PLAIN(SYSTEM) }, /* paste. */
	{ FORM_X(31, 838), "----", PLAIN(SYSTEM) }, /* cpabort */
	{ FORM_X(31, 30), "----", PLAIN(SYSTEM) }, /* wait */
	{ FORM_X(31, 83), "R---", PLAIN(SYSTEM) }, /* mfmsr */
	{ FORM_XS(31, 146, 32), "r---", PLAIN(SYSTEM) }, /* mtmsr, mtmsrd */
	{ FORM_XS(31, 274, 32), "r-r-", PLAIN(SYSTEM) }, /* tlbiel, tlbie */
	{ FORM_X(31, 566), "----", PLAIN(SYSTEM) }, /* tlbsync */
	{ FORM_X(31, 402), "r-r-", PLAIN(SYSTEM) }, /* slbmte */
	{ FORM_X(31, 466), "r-r-", PLAIN(SYSTEM) }, /* slbieg */
	{ FORM_X(31, 434), "--r-", PLAIN(SYSTEM) }, /* slbie */
	{ FORM_X(31, 850), "r---", PLAIN(SYSTEM) }, /* slbiag */
	{ FORM_X(31, 498), "----", PLAIN(SYSTEM) }, /* slbia */
	{ FORM_X(31, 338), "----", PLAIN(SYSTEM) }, /* slbsync */
	{ FORM_X(31, 851), "R-r-", PLAIN(SYSTEM) }, /* slbmfev */
	{ FORM_X(31, 915), "R-r-", PLAIN(SYSTEM) }, /* slbmfee */
	{ FORM_X(31, 979), "R-r-0", PLAIN(SYSTEM) }, /* slbfee. */
	{ FORM_XS(31, 142, 96), "--r-", PLAIN(SYSTEM) }, /* msgsnd, msgclr and their kin */
	{ FORM_X(31, 886), "----", PLAIN(SYSTEM) }, /* msgsync */
	{ FORM_X(31, 430), "----", PLAIN(SYSTEM) }, /* clrbhrb */
	{ FORM_X(31, 302), "R---", PLAIN(SYSTEM) }, /* mfbhrbe */
	{ FORM_X(31, 718), "C---", PLAIN(SYSTEM) }, /* tcheck */
	{ FORM_XS(31, 782, 32), "-rr-0", PLAIN(SYSTEM) }, /* tabortwc., tabortdc. */
	{ FORM_XS(31, 846, 32), "-r--0", PLAIN(SYSTEM) }, /* tabortwci., tabortdci. */
	{ FORM_XS(31, 910, 32), "-z--0", PLAIN(SYSTEM) }, /* tabort., treclaim. */
	{ FORM_XS(31, 654, 0x160), "----0", PLAIN(SYSTEM) }, /* tbegin., tend., tsr., trechkpt. */
	{ FORM_A(59, 18), "Fff-1", PLAIN(FLOAT) }, /* fdivs */
	{ FORM_XS(59, 20, 0x3e1), "Fff-1", PLAIN(FLOAT) }, /* fsubs, fadds */
	{ FORM_A(59, 22), "F-f-1", PLAIN(FLOAT) }, /* fsqrts */
	{ FORM_XS(59, 24, 0x3e2), "F-f-1", PLAIN(FLOAT) }, /* fres, frsqrtes */
	{ FORM_A(59, 25), "Ff-f1", PLAIN(FLOAT) }, /* fmuls */
	{ FORM_XS(59, 28, 0x3e3), "Ffff1", PLAIN(FLOAT) }, /* fmadds and its kin */
	{ FORM_A(63, 18), "Fff-1", PLAIN(FLOAT) }, /* fdiv */
	{ FORM_XS(63, 20, 0x3e1), "Fff-1", PLAIN(FLOAT) }, /* fsub, fadd */
	{ FORM_A(63, 22), "F-f-1", PLAIN(FLOAT) }, /* fsqrt */
	{ FORM_XS(63, 24, 0x3e2), "F-f-1", PLAIN(FLOAT) }, /* fre, frsqrte */
	{ FORM_A(63, 25), "Ff-f1", PLAIN(FLOAT) }, /* fmul */
	{ FORM_XS(63, 28, 0x3e3), "Ffff1", PLAIN(FLOAT) }, /* fmadd and its kin */
	{ FORM_X(63, 0), "Cff-", PLAIN(FLOAT) }, /* fcmpu */
	{ FORM_X(63, 32), "Cff-", PLAIN(FLOAT) }, /* fcmpo */
	{ FORM_X(63, 128), "Cff-", PLAIN(FLOAT) }, /* ftdiv */
	{ FORM_X(63, 160), "C-f-", PLAIN(FLOAT) }, /* ftsqrt */
	{ FORM_X(63, 64), "C---sS", PLAIN(FLOAT) }, /* mcrfs */
	{ FORM_X(63, 72), "F-f-1", PLAIN(MOVE) }, /* fmr */
	{ FORM_X(63, 8), "Fff-1", PLAIN(FLOAT) }, /* fcpsgn */
	{ FORM_A(63, 8), "F-f-1", PLAIN(FLOAT) }, /* fneg, fabs, fnabs, frin and its kin */
	{ FORM_XS(63, 838, 128), "Fff-", PLAIN(FLOAT) }, /* fmrgow, fmrgew */
	{ FORM_A(63, 6), "----S1", PLAIN(FLOAT) }, /* mtfsb0, mtfsb1, mtfsfi */
	{ FORM_XA(63, 583, 20, 2), "F-f-sS", PLAIN(FLOAT) }, /* mffscdrn, mffscrn */
	{ FORM_X(63, 583), "F---s1", PLAIN(FLOAT) }, /* mffs */
	{ FORM_X(63, 711), "--f-S1", PLAIN(FLOAT) }, /* mtfsf */
	{ FORM_A(63, 12), "F-f-1", PLAIN(FLOAT) }, /* frsp */
	{ FORM_XS(63, 14, 0x3e1), "F-f-1", PLAIN(FLOAT) }, /* fcti, fcfid */
	{ FORM_XS(59, 846, 128), "F-f-1", PLAIN(FLOAT) }, /* fcfids, fcfidus */
	{ FORM_A(63, 23), "Ffff1", PLAIN(FLOAT) }, /* fsel */
	{ FORM_XS(63, 132, 0x200), "Cvv-", PLAIN(FLOAT) }, /* xscmpoqp, xscmpuqp */
	{ FORM_X(63, 164), "Cvv-", PLAIN(FLOAT) }, /* xscmpexpqp */
	{ FORM_X(63, 708), "C-v-", PLAIN(FLOAT) }, /* xststdcqp */
	{ FORM_XS(63, 388, 96), "Vvv-+", PLAIN(FLOAT) }, /* xsmaddqp and its kin */
	{ FORM_X(63, 804), "V-v-", PLAIN(FLOAT) }, /* xsabsqp, xssqrtqp and their kin */
	{ FORM_X(63, 836), "V-v-", PLAIN(FLOAT) }, /* conversions of quad precision */
	{ FORM_A(63, 4), "Vvv-", PLAIN(FLOAT) }, /* xsaddqp and its kin */
	{ FORM_A(63, 5), "V-v-", PLAIN(FLOAT) }, /* xsrqpi, xsrqpxp */
	{ FORM_XS(59, 130, 0x220), "Cff-", PLAIN(FLOAT) }, /* dcmpo, dtstex, dcmpu */
	{ FORM_XS(59, 194, 0x220), "Cf--", PLAIN(FLOAT) }, /* dtstdc, dtstdg */
	{ FORM_X(59, 675), "C-f-", PLAIN(FLOAT) }, /* dtstsfi */
	{ FORM_XS(59, 66, 0x220), "Ff--1", PLAIN(FLOAT) }, /* dscli, dscri */
	{ FORM_XS(59, 2, 0x220), "Fff-1", PLAIN(FLOAT) }, /* dadd, dsub, dmul, ddiv */
	{ FORM_X(59, 866), "Fff-1", PLAIN(FLOAT) }, /* diex */
	{ FORM_A(59, 2), "F-f-1", PLAIN(FLOAT) }, /* other decimal conversions */
	{ FORM_XS(59, 3, 0x300), "Fff-1", PLAIN(FLOAT) }, /* dqua */
	{ FORM_XS(59, 35, 0x300), "Fff-1", PLAIN(FLOAT) }, /* drrnd */
	{ FORM_XS(59, 67, 0x3a0), "F-f-1", PLAIN(FLOAT) }, /* dquai, drintx, drintn */
	{ FORM_X(63, 674), "Cfd-", PLAIN(FLOAT) }, /* dtstsfq */
	{ FORM_XS(63, 130, 0x220), "Cdd-", PLAIN(FLOAT) }, /* dcmpoq, dtstexq, dcmpuq */
	{ FORM_XS(63, 194, 0x220), "Cd--", PLAIN(FLOAT) }, /* dtstdcq, dtstdgq */
	{ FORM_X(63, 675), "C-d-", PLAIN(FLOAT) }, /* dtstsfiq */
	{ FORM_XS(63, 66, 0x220), "Dd--1", PLAIN(FLOAT) }, /* dscliq, dscriq */
	{ FORM_XS(63, 2, 0x220), "Ddd-1", PLAIN(FLOAT) }, /* daddq, dsubq, dmulq, ddivq */
	{ FORM_X(63, 866), "Dfd-1", PLAIN(FLOAT) }, /* diexq */
	{ FORM_X(63, 258), "D-f-1", PLAIN(FLOAT) }, /* dctqpq */
	{ FORM_X(63, 802), "D-f-1", PLAIN(FLOAT) }, /* dcffixq */
	{ FORM_X(63, 290), "F-d-1", PLAIN(FLOAT) }, /* dctfixq */
	{ FORM_X(63, 354), "F-d-1", PLAIN(FLOAT) }, /* dxexq */
	{ FORM_XA(63, 994, 0, 0), "D-v-", PLAIN(FLOAT) }, /* dcffixqq */
	{ FORM_X(63, 994), "V-d-", PLAIN(FLOAT) }, /* dctfixqq */
	{ FORM_A(63, 2), "D-d-1", PLAIN(FLOAT) }, /* other decimal conversions */
	{ FORM_XS(63, 3, 0x300), "Ddd-1", PLAIN(FLOAT) }, /* dquaq */
	{ FORM_XS(63, 35, 0x300), "Dfd-1", PLAIN(FLOAT) }, /* drrndq */
	{ FORM_XS(63, 67, 0x3a0), "D-d-1", PLAIN(FLOAT) }, /* dquaiq, drintxq, drintnq */
	{ 0 },
};
