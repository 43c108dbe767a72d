/* SPDX-License-Identifier: MIT */
/*
 * The plugin's start, the roles of blocks, and the requests of the guest's first process. The guest
 * boots with no instrumentation, until that process asks for it.
 */
#include "cpu_state.h"
#include "swtrace/engines/vm/standalone/plugin/flow.h"

/* A POWER function may start with two instructions that callers in the same module skip. */
#define POWER_ENTRY_MASK 0xffff0000
#define POWER_GLOBAL_ENTRY 0x3c4c0000 /* addis r2,r12,... */
#define POWER_LOCAL_ENTRY 8

static struct {
	uint64_t address, end;
	const void *host;
} marker;
static enum {
	STAGE_BOOTING,
	STAGE_STARTING_OVER,
	STAGE_INSTRUMENTED,
	STAGE_WITHDRAWN,
} stage;
static uint64_t hooks[VM_HOOK_COUNT], kernel_entries[QEMU_MAX_ENTRIES];

/* QEMU 7.2 may crash when it drops code that has memory callbacks, so that code stays. */
void plugin_withdraw(void)
{
	stage = STAGE_WITHDRAWN;
	QEMU_STORE(machine.shared->epoch, QEMU_EPOCH_FINISHED);
	flow_stop();
}

enum vm_hook plugin_hook_at(uint64_t address)
{
	enum vm_hook hook = 0;

	while (hook < VM_HOOK_VECTORS && hooks[hook] != address)
		hook++;
	return hook;
}

static unsigned int roles_at(uint64_t address)
{
	unsigned int roles = 0;

	if (!is_kernel_address(address))
		return 0;
	if (plugin_hook_at(address) < VM_HOOK_VECTORS)
		roles |= BLOCK_HOOK;
	for (unsigned int i = 0; i < machine.shared->kernel_entry_count; i++)
		roles |= kernel_entries[i] == address ? BLOCK_KERNEL_ENTRY : 0;
	return roles;
}

bool plugin_starts_block(uint64_t address)
{
	return roles_at(address);
}

unsigned int plugin_roles(const struct block *block)
{
	unsigned int roles = roles_at(block->address), flow = block_last(block)->flow;

	if ((block->address ^ (block->end - 1)) >= QEMU_PAGE_BYTES)
		roles |= BLOCK_CROSSES;
	if (block->shared->region != QEMU_KERNEL_REGION) {
		if (block->address == marker.address &&
		    block->physical == machine_physical(marker.host))
			roles |= BLOCK_HYPERCALL;
		return roles | (flow == NRM_FLOW_SYSCALL ? BLOCK_CALLS : 0);
	}
	for (unsigned int i = 0; i < block->shared->insn_count; i++)
		roles |= isa->remaps(&block->shared->insns[i]) ? BLOCK_REMAPS : 0;
	if (machine.board->is_vector(block->address))
		roles |= BLOCK_VECTOR;
	return roles | (flow == NRM_FLOW_INTERRUPT_RETURN ? BLOCK_RETURNS : 0);
}

/* The emulator translates for the CPU that ran last. If not, flow.c corrects the region. */
const struct code_region *plugin_locate(const struct qemu_plugin_insn *insn, uint64_t *physical)
{
	static const struct code_region kernel = { .id = QEMU_KERNEL_REGION };
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	const struct code_region *code;

	*physical = machine_physical(qemu_plugin_insn_haddr(insn));
	if (is_kernel_address(address))
		return &kernel;
	code = flow_task() ? space_code_at(flow_task()->space, address) : NULL;
	if (code)
		return code;
	/* POWER runs its firmware, and some of the kernel, with the MMU off. */
	return address == *physical ? &kernel : space_unknown_code(address);
}

static void translate(struct qemu_plugin_tb *tb)
{
	if (stage == STAGE_WITHDRAWN)
		return;
	stage = STAGE_INSTRUMENTED;
	blocks_translate(tb);
}

/* Where every call of a function passes. */
static uint64_t entry_of(uint64_t function)
{
	if (isa->arch == NRM_ARCH_PPC64LE &&
	    (machine_read64(function) & POWER_ENTRY_MASK) == POWER_GLOBAL_ENTRY)
		return function + POWER_LOCAL_ENTRY;
	return function;
}

static void instrument(const struct vm_mailbox *mail, const char *text)
{
	static const struct api_callbacks callbacks = { .translate = translate };
	const struct vm_shared *shared = machine.shared;

	spaces_add_init(mail->numbers[0], mail->numbers[1], text);
	if (isa->arch == NRM_ARCH_PPC64LE)
		machine.linear_sample = shared->hooks[VM_HOOK_SWITCH];
	for (unsigned int i = 0; i < VM_HOOK_COUNT; i++)
		hooks[i] = entry_of(shared->hooks[i]);
	for (unsigned int i = 0; i < shared->kernel_entry_count; i++)
		kernel_entries[i] = entry_of(shared->kernel_entries[i]);
	if (machine.board->prepare)
		machine.board->prepare();
	stage = STAGE_STARTING_OVER;
	api_start_over(&callbacks);
}

static bool pass_on(const struct vm_mailbox *mail)
{
	struct qemu_marker request = {
		.kind = VM_MARKER_REQUEST,
		.text_bytes = mail->text_bytes,
		.numbers = { mail->request, mail->numbers[0], mail->numbers[1] },
	};

	return record_marker(request, mail->text);
}

static enum vm_answer ask_collector(const struct vm_mailbox *mail)
{
	uint32_t *answer = &machine.shared->answer;

	QEMU_STORE(*answer, VM_ANSWER_NONE);
	pass_on(mail);
	qemu_ring_doorbell(collector.common);
	while (QEMU_LOAD(*answer) == VM_ANSWER_NONE && link_wait(answer, VM_ANSWER_NONE))
		continue;
	return QEMU_LOAD(*answer);
}

static bool serve(const struct vm_mailbox *mail)
{
	g_autofree char *text = g_strndup(mail->text, MAX(mail->text_bytes, 1));
	struct guest_task *task = flow_task();

	switch (mail->request) {
	case VM_REQUEST_FILE:
	case VM_REQUEST_MARK:
		return pass_on(mail);
	case VM_REQUEST_INSTRUMENT:
		if (stage == STAGE_BOOTING)
			instrument(mail, text);
		return task;
	case VM_REQUEST_TASK_LAYOUT:
		return task && layout_learn_task(task->address, (int32_t)mail->numbers[0], text);
	case VM_REQUEST_MAPPING_LAYOUT:
		return layout_learn_mapping(tasks_newest_mapping(), mail->numbers[0],
					    mail->numbers[1], text);
	case VM_REQUEST_EXPECT_FAULT:
		flow_expect_fault(marker.end, api_register(isa->arguments[1]));
		return true;
	case VM_REQUEST_FAULT_LAYOUT:
		return flow_knows_faults();
	case VM_REQUEST_LAUNCH:
		return task && (task->launching = true);
	case VM_REQUEST_TRACE:
		if (task)
			tasks_trace(mail->numbers[0], mail->numbers[1], mail->numbers[2]);
		return task;
	case VM_REQUEST_FINISH:
		return !task || !tasks_are_exiting();
	default:
		return false;
	}
}

void plugin_serve_hypercall(void)
{
	struct vm_mailbox *mail = machine_host(api_register(isa->arguments[0]), sizeof(*mail));

	if (!mail || mail->text_bytes > sizeof(mail->text) || stage == STAGE_WITHDRAWN)
		return;
	if (mail->request == VM_REQUEST_SYMBOLS)
		mail->answer = ask_collector(mail);
	else
		mail->answer = serve(mail) ? VM_ANSWER_YES : VM_ANSWER_NO;
}

static void enter_marker(unsigned int cpu UNUSED, void *data UNUSED)
{
	api_cpu_state = CALLERS_CPU_STATE();
	if (!machine.memory) {
		machine_find_memory(marker.host, api_register(isa->arguments[2]));
		record_take_ring(&machine.shared->ends, machine.shared->ring);
	}
	plugin_serve_hypercall();
}

static void look_for_marker(struct qemu_plugin_tb *tb)
{
	struct qemu_plugin_insn *first = qemu_plugin_tb_get_insn(tb, 0);
	uint64_t address = qemu_plugin_insn_vaddr(first);
	struct qemu_insn insn;

	if (is_kernel_address(address))
		return;
	api_read_insn(first, &insn);
	if (memcmp(insn.bytes, machine.board->marker, sizeof(machine.board->marker)) != 0)
		return;
	marker.address = address;
	marker.end = address + insn.length;
	marker.host = qemu_plugin_insn_haddr(first);
	api_before_insn(first, enter_marker, NULL);
}

int qemu_plugin_install(uint64_t id, const struct qemu_api_info *info, int argc, char **argv)
{
	if (!api_start(id, info, argc, argv))
		return -1;
	machine.board = isa->arch == NRM_ARCH_X86_64	? &board_x86_64
			: isa->arch == NRM_ARCH_AARCH64 ? &board_aarch64
							: &board_power;
	machine.shared = link_open(api_argument(argc, argv, "shared"), sizeof(*machine.shared));
	if (!machine.shared)
		return -1;
	collector.epoch = &machine.shared->epoch;
	spaces_set_sysroot(api_argument(argc, argv, "sysroot"));
	api_listen(&(struct api_callbacks){ .translate = look_for_marker });
	return 0;
}
