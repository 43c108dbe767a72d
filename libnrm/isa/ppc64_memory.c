/* SPDX-License-Identifier: MIT */
/* POWER's loads and stores. */
#include "libnrm/isa/ppc64_opcodes.h"

#define LOAD(addressing, size) NRM_CATEGORY_MOVE, NRM_FACT_LOAD, PPC64_##addressing, size
#define STORE(addressing, size) NRM_CATEGORY_MOVE, NRM_FACT_STORE, PPC64_##addressing, size
#define ATOMIC_LOAD(addressing, size) NRM_CATEGORY_ATOMIC, NRM_FACT_LOAD, PPC64_##addressing, size
#define ATOMIC_STORE(addressing, size) NRM_CATEGORY_ATOMIC, NRM_FACT_STORE, PPC64_##addressing, size
#define ATOMIC_UPDATE(addressing, size) \
	NRM_CATEGORY_ATOMIC, NRM_FACT_LOAD | NRM_FACT_STORE, PPC64_##addressing, size

const struct ppc64_opcode ppc64_memory_opcodes[] = {
	{ FORM_D(32), "Rz--", LOAD(D, 4) }, /* lwz */
	{ FORM_D(33), "Rr--u", LOAD(D, 4) }, /* lwzu */
	{ FORM_X(31, 23), "Rzr-", LOAD(X, 4) }, /* lwzx */
	{ FORM_X(31, 55), "Rrr-u", LOAD(X, 4) }, /* lwzux */
	{ FORM_D(34), "Rz--", LOAD(D, 1) }, /* lbz */
	{ FORM_D(35), "Rr--u", LOAD(D, 1) }, /* lbzu */
	{ FORM_X(31, 87), "Rzr-", LOAD(X, 1) }, /* lbzx */
	{ FORM_X(31, 119), "Rrr-u", LOAD(X, 1) }, /* lbzux */
	{ FORM_D(36), "rz--", STORE(D, 4) }, /* stw */
	{ FORM_D(37), "rr--u", STORE(D, 4) }, /* stwu */
	{ FORM_X(31, 151), "rzr-", STORE(X, 4) }, /* stwx */
	{ FORM_X(31, 183), "rrr-u", STORE(X, 4) }, /* stwux */
	{ FORM_D(38), "rz--", STORE(D, 1) }, /* stb */
	{ FORM_D(39), "rr--u", STORE(D, 1) }, /* stbu */
	{ FORM_X(31, 215), "rzr-", STORE(X, 1) }, /* stbx */
	{ FORM_X(31, 247), "rrr-u", STORE(X, 1) }, /* stbux */
	{ FORM_D(40), "Rz--", LOAD(D, 2) }, /* lhz */
	{ FORM_D(41), "Rr--u", LOAD(D, 2) }, /* lhzu */
	{ FORM_X(31, 279), "Rzr-", LOAD(X, 2) }, /* lhzx */
	{ FORM_X(31, 311), "Rrr-u", LOAD(X, 2) }, /* lhzux */
	{ FORM_D(42), "Rz--", LOAD(D, 2) }, /* lha */
	{ FORM_D(43), "Rr--u", LOAD(D, 2) }, /* lhau */
	{ FORM_X(31, 343), "Rzr-", LOAD(X, 2) }, /* lhax */
	{ FORM_X(31, 375), "Rrr-u", LOAD(X, 2) }, /* lhaux */
	{ FORM_D(44), "rz--", STORE(D, 2) }, /* sth */
	{ FORM_D(45), "rr--u", STORE(D, 2) }, /* sthu */
	{ FORM_X(31, 407), "rzr-", STORE(X, 2) }, /* sthx */
	{ FORM_X(31, 439), "rrr-u", STORE(X, 2) }, /* sthux */
	{ FORM_D(48), "Fz--", LOAD(D, 4) }, /* lfs */
	{ FORM_D(49), "Fr--u", LOAD(D, 4) }, /* lfsu */
	{ FORM_X(31, 535), "Fzr-", LOAD(X, 4) }, /* lfsx */
	{ FORM_X(31, 567), "Frr-u", LOAD(X, 4) }, /* lfsux */
	{ FORM_D(50), "Fz--", LOAD(D, 8) }, /* lfd */
	{ FORM_D(51), "Fr--u", LOAD(D, 8) }, /* lfdu */
	{ FORM_X(31, 599), "Fzr-", LOAD(X, 8) }, /* lfdx */
	{ FORM_X(31, 631), "Frr-u", LOAD(X, 8) }, /* lfdux */
	{ FORM_D(52), "fz--", STORE(D, 4) }, /* stfs */
	{ FORM_D(53), "fr--u", STORE(D, 4) }, /* stfsu */
	{ FORM_X(31, 663), "fzr-", STORE(X, 4) }, /* stfsx */
	{ FORM_X(31, 695), "frr-u", STORE(X, 4) }, /* stfsux */
	{ FORM_D(54), "fz--", STORE(D, 8) }, /* stfd */
	{ FORM_D(55), "fr--u", STORE(D, 8) }, /* stfdu */
	{ FORM_X(31, 727), "fzr-", STORE(X, 8) }, /* stfdx */
	{ FORM_X(31, 759), "frr-u", STORE(X, 8) }, /* stfdux */
	{ FORM_DS(58, 0), "Rz--", LOAD(DS, 8) }, /* ld */
	{ FORM_DS(58, 1), "Rr--u", LOAD(DS, 8) }, /* ldu */
	{ FORM_X(31, 21), "Rzr-", LOAD(X, 8) }, /* ldx */
	{ FORM_X(31, 53), "Rrr-u", LOAD(X, 8) }, /* ldux */
	{ FORM_DS(62, 0), "rz--", STORE(DS, 8) }, /* std */
	{ FORM_DS(62, 1), "rr--u", STORE(DS, 8) }, /* stdu */
	{ FORM_X(31, 149), "rzr-", STORE(X, 8) }, /* stdx */
	{ FORM_X(31, 181), "rrr-u", STORE(X, 8) }, /* stdux */
	{ FORM_DS(58, 2), "Rz--", LOAD(DS, 4) }, /* lwa */
	{ FORM_DS(62, 2), "pz--", STORE(DS, 16) }, /* stq */
	{ FORM_DS(57, 0), "Dz--", LOAD(DS, 16) }, /* lfdp */
	{ FORM_DS(57, 2), "Vz--", LOAD(DS, 8) }, /* lxsd */
	{ FORM_DS(57, 3), "Vz--", LOAD(DS, 4) }, /* lxssp */
	{ FORM_DS(61, 0), "dz--", STORE(DS, 16) }, /* stfdp */
	{ FORM_DS(61, 2), "vz--", STORE(DS, 8) }, /* stxsd */
	{ FORM_DS(61, 3), "vz--", STORE(DS, 4) }, /* stxssp */
	{ FORM_D(56), "Pz--", LOAD(DQ, 16) }, /* lq */
	{ PPC64_FORM(61, 1, 7), "Qz--", LOAD(DQ, 16) }, /* lxv */
	{ PPC64_FORM(61, 5, 7), "qz--", STORE(DQ, 16) }, /* stxv */
	{ PPC64_FORM(6, 0, 15), "Oz--", LOAD(DQ, 32) }, /* lxvp */
	{ PPC64_FORM(6, 1, 15), "oz--", STORE(DQ, 32) }, /* stxvp */
	{ FORM_X(31, 373), "Rrr-u", LOAD(X, 4) }, /* lwaux */
	{ FORM_X(31, 341), "Rzr-", LOAD(X, 4) }, /* lwax */
	{ FORM_X(31, 790), "Rzr-", LOAD(X, 2) }, /* lhbrx */
	{ FORM_X(31, 534), "Rzr-", LOAD(X, 4) }, /* lwbrx */
	{ FORM_X(31, 532), "Rzr-", LOAD(X, 8) }, /* ldbrx */
	{ FORM_X(31, 918), "rzr-", STORE(X, 2) }, /* sthbrx */
	{ FORM_X(31, 662), "rzr-", STORE(X, 4) }, /* stwbrx */
	{ FORM_X(31, 660), "rzr-", STORE(X, 8) }, /* stdbrx */
	{ FORM_X(31, 853), "Rzr-", LOAD(X, 1) }, /* lbzcix */
	{ FORM_X(31, 821), "Rzr-", LOAD(X, 2) }, /* lhzcix */
	{ FORM_X(31, 789), "Rzr-", LOAD(X, 4) }, /* lwzcix */
	{ FORM_X(31, 885), "Rzr-", LOAD(X, 8) }, /* ldcix */
	{ FORM_X(31, 981), "rzr-", STORE(X, 1) }, /* stbcix */
	{ FORM_X(31, 949), "rzr-", STORE(X, 2) }, /* sthcix */
	{ FORM_X(31, 917), "rzr-", STORE(X, 4) }, /* stwcix */
	{ FORM_X(31, 1013), "rzr-", STORE(X, 8) }, /* stdcix */
	{ FORM_X(31, 855), "Fzr-", LOAD(X, 4) }, /* lfiwax */
	{ FORM_X(31, 887), "Fzr-", LOAD(X, 4) }, /* lfiwzx */
	{ FORM_X(31, 983), "fzr-", STORE(X, 4) }, /* stfiwx */
	{ FORM_X(31, 791), "Dzr-", LOAD(X, 16) }, /* lfdpx */
	{ FORM_X(31, 919), "dzr-", STORE(X, 16) }, /* stfdpx */
	{ FORM_X(31, 12), "Xzr-", LOAD(X, 4) }, /* lxsiwzx */
	{ FORM_X(31, 76), "Xzr-", LOAD(X, 4) }, /* lxsiwax */
	{ FORM_X(31, 140), "xzr-", STORE(X, 4) }, /* stxsiwx */
	{ FORM_X(31, 524), "Xzr-", LOAD(X, 4) }, /* lxsspx */
	{ FORM_X(31, 588), "Xzr-", LOAD(X, 8) }, /* lxsdx */
	{ FORM_X(31, 652), "xzr-", STORE(X, 4) }, /* stxsspx */
	{ FORM_X(31, 716), "xzr-", STORE(X, 8) }, /* stxsdx */
	{ FORM_X(31, 781), "Xzr-", LOAD(X, 1) }, /* lxsibzx */
	{ FORM_X(31, 813), "Xzr-", LOAD(X, 2) }, /* lxsihzx */
	{ FORM_X(31, 909), "xzr-", STORE(X, 1) }, /* stxsibx */
	{ FORM_X(31, 941), "xzr-", STORE(X, 2) }, /* stxsihx */
	{ FORM_X(31, 268), "Xzr-", LOAD(X, 16) }, /* lxvx */
	{ FORM_X(31, 396), "xzr-", STORE(X, 16) }, /* stxvx */
	{ FORM_X(31, 332), "Xzr-", LOAD(X, 8) }, /* lxvdsx */
	{ FORM_X(31, 364), "Xzr-", LOAD(X, 4) }, /* lxvwsx */
	{ FORM_X(31, 780), "Xzr-", LOAD(X, 16) }, /* lxvw4x */
	{ FORM_X(31, 812), "Xzr-", LOAD(X, 16) }, /* lxvh8x */
	{ FORM_X(31, 844), "Xzr-", LOAD(X, 16) }, /* lxvd2x */
	{ FORM_X(31, 876), "Xzr-", LOAD(X, 16) }, /* lxvb16x */
	{ FORM_X(31, 908), "xzr-", STORE(X, 16) }, /* stxvw4x */
	{ FORM_X(31, 940), "xzr-", STORE(X, 16) }, /* stxvh8x */
	{ FORM_X(31, 972), "xzr-", STORE(X, 16) }, /* stxvd2x */
	{ FORM_X(31, 1004), "xzr-", STORE(X, 16) }, /* stxvb16x */
	{ FORM_X(31, 13), "Xzr-", LOAD(X, 1) }, /* lxvrbx */
	{ FORM_X(31, 45), "Xzr-", LOAD(X, 2) }, /* lxvrhx */
	{ FORM_X(31, 77), "Xzr-", LOAD(X, 4) }, /* lxvrwx */
	{ FORM_X(31, 109), "Xzr-", LOAD(X, 8) }, /* lxvrdx */
	{ FORM_X(31, 141), "xzr-", STORE(X, 1) }, /* stxvrbx */
	{ FORM_X(31, 173), "xzr-", STORE(X, 2) }, /* stxvrhx */
	{ FORM_X(31, 205), "xzr-", STORE(X, 4) }, /* stxvrwx */
	{ FORM_X(31, 237), "xzr-", STORE(X, 8) }, /* stxvrdx */
	{ FORM_X(31, 333), "Ozr-", LOAD(X, 32) }, /* lxvpx */
	{ FORM_X(31, 461), "ozr-", STORE(X, 32) }, /* stxvpx */
	{ FORM_X(31, 7), "Vzr-", LOAD(ALIGNED, 1) }, /* lvebx */
	{ FORM_X(31, 39), "Vzr-", LOAD(ALIGNED, 2) }, /* lvehx */
	{ FORM_X(31, 71), "Vzr-", LOAD(ALIGNED, 4) }, /* lvewx */
	{ FORM_X(31, 103), "Vzr-", LOAD(ALIGNED, 16) }, /* lvx */
	{ FORM_X(31, 359), "Vzr-", LOAD(ALIGNED, 16) }, /* lvxl */
	{ FORM_X(31, 135), "vzr-", STORE(ALIGNED, 1) }, /* stvebx */
	{ FORM_X(31, 167), "vzr-", STORE(ALIGNED, 2) }, /* stvehx */
	{ FORM_X(31, 199), "vzr-", STORE(ALIGNED, 4) }, /* stvewx */
	{ FORM_X(31, 231), "vzr-", STORE(ALIGNED, 16) }, /* stvx */
	{ FORM_X(31, 487), "vzr-", STORE(ALIGNED, 16) }, /* stvxl */
	{ FORM_X(31, 52), "Rzr-", ATOMIC_LOAD(RESERVED, 1) }, /* lbarx */
	{ FORM_X(31, 116), "Rzr-", ATOMIC_LOAD(RESERVED, 2) }, /* lharx */
	{ FORM_X(31, 20), "Rzr-", ATOMIC_LOAD(RESERVED, 4) }, /* lwarx */
	{ FORM_X(31, 84), "Rzr-", ATOMIC_LOAD(RESERVED, 8) }, /* ldarx */
	{ FORM_X(31, 276), "Pzr-", ATOMIC_LOAD(RESERVED, 16) }, /* lqarx */
	{ FORM_X(31, 694), "rzr-0", ATOMIC_STORE(RESERVED, 1) }, /* stbcx. */
	{ FORM_X(31, 726), "rzr-0", ATOMIC_STORE(RESERVED, 2) }, /* sthcx. */
	{ FORM_X(31, 150), "rzr-0", ATOMIC_STORE(RESERVED, 4) }, /* stwcx. */
	{ FORM_X(31, 214), "rzr-0", ATOMIC_STORE(RESERVED, 8) }, /* stdcx. */
	{ FORM_X(31, 182), "pzr-0", ATOMIC_STORE(RESERVED, 16) }, /* stqcx. */
	{ FORM_X(31, 269), "Xzr-", LOAD(LENGTH, 16) }, /* lxvl */
	{ FORM_X(31, 301), "Xzr-", LOAD(LENGTH, 16) }, /* lxvll */
	{ FORM_X(31, 397), "xzr-", STORE(LENGTH, 16) }, /* stxvl */
	{ FORM_X(31, 429), "xzr-", STORE(LENGTH, 16) }, /* stxvll */
	{ FORM_D(46), "Rz--", LOAD(MULTIPLE, 4) }, /* lmw */
	{ FORM_D(47), "rz--", STORE(MULTIPLE, 4) }, /* stmw */
	{ FORM_X(31, 597), "Rz--", LOAD(STRING, 1) }, /* lswi */
	{ FORM_X(31, 725), "rz--", STORE(STRING, 1) }, /* stswi */
	{ FORM_X(31, 533), "Rzr-k", LOAD(STRING_X, 1) }, /* lswx */
	{ FORM_X(31, 661), "rzr-k", STORE(STRING_X, 1) }, /* stswx */
	{ FORM_X(31, 1014), "-zr-", STORE(BLOCK, 128) }, /* dcbz */
	{ FORM_X(31, 582), "Rz--", ATOMIC_UPDATE(BASE, 4) }, /* lwat */
	{ FORM_X(31, 614), "Rz--", ATOMIC_UPDATE(BASE, 8) }, /* ldat */
	{ FORM_X(31, 710), "rz--", ATOMIC_UPDATE(BASE, 4) }, /* stwat */
	{ FORM_X(31, 742), "rz--", ATOMIC_UPDATE(BASE, 8) }, /* stdat */
	{ 0 },
};

/* After a prefix of type 0. One of type 2 takes the ordinary D-form instructions. */
const struct ppc64_opcode ppc64_prefixed_memory_opcodes[] = {
	{ FORM_D(41), "Rz--", LOAD(D, 4) }, /* plwa */
	{ FORM_D(42), "Vz--", LOAD(D, 8) }, /* plxsd */
	{ FORM_D(43), "Vz--", LOAD(D, 4) }, /* plxssp */
	{ FORM_D(46), "vz--", STORE(D, 8) }, /* pstxsd */
	{ FORM_D(47), "vz--", STORE(D, 4) }, /* pstxssp */
	{ FORM_D(50), "Uz--", LOAD(D, 16) }, /* plxv */
	{ FORM_D(51), "Uz--", LOAD(D, 16) }, /* plxv */
	{ FORM_D(54), "uz--", STORE(D, 16) }, /* pstxv */
	{ FORM_D(55), "uz--", STORE(D, 16) }, /* pstxv */
	{ FORM_D(56), "Pz--", LOAD(D, 16) }, /* plq */
	{ FORM_D(57), "Rz--", LOAD(D, 8) }, /* pld */
	{ FORM_D(58), "Oz--", LOAD(D, 32) }, /* plxvp */
	{ FORM_D(60), "pz--", STORE(D, 16) }, /* pstq */
	{ FORM_D(61), "rz--", STORE(D, 8) }, /* pstd */
	{ FORM_D(62), "oz--", STORE(D, 32) }, /* pstxvp */
	{ 0 },
};
