/* SPDX-License-Identifier: MIT */
#include "swtrace/engines/vm/standalone/plugin/pages.h"

#define TAGS QEMU_PAGE_BYTES
/* The emulator reports no wider access in one piece. */
#define WIDEST_PIECE 16

struct pages pages = { .check_tag = 1 };

/* Counts on for ever; a task's tag is good while it lies in the same round of TAGS. */
static uint32_t last_tag;
/* How the emulator described a recent load and store of user and of kernel code. */
static uint32_t recent_infos[2][2];

void pages_forget_checks(void)
{
	if (++pages.check_tag < TAGS)
		return;
	memset(pages.checked, 0, sizeof(pages.checked));
	pages.check_tag = 1;
}

void pages_select(struct guest_task *task)
{
	if (!task->page_tag || task->page_tag / TAGS != last_tag / TAGS) {
		if (++last_tag % TAGS == 0) {
			memset(pages.told, 0, sizeof(pages.told));
			last_tag++;
		}
		task->page_tag = last_tag;
	}
	if (pages.task_tag != task->page_tag % TAGS)
		pages_forget_checks();
	pages.task_tag = task->page_tag % TAGS;
}

static void tell(uint64_t address, uint64_t physical)
{
	struct parked_record parked;

	if (physical == NO_PHYSICAL || pages_are_told(address, physical))
		return;
	*pages_entry(address) =
		(struct told_page){ PAGE_OF(address) | pages.task_tag, PAGE_OF(physical) };
	record_park(&parked);
	record_event(NRM_EVENT_PAGE, NUMBERS(PAGE_OF(address), PAGE_OF(physical), QEMU_PAGE_BYTES),
		     "");
	record_unpark(&parked);
}

void pages_tell_code(const struct block *block)
{
	tell(block->address, block->physical);
	if (PAGE_OF(block->end - 1) != PAGE_OF(block->address) && machine.board->translate)
		tell(block->end - 1, machine.board->translate(block->end - 1));
}

/* The emulator knows the page only just after an access to it. */
static uint64_t look_up(uint32_t info, uint64_t address)
{
	const struct qemu_plugin_hwaddr *place;

	if (machine.board->translate)
		return machine.board->translate(address);
	if (machine_linear(address) != NO_PHYSICAL)
		return machine_linear(address);
	place = qemu_plugin_get_hwaddr(info, address);
	return place && !qemu_plugin_hwaddr_is_io(place) ? qemu_plugin_hwaddr_phys_addr(place)
							 : NO_PHYSICAL;
}

static void check(uint32_t info, uint64_t address, uint64_t size)
{
	for (uint64_t page = PAGE_OF(address);
	     page - PAGE_OF(address) < address % QEMU_PAGE_BYTES + size; page += QEMU_PAGE_BYTES) {
		uint64_t *checked = &pages.checked[page / QEMU_PAGE_BYTES % CHECKED_PAGES];
		uint64_t physical;

		if (*checked == (page | pages.check_tag))
			continue;
		physical = look_up(info, page);
		tell(page, physical);
		if (physical != NO_PHYSICAL)
			*checked = page | pages.check_tag;
	}
}

static uint32_t *recent_info(bool is_store)
{
	return &recent_infos[is_kernel_address(recorder.block->address)][is_store];
}

static inline bool is_checked(uint64_t address)
{
	return pages.checked[address / QEMU_PAGE_BYTES % CHECKED_PAGES] ==
	       (PAGE_OF(address + WIDEST_PIECE - 1) | pages.check_tag);
}

static void check_reported(uint32_t info, uint64_t address)
{
	*recent_info(qemu_plugin_mem_is_store(info)) = info;
	check(info, address, 1U << qemu_plugin_mem_size_shift(info));
}

static __attribute__((noinline)) void access_unchecked(uint32_t info, uint64_t address,
						       uintptr_t site)
{
	record_access(address, site);
	if (ACCESS_SITE_BLOCK(site) == recorder.block)
		check_reported(info, address);
}

void plugin_access(unsigned int cpu UNUSED, uint32_t info, uint64_t address, void *data)
{
	if (!recorder.block)
		return;
	if (__builtin_expect(is_checked(address), 1))
		record_access(address, (uintptr_t)data);
	else
		access_unchecked(info, address, (uintptr_t)data);
}

void plugin_other_access(unsigned int cpu UNUSED, uint32_t info, uint64_t address, void *data)
{
	if (ACCESS_SITE_BLOCK(data) != recorder.block)
		return;
	record_other_access(info, address, (uintptr_t)data);
	if (!is_checked(address))
		check_reported(info, address);
}

void plugin_computed_access(const struct nrm_access *access)
{
	uint32_t info = *recent_info(access->write);

	if (info && access->size)
		check(info, access->address, access->size);
}
