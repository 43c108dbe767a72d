/* SPDX-License-Identifier: GPL-3.0-or-later */
/* A module's global variables, from its symbol table, and their fields, from DWARF. */
#ifndef POST_CODE_VARIABLES_H
#define POST_CODE_VARIABLES_H

#include "post/code/source.h"

struct variable {
	const char *name; /* Demangled. It lives as long as the variables. */
	uint64_t start; /* In the module's own addresses. */
	uint64_t offset; /* Of the address that was asked for. */
};

struct variables;

struct variables *variables_new(struct sources *sources);
void variables_free(struct variables *variables);
/* `distance` counts from where the module's first page was loaded. */
bool variables_find(struct variables *variables, const struct nrm_module *module, uint64_t distance,
		    struct variable *ret);
/* What follows the variable's name: such as ".hits[1]", or "+8" when its type is unknown. Free it.
 */
char *variables_field(struct variables *variables, const struct nrm_module *module, uint64_t start,
		      uint64_t offset);

#endif
