// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * -bbv: basic block vectors for SimPoint. A basic block runs from where control arrives through the
 * next branch, however an engine cut its own blocks.
 */
#include "post/export/export.h"
#include "post/export/pieces.h"
#include "post/io/numbers.h"

/* SimPoint reads no more of a line. */
#define MAX_LINE_BYTES (1 << 20)

static const char *map_path;

/* Instructions of a recorded block up to a branch or to its end. */
struct stretch {
	uint32_t first_site;
	uint16_t count;
	bool ends_in_branch;
};

struct bbv {
	struct replay *replay;
	GPtrArray *stretches; /* By block; each array ends with a count of 0. */
	GArray *id_of_site, *site_of_id, *counts;
	GArray *touched; /* The ids in this interval. */
	uint32_t open; /* The basic block that the last stretch left unfinished. */
	uint64_t left; /* In this interval. */
	uint64_t long_lines;
};

static const struct stretch *stretches_of(struct bbv *bbv, const struct nrm_code *block)
{
	uint32_t id = block->raw->id;

	if (id >= bbv->stretches->len)
		g_ptr_array_set_size(bbv->stretches, id + 1);
	if (G_LIKELY(bbv->stretches->pdata[id]))
		return bbv->stretches->pdata[id];

	struct stretch *all = g_new0(struct stretch, block->insn_count + 1), *stretch = all;

	for (uint32_t i = 0; i < block->insn_count; i++) {
		if (!stretch->count++)
			stretch->first_site = block->sites[i]->id;
		stretch->ends_in_branch = block->sites[i]->facts.flow != NRM_FLOW_NONE;
		stretch += stretch->ends_in_branch;
	}
	return bbv->stretches->pdata[id] = all;
}

static void write_vector(struct bbv *bbv, struct output *out)
{
	g_autoptr(GString) line = g_string_new("T");

	g_array_sort(bbv->touched, compare_uint32);
	for (size_t i = 0; i < bbv->touched->len; i++) {
		uint32_t id = g_array_index(bbv->touched, uint32_t, i);
		uint64_t *count = TABLE_AT(bbv->counts, uint64_t, id);

		g_string_append_printf(line, "%s:%u:%" PRIu64, i ? " " : "", id, *count);
		*count = 0;
	}
	g_string_append_c(line, '\n');
	bbv->long_lines += line->len >= MAX_LINE_BYTES;
	output_write(out, line->str, line->len);
	g_array_set_size(bbv->touched, 0);
	bbv->left = pieces_interval();
}

static uint32_t id_of(struct bbv *bbv, uint32_t site)
{
	uint32_t *id = TABLE_AT(bbv->id_of_site, uint32_t, site);

	if (G_UNLIKELY(!*id)) {
		*id = bbv->site_of_id->len;
		g_array_append_val(bbv->site_of_id, site);
	}
	return *id;
}

static void count_block(void *context, struct output *out, const struct executed_block *executed)
{
	struct bbv *bbv = context;

	for (const struct stretch *stretch = stretches_of(bbv, executed->ran.code); stretch->count;
	     stretch++) {
		uint32_t id = bbv->open ? bbv->open : id_of(bbv, stretch->first_site);
		uint64_t *count = TABLE_AT(bbv->counts, uint64_t, id);

		for (uint64_t rest = stretch->count, part; rest; rest -= part) {
			part = MIN(rest, bbv->left);
			if (!*count)
				g_array_append_val(bbv->touched, id);
			*count += part;
			bbv->left -= part;
			if (!bbv->left)
				write_vector(bbv, out);
		}
		bbv->open = stretch->ends_in_branch ? 0 : id;
	}
	if (bbv->open &&
	    executed->next - executed->ran.shift !=
		    nrm_site_end(executed->ran.code->sites[executed->ran.code->insn_count - 1]))
		bbv->open = 0;
}

static void write_last_vector(void *context, struct output *out)
{
	struct bbv *bbv = context;

	if (!bbv->touched->len)
		return;
	output_printf(out, "# The last interval has only %" PRIu64 " instructions.\n",
		      pieces_interval() - bbv->left);
	write_vector(bbv, out);
}

static struct nrm_error *write_map(const struct report_job *job, const struct bbv *bbv)
{
	struct output *out;

	NRM_TRY(report_check_output(job, map_path));
	NRM_TRY(output_open(map_path, &out));
	for (uint32_t id = 1; id < bbv->site_of_id->len; id++) {
		const struct nrm_site *site = nrm_replay_site(
			bbv->replay->core, g_array_index(bbv->site_of_id, uint32_t, id));

		output_printf(out, "F:%u:%" PRIx64 ":%s\n", id, site->address,
			      site->function->name);
	}
	return output_close(out);
}

static struct nrm_error *run_bbv(struct report_job *job)
{
	g_autoptr(GPtrArray) stretches = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) id_of_site = TABLE_NEW(uint32_t);
	g_autoptr(GArray) site_of_id = g_array_set_size(TABLE_NEW(uint32_t), 1);
	g_autoptr(GArray) counts = TABLE_NEW(uint64_t);
	g_autoptr(GArray) touched = TABLE_NEW(uint32_t);
	struct bbv bbv = {
		.replay = job->replay,
		.stretches = stretches,
		.id_of_site = id_of_site,
		.site_of_id = site_of_id,
		.counts = counts,
		.touched = touched,
		.left = pieces_interval(),
	};

	NRM_TRY(export_run(job, &(struct exporter){ .block = count_block,
						    .end = write_last_vector,
						    .context = &bbv,
						    .purpose = PIECES_TO_CHOOSE_FROM }));
	export_notice_loss(
		bbv.long_lines,
		"vectors over SimPoint's limit of 1 MiB, which a smaller -interval avoids");
	return map_path ? write_map(job, &bbv) : NULL;
}

static const struct option_spec bbv_options[] = {
	{ "bbmap", "FILE", "also write each basic block's address and function", OPTION_TEXT,
	  &map_path, NULL },
	{ 0 },
};

static const struct report bbv_report = {
	.name = "bbv",
	.help = "basic block vectors for SimPoint",
	.default_output = "output.bb",
	.needs = NRM_CAP_INSTRUCTIONS,
	.flags = REPORT_OPENS_OUTPUT,
	.options = bbv_options,
	.shared_options = interval_options,
	.run = run_bbv,
};
REPORT_REGISTER(bbv_report);
