// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/analyses/models/clusters.h"

#include <math.h>
#include <stdbool.h>

/* The centres are found from a sample of this size. */
#define MAX_SAMPLE 2000
#define TRIES 5
#define MAX_ROUNDS 50
/* The fewest groups win whose score comes this far from the worst to the best. */
#define GOOD_ENOUGH 0.9
/* Points this close are the same phase, however well more groups would fit them. */
#define LEAST_VARIANCE 1e-6

struct grouping {
	unsigned int count;
	struct point *centres;
	double scatter; /* The sum of squared distances to them. */
	double score;
};

static double squared_distance(const struct point *a, const struct point *b)
{
	double sum = 0;

	for (int i = 0; i < POINT_DIMENSIONS; i++)
		sum += (a->at[i] - b->at[i]) * (a->at[i] - b->at[i]);
	return sum;
}

static unsigned int nearest(const struct grouping *grouping, const struct point *point,
			    double *distance)
{
	unsigned int best = 0;

	*distance = INFINITY;
	for (unsigned int i = 0; i < grouping->count; i++) {
		const double to_this = squared_distance(point, &grouping->centres[i]);

		if (to_this < *distance) {
			*distance = to_this;
			best = i;
		}
	}
	return best;
}

/* k-means++: a point is the likelier to become a centre, the further it is from all so far. */
static struct grouping seed(const struct point *points, size_t count, unsigned int groups,
			    GRand *random)
{
	struct grouping grouping = { .centres = g_new(struct point, groups) };
	g_autofree double *distances = g_new(double, count);
	size_t chosen = g_rand_int_range(random, 0, (int32_t)count);

	while (grouping.count < groups) {
		double sum = 0;

		grouping.centres[grouping.count++] = points[chosen];
		for (size_t i = 0; i < count; i++) {
			const double to_new = squared_distance(&points[i], &points[chosen]);

			distances[i] = grouping.count == 1 ? to_new : MIN(distances[i], to_new);
			sum += distances[i];
		}
		sum *= g_rand_double(random);
		for (chosen = 0; chosen + 1 < count && sum >= distances[chosen]; chosen++)
			sum -= distances[chosen];
	}
	return grouping;
}

/* The likelihood of the points under round Gaussians of one variance, less a price for each. */
static double score(const struct grouping *grouping, const size_t *sizes, size_t count)
{
	const double values = (double)count * POINT_DIMENSIONS;
	const double variance = MAX(grouping->scatter / values, LEAST_VARIANCE);
	double likelihood = -values / 2 * log(variance);

	for (unsigned int i = 0; i < grouping->count; i++)
		if (sizes[i])
			likelihood += (double)sizes[i] * log((double)sizes[i] / (double)count);
	return likelihood - grouping->count * (POINT_DIMENSIONS + 1) / 2.0 * log((double)count);
}

/* Moves each centre to the mean of its points. Returns whether that helped. */
static bool improve(struct grouping *grouping, const struct point *points, size_t count)
{
	g_autofree struct point *sums = g_new0(struct point, grouping->count);
	g_autofree size_t *sizes = g_new0(size_t, grouping->count);
	const double before = grouping->scatter;

	grouping->scatter = 0;
	for (size_t i = 0; i < count; i++) {
		double distance;
		const unsigned int group = nearest(grouping, &points[i], &distance);

		grouping->scatter += distance;
		sizes[group]++;
		for (int k = 0; k < POINT_DIMENSIONS; k++)
			sums[group].at[k] += points[i].at[k];
	}
	grouping->score = score(grouping, sizes, count);
	for (unsigned int group = 0; group < grouping->count; group++)
		for (int k = 0; sizes[group] && k < POINT_DIMENSIONS; k++)
			grouping->centres[group].at[k] = sums[group].at[k] / (double)sizes[group];
	return grouping->scatter < before;
}

static struct grouping best_of_tries(const struct point *points, size_t count, unsigned int groups,
				     GRand *random)
{
	struct grouping best = { 0 };

	for (int attempt = 0; attempt < TRIES; attempt++) {
		struct grouping grouping = seed(points, count, groups, random);

		grouping.scatter = INFINITY;
		for (int round = 0; round < MAX_ROUNDS && improve(&grouping, points, count);)
			round++;
		if (!attempt || grouping.scatter < best.scatter) {
			g_free(best.centres);
			best = grouping;
		} else {
			g_free(grouping.centres);
		}
	}
	return best;
}

static struct grouping choose(const struct point *points, size_t count, unsigned int most,
			      GRand *random)
{
	g_autofree struct grouping *all = g_new(struct grouping, most);
	double worst = INFINITY, best = -INFINITY;
	unsigned int chosen = 0;

	for (unsigned int i = 0; i < most; i++) {
		all[i] = best_of_tries(points, count, i + 1, random);
		worst = MIN(worst, all[i].score);
		best = MAX(best, all[i].score);
	}
	while (chosen + 1 < most && all[chosen].score < worst + GOOD_ENOUGH * (best - worst))
		chosen++;
	for (unsigned int i = 0; i < most; i++)
		if (i != chosen)
			g_free(all[i].centres);
	return all[chosen];
}

void clusters_find(const struct point *points, size_t count, unsigned int most,
		   size_t *representatives)
{
	const size_t sampled = MIN(count, MAX_SAMPLE);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct point *sample = g_new(struct point, sampled);
	g_autofree size_t *closest = g_new0(size_t, most);
	g_autofree double *least = g_new0(double, most);
	struct grouping grouping;

	for (size_t i = 0; i < sampled; i++)
		sample[i] = points[sampled == count
					   ? i
					   : (size_t)g_rand_int_range(random, 0, (int32_t)count)];
	grouping = choose(sample, sampled, MIN(most, sampled), random);
	for (unsigned int group = 0; group < most; group++)
		least[group] = INFINITY;
	for (size_t i = 0; i < count; i++) {
		double distance;
		const unsigned int group = nearest(&grouping, &points[i], &distance);

		representatives[i] = group;
		/* Of equal ones the later, which has had the more time to warm up. */
		if (distance <= least[group]) {
			least[group] = distance;
			closest[group] = i;
		}
	}
	for (size_t i = 0; i < count; i++)
		representatives[i] = closest[representatives[i]];
	g_free(grouping.centres);
}
