// SPDX-License-Identifier: MIT
/* stacks_at TRACE N: prints each thread's call stack once N instructions have run. */
#include <nrm_replay.h>
#include <stdio.h>
#include <stdlib.h>

static struct nrm_error *print_stacks(struct nrm_trace *trace, uint64_t position)
{
	struct nrm_replay *replay = nrm_replay_new(trace, NULL);
	struct nrm_walk *walk = nrm_walk_new(replay);
	const struct nrm_task *task;

	/* A walk starts with the stacks of its first position, so it need not read anything. */
	struct nrm_error *error =
		nrm_walk_select(walk, &(struct nrm_selection){ .skip = position }, true);

	for (uint32_t id = 1; !error && (task = nrm_trace_task(trace, id)); id++) {
		const struct nrm_call_node *node =
			nrm_replay_node(replay, nrm_walk_stack(walk, task));

		if (node->function)
			printf("thread %d (%s)\n", task->tid, task->thread_name);
		for (; node->function; node = nrm_replay_node(replay, node->parent))
			printf("\t%s\t%s\n", node->function->name, node->function->module_name);
	}
	if (nrm_replay_damage(replay))
		fprintf(stderr, "%s\n", nrm_replay_damage(replay));
	nrm_walk_free(walk);
	nrm_replay_free(replay);
	return error;
}

int main(int argc, char **argv)
{
	struct nrm_trace *trace = NULL;

	if (argc != 3) {
		fprintf(stderr, "usage: %s TRACE N\n", argv[0]);
		return 2;
	}

	struct nrm_error *error = nrm_trace_open(argv[1], &trace);

	if (!error)
		error = print_stacks(trace, strtoull(argv[2], NULL, 10));
	nrm_trace_close(trace);
	if (!error)
		return 0;
	fprintf(stderr, "%s\n", nrm_error_message(error));
	nrm_error_free(error);
	return 1;
}
