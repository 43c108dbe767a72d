/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Orders and shares. */
#ifndef POST_IO_NUMBERS_H
#define POST_IO_NUMBERS_H

#include <stdint.h>

/* Negative, 0 or positive, as a sort wants it. */
static inline int order_of(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline int compare_uint32(const void *left, const void *right)
{
	return order_of(*(const uint32_t *)left, *(const uint32_t *)right);
}

static inline int compare_uint64(const void *left, const void *right)
{
	return order_of(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

#endif
