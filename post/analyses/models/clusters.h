/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Groups similar points as SimPoint does: k-means for each k, judged by the Bayesian information
 * criterion. */
#ifndef POST_ANALYSES_MODELS_CLUSTERS_H
#define POST_ANALYSES_MODELS_CLUSTERS_H

#include <glib.h>

#define POINT_DIMENSIONS 16

struct point {
	double at[POINT_DIMENSIONS];
};

/*
 * Sets representatives[i] to the index of the point that stands for point i: of its group, the one
 * nearest the centre. There are at most `most` groups. The result is the same each time.
 */
void clusters_find(const struct point *points, size_t count, unsigned int most,
		   size_t *representatives);

#endif
