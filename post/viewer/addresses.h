/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A sample of the data accesses, for the map of addresses over time. */
#ifndef POST_VIEWER_ADDRESSES_H
#define POST_VIEWER_ADDRESSES_H

#include "post/viewer/view.h"

/* For the whole axis. */
struct address_samples *address_samples_new(struct view *view);
void address_samples_free(struct address_samples *samples); /* Accepts NULL. */
void address_samples_feed(struct address_samples *samples, const struct nrm_batch *batch);

/* Reads a short range again, so that it gets all the points that it has room for. */
NRM_MUST_CHECK struct nrm_error *address_samples_map(const struct address_samples *samples,
						     uint64_t from, uint64_t to, guint most_points,
						     json_t **ret);

#endif
