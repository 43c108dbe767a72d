/* SPDX-License-Identifier: GPL-3.0-or-later */
/* How every report classes a branch and judges its outcome. */
#ifndef POST_BRANCH_H
#define POST_BRANCH_H

#include "post/code/replay.h"

/* Stands for the next address at the end of a thread and before a gap. */
#define NRM_NO_ADDRESS UINT64_MAX

static inline uint64_t nrm_site_end(const struct nrm_site *site)
{
	return site->address + site->facts.length;
}

static inline bool nrm_site_is_branch(const struct nrm_site *site)
{
	return site->facts.flow >= NRM_FLOW_CONDITIONAL && site->facts.flow <= NRM_FLOW_RETURN;
}

static inline bool nrm_site_is_conditional(const struct nrm_site *site)
{
	return site->facts.flow == NRM_FLOW_CONDITIONAL ||
	       (nrm_site_is_branch(site) && site->facts.flags & NRM_FACT_CONDITIONAL);
}

/* True too of POWER's conditional traps, which are no branches. */
static inline bool nrm_site_may_fall_through(const struct nrm_site *site)
{
	return site->facts.flow <= NRM_FLOW_CONDITIONAL || site->facts.flags & NRM_FACT_CONDITIONAL;
}

/* A conditional branch whose outcome the trace does not show counts as not taken. */
static inline bool nrm_branch_is_taken(const struct nrm_site *site, uint64_t next)
{
	if (!nrm_site_is_conditional(site))
		return nrm_site_is_branch(site);
	if (next == nrm_site_end(site))
		return false;
	return site->facts.flags & NRM_FACT_TARGET ? next == site->facts.target
						   : next != NRM_NO_ADDRESS;
}

/* The next address that shows a direct conditional branch as taken; else NRM_NO_ADDRESS. */
static inline uint64_t branch_taken_to(const struct nrm_site *site)
{
	bool direct = nrm_site_is_conditional(site) && (site->facts.flags & NRM_FACT_TARGET);

	return direct && nrm_branch_is_taken(site, site->facts.target) ? site->facts.target
								       : NRM_NO_ADDRESS;
}

/* POWER's conditional calls and returns are plain conditional branches unless they are taken. */
static inline enum nrm_flow nrm_branch_kind(const struct nrm_site *site, bool taken)
{
	return taken ? site->facts.flow : NRM_FLOW_CONDITIONAL;
}

/* Whether instructions of the thread are missing here. */
static inline bool nrm_event_breaks_flow(const struct nrm_event *event)
{
	return event->kind == NRM_EVENT_GAP && event->gap.reason != NRM_GAP_DATA_ADDRESS &&
	       event->gap.reason != NRM_GAP_LOST_SAMPLES;
}

static inline bool nrm_event_is_transition(const struct nrm_event *event,
					   enum nrm_transition_kind what)
{
	return event->kind == NRM_EVENT_TRANSITION && event->transition.what == what;
}

#endif
