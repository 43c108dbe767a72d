/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_VIEWER_LABELS_H
#define POST_VIEWER_LABELS_H

#include <glib.h>

/*
 * Maps each of the names that is long to a short one, which the table owns. Template arguments
 * become "<…>", but for the places where a name differs from the others that would then be equal.
 */
GHashTable *labels_of(const GPtrArray *names);

#endif
