/* SPDX-License-Identifier: GPL-3.0-or-later */
/* The two wire types of protocol buffers that pprof's format uses. */
#ifndef POST_IO_PROTOBUF_H
#define POST_IO_PROTOBUF_H

#include "libnrm/bytes.h"

static inline void proto_number(struct nrm_bytes *message, unsigned int field, uint64_t value)
{
	nrm_bytes_number(message, field << 3);
	nrm_bytes_number(message, value);
}

static inline void proto_bytes(struct nrm_bytes *message, unsigned int field, const void *data,
			       size_t size)
{
	nrm_bytes_number(message, field << 3 | 2);
	nrm_bytes_number(message, size);
	nrm_bytes_append(message, data, size);
}

/* Empties `inner`, which is also how a packed list of numbers is added. */
static inline void proto_nest(struct nrm_bytes *message, unsigned int field,
			      struct nrm_bytes *inner)
{
	proto_bytes(message, field, inner->data, inner->size);
	message->failed |= inner->failed;
	inner->size = 0;
}

#endif
