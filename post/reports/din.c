// SPDX-License-Identifier: GPL-3.0-or-later
/* -din: Dinero IV's extended text format. */
#include "post/export/export.h"
#include "post/export/pieces.h"
#include "post/io/text.h"

#define LINE_ROOM (4 + 2 * TEXT_NUMBER_ROOM)
/* Dinero keeps a size in 16 bits, so a long string operation takes several lines. */
#define MAX_REFERENCE_BYTES 4096

static inline void put_reference(struct output *out, char kind, uint64_t address, uint64_t size)
{
	char *at = output_reserve(out, LINE_ROOM);

	*at++ = kind;
	*at++ = ' ';
	at = put_hex(at, address);
	*at++ = ' ';
	at = put_hex(at, size);
	*at++ = '\n';
	out->at = at;
}

static void write_block(G_GNUC_UNUSED void *context, struct output *out,
			const struct executed_block *executed)
{
	const struct nrm_block *raw = executed->ran.code->raw;
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (uint32_t i = 0; i < raw->insn_count; i++) {
		unsigned int count = nrm_executed_accesses(&executed->ran, i, accesses);

		put_reference(out, 'i', raw->insns[i].address + executed->ran.shift,
			      raw->insns[i].length);
		for (const struct nrm_access *access = accesses; access < accesses + count;
		     access++)
			for (uint64_t done = 0; done < access->size && !out->error;
			     done += MAX_REFERENCE_BYTES)
				put_reference(out, access->write ? 'w' : 'r',
					      access->address + done,
					      MIN(access->size - done, MAX_REFERENCE_BYTES));
	}
}

static struct nrm_error *run_din(struct report_job *job)
{
	return export_run(job, &(struct exporter){ .block = write_block });
}

static const struct report din_report = {
	.name = "din",
	.help = "fetches, reads and writes for Dinero and other cache simulators",
	.default_output = "output.din",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_din,
};
REPORT_REGISTER(din_report);
