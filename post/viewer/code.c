/* SPDX-License-Identifier: GPL-3.0-or-later */
/* One function's assembly and source, with the weights of each instruction. */
#include "post/io/numbers.h"
#include "post/profile/annotation.h"
#include "post/viewer/models.h"

#define LINES_AROUND 4
/* A shorter stretch of lines that have no code is shown rather than skipped. */
#define SHORTEST_SKIP 12
#define LONGEST_LINE 300
#define MOST_CALLEES 8

struct source_file {
	const char *path;
	GArray *lines; /* Those that have code. */
};

struct writing {
	struct view *view;
	const struct nrm_function *function;
	const struct nrm_mapping *mapping; /* May be NULL. */
	unsigned int shift; /* Of the slices in the series. */
	struct tally files;
	json_t *series;
	json_t *series_indexes; /* By their text: most instructions share their neighbours' series.
				 */
};

static int compare_uses(const void *a, const void *b)
{
	const struct code_use *left = a, *right = b;

	return order_of(left->module_address, right->module_address)
		       ?: order_of(right->called_weight, left->called_weight);
}

static struct annotation *annotate_uses(struct view *view, const struct nrm_function *function,
					const GArray *uses)
{
	struct profile profile = {
		.replay = view->replay,
		.spots = TALLY_NEW(struct profile_spot, weight),
		.calls = TALLY_NEW(struct profile_call, weight),
	};
	struct annotation *annotation;

	for (guint i = 0; i < uses->len; i++) {
		const struct code_use *use = &g_array_index(uses, struct code_use, i);

		struct profile_spot *spot =
			TALLY_AT(&profile.spots, struct profile_spot, .function = function->id,
				 .address = use->module_address);

		spot->site = spot->site ?: use->site;
	}
	annotation = annotate_function(&profile, function);
	tally_clear(&profile.spots);
	tally_clear(&profile.calls);
	return annotation;
}

/* Consumes the cells. */
static void set_series(struct writing *writing, json_t *row, const char *name, struct cells *cells)
{
	json_auto_t *series = json_array();
	g_autofree char *digest = NULL;

	cells->shift = writing->view->code_weights.shift;
	cells_widen(cells, writing->shift);
	digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, (guchar *)cells->all->data,
					     cells->merged * sizeof(struct cell));
	if (cells->merged && !json_object_get(writing->series_indexes, digest)) {
		for (guint i = 0; i < cells->merged; i++)
			json_append_triple(series, cell_at(cells, i)->slice,
					   cell_at(cells, i)->track, cell_at(cells, i)->weight);
		json_object_set_new(writing->series_indexes, digest,
				    json_integer(json_count(json_array_size(writing->series))));
		json_array_append(writing->series, series);
	}
	if (cells->merged)
		json_object_set(row, name, json_object_get(writing->series_indexes, digest));
	cells_clear(cells);
}

static void add_callee(struct view *view, json_t *row, const struct code_use *use)
{
	if (!json_object_get(row, "callees"))
		json_object_update_new(row, json_pack("{s[] s[]}", "callees", "called"));
	if (json_array_size(json_object_get(row, "callees")) == MOST_CALLEES)
		return;
	catalog_entry(&view->catalog, use->callee)->used = true;
	json_append_count(json_object_get(row, "callees"), use->callee);
	json_append_count(json_object_get(row, "called"), use->called_weight);
}

static void add_uses(struct writing *writing, json_t *row, enum nrm_flow flow,
		     const struct code_use *use, const struct code_use *end)
{
	const struct cells *weights = &writing->view->code_weights;
	const bool conditional = flow == NRM_FLOW_CONDITIONAL;
	/* Any instruction can be followed by an interrupt or a signal handler. */
	const bool branches = flow != NRM_FLOW_NONE || !writing->view->traced;
	struct cells own, taken;

	cells_init(&own);
	cells_init(&taken);
	for (; use < end; use++) {
		if (use->own_key)
			cells_copy_key(weights, use->own_key, &own);
		if (use->taken_key && conditional)
			cells_copy_key(weights, use->taken_key, &taken);
		if (use->callee && branches)
			add_callee(writing->view, row, use);
	}
	set_series(writing, row, "own", &own);
	set_series(writing, row, "taken", &taken);
}

/* The file's index. */
static size_t add_line(struct writing *writing, const struct source_frame *frame)
{
	const uint32_t index =
		TALLY_INDEX(&writing->files, struct source_file, .path = frame->file);
	struct source_file *file = &TALLY_ITEMS(writing->files, struct source_file)[index];

	if (!file->lines)
		file->lines = TABLE_NEW(guint);
	g_array_append_val(file->lines, frame->line);
	return index;
}

static void add_source(struct writing *writing, json_t *row, const struct annotated_insn *insn)
{
	const struct source_frame *frames = insn->frames;
	json_t *outer = insn->frame_count > 1 ? json_array() : NULL;

	/* From the outside in, so that the function's own file comes first. */
	for (unsigned int i = insn->frame_count; outer && i-- > 1;)
		if (frames[i].line)
			json_array_append_new(
				outer, json_pack("[I I]", json_count(add_line(writing, &frames[i])),
						 json_count(frames[i].line)));
	if (outer)
		json_object_update_new(row, json_pack("{so so}", "outer", outer, "inlined",
						      json_text(frames->function ?: "?")));
	if (insn->frame_count && frames->file && frames->line)
		json_object_update_new(row, json_pack("{sI sI}", "file",
						      json_count(add_line(writing, frames)), "line",
						      json_count(frames->line)));
}

/* The entries of the inlined calls that hold an instruction, so that the page can open one. */
static void add_inlined(struct view *view, json_t *row, const struct nrm_inlined *inlined)
{
	json_t *entries = inlined ? json_array() : NULL;

	for (; inlined; inlined = inlined->outer)
		json_append_count(entries, catalog_function(&view->catalog, inlined->function));
	if (entries)
		json_object_set_new(row, "within", entries);
}

/* Consumes the file's lines. */
static json_t *file_to_json(struct sources *sources, const struct source_file *file)
{
	g_autoptr(GArray) wanted = file->lines;
	json_t *lines = json_array();
	uint64_t next = 1;

	g_array_sort(wanted, compare_uint32);
	for (guint i = 0; i < wanted->len; i++) {
		const uint64_t line = g_array_index(wanted, guint, i);
		const uint64_t following =
			i + 1 < wanted->len ? g_array_index(wanted, guint, i + 1) : UINT64_MAX;

		if (line > next + SHORTEST_SKIP || (!i && line > LINES_AROUND))
			next = line - LINES_AROUND;
		for (; next <= line + LINES_AROUND && next < following; next++) {
			const char *text = source_text(sources, file->path, next);

			if (text || next == line)
				json_array_append_new(
					lines, json_pack("[I o]", json_count(next),
							 json_take_text(g_strndup(text ?: "",
										  LONGEST_LINE))));
		}
	}
	return json_pack("{so so}", "path", json_text(file->path), "lines", lines);
}

/* Samples have no sites, so the address is looked up in any mapping of the module. */
static const struct nrm_inlined *inlined_at(const struct writing *writing,
					    const struct code_use *use, const struct code_use *end)
{
	for (const struct code_use *each = use; each < end; each++)
		if (each->site)
			return each->site->inlined;
	if (use == end || !writing->mapping)
		return NULL;
	return nrm_replay_inlined_at(writing->view->replay->core, writing->mapping->id,
				     use->module_address + writing->mapping->bias);
}

static const struct nrm_mapping *mapping_of(const struct replay *replay,
					    const struct nrm_function *function)
{
	const struct nrm_mapping *mapping = NULL;

	for (uint32_t id = 1;
	     function && function->module && (mapping = nrm_trace_mapping(replay->trace, id)); id++)
		if (mapping->module == function->module->id)
			break;
	return mapping;
}

static json_t *rows_to_json(struct writing *writing, const struct annotation *annotation,
			    const GArray *uses)
{
	const struct code_use *use = (const struct code_use *)uses->data, *const last =
										  use + uses->len;
	g_autoptr(GArray) row_of_label = TABLE_NEW(guint);
	json_t *rows = json_array();

	for (guint i = 0; i < annotation->insns->len; i++)
		*TABLE_AT(row_of_label, guint, annotation_insn(annotation, i)->label) = i;
	for (guint i = 0; i < annotation->insns->len; i++) {
		const struct annotated_insn *insn = annotation_insn(annotation, i);
		const bool conditional = insn->facts.flow == NRM_FLOW_CONDITIONAL;
		const struct code_use *first = use;
		json_t *row =
			json_pack("{so so ss*}", "address", json_sprintf("%" PRIx64, insn->address),
				  "text", json_text(insn->text), "note", insn->note);

		while (use < last &&
		       use->module_address <= insn->address + MAX(insn->facts.length, 1U) - 1)
			use++;
		if (first < use)
			add_uses(writing, row, insn->facts.flow, first, use);
		if (conditional)
			json_object_set_new(row, "conditional", json_true());
		if (insn->target_label)
			json_object_set_new(
				row, "target",
				json_integer(*TABLE_AT(row_of_label, guint, insn->target_label)));
		add_source(writing, row, insn);
		add_inlined(writing->view, row, inlined_at(writing, first, use));
		models_add_costs(writing->view->models, writing->function, insn->address, row);
		json_array_append_new(rows, row);
	}
	return rows;
}

json_t *view_code(struct view *view, uint32_t entry, bool sliced)
{
	GArray *uses = entry < view->code_uses->len ? view->code_uses->pdata[entry] : NULL;
	const struct nrm_function *function = catalog_entry(&view->catalog, entry)->function;
	const unsigned int page_shift = view->catalog.weights.shift;
	struct writing writing = { view,
				   function,
				   mapping_of(view->replay, function),
				   page_shift,
				   TALLY_NEW(struct source_file, lines),
				   json_array(),
				   json_object() };
	json_t *rows, *files = json_array();

	sliced &= view->code_weights.shift <= page_shift;
	if (!sliced)
		writing.shift = CELL_SLICE_BITS;
	if (uses) {
		struct annotation *annotation = annotate_uses(view, function, uses);

		g_array_sort(uses, compare_uses);
		rows = rows_to_json(&writing, annotation, uses);
		annotation_free(annotation);
	} else {
		rows = json_array();
	}
	for (guint i = 0; i < writing.files.items->len; i++)
		json_array_append_new(
			files, file_to_json(replay_sources(view->replay),
					    &TALLY_ITEMS(writing.files, struct source_file)[i]));
	tally_clear(&writing.files);
	json_decref(writing.series_indexes);
	return json_pack("{so so so sb}", "rows", rows, "files", files, "series", writing.series,
			 "sliced", sliced);
}
