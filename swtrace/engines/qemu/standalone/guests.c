/* SPDX-License-Identifier: MIT */
/* Reads the emulated program's memory. */
#include <endian.h>
#include <sys/uio.h>

#include "libnrm/isa/arch.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

const struct signal_frame *guest_signal_frame(void)
{
	static const struct signal_frame power = { 4, 5, 488, 0x380000ac /* li r0,172 */ };
	static const struct signal_frame arm = { 31, 31, 568, 0xd2801168 /* mov x8, #139 */ };

	return isa->arch == NRM_ARCH_AARCH64 ? &arm : &power;
}

/* Through the kernel, since a fault in here would pass for one of the emulator's own. */
static void guest_read(uint64_t address, void *out, size_t size)
{
	struct iovec to = { out, size }, from = { (void *)(address + plugin.guest_base), size };

	memset(out, 0, size);
	process_vm_readv(gettid(), &to, 1, &from, 1, 0);
}

uint32_t guest_read32(uint64_t address)
{
	uint32_t value;

	guest_read(address, &value, sizeof(value));
	return nrm_arch_find(isa->arch)->big_endian ? be32toh(value) : le32toh(value);
}

uint64_t guest_read64(uint64_t address)
{
	uint64_t value;

	guest_read(address, &value, sizeof(value));
	return nrm_arch_find(isa->arch)->big_endian ? be64toh(value) : le64toh(value);
}

uint64_t guest_read_function(uint64_t address)
{
	uint64_t pointer = guest_read64(address);

	/* There a function pointer leads to a descriptor. */
	return isa->arch == NRM_ARCH_PPC64 ? guest_read64(pointer) : pointer;
}

void guest_read_text(uint64_t address, char *out, size_t size)
{
	guest_read(address, out, size - 1);
	out[size - 1] = '\0';
}
