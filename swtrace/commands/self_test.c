// SPDX-License-Identifier: MIT
#include "swtrace/commands/self_test.h"

#include <glib/gstdio.h>
#include <inttypes.h>

#include "common/page.h"
#include "libnrm/error.h"
#include "swtrace/commands/known_program.h"

#define REMEDY "use another engine here, and report this with the processor's model"

extern const struct embedded_file known_program[];

struct self_test {
	char *directory, *program, *trace;
	char *first_engine;
	GPtrArray *first_steps;
};

struct findings {
	GPtrArray *steps; /* A line of text for each instruction of the program. */
	unsigned int mark_stores;
	uint64_t kernel_instructions;
};

struct nrm_error *self_test_new(struct self_test **ret)
{
	g_autoptr(GError) failure = NULL;
	struct self_test *test = g_new0(struct self_test, 1);

	test->directory = g_dir_make_tmp("swtrace-self-test-XXXXXX", &failure);
	if (test->directory) {
		test->program = g_build_filename(test->directory, known_program->path, NULL);
		test->trace = g_build_filename(test->directory, "trace", NULL);
		g_file_set_contents_full(test->program, (const char *)known_program->bytes,
					 (gssize)known_program->size, G_FILE_SET_CONTENTS_NONE,
					 0700, &failure);
	}
	if (test->program && !failure && !access(test->program, X_OK)) {
		*ret = test;
		return NULL;
	}
	self_test_free(test);
	return nrm_error_new("%s; set TMPDIR to a folder where programs can be written and run",
			     failure ? failure->message : "temporary files cannot be run");
}

void self_test_free(struct self_test *test)
{
	if (test->directory) {
		g_unlink(test->program);
		g_unlink(test->trace);
		g_rmdir(test->directory);
	}
	g_clear_pointer(&test->first_steps, g_ptr_array_unref);
	g_free(test->first_engine);
	g_free(test->trace);
	g_free(test->program);
	g_free(test->directory);
	g_free(test);
}

static struct nrm_error *record(const struct self_test *test, const char *engine, bool with_kernel)
{
	const char *argv[] = { "/proc/self/exe",
			       "run",
			       "--engine",
			       engine,
			       "-o",
			       test->trace,
			       with_kernel ? "--" : "--user-only",
			       test->program,
			       NULL };
	g_autofree char *complaint = NULL;
	g_autoptr(GError) failure = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_DEFAULT, NULL, NULL, NULL, &complaint,
			  &status, &failure))
		return nrm_error_new("%s; mount /proc", failure->message);
	if (!g_spawn_check_wait_status(status, &failure))
		return nrm_error_new("the traced program failed (%s: %s); " REMEDY,
				     failure->message,
				     g_strdelimit(g_strchomp(complaint), "\n", ' '));
	return NULL;
}

static void take(const struct nrm_executed *executed, struct findings *findings)
{
	GString *step;

	if (executed->block->flags & NRM_BLOCK_KERNEL)
		findings->kernel_instructions++;
	if (executed->insn->address >= KNOWN_LIMIT)
		return;
	step = g_string_new(NULL);
	g_string_printf(step, "%" PRIx64, executed->insn->address);
	for (unsigned int i = 0; i < executed->access_count; i++) {
		const struct nrm_access *access = &executed->accesses[i];

		g_string_append_printf(step, " %c:%" PRIx64 ":%" PRIu64, access->write ? 'w' : 'r',
				       access->address, access->size);
		findings->mark_stores += access->write && access->address == KNOWN_MARK;
	}
	g_ptr_array_add(findings->steps, g_string_free(step, false));
}

static struct nrm_error *read_trace(const char *path, struct findings *findings)
{
	const struct nrm_executed *executed;
	struct nrm_reader *reader;
	struct nrm_error *error;

	NRM_TRY(nrm_reader_open(path, &reader));
	while (!(error = nrm_reader_next_insn(reader, &executed)) && executed)
		take(executed, findings);
	nrm_reader_close(reader);
	return error;
}

static const char *step_at(const GPtrArray *steps, unsigned int index)
{
	return index < steps->len ? steps->pdata[index] : "missing";
}

static struct nrm_error *compare(const struct self_test *test, const GPtrArray *steps)
{
	for (unsigned int i = 0; i < MAX(steps->len, test->first_steps->len); i++)
		if (strcmp(step_at(steps, i), step_at(test->first_steps, i)) != 0)
			return nrm_error_new("instruction %u is %s, but %s under %s; " REMEDY, i,
					     step_at(steps, i), step_at(test->first_steps, i),
					     test->first_engine);
	return NULL;
}

struct nrm_error *self_test_run(struct self_test *test, const char *engine, bool with_kernel,
				char **summary_ret)
{
	g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func(g_free);
	struct findings findings = { .steps = steps };
	g_autofree char *kernel = NULL;

	NRM_TRY(record(test, engine, with_kernel));
	NRM_TRY(read_trace(test->trace, &findings));
	if (findings.mark_stores != KNOWN_MARK_STORES)
		return nrm_error_new("the trace has %u of the program's %d marked stores; " REMEDY,
				     findings.mark_stores, KNOWN_MARK_STORES);
	if (with_kernel && !findings.kernel_instructions)
		return nrm_error_new(
			"the trace has no kernel code; add --user-only to traces here");
	kernel = with_kernel ? g_strdup_printf(", and %" PRIu64 " in the kernel",
					       findings.kernel_instructions)
			     : g_strdup("");
	if (test->first_steps) {
		NRM_TRY(compare(test, steps));
		*summary_ret = g_strdup_printf("the same %u instructions as %s%s", steps->len,
					       test->first_engine, kernel);
		return NULL;
	}
	test->first_engine = g_strdup(engine);
	test->first_steps = g_ptr_array_ref(steps);
	*summary_ret = g_strdup_printf("%u instructions%s", steps->len, kernel);
	return NULL;
}
