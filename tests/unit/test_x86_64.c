/* SPDX-License-Identifier: MIT */
#include <string.h>

#include "libnrm/isa/x86_64.h"
#include "tests/unit/unit.h"

#define ADDRESS 0x400000

static unsigned int fetches;

/* k1 has lanes 0, 1, 3 and 63; vector 1 is a sign mask; vectors 2 and 3 hold indexes. */
static bool read_register(void *context G_GNUC_UNUSED, enum x86_file file, unsigned int number,
			  uint8_t out[X86_REGISTER_BYTES])
{
	static const uint64_t masks[8] = { [1] = 0x800000000000000b };
	static const uint32_t signs[16] = { [1] = 1U << 31, [2] = 1U << 31, [7] = 1U << 31 };
	static const int32_t indexes32[16] = { 5, -1, 2, 3 };
	static const int64_t indexes64[8] = { 5, -1, 2, 3 };
	const void *const vectors[] = { signs, signs, indexes32, indexes64 };

	fetches++;
	if (file == X86_FILE_MASK)
		memcpy(out, &masks[number], 8);
	else
		memcpy(out, vectors[number], X86_REGISTER_BYTES);
	return true;
}

static const struct x86_state state = {
	.regs = { 0x1000, 0x2000, 0x3000, 0x4000, 0x5000, 0x6000, 0x7000, 0x8000, -65, 0x1fffffff0,
		  0x1234, [X86_FS_BASE] = 0x100000, [X86_GS_BASE] = 0x200000 },
	.read_register = read_register,
};

static struct x86_decoded decode(const char *hex)
{
	struct x86_decoded decoded;
	uint8_t bytes[NRM_MAX_INSN_BYTES];
	size_t size = strlen(hex) / 2;

	for (size_t i = 0; i < size; i++)
		bytes[i] = g_ascii_xdigit_value(hex[2 * i]) << 4 |
			   g_ascii_xdigit_value(hex[2 * i + 1]);
	ck_assert(!x86_decode(bytes, size - 1, &decoded));
	ck_assert(x86_decode(bytes, size, &decoded));
	return decoded;
}

static char *accesses_of(const char *hex, const struct x86_state *before, const uint64_t *after)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct x86_decoded decoded = decode(hex);
	GString *text = g_string_new("");
	struct x86_memory memory;
	int count;

	x86_memory(&decoded, ADDRESS, &memory);
	fetches = 0;
	count = x86_accesses(&memory, before, after, accesses);
	ck_assert_int_eq(memory.repeats, after != NULL);
	if (count < 0)
		g_string_append(text, "unknown");
	else
		ck_assert_int_eq(memory.needs_vectors, fetches > 0);
	for (int i = 0; i < count; i++)
		g_string_append_printf(text, "%c:%lx:%lu ", accesses[i].write ? 'w' : 'r',
				       accesses[i].address, accesses[i].size);
	return g_strchomp(g_string_free(text, FALSE));
}

static const struct {
	const char *text, *hex, *accesses;
} plain[] = {
	{ "mov 8(%rax,%rcx,4),%edx", "8b548808", "r:9008:4" },
	{ "mov %dl,-1(%rax)", "8850ff", "w:fff:1" },
	{ "add %rdx,(%rax)", "480110", "r:1000:8 w:1000:8" },
	{ "lock cmpxchg16b (%rax)", "f0480fc708", "r:1000:16 w:1000:16" },
	{ "xchg %ecx,(%rax)", "8708", "r:1000:4 w:1000:4" },
	{ "cmove (%rax),%ecx", "0f4408", "r:1000:4" },
	{ "sete (%rax)", "0f9400", "w:1000:1" },
	{ "mov 0x10(%rip),%eax", "8b0510000000", "r:400016:4" },
	{ "movl $1,0x10(%rip)", "c7051000000001000000", "w:40001a:4" },
	{ "mov 0x10(%eip),%eax", "678b0510000000", "r:400017:4" },
	{ "mov %fs:0x28,%rax", "64488b042528000000", "r:100028:8" },
	{ "mov %gs:(%rax),%rax", "65488b00", "r:201000:8" },
	{ "mov 0x20(%r9d),%eax", "67418b4120", "r:10:4" },
	{ "mov %fs:0x20(%r9d),%eax", "6467418b4120", "r:100010:4" },
	{ "movabs 0x1122334455,%al", "a05544332211000000", "r:1122334455:1" },
	{ "lea (%rax),%rcx", "488d08", "" },
	{ "nopw (%rax,%rax)", "660f1f0400", "" },
	{ "prefetcht0 (%rax)", "0f1808", "" },
	{ "prefetchw (%rax)", "0f0d08", "" },
	{ "clflush (%rax)", "0fae38", "" },
	{ "bndmov (%rax),%bnd0", "660f1a00", "" },
	{ "syscall", "0f05", "" },
	{ "int3", "cc", "" },
	{ "push %rax", "50", "w:4ff8:8" },
	{ "pushw $1", "666a01", "w:4ffe:2" },
	{ "pushfq", "9c", "w:4ff8:8" },
	{ "push 8(%rsp)", "ff742408", "r:5008:8 w:4ff8:8" },
	{ "push %fs:(%rax)", "64ff30", "r:101000:8 w:4ff8:8" },
	{ "push (%eax)", "67ff30", "r:1000:8 w:4ff8:8" },
	{ "pop %rax", "58", "r:5000:8" },
	{ "popfq", "9d", "r:5000:8" },
	{ "pop (%rax)", "8f00", "r:5000:8 w:1000:8" },
	{ "pop 8(%rsp)", "8f442408", "r:5000:8 w:5010:8" },
	{ "call .+5", "e800000000", "w:4ff8:8" },
	{ "call *(%rsp)", "ff1424", "r:5000:8 w:4ff8:8" },
	{ "jmp *(%rax)", "ff20", "r:1000:8" },
	{ "ret", "c3", "r:5000:8" },
	{ "ret $16", "c21000", "r:5000:8" },
	{ "iretq", "48cf", "r:5000:40" },
	{ "leave", "c9", "r:6000:8" },
	{ "enter $32,$0", "c8200000", "w:4ff8:8" },
	{ "enter $32,$1", "c8200001", "w:4ff8:8 w:4ff0:8" },
	{ "enter $32,$3", "c8200003", "w:4ff8:8 r:5ff0:16 w:4fe0:24" },
	{ "xlat", "d7", "r:4000:1" },
	{ "bt %r10,(%rax)", "4c0fa310", "r:1240:8" },
	{ "bt %r8d,(%rax)", "440fa300", "r:ff4:4" },
	{ "bts %r8w,(%rax)", "66440fab00", "r:ff6:2 w:ff6:2" },
	{ "btl $70,(%rax)", "0fba2046", "r:1000:4" },
	{ "movsq", "48a5", "r:7000:8 w:8000:8" },
	{ "lods %fs:(%rsi),%al", "64ac", "r:107000:1" },
	{ "cmpsb", "a6", "r:7000:1 r:8000:1" },
	{ "fldt (%rax)", "db28", "r:1000:10" },
	{ "fstps (%rax)", "d918", "w:1000:4" },
	{ "fxsave (%rax)", "0fae00", "w:1000:512" },
	{ "stmxcsr (%rax)", "0fae18", "w:1000:4" },
	{ "movdir64b (%rax),%rcx", "660f38f808", "r:1000:64 w:2000:64" },
	{ "clzero", "0f01fc", "w:1000:64" },
	{ "movss (%rax),%xmm0", "f30f1000", "r:1000:4" },
	{ "movhps %xmm0,(%rax)", "0f1700", "w:1000:8" },
	{ "vmovdqu64 0x40(%rax),%zmm0", "62f1fe486f4001", "r:1040:64" },
	{ "vpbroadcastb (%rax),%zmm0", "62f27d487800", "r:1000:1" },
	{ "vaddps 4(%rax){1to16},%zmm0,%zmm0{%k1}", "62f17c59584001", "r:1004:4" },
	{ "vbroadcasti32x4 (%rax),%zmm0{%k1}", "62f27d495a00", "r:1000:16" },
	{ "vmovdqu8 (%rax),%zmm0{%k1}{z}", "62f17fc96f00", "r:1000:2 r:1003:1 r:103f:1" },
	{ "vmovdqu8 %ymm0,(%rax){%k1}", "62f17f297f00", "w:1000:2 w:1003:1" },
	{ "vmovdqu32 %zmm0,(%rax){%k2}", "62f17e4a7f00", "" },
	{ "vpcmpeqb (%rax),%ymm0,%k0{%k1}", "62f17d297400", "r:1000:2 r:1003:1" },
	{ "vpmovzxbd (%rax),%zmm0{%k1}", "62f27d493100", "r:1000:2 r:1003:1" },
	{ "vpmovqw %zmm0,(%rax){%k1}", "62f27e493400", "w:1000:4 w:1006:2" },
	{ "vcvtpd2ps (%rax),%ymm0{%k1}", "62f1fd495a00", "r:1000:16 r:1018:8" },
	{ "vpdpbusd (%rax),%zmm0,%zmm0{%k1}", "62f27d495000", "r:1000:8 r:100c:4" },
	{ "vextracti32x4 $1,%zmm0,(%rax){%k1}", "62f37d49390001", "w:1000:8 w:100c:4" },
	{ "vmovsd (%rax),%xmm0{%k1}", "62f1ff091000", "r:1000:8" },
	{ "vaddss (%rax),%xmm0,%xmm0{%k2}", "62f17e0a5800", "" },
	{ "vpermd (%rax),%zmm0,%zmm0{%k1}", "62f27d493600", "r:1000:64" },
	{ "vpcompressd %zmm0,(%rax){%k1}", "62f27d498b00", "w:1000:12" },
	{ "vpcompressb %zmm0,(%rax){%k1}", "62f27d496300", "w:1000:4" },
	{ "vpcompressd %zmm0,(%rax)", "62f27d488b00", "w:1000:64" },
	{ "vexpandpd (%rax),%zmm0{%k1}", "62f2fd498800", "r:1000:24" },
	{ "vmaskmovps (%rax),%ymm1,%ymm0", "c4e2752c00", "r:1004:8 r:101c:4" },
	{ "vpmaskmovq %ymm0,%ymm1,(%rax)", "c4e2f58e00", "w:1000:8 w:1018:8" },
	{ "maskmovdqu %xmm1,%xmm0", "660ff7c1", "w:8007:1 w:800b:1" },
	{ "maskmovq %mm1,%mm0", "0ff7c1", "w:8007:1" },
	{ "vpgatherdd %ymm1,8(%rax,%ymm2,4),%ymm0", "c4e27590449008",
	  "r:1004:4 r:1010:4 r:1008:4" },
	{ "vpgatherqd %xmm1,(%rax,%ymm3,2),%xmm0", "c4e275910458", "r:ffe:4 r:1004:4" },
	{ "vgatherdpd %xmm1,(%rax,%xmm2,8),%xmm0", "c4e2f19204d0", "r:1028:8" },
	{ "vpgatherqq (%rax,%zmm3,8),%zmm0{%k1}", "62f2fd499104d8", "r:1028:8 r:ff8:8 r:1018:8" },
	{ "vpscatterdd %zmm0,(%rax,%zmm2,4){%k1}", "62f27d49a00490", "w:1014:4 w:ffc:4 w:100c:4" },
	{ "vgatherpf0dps (%rax,%zmm2,4){%k1}", "62f27d49c60c90", "" },
	{ "tileloadd (%rax,%rcx,1),%tmm0", "c4e27b4b0408", "unknown" },
};

START_TEST(accesses_follow_from_registers)
{
	g_autofree char *found = accesses_of(plain[_i].hex, &state, NULL);

	ck_assert_msg(strcmp(found, plain[_i].accesses) == 0, "%s: %s", plain[_i].text, found);
}

static const struct {
	const char *text, *hex;
	int moved;
	const char *accesses;
} repeated[] = {
	{ "rep movsb", "f3a4", 10000, "r:7000:10000 w:8000:10000" },
	{ "rep movsb", "f3a4", 0, "" },
	{ "rep stosq", "f348ab", 24, "w:8000:24" },
	{ "rep movsl", "f3a5", -8, "r:6ffc:8 w:7ffc:8" },
	{ "repne scasb", "f2ae", 5, "r:8000:5" },
	{ "repe cmpsw", "66f3a7", 4, "r:7000:4 r:8000:4" },
	{ "repne movsb", "f2a4", 3, "r:7000:3 w:8000:3" },
};

START_TEST(a_repeated_instruction_covers_ranges)
{
	struct x86_state after = state;
	g_autofree char *found = NULL;

	after.regs[X86_RSI] += repeated[_i].moved;
	after.regs[X86_RDI] += repeated[_i].moved;
	found = accesses_of(repeated[_i].hex, &state, after.regs);
	ck_assert_msg(strcmp(found, repeated[_i].accesses) == 0, "%s: %s", repeated[_i].text,
		      found);
}

START_TEST(a_mask_out_of_reach_is_unknown)
{
	struct x86_state blind = { 0 };
	g_autofree char *found = accesses_of("62f17fc96f00", &blind, NULL);

	ck_assert_str_eq(found, "unknown");
}

START_TEST(a_save_area_has_the_requested_components)
{
	struct x86_state legacy = { .regs = { [X86_RAX] = 3, [X86_RBX] = 0x4000 } };
	g_autofree char *saved = accesses_of("0fae23", &legacy, NULL);
	g_autofree char *compact = accesses_of("0fc723", &legacy, NULL);
	g_autofree char *restored = accesses_of("0fae2b", &legacy, NULL);

	ck_assert_str_eq(saved, "r:4200:8 w:4000:576");
	ck_assert_str_eq(compact, "w:4000:576");
	ck_assert_str_eq(restored, "r:4000:576");
	ck_assert_uint_eq(x86_xstate_size(7, true), __builtin_cpu_supports("avx") ? 832 : 576);
	ck_assert_uint_eq(x86_xstate_size(0xe7, true) == 2432, !!__builtin_cpu_supports("avx512f"));
}

START_TEST(registers_come_from_a_real_save_area)
{
	static _Alignas(64) uint8_t area[512];
	const uint64_t pattern[2] = { 0x1122334455667788, 0x99aabbccddeeff00 };
	uint8_t value[X86_REGISTER_BYTES];

	__asm__ volatile("movdqu %1, %%xmm5; movq %1, %%mm3; fxsave %0; emms"
			 : "=m"(area)
			 : "m"(pattern)
			 : "xmm5", "mm3");
	ck_assert(x86_xstate_read(area, sizeof(area), X86_FILE_VECTOR, 5, value));
	ck_assert_mem_eq(value, pattern, 16);
	ck_assert(x86_xstate_read(area, sizeof(area), X86_FILE_MMX, 3, value));
	ck_assert_mem_eq(value, pattern, 8);
	ck_assert(!x86_xstate_read(area, 100, X86_FILE_VECTOR, 5, value));
}

static const struct {
	const char *text, *hex, *names;
} written[] = {
	{ "add %ecx,%eax", "01c8", "rax rflags" },
	{ "mov %cl,%ah", "88cc", "rax" },
	{ "mov %eax,(%rax)", "8900", "" },
	{ "mul %rcx", "48f7e1", "rax rdx rflags" },
	{ "pop %r9", "4159", "r9 rsp" },
	{ "call .+5", "e800000000", "rsp" },
	{ "jne .+2", "7500", "" },
	{ "syscall", "0f05", "rax rcx r11 rflags" },
	{ "rep movsb", "f3a4", "rdi rsi rcx" },
	{ "scasb", "ae", "rdi rflags" },
	{ "cmc", "f5", "rflags" },
	{ "vpaddd %ymm1,%ymm2,%ymm17", "62e16d28fec9", "ymm17" },
	{ "vpcmpeqb %zmm0,%zmm1,%k3", "62f1754874d8", "k3" },
	{ "paddb %mm1,%mm2", "0ffcd1", "mm2" },
	{ "wrfsbase %rax", "f3480faed0", "fs_base" },
};

START_TEST(written_registers_have_names)
{
	struct x86_register list[X86_MAX_WRITTEN];
	struct x86_decoded decoded = decode(written[_i].hex);
	unsigned int count = x86_written_registers(&decoded, list);
	g_autoptr(GString) names = g_string_new("");

	for (unsigned int i = 0; i < count; i++)
		g_string_append_printf(names, "%s%s", i ? " " : "", list[i].name);
	ck_assert_msg(strcmp(names->str, written[_i].names) == 0, "%s: %s", written[_i].text,
		      names->str);
}

static const struct {
	const char *text, *hex, *category;
	enum nrm_flow flow;
	unsigned int flags, reads, writes;
} known[] = {
	{ "add %ecx,%eax", "01c8", "integer", NRM_FLOW_NONE, 0, 2, 2 },
	{ "xor %eax,%eax", "31c0", "integer", NRM_FLOW_NONE, 0, 0, 2 },
	{ "cmove %ecx,%eax", "0f44c1", "move", NRM_FLOW_NONE, 0, 3, 1 },
	{ "imul (%rax),%ecx", "0faf08", "multiply", NRM_FLOW_NONE, NRM_FACT_LOAD, 2, 2 },
	{ "div %ecx", "f7f1", "divide", NRM_FLOW_NONE, 0, 3, 3 },
	{ "lea (%rax,%rcx),%rdx", "488d1408", "integer", NRM_FLOW_NONE, 0, 2, 1 },
	{ "nopw (%rax,%rax)", "660f1f0400", "nop", NRM_FLOW_NONE, 0, 0, 0 },
	{ "endbr64", "f30f1efa", "nop", NRM_FLOW_NONE, 0, 0, 0 },
	{ "mulsd %xmm1,%xmm0", "f20f59c1", "float", NRM_FLOW_NONE, 0, 2, 1 },
	{ "vmulpd %zmm2,%zmm1,%zmm0", "62f1f54859c2", "vector", NRM_FLOW_NONE, 0, 2, 1 },
	{ "lock incl (%rax)", "f0ff00", "atomic", NRM_FLOW_NONE, NRM_FACT_LOAD | NRM_FACT_STORE, 1,
	  1 },
	{ "rep stosb", "f3aa", "string", NRM_FLOW_NONE, NRM_FACT_STORE, 4, 2 },
	{ "jne .+0x20", "751e", "branch", NRM_FLOW_CONDITIONAL,
	  NRM_FACT_TARGET | NRM_FACT_CONDITIONAL, 1, 0 },
	{ "jmp .+0x20", "eb1e", "branch", NRM_FLOW_JUMP, NRM_FACT_TARGET, 0, 0 },
	{ "jmp *%rax", "ffe0", "branch", NRM_FLOW_INDIRECT_JUMP, 0, 1, 0 },
	{ "call .+0x20", "e81b000000", "branch", NRM_FLOW_CALL, NRM_FACT_TARGET | NRM_FACT_STORE, 1,
	  1 },
	{ "call *%rax", "ffd0", "branch", NRM_FLOW_INDIRECT_CALL, NRM_FACT_STORE, 2, 1 },
	{ "ret", "c3", "branch", NRM_FLOW_RETURN, NRM_FACT_LOAD, 1, 1 },
	{ "syscall", "0f05", "system", NRM_FLOW_SYSCALL, 0, 0, 5 },
	{ "ud2", "0f0b", "system", NRM_FLOW_TRAP, 0, 0, 0 },
};

START_TEST(facts_describe_an_instruction)
{
	struct x86_decoded decoded = decode(known[_i].hex);
	struct nrm_facts facts;

	x86_facts(&decoded, ADDRESS, &facts);
	ck_assert_uint_eq(facts.flow, known[_i].flow);
	ck_assert_str_eq(nrm_category_name(facts.category), known[_i].category);
	ck_assert_uint_eq(facts.flags, known[_i].flags);
	ck_assert_uint_eq(facts.target, facts.flags & NRM_FACT_TARGET ? ADDRESS + 0x20 : 0);
	ck_assert_uint_eq(strnlen((char *)facts.reads, NRM_MAX_FACT_REGS), known[_i].reads);
	ck_assert_uint_eq(strnlen((char *)facts.writes, NRM_MAX_FACT_REGS), known[_i].writes);
}

/* Whatever decodes has operands that the trace format can hold. */
START_TEST(random_bytes_give_sound_operands)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	static const uint8_t starts[] = { 0x62, 0xc4, 0xc5, 0x0f, 0x66, 0xf3, 0x67, 0x48 };

	for (unsigned int i = 0; i < 400000; i++) {
		uint8_t bytes[NRM_MAX_INSN_BYTES];
		struct x86_decoded decoded;
		struct x86_memory memory;

		for (unsigned int j = 0; j < sizeof(bytes); j++)
			bytes[j] = g_rand_int(random);
		if (i % 4)
			bytes[0] = starts[bytes[0] % sizeof(starts)];
		if (!x86_decode(bytes, sizeof(bytes), &decoded))
			continue;
		x86_memory(&decoded, ADDRESS, &memory);
		for (unsigned int j = 0; j < memory.count; j++) {
			const struct x86_operand *operand = &memory.operands[j];
			bool has_lanes = operand->form >= NRM_OPERAND_MASKED;

			if (operand->twist != X86_TWIST_UNKNOWN &&
			    (!operand->size || has_lanes != (operand->lanes > 0) ||
			     operand->lanes * operand->size > X86_REGISTER_BYTES))
				ck_abort_msg("%s", ZydisMnemonicGetString(decoded.insn.mnemonic));
		}
	}
}

void add_tests(TCase *tests)
{
	add_table_test(tests, accesses_follow_from_registers, plain);
	add_table_test(tests, a_repeated_instruction_covers_ranges, repeated);
	tcase_add_test(tests, a_mask_out_of_reach_is_unknown);
	tcase_add_test(tests, a_save_area_has_the_requested_components);
	tcase_add_test(tests, registers_come_from_a_real_save_area);
	add_table_test(tests, written_registers_have_names, written);
	add_table_test(tests, facts_describe_an_instruction, known);
	tcase_add_test(tests, random_bytes_give_sound_operands);
}
