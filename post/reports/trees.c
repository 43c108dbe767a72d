// SPDX-License-Identifier: GPL-3.0-or-later
/* -tree and -leaf: the call tree from the top down and from the bottom up. */
#include "post/profile/table.h"

#define DEFAULT_CLIP 0.1

struct printing {
	struct output *out;
	const struct profile *profile;
	uint64_t least;
	bool hid;
};

static bool print_node(void *context, const struct tree_node *node, unsigned int depth)
{
	struct printing *printing = context;

	if (node->total < printing->least) {
		printing->hid = true;
		return false;
	}
	table_row(printing->out, printing->profile,
		  (struct table_row){ node->total, node->self, node->waiting, node->calls },
		  2 * depth, node->function);
	return true;
}

static struct nrm_error *print_tree(struct report_job *job, const struct profile *profile)
{
	struct printing printing = { job->out, profile, profile_least(profile, DEFAULT_CLIP),
				     false };

	table_heading(job->out, profile, "function, with its callees below it");
	tree_walk(&profile->tree, &(struct tree_visitor){ print_node, NULL, &printing });
	table_hidden(job->out, profile, printing.least, printing.hid);
	return NULL;
}

static bool print_caller(void *context, const struct tree_node *node, unsigned int depth)
{
	const struct printing *printing = context;
	const struct profile *profile = printing->profile;

	output_printf(printing->out, "%7.2f%% %12s", profile_percent(profile, node->total),
		      profile_weight_text(profile, node->total).text);
	table_function(printing->out, profile, 2 * depth, node->function);
	return true;
}

static struct nrm_error *print_leaf_tree(struct report_job *job, const struct profile *profile)
{
	struct printing printing = { job->out, profile, profile_least(profile, DEFAULT_CLIP),
				     false };
	struct tree inverted;

	tree_invert(&profile->tree, printing.least, &inverted);
	table_total(job->out, profile);
	output_printf(job->out, "# %6s %12s  function, with its callers below it\n", "self%",
		      "self");
	tree_walk(&inverted, &(struct tree_visitor){ print_caller, NULL, &printing });
	table_hidden(job->out, profile, printing.least, printing.least > 1);
	tree_clear(&inverted);
	return NULL;
}

PROFILE_REPORT(tree_report, print_tree, PROFILE_INLINED, .name = "tree",
	       .help = "the call tree, top-down");
PROFILE_REPORT(leaf_report, print_leaf_tree, PROFILE_INLINED, .name = "leaf",
	       .help = "the call tree, bottom-up: each function that ran, and who called it");
