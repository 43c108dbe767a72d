/* SPDX-License-Identifier: MIT */
/* Describes each block that the emulator translates, and hooks the recording into it. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "libnrm/writer.h"
#include "swtrace/engines/qemu/standalone/plugin.h"

#define BUCKETS (1 << 16)

/* By address. Blocks are kept for good, since the emulator translates the same code again. */
static struct block *buckets[BUCKETS];
static uint64_t handlers[NSIG];

static struct block **bucket_of(uint64_t address)
{
	return &buckets[(address >> 2 ^ address >> 18) % BUCKETS];
}

uint32_t arena_allocate(size_t bytes)
{
	uint32_t units = (bytes + sizeof(struct qemu_unit) - 1) / sizeof(struct qemu_unit);
	uint32_t id = __atomic_fetch_add(&plugin.shared->arena_used, units, __ATOMIC_RELAXED);

	if (id < QEMU_ARENA_UNITS - units)
		return id;
	QEMU_STORE(plugin.shared->arena_used, QEMU_ARENA_UNITS);
	return 0;
}

void blocks_set_handler(uint64_t signal, uint64_t address)
{
	if (signal >= NSIG)
		return;
	pthread_mutex_lock(&plugin.lock);
	handlers[signal] = address;
	for (struct block *block = *bucket_of(address); block; block = block->next) {
		if (block->shared->address == address)
			block->roles |= BLOCK_HANDLER;
	}
	pthread_mutex_unlock(&plugin.lock);
}

static uint8_t roles_at(uint64_t address, const struct code_region *region)
{
	uint8_t roles = 0;

	for (unsigned int i = 0; i < NSIG; i++)
		roles |= handlers[i] == address ? BLOCK_HANDLER : 0;
	for (unsigned int i = 0; i < region->entry_count; i++)
		roles |= region->entries[i] == address ? BLOCK_ENTRY : 0;
	return roles;
}

static struct block *intern(uint64_t address, const struct qemu_insn *insns, unsigned int count,
			    unsigned int values)
{
	const struct code_region *region = regions_find_code(address);
	size_t bytes = count * sizeof(*insns);
	struct qemu_block *shared;
	struct block *block;
	uint32_t id;

	if (!region)
		return NULL;
	for (block = *bucket_of(address); block; block = block->next) {
		if (block->shared->address == address && block->shared->region == region->id &&
		    block->shared->insn_count == count &&
		    memcmp(block->shared->insns, insns, bytes) == 0) {
			block->roles |= roles_at(address, region);
			return block;
		}
	}
	id = arena_allocate(sizeof(*shared) + bytes);
	block = id ? malloc(sizeof(*block)) : NULL;
	if (!block)
		return NULL;
	shared = (struct qemu_block *)&plugin.shared->arena[id];
	*shared = (struct qemu_block){ address, region->id, count };
	memcpy(shared->insns, insns, bytes);
	*block = (struct block){
		.token = id << 8 | values,
		.record_bytes = NRM_RECORD_BYTES(values),
		.roles = roles_at(address, region),
		.end = address,
		.shared = shared,
		.next = *bucket_of(address),
	};
	for (unsigned int i = 0; i < count; i++)
		block->end += insns[i].length;
	*bucket_of(address) = block;
	return block;
}

static void ignore_access(unsigned int cpu UNUSED, uint32_t info UNUSED, uint64_t address UNUSED,
			  void *data UNUSED)
{
}

static void instrument(struct qemu_plugin_tb *tb, size_t first, struct block *block)
{
	uintptr_t offset = NRM_RECORD_BYTES(0);

	qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(tb, first),
					       thread_enter_block, QEMU_API_NO_REGISTERS, block);
	for (unsigned int i = 0; i < block->shared->insn_count; i++) {
		const struct qemu_insn *insn = &block->shared->insns[i];
		bool plain = insn->access == QEMU_ACCESS_PLAIN;

		/* An instruction without a callback of its own could inherit an earlier one's. */
		if (insn->access != QEMU_ACCESS_NONE)
			qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(tb, first + i),
							 plain ? thread_access : ignore_access,
							 QEMU_API_NO_REGISTERS,
							 QEMU_API_READS_AND_WRITES, (void *)offset);
		/* Only after such an instruction are all registers in the CPU state. */
		if (!plain && qemu_insn_values(insn) && i + 1 < block->shared->insn_count)
			qemu_plugin_register_vcpu_insn_exec_cb(
				qemu_plugin_tb_get_insn(tb, first + i + 1), thread_compute,
				QEMU_API_NO_REGISTERS, (void *)insn);
		offset += sizeof(uint64_t) * qemu_insn_values(insn);
	}
}

/* Makes a block of as many instructions from `first` as one record holds. NULL when out of room. */
static struct block *translate_part(struct qemu_plugin_tb *tb, size_t first)
{
	struct qemu_plugin_insn *start = qemu_plugin_tb_get_insn(tb, first);
	struct qemu_insn insns[NRM_MAX_BLOCK_INSNS];
	unsigned int count = 0, values = 0;

	if (qemu_plugin_insn_haddr(start))
		plugin.guest_base =
			(uintptr_t)qemu_plugin_insn_haddr(start) - qemu_plugin_insn_vaddr(start);
	for (; first + count < qemu_plugin_tb_n_insns(tb) && count < NRM_MAX_BLOCK_INSNS; count++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, first + count);

		guest_describe(qemu_plugin_insn_data(insn), qemu_plugin_insn_size(insn),
			       &insns[count]);
		if (values + qemu_insn_values(&insns[count]) > NRM_MAX_BLOCK_VALUES)
			break;
		values += qemu_insn_values(&insns[count]);
	}
	return intern(qemu_plugin_insn_vaddr(start), insns, count, values);
}

void blocks_translate(uint64_t id UNUSED, struct qemu_plugin_tb *tb)
{
	pthread_mutex_lock(&plugin.lock);
	for (size_t first = 0; first < qemu_plugin_tb_n_insns(tb);) {
		struct block *block = translate_part(tb, first);

		if (!block) {
			plugin_report(QEMU_TROUBLE_ARENA);
			plugin_withdraw();
			break;
		}
		instrument(tb, first, block);
		first += block->shared->insn_count;
	}
	pthread_mutex_unlock(&plugin.lock);
}
