// SPDX-License-Identifier: MIT
/*
 * Writes the trace that a script on standard input describes to standard output, for events that no
 * engine makes on demand. Numbers are hex. The first line is "ARCH CAPABILITIES"; then
 *   module KIND START END BIAS PATH      a module and its mapping
 *   symbol START SIZE NAME               in the last module
 *   task PID TID NAME                    where what follows goes
 *   insn ADDRESS BYTES [WRITE ADDRESS SIZE]...
 *   frame CALLER ADDRESS                 in the last module; ids count from 1
 *   event KIND NUMBER NUMBER NUMBER [TEXT]
 *   numbers KIND NUMBER...               an event with all of its numbers
 */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libnrm/writer.h"

#define MAX_MAPPINGS 16

static struct nrm_writer *writer;
static struct nrm_stream *stream;
static struct nrm_mapping mappings[MAX_MAPPINGS];
static size_t mapping_count;
static uint64_t now = 1000;
static char *rest;

static uint64_t number(void)
{
	return strtoull(rest, &rest, 16);
}

static char *text(void)
{
	return g_strcompress(g_strstrip(rest));
}

static void add_module(void)
{
	struct nrm_module module = { .kind = number(), .build_id = "" };
	struct nrm_mapping *mapping = &mappings[mapping_count++ % MAX_MAPPINGS];

	mapping->start = number();
	mapping->end = number();
	mapping->bias = number();

	g_autofree char *path = text();

	module.path = path;
	mapping->module = nrm_define_module(writer, &module);
	mapping->id = nrm_define_mapping(writer, mapping);
}

static void add_symbol(void)
{
	struct nrm_symbol symbol = { .module = mapping_count, .start = number() };

	symbol.size = number();

	g_autofree char *name = text();

	symbol.name = name;
	nrm_define_symbol(writer, &symbol);
}

static void add_frame(void)
{
	struct nrm_frame frame = { .mapping = mapping_count, .caller = number() };

	frame.address = number();
	nrm_define_frame(writer, &frame);
}

static void switch_task(GHashTable *streams)
{
	int32_t pid = number();
	int32_t tid = number();
	g_autofree char *name = text();

	stream = g_hash_table_lookup(streams, GINT_TO_POINTER(tid));
	if (!stream)
		stream = nrm_stream_open(writer, pid, tid);
	g_hash_table_insert(streams, GINT_TO_POINTER(tid), stream);
	nrm_stream_name(stream, name, name);
}

static void add_insn(void)
{
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];
	uint8_t bytes[NRM_MAX_INSN_BYTES];
	struct nrm_step step = { .address = number(), .bytes = bytes, .accesses = accesses };

	for (rest++; g_ascii_isxdigit(*rest); rest += 2)
		bytes[step.length++] =
			g_ascii_xdigit_value(rest[0]) << 4 | g_ascii_xdigit_value(rest[1]);
	for (; *rest == ' '; step.access_count++) {
		accesses[step.access_count].write = number();
		accesses[step.access_count].address = number();
		accesses[step.access_count].size = number();
	}
	for (size_t i = 0; i < mapping_count; i++)
		if (step.address >= mappings[i].start && step.address < mappings[i].end)
			step.mapping = mappings[i].id;
	step.flags = step.address >> 63 ? NRM_BLOCK_KERNEL : 0;
	nrm_stream_step(stream, now, &step);
}

static void add_event(int count)
{
	struct nrm_event event = { .kind = number(), .time = now };

	for (int i = 0; i < count; i++)
		event.numbers[i] = number();

	g_autofree char *words = text();

	event.text = words;
	nrm_stream_event(stream, &event);
}

int main(void)
{
	g_autoptr(GHashTable) streams = g_hash_table_new(NULL, NULL);
	struct nrm_info info = { .engine = "script", .command = "script", .start_time = now };
	char line[4096];

	rest = fgets(line, sizeof(line), stdin);
	if (!rest)
		return 1;
	info.arch = number();
	info.capabilities = number();
	if (nrm_writer_open(STDOUT_FILENO, &info, NULL, &writer))
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		rest = strchrnul(line, ' ');
		now += 1000000;
		if (g_str_has_prefix(line, "module"))
			add_module();
		else if (g_str_has_prefix(line, "symbol"))
			add_symbol();
		else if (g_str_has_prefix(line, "frame"))
			add_frame();
		else if (g_str_has_prefix(line, "task"))
			switch_task(streams);
		else if (g_str_has_prefix(line, "insn"))
			add_insn();
		else if (g_str_has_prefix(line, "event"))
			add_event(3);
		else if (g_str_has_prefix(line, "numbers"))
			add_event(NRM_EVENT_NUMBERS);
	}
	return nrm_writer_finish(writer) != NULL;
}
