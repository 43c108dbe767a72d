// SPDX-License-Identifier: GPL-2.0-only
/* Records the vector registers, in the standard layout of xsave. */
#include <linux/mm.h>

#include "x86.h"

/* x87, SSE, AVX and the three parts of AVX-512, and where the standard layout ends at most. */
#define COMPONENTS 0xe7
#define AREA_BYTES 2688
#define AVX_AREA_BYTES 832
#define CPUID_XSAVE 0xd

union area {
	struct xregs_state state;
	u8 bytes[AREA_BYTES];
};

/* Too large for the little room that modules have for static per-CPU data. */
static union area __percpu *areas;
static struct {
	u32 size, offset;
} layout[XFEATURE_Hi16_ZMM + 1];

int pi_vectors_init(void)
{
	struct fpu *fpu = pi_x86_fpu(current);
	u32 i, unused;

	/* No compiler can check where the kernel keeps it. */
	if (fpu->fpstate != &fpu->__fpstate && !is_vmalloc_addr(fpu->fpstate))
		return -ENOSYS;
	for (i = XFEATURE_YMM; boot_cpu_has(X86_FEATURE_OSXSAVE) && i < ARRAY_SIZE(layout); i++)
		asm("cpuid"
		    : "=a"(layout[i].size), "=b"(layout[i].offset), "=c"(unused)
		    : "a"(CPUID_XSAVE), "c"(i)
		    : "dx");
	areas = alloc_percpu(union area);
	return areas ? 0 : -ENOMEM;
}

void pi_vectors_exit(void)
{
	free_percpu(areas);
	areas = NULL;
}

/* The kernel's copy usually has a compacted layout, without room for unused components. */
static void copy_saved(union area *area, size_t size)
{
	const struct xregs_state *saved = &pi_x86_fpu(current)->fpstate->regs.xsave;
	u64 compacted = saved->header.xcomp_bv;
	size_t at = sizeof(*saved);
	unsigned int i;

	area->state.i387 = saved->i387;
	area->state.header.xfeatures = saved->header.xfeatures & COMPONENTS;
	for (i = XFEATURE_YMM; i < ARRAY_SIZE(layout); i++) {
		if ((area->state.header.xfeatures & BIT(i)) &&
		    layout[i].offset + layout[i].size <= size)
			memcpy(area->bytes + layout[i].offset,
			       (const u8 *)saved + (compacted ? at : layout[i].offset),
			       layout[i].size);
		if (compacted & BIT(i))
			at += layout[i].size;
	}
}

void pi_vectors_record(struct pi_task *task, u8 flags)
{
	union area *area = this_cpu_ptr(areas);
	size_t size = boot_cpu_has(X86_FEATURE_AVX512F) ? AREA_BYTES : AVX_AREA_BYTES;

	if (!boot_cpu_has(X86_FEATURE_OSXSAVE))
		return;
	/* Parts are skipped, and must not show what another thread had in them. */
	memset(area, 0, size);
	if (!(flags & PITRACE_IN_KERNEL) && test_thread_flag(TIF_NEED_FPU_LOAD))
		copy_saved(area, size);
	else
		asm volatile("xsave64 %0" : "+m"(*area) : "a"(COMPONENTS), "d"(0));
	pi_record_data(task, PITRACE_VECTORS, flags & PITRACE_IN_KERNEL, 0, 0, 0, area, size);
}
