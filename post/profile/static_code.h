/* SPDX-License-Identifier: GPL-3.0-or-later */
/* Functions straight from an executable, library, archive or object file. */
#ifndef POST_PROFILE_STATIC_CODE_H
#define POST_PROFILE_STATIC_CODE_H

#include "post/profile/annotation.h"

bool is_code_file(const char *path);

/* The annotation's source lines come from `sources`; both live only during the call. */
typedef void static_function_fn(void *context, struct annotation *annotation,
				struct sources *sources);

/* Passes on each function of that name, and fails when there is none. */
NRM_MUST_CHECK struct nrm_error *static_code_find(const char *path, const char *name,
						  const struct replay_settings *settings,
						  static_function_fn *found, void *context);

#endif
