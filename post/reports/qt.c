// SPDX-License-Identifier: GPL-3.0-or-later
/* -qt: qtrace. POWER code gives a true one; other code gets POWER words of the same class. */
#include "post/export/export.h"
#include "post/export/pieces.h"
#include "post/qtrace/format.h"

#define MAX_RECORD_BYTES 40
#define PAGE_BITS 12
#define CACHE_LINE_BYTES 128

enum power_word {
	WORD_ADDI = 0x38630000,
	WORD_LD = 0xe8640000,
	WORD_STD = 0xf8640000,
	WORD_BNE = 0x40820000,
	WORD_B = 0x48000000,
	WORD_BL = 0x48000001,
	WORD_BCTR = 0x4e800420,
	WORD_BCTRL = 0x4e800421,
	WORD_BLR = 0x4e800020,
	WORD_SC = 0x44000002,
	WORD_RFID = 0x4c000024,
	WORD_NOP = 0x60000000,
};

struct qt {
	uint32_t arch;
	bool stand_in;
	/* The physical addresses of the record's data and of the next instruction, or
	 * NRM_NO_ADDRESS. */
	uint64_t real_data, real_next;
	uint64_t code_page; /* The real page number that a reader has for the instructions. */
	uint64_t dropped_addresses, long_accesses, lost_outcomes, zero_words;
};

static inline char *put16(char *at, uint16_t value)
{
	value = GUINT16_TO_BE(value);
	return mempcpy(at, &value, sizeof(value));
}

static inline char *put32(char *at, uint32_t value)
{
	value = GUINT32_TO_BE(value);
	return mempcpy(at, &value, sizeof(value));
}

static inline char *put64(char *at, uint64_t value)
{
	value = GUINT64_TO_BE(value);
	return mempcpy(at, &value, sizeof(value));
}

/* `data` is NULL, `termination` 0 and `next` NRM_NO_ADDRESS for a field that is left out. */
static inline char *put_record(struct qt *qt, char *at, uint32_t word,
			       const struct nrm_access *data, uint8_t termination, uint64_t next)
{
	bool jumps = next != NRM_NO_ADDRESS,
	     has_data_page = data && qt->real_data != NRM_NO_ADDRESS;
	bool has_code_page =
		qt->real_next != NRM_NO_ADDRESS && qt->real_next >> PAGE_BITS != qt->code_page;
	uint16_t flags = QT1_FLAGS2 | (data ? QT1_DATA_ADDRESS : 0) |
			 (jumps ? QT1_NEXT_ADDRESS : 0) | (has_data_page ? QT1_DATA_RPN : 0) |
			 (has_code_page && jumps ? QT1_NEXT_RPN : 0);

	if (termination)
		flags |= QT1_NODE | QT1_TERMINATION | (jumps ? QT1_NOT_SEQUENTIAL : 0);
	at = put16(put16(put32(at, word), flags),
		   (has_data_page ? QT2_DATA_PAGE_SIZE : 0) |
			   (has_code_page && !jumps ? QT2_SEQUENTIAL_RPN : 0));
	if (termination) {
		at = put16(at, 0);
		*at++ = (char)termination;
	}
	if (data)
		at = put64(at, data->address);
	if (has_data_page)
		at = put32(at, qt->real_data >> PAGE_BITS);
	if (jumps)
		at = put64(at, next);
	if (has_code_page)
		at = put32(at, qt->code_page = qt->real_next >> PAGE_BITS);
	if (has_data_page)
		*at++ = PAGE_BITS;
	return at;
}

static void write_header(void *context, struct output *out, const struct executed_block *before)
{
	struct qt *qt = context;
	bool is_real = before->next_physical != NRM_NO_ADDRESS;
	g_autofree char *comment = g_strdup_printf(
		QT_STAND_IN_MARK
		": %s addresses with POWER words of the same class; not for pipeline timing",
		nrm_arch_name(qt->arch));
	char *at = put32(output_reserve(out, MAX_RECORD_BYTES), 0);

	at = put16(put16(at, QT1_FLAGS2), QT2_HEADER);
	at = put16(at, QTH_VERSION | QTH_ADDRESS | (qt->stand_in ? QTH_COMMENT : 0) |
			       (is_real ? QTH_RPN | QTH_PAGE_SIZE : 0));
	out->at = put64(put32(at, QT_VERSION), before->next);
	qt->code_page = before->next_physical >> PAGE_BITS;
	if (is_real) {
		out->at = put32(out->at, qt->code_page);
		*out->at++ = PAGE_BITS;
	}
	if (qt->stand_in) {
		out->at = put16(out->at, strlen(comment));
		output_text(out, comment);
	}
}

static uint8_t branch_termination(const struct nrm_site *site)
{
	if (site->facts.flow == NRM_FLOW_NONE || site->facts.flow == NRM_FLOW_TRAP)
		return 0;
	return nrm_site_is_conditional(site) ? QT_CONDITIONAL : QT_UNCONDITIONAL;
}

static uint32_t word_at(const struct qt *qt, const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return qt->arch == NRM_ARCH_PPC64LE ? GUINT32_FROM_LE(word) : GUINT32_FROM_BE(word);
}

static char *put_power(struct qt *qt, char *at, const struct nrm_site *site,
		       const struct nrm_access *data, uint64_t next)
{
	uint32_t word = word_at(qt, site->bytes);
	uint8_t termination = branch_termination(site);

	if (next == nrm_site_end(site))
		next = NRM_NO_ADDRESS;
	else if (!termination && next != NRM_NO_ADDRESS)
		termination = QT_EXCEPTION;
	if (site->facts.length == 8) {
		uint64_t real_next = qt->real_next;

		qt->real_next = NRM_NO_ADDRESS;
		at = put_record(qt, at, word, data, 0, NRM_NO_ADDRESS);
		qt->real_next = real_next;
		return put_record(qt, at, word_at(qt, site->bytes + 4), NULL, termination, next);
	}
	qt->zero_words += !word;
	return put_record(qt, at, word ? word : WORD_NOP, data, termination, next);
}

static uint32_t stand_in_word(const struct nrm_site *site, const struct nrm_access *data)
{
	uint32_t distance = site->facts.target - site->address;

	switch (site->facts.flow) {
	case NRM_FLOW_CONDITIONAL:
		return WORD_BNE | (distance & 0xfffc);
	case NRM_FLOW_JUMP:
		return WORD_B | (distance & 0x3fffffc);
	case NRM_FLOW_CALL:
		return WORD_BL | (distance & 0x3fffffc);
	case NRM_FLOW_INDIRECT_JUMP:
		return WORD_BCTR;
	case NRM_FLOW_INDIRECT_CALL:
		return WORD_BCTRL;
	case NRM_FLOW_RETURN:
		return WORD_BLR;
	case NRM_FLOW_SYSCALL:
		return WORD_SC;
	case NRM_FLOW_INTERRUPT_RETURN:
		return WORD_RFID;
	default:
		return !data ? WORD_ADDI : data->write ? WORD_STD : WORD_LD;
	}
}

/* Readers take a termination field with a next address as a taken branch, so no other has both. */
static char *put_stand_in(struct qt *qt, char *at, const struct nrm_site *site,
			  const struct nrm_access *data, uint64_t successor, uint64_t next)
{
	uint8_t termination = branch_termination(site);
	bool taken = nrm_site_is_branch(site) ? nrm_branch_is_taken(site, successor)
					      : next != nrm_site_end(site);

	if (!taken)
		termination = 0;
	qt->lost_outcomes += termination && next == site->address + 4;
	return put_record(qt, at, stand_in_word(site, data), data, termination, next);
}

static void find_real(struct qt *qt, const struct executed_block *executed,
		      const struct nrm_access *data, uint64_t next, bool is_last)
{
	qt->real_data = NRM_NO_ADDRESS;
	qt->real_next = is_last ? executed->next_physical : NRM_NO_ADDRESS;
	if (data)
		nrm_pages_find(executed->pages, executed->task, data->address, &qt->real_data);
	if (!is_last)
		nrm_pages_find(executed->pages, executed->task, next, &qt->real_next);
}

static void write_block(void *context, struct output *out, const struct executed_block *executed)
{
	const struct nrm_code *block = executed->ran.code;
	char *at = output_reserve(out, 2 * MAX_RECORD_BYTES * (size_t)block->insn_count);
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	struct qt *qt = context;

	for (uint32_t i = 0; i < block->insn_count; i++) {
		unsigned int count = nrm_executed_accesses(&executed->ran, i, accesses);
		const struct nrm_access *data = count ? accesses : NULL;
		const struct nrm_site *site = block->sites[i];
		uint64_t next = executed->next, successor = executed->ran.successor;
		struct nrm_site moved;

		if (i + 1 < block->insn_count)
			next = successor = block->raw->insns[i + 1].address + executed->ran.shift;
		if (executed->ran.shift) {
			moved = nrm_executed_site(&executed->ran, i);
			site = &moved;
		}
		for (unsigned int k = 1; k < count; k++)
			qt->dropped_addresses += accesses[k].address != accesses[0].address;
		qt->long_accesses += count && accesses[0].size > CACHE_LINE_BYTES;
		if (executed->pages)
			find_real(qt, executed, data, next, i + 1 == block->insn_count);
		at = qt->stand_in ? put_stand_in(qt, at, site, data, successor, next)
				  : put_power(qt, at, site, data, next);
	}
	out->at = at;
}

static struct nrm_error *run_qt(struct report_job *job)
{
	uint32_t arch = job->replay->info->arch;
	struct qt qt = { .arch = arch,
			 .stand_in = arch != NRM_ARCH_PPC64LE && arch != NRM_ARCH_PPC64,
			 .real_data = NRM_NO_ADDRESS,
			 .real_next = NRM_NO_ADDRESS };

	NRM_TRY(export_run(job, &(struct exporter){ .begin = write_header,
						    .block = write_block,
						    .context = &qt,
						    .wants_pages = true }));
	if (qt.stand_in)
		notice("qtrace holds only POWER code, so this is a stand-in: true %s addresses, with POWER words of the same class. "
		       "It suits cache, branch and phase studies; for pipeline timing use -champsim. "
		       "Data addresses that did not fit: %" PRIu64,
		       nrm_arch_name(arch), qt.dropped_addresses);
	else
		export_notice_loss(qt.dropped_addresses, "data addresses that did not fit");
	export_notice_loss(qt.long_accesses,
			   "accesses of over 128 bytes, of which only the start is written");
	export_notice_loss(qt.lost_outcomes,
			   "branches taken to their own address + 4, which read as not taken");
	export_notice_loss(qt.zero_words, "instruction words of zero, written as nop");
	return NULL;
}

static const struct report qt_report = {
	.name = "qt",
	.help = "qtrace, for POWER simulators",
	.default_output = "output.qt",
	.needs = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA,
	.flags = REPORT_OPENS_OUTPUT,
	.shared_options = simpoint_options,
	.run = run_qt,
};
REPORT_REGISTER(qt_report);
