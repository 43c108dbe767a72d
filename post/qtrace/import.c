// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/qtrace/import.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "libnrm/writer.h"
#include "post/io/notice.h"
#include "post/qtrace/format.h"

#define BUFFER_BYTES (2 * QT_MAX_ITEM_BYTES)
#define RECORDS_BYTES 65536
#define RECENT_INSNS 16384
#define THREAD_ID 1
#define TIME 1 /* A qtrace has no clock. */
#define KERNEL_START 0xc000000000000000

/* A static instruction, which becomes a block of its own. */
struct insn {
	uint64_t address;
	uint32_t words[2];
	bool has_data;
	uint32_t token;
};

struct import {
	struct qt_parser parser;
	struct nrm_writer *writer;
	struct nrm_stream *stream;
	GHashTable *insns;
	const struct insn *recent[RECENT_INSNS];
	struct qt_item prefix;
	bool started;
	uint64_t without_address;
	size_t records_size;
	uint8_t records[RECORDS_BYTES];
	uint8_t buffer[BUFFER_BYTES];
};

bool qtrace_is_file(const char *path)
{
	static const uint8_t opening[] = { 0, 0, 0, 0, 0, QT1_FLAGS2, 0 };
	uint8_t start[sizeof(opening) + 1];
	gzFile file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? gzopen(path, "rbe") : NULL;

	if (!file)
		return false;

	bool whole = gzread(file, start, sizeof(start)) == sizeof(start);

	gzclose(file);
	return whole && !memcmp(start, opening, sizeof(opening)) &&
	       (start[sizeof(opening)] & ~QT2_FLAGS3) == QT2_HEADER;
}

static unsigned int insn_hash(const void *key)
{
	const struct insn *insn = key;

	return (insn->address + insn->words[0] + insn->words[1]) * 0x9e3779b97f4a7c15 >> 32;
}

static gboolean insn_equal(const void *left, const void *right)
{
	const struct insn *a = left, *b = right;

	return a->address == b->address && a->words[0] == b->words[0] &&
	       a->words[1] == b->words[1] && a->has_data == b->has_data;
}

/* A record has neither the size nor the direction of its access, so the word must tell. */
static uint32_t define_block(struct import *import, const struct insn *insn)
{
	uint32_t words[] = { GUINT32_TO_BE(insn->words[0]), GUINT32_TO_BE(insn->words[1]) };
	struct nrm_insn raw = { .address = insn->address,
				.length = qt_is_prefix(insn->words[0]) ? 8 : 4 };
	struct nrm_operand operands[2];
	struct nrm_facts facts;

	memcpy(raw.bytes, words, raw.length);
	nrm_decode(NRM_ARCH_PPC64, raw.bytes, raw.length, raw.address, &facts);
	operands[0] = operands[1] = (struct nrm_operand){
		.size = MAX(facts.access_size, 1),
		.segment = NRM_NO_VALUE,
		.index = NRM_NO_VALUE,
		.extra = NRM_NO_VALUE,
	};
	if (insn->has_data && (facts.flags & NRM_FACT_LOAD || !(facts.flags & NRM_FACT_STORE)))
		raw.operand_count++;
	if (insn->has_data && facts.flags & NRM_FACT_STORE)
		operands[raw.operand_count++].flags = NRM_OPERAND_WRITE;
	import->without_address +=
		!insn->has_data && facts.flags & (NRM_FACT_LOAD | NRM_FACT_STORE);

	const struct nrm_block block = {
		.flags = insn->address >= KERNEL_START ? NRM_BLOCK_KERNEL : 0,
		.insn_count = 1,
		.operand_count = raw.operand_count,
		.value_count = insn->has_data,
		.insns = &raw,
		.operands = operands,
	};

	return nrm_define_block(import->writer, &block);
}

static void flush_records(struct import *import)
{
	nrm_stream_records(import->stream, TIME, import->records, import->records_size, NRM_ALL);
	import->records_size = 0;
}

static void add_insn(struct import *import, const struct qt_item *item, uint32_t suffix)
{
	const struct insn key = { item->address, { item->word, suffix }, item->has_data, 0 };
	const struct insn **recent = &import->recent[item->address / 4 % RECENT_INSNS];

	if (!*recent || !insn_equal(*recent, &key))
		*recent = g_hash_table_lookup(import->insns, &key);
	if (!*recent) {
		struct insn *insn = g_memdup2(&key, sizeof(key));

		insn->token = define_block(import, insn);
		g_hash_table_add(import->insns, insn);
		*recent = insn;
	}
	if (import->records_size + NRM_RECORD_BYTES(1) > RECORDS_BYTES)
		flush_records(import);

	uint8_t *record = import->records + import->records_size;

	memcpy(mempcpy(record, &(*recent)->token, sizeof(uint32_t)), &item->data_address,
	       sizeof(uint64_t));
	import->records_size += NRM_RECORD_BYTES((*recent)->token);
}

static void add_event(struct import *import, struct nrm_event *event)
{
	event->time = TIME;
	flush_records(import);
	nrm_stream_event(import->stream, event);
}

static void add_item(struct import *import, const struct qt_item *item)
{
	if (item->is_header) {
		if (item->stand_in)
			notice("this qtrace's POWER words only stand in for another architecture's instructions");
		if (import->started)
			add_event(import, &(struct nrm_event){ .kind = NRM_EVENT_GAP,
							       .text = "a new qtrace header",
							       .gap.reason = NRM_GAP_OFF });
		import->started = false;
		return;
	}
	import->started = true;
	if (import->parser.after_prefix) {
		import->prefix = *item;
		return;
	}
	if (import->prefix.word && !import->prefix.has_data) {
		import->prefix.has_data = item->has_data;
		import->prefix.data_address = item->data_address;
	}
	if (import->prefix.word)
		add_insn(import, &import->prefix, item->word);
	else
		add_insn(import, item, 0);
	import->prefix.word = 0;
	if (item->exception)
		add_event(import,
			  &(struct nrm_event){ .kind = NRM_EVENT_TRANSITION,
					       .text = "",
					       .transition.what = NRM_TRANSITION_INTERRUPT });
}

/* Returns what is wrong with the file, or NULL. */
static char *convert(struct import *import, gzFile file, const char *path)
{
	enum qt_result result = QT_CUT;
	uint64_t offset = 0;
	size_t size = 0;
	int got, status;

	while (result == QT_CUT && !nrm_writer_failed(import->writer) &&
	       (got = gzread(file, import->buffer + size, BUFFER_BYTES - size)) > 0) {
		struct qt_item item;
		size_t at = 0, used;

		size += got;
		while ((result = qt_parse(&import->parser, import->buffer + at, size - at, &used,
					  &item)) == QT_PARSED) {
			add_item(import, &item);
			at += used;
		}
		size -= at;
		offset += at;
		memmove(import->buffer, import->buffer + at, size);
	}
	flush_records(import);
	gzerror(file, &status);
	if (!size && status == Z_OK && !import->parser.after_prefix)
		return NULL;
	return g_strdup_printf("%s %s at byte offset %" PRIu64, path,
			       result == QT_MALFORMED ? "has a malformed record" : "is cut short",
			       offset);
}

static struct nrm_error *write_trace(gzFile file, const char *path, int fd, char **damage)
{
	const struct nrm_info info = {
		.arch = NRM_ARCH_PPC64,
		.capabilities = NRM_CAP_INSTRUCTIONS | NRM_CAP_DATA | NRM_CAP_KERNEL,
		.cpus = 1,
		.start_time = TIME,
		.engine = "qtrace",
		.command = "",
		.host = "",
		.kernel = "",
	};
	g_autofree struct import *import = g_new0(struct import, 1);
	g_autoptr(GHashTable) insns = g_hash_table_new_full(insn_hash, insn_equal, g_free, NULL);

	NRM_TRY(nrm_writer_open(fd, &info, NULL, &import->writer));
	import->insns = insns;
	import->stream = nrm_stream_open(import->writer, THREAD_ID, THREAD_ID);
	nrm_stream_name(import->stream, "qtrace", "");
	*damage = convert(import, file, path);
	if (import->without_address)
		notice("%" PRIu64 " static loads and stores in %s have no data address",
		       import->without_address, path);
	return nrm_writer_finish(import->writer);
}

struct nrm_error *qtrace_import(const char *path, struct nrm_trace **ret, char **damage)
{
	static const char remedy[] =
		"a qtrace is converted in TMPDIR, which needs to be writable and have room";
	g_autoptr(GError) failure = NULL;
	g_autofree char *temporary = NULL;
	int fd = g_file_open_tmp("post-XXXXXX", &temporary, &failure);

	if (fd < 0)
		return nrm_error_new("%s; %s", failure->message, remedy);
	unlink(temporary);

	g_autofree char *reopened = g_strdup_printf("/proc/self/fd/%d", fd);
	gzFile file = gzopen(path, "rbe");
	struct nrm_error *error = file ? write_trace(file, path, fd, damage)
				       : nrm_error_os(errno, "cannot open %s", path);

	if (file)
		gzclose(file);
	error = error ? nrm_error_remedy(error, "%s", remedy) : nrm_trace_open(reopened, ret);
	close(fd);
	return error;
}
