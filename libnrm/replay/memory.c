// SPDX-License-Identifier: MIT
#include "libnrm/replay/memory.h"

#include <stdio.h>

void nrm_out_of_memory(void)
{
	fputs("libnrm: out of memory; select less of the trace\n", stderr);
	abort();
}

struct nrm_bytes nrm_bytes_copy(const struct nrm_bytes *bytes)
{
	if (!bytes->size)
		return (struct nrm_bytes){ 0 };
	return (struct nrm_bytes){
		.data = memcpy(nrm_must(malloc(bytes->size)), bytes->data, bytes->size),
		.size = bytes->size,
		.capacity = bytes->size,
	};
}

void nrm_catalog_free(struct nrm_catalog *catalog)
{
	nrm_intern_free(&catalog->ids);
	nrm_bytes_free(&catalog->items);
}
