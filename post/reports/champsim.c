// SPDX-License-Identifier: GPL-3.0-or-later
/* -champsim. ChampSim tells a branch's kind from the special registers that it reads and writes. */
#include "post/export/export.h"
#include "post/export/pieces.h"

#define LINE_BYTES 64

enum champsim_register {
	/* Marks a branch as indirect when its target is in no ordinary register. */
	REGISTER_STAND_IN = 1,
	REGISTER_SP = 6,
	REGISTER_FLAGS = 25,
	REGISTER_IP = 26,
};

struct record_head {
	uint64_t address;
	uint8_t is_branch;
	uint8_t taken;
	uint8_t writes[2];
	uint8_t reads[4];
};

/* Little-endian. Zero marks an unused slot. */
struct record {
	struct record_head head;
	uint64_t stores[2];
	uint64_t loads[4];
};

_Static_assert(sizeof(struct record) == 64, "a ChampSim record has 64 bytes");

struct site_heads {
	struct record_head by_outcome[2];
	uint8_t dropped_registers[2];
	bool ready;
};

struct champsim {
	GArray *heads; /* By site. */
	uint64_t dropped_addresses, long_accesses, dropped_registers;
};

/* False when no slot is free. */
static bool add_register(uint8_t *slots, size_t size, uint8_t id)
{
	uint8_t *free_slot = memchr(slots, 0, size);

	if (memchr(slots, id, size))
		return true;
	if (free_slot)
		*free_slot = id;
	return free_slot;
}

/* Returns how many did not fit. An ordinary register goes before the flags. */
static unsigned int add_registers(uint8_t *slots, size_t size, const uint8_t *ids, bool with_stack,
				  bool with_flags)
{
	unsigned int dropped = 0;

	for (size_t i = 0; i < NRM_MAX_FACT_REGS; i++) {
		if (ids[i] == NRM_REG_STACK && with_stack)
			dropped += !add_register(slots, size, REGISTER_SP);
		else if (ids[i] > NRM_REG_FLAGS)
			dropped += !add_register(slots, size, ids[i] + REGISTER_IP - NRM_REG_FLAGS);
	}
	if (with_flags && memchr(ids, NRM_REG_FLAGS, NRM_MAX_FACT_REGS))
		dropped += !add_register(slots, size, REGISTER_FLAGS);
	return dropped;
}

static unsigned int fill_registers(struct record_head *head, const struct nrm_facts *facts,
				   enum nrm_flow kind)
{
	static const struct pattern {
		uint8_t writes[2];
		uint8_t reads[2];
		bool reads_others;
		uint8_t fallback; /* Read when nothing else is. */
	} patterns[] = {
		[NRM_FLOW_NONE] = { { 0 }, { 0 }, true, 0 },
		[NRM_FLOW_CONDITIONAL] = { { REGISTER_IP }, { REGISTER_IP }, true, REGISTER_FLAGS },
		[NRM_FLOW_JUMP] = { { REGISTER_IP }, { 0 }, false, 0 },
		[NRM_FLOW_INDIRECT_JUMP] = { { REGISTER_IP }, { 0 }, true, REGISTER_STAND_IN },
		[NRM_FLOW_CALL] = { { REGISTER_IP, REGISTER_SP },
				    { REGISTER_IP, REGISTER_SP },
				    false,
				    0 },
		[NRM_FLOW_INDIRECT_CALL] = { { REGISTER_IP, REGISTER_SP },
					     { REGISTER_IP, REGISTER_SP },
					     true,
					     REGISTER_STAND_IN },
		[NRM_FLOW_RETURN] = { { REGISTER_IP, REGISTER_SP }, { REGISTER_SP }, true, 0 },
	};
	const struct pattern *pattern = &patterns[kind];
	bool plain = kind == NRM_FLOW_NONE;
	size_t special_reads = strnlen((const char *)pattern->reads, sizeof(pattern->reads));

	memcpy(head->writes, pattern->writes, sizeof(pattern->writes));
	memcpy(head->reads, pattern->reads, sizeof(pattern->reads));

	unsigned int dropped =
		add_registers(head->writes, sizeof(head->writes), facts->writes, plain, plain);

	if (pattern->reads_others)
		dropped += add_registers(head->reads, sizeof(head->reads), facts->reads, plain,
					 plain || kind == NRM_FLOW_CONDITIONAL);
	if (!head->reads[special_reads])
		head->reads[special_reads] = pattern->fallback;
	return dropped;
}

static void prepare(struct site_heads *heads, const struct nrm_site *site)
{
	for (int taken = 0; taken < 2; taken++) {
		struct record_head *head = &heads->by_outcome[taken];

		head->is_branch = nrm_site_is_branch(site);
		head->taken = taken;
		heads->dropped_registers[taken] = fill_registers(
			head, &site->facts,
			head->is_branch ? nrm_branch_kind(site, taken) : NRM_FLOW_NONE);
	}
	heads->ready = true;
}

static void add_accesses(struct champsim *champsim, struct record *record,
			 const struct nrm_access *accesses, unsigned int count)
{
	size_t loads = 0, stores = 0;

	for (const struct nrm_access *access = accesses; access < accesses + count; access++) {
		uint64_t address = GUINT64_TO_LE(access->address);

		if (address && access->write && stores < G_N_ELEMENTS(record->stores))
			record->stores[stores++] = address;
		else if (address && !access->write && loads < G_N_ELEMENTS(record->loads))
			record->loads[loads++] = address;
		else
			champsim->dropped_addresses++;
		champsim->long_accesses += access->size > LINE_BYTES;
	}
}

static void write_block(void *context, struct output *out, const struct executed_block *executed)
{
	const struct nrm_code *block = executed->ran.code;
	/* The buffer is aligned, and holds nothing but records. */
	struct record *record =
		(struct record *)output_reserve(out, block->insn_count * sizeof(*record));
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct champsim *champsim = context;

	for (uint32_t i = 0; i < block->insn_count; i++, record++) {
		const struct nrm_site *site = block->sites[i];
		struct site_heads *heads = TABLE_AT(champsim->heads, struct site_heads, site->id);
		bool taken = site->facts.flow &&
			     nrm_branch_is_taken(site, nrm_executed_successor(&executed->ran, i));

		if (G_UNLIKELY(!heads->ready))
			prepare(heads, site);
		*record = (struct record){ .head = heads->by_outcome[taken] };
		record->head.address = GUINT64_TO_LE(site->address + executed->ran.shift);
		champsim->dropped_registers += heads->dropped_registers[taken];
		add_accesses(champsim, record, accesses,
			     nrm_executed_accesses(&executed->ran, i, accesses));
	}
	out->at = (char *)record;
}

static struct nrm_error *run_champsim(struct report_job *job)
{
	g_autoptr(GArray) heads = TABLE_NEW(struct site_heads);
	struct champsim champsim = { .heads = heads };

	NRM_TRY(export_run(job, &(struct exporter){ .block = write_block, .context = &champsim }));
	if (g_str_has_suffix(job->output_path, ".zst"))
		notice("ChampSim does not read zstd; pipe the file through 'zstd -d', or end its name in .xz");
	export_notice_loss(champsim.dropped_addresses, "data addresses that did not fit");
	export_notice_loss(champsim.long_accesses,
			   "accesses of over 64 bytes, of which only the start is written");
	export_notice_loss(champsim.dropped_registers, "register operands that did not fit");
	return NULL;
}

static const struct report champsim_report = {
	.name = "champsim",
	.help = "a ChampSim trace",
	.default_output = "output.champsimtrace.xz",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_champsim,
};
REPORT_REGISTER(champsim_report);
