/* SPDX-License-Identifier: GPL-3.0-or-later */
/* What the page asks of libnrm's inspector. page/data.js describes the JSON. */
#ifndef POST_VIEWER_INSPECTION_H
#define POST_VIEWER_INSPECTION_H

#include <nrm_inspect.h>

#include "post/viewer/view.h"

bool view_can_inspect(const struct view *view);
/* The registers before an instruction, and the data of its accesses. */
json_t *view_values(struct view *view, uint64_t position);
/* The last write, before an instruction, to the bytes of one of its accesses. */
json_t *view_writer(struct view *view, uint64_t position, uint64_t access);
/* What -crash says of where the bad address came from, or "". Free it also on failure. */
NRM_MUST_CHECK struct nrm_error *view_origin(struct view *view, char **ret);

#endif
