/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/viewer/crash.h"

#include <signal.h>
#include <sys/wait.h>

#include "common/crash.h"
#include "post/code/disasm.h"
#include "post/code/source.h"
#include "post/io/text.h"
#include "post/viewer/call_log.h"
#include "post/viewer/inspection.h"

void crash_feed(struct view *view, const struct nrm_event *event)
{
	struct crash *crash = view->crash;

	if (crash->signal.task)
		return;
	if (nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL) &&
	    signal_is_crash((int)event->signal.number)) {
		struct nrm_event *last =
			g_hash_table_lookup(crash->last_signals, GINT_TO_POINTER(event->task->pid));

		/* A handler may have raised the fault's signal again, to die of it. */
		if (!last || event->signal.length || last->signal.number != event->signal.number)
			g_hash_table_insert(crash->last_signals, GINT_TO_POINTER(event->task->pid),
					    g_memdup2(event, sizeof(*event)));
	} else if (event->kind == NRM_EVENT_TASK && event->change.what == NRM_TASK_EXIT &&
		   event->change.value <= UINT16_MAX && WIFSIGNALED((int)event->change.value)) {
		const struct nrm_event *last =
			g_hash_table_lookup(crash->last_signals, GINT_TO_POINTER(event->task->pid));

		if (last && last->signal.number == (uint64_t)WTERMSIG((int)event->change.value))
			crash->signal = *last;
	}
}

bool fault_site(struct replay *replay, const struct nrm_event *event, struct fault *ret)
{
	const uint32_t mapping = MIN(event->signal.mapping, UINT32_MAX);
	const uint64_t address = event->signal.address;

	if (!nrm_event_is_transition(event, NRM_TRANSITION_SIGNAL) || !event->signal.length ||
	    event->signal.length > NRM_MAX_INSN_BYTES)
		return false;
	for (size_t i = 0; i < sizeof(ret->bytes); i++)
		ret->bytes[i] = event->signal.bytes[i / 8] >> i % 8 * 8;
	ret->site = (struct nrm_site){
		.mapping = mapping,
		.address = address,
		.module_address = replay_module_address(replay, mapping, address),
		.function = nrm_replay_function_at(replay->core, mapping, address),
		.inlined = nrm_replay_inlined_at(replay->core, mapping, address),
		.bytes = ret->bytes,
	};
	nrm_decode(replay->info->arch, ret->bytes, event->signal.length, address, &ret->site.facts);
	ret->site.facts.length = event->signal.length;
	return true;
}

char *signal_words(uint64_t number)
{
	const char *name = number < NSIG ? sigabbrev_np((int)number) : NULL;

	return name ? g_strconcat("SIG", name, NULL) : g_strdup_printf("signal %" PRIu64, number);
}

struct nrm_error *crash_finish(struct view *view)
{
	struct crash *crash = view->crash;

	crash->has_fault =
		crash->signal.task && fault_site(view->replay, &crash->signal, &crash->fault);
	if (crash->has_fault)
		view_add_use(view, crash->fault.site.function,
			     &(struct code_use){ .module_address = crash->fault.site.module_address,
						 .site = &crash->fault.site });
	return crash->signal.task && view_can_inspect(view) ? view_origin(view, &crash->origin)
							    : NULL;
}

static const struct nrm_call_node *holder_of(struct nrm_replay *replay,
					     const struct nrm_call_node *node)
{
	while (node->function && node->function->flags & NRM_FUNCTION_INLINED)
		node = nrm_replay_node(replay, node->parent);
	return node;
}

/* Innermost first. The faulting instruction may be the first after a call or a return. */
static json_t *stack_to_json(struct view *view, const struct crash *crash)
{
	struct nrm_replay *replay = view->replay->core;
	const struct nrm_site *site = &crash->fault.site;
	const struct nrm_call_node *node = nrm_replay_node(
		replay, call_log_node_before(view->call_log, view_thread(view, crash->signal.task),
					     crash->signal.position));
	json_t *stack = json_array();

	while (node->function && node->function->flags & NRM_FUNCTION_KERNEL)
		node = nrm_replay_node(replay, node->parent);
	if (crash->has_fault) {
		const struct nrm_call_node *last = holder_of(replay, node);
		const struct nrm_call_node *caller =
			holder_of(replay, nrm_replay_node(replay, last->parent));
		const bool at_entry = site->module_address == site->function->start;

		for (const struct nrm_inlined *call = site->inlined; call; call = call->outer)
			json_append_count(stack, catalog_function(&view->catalog, call->function));
		if (!at_entry && last->function != site->function &&
		    caller->function == site->function)
			node = caller;
		else if (!at_entry && last->function == site->function)
			node = last;
		else
			json_append_count(stack, catalog_function(&view->catalog, site->function));
	}
	for (; node->function; node = nrm_replay_node(replay, node->parent))
		json_append_count(stack, catalog_function(&view->catalog, node->function));
	return stack;
}

static void add_fault(struct view *view, const struct crash *crash, json_t *result)
{
	const struct nrm_site *site = &crash->fault.site;
	struct sources *sources = replay_sources(view->replay);
	struct source_frame place;

	json_object_update_new(
		result, json_pack("{si so so}", "function",
				  catalog_function(&view->catalog, site->function), "address",
				  json_sprintf("%" PRIx64, site->module_address), "instruction",
				  json_text(disasm_site(view->replay, site))));
	if (source_line(sources, site->function->module, site->module_address, &place))
		json_object_update_new(
			result,
			json_pack("{so so}", "line",
				  json_take_text(g_strdup_printf(
					  "%s:%u", path_file_name(place.file), place.line)),
				  "source",
				  json_text(source_text(sources, place.file, place.line) ?: "")));
}

void crash_to_json(struct view *view, json_t *document)
{
	const struct crash *crash = view->crash;
	const struct nrm_event *event = &crash->signal;

	if (!event->task || !view->traced)
		return;

	json_t *result = json_pack("{si sI so so}", "thread", view_thread(view, event->task), "at",
				   json_count(view_place(view, event)), "signal",
				   json_take_text(signal_words(event->signal.number)), "stack",
				   stack_to_json(view, crash));

	if (event->signal.code > 0 &&
	    (event->signal.number == SIGSEGV || event->signal.number == SIGBUS))
		json_object_set_new(result, "data",
				    json_sprintf("%" PRIx64, event->signal.data_address));
	if (crash->origin && *crash->origin)
		json_object_set_new(result, "origin", json_text(crash->origin));
	if (crash->has_fault)
		add_fault(view, crash, result);
	json_object_set_new(document, "crash", result);
}

struct crash *crash_new(void)
{
	struct crash *crash = g_new0(struct crash, 1);

	crash->last_signals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return crash;
}

void crash_free(struct crash *crash)
{
	g_hash_table_unref(crash->last_signals);
	g_free(crash->origin);
	g_free(crash);
}
