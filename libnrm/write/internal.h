/* SPDX-License-Identifier: MIT */
/* Locks are taken in this order: the list of streams, a stream, the definitions, the sink. */
#ifndef LIBNRM_WRITE_INTERNAL_H
#define LIBNRM_WRITE_INTERNAL_H

#include <stdatomic.h>

#include "libnrm/codec.h"
#include "libnrm/intern.h"
#include "libnrm/threads.h"
#include "libnrm/write/calls.h"
#include "libnrm/write/sink.h"
#include "libnrm/write/symbols.h"

#define NRM_SPARE_PREDICTORS 4

struct nrm_known_mapping {
	struct nrm_mapping mapping;
	bool is_home;
};

struct nrm_definitions {
	pthread_mutex_t lock;
	struct nrm_bytes pending[NRM_SECTION_COUNT];
	struct nrm_bytes record; /* The definition being composed. */
	struct nrm_symbol_batch symbols;
	uint32_t sequence;
	uint32_t last_ids[NRM_DEFINE_PLACEMENT + 1];
	struct nrm_intern blocks;
	struct nrm_intern parts;
	struct nrm_bytes mappings; /* struct nrm_known_mapping, from id 1. */
	struct nrm_intern homes;
	uint32_t last_space;
};

struct nrm_writer {
	uint32_t arch;
	struct nrm_retention retention;
	struct nrm_sink *sink;
	struct nrm_definitions definitions;
	/* A fixed reservation, so that encoders read it while blocks are added. */
	struct nrm_block_summary *summaries;
	struct nrm_block_calls **calls; /* Likewise; NULL unless there will be windows. */
	atomic_bool has_values;
	nrm_encode_fn *encode;

	pthread_mutex_t streams_lock;
	struct nrm_stream *streams;
	atomic_uint busy_streams; /* Those with an unfinished chunk that holds blocks. */
	/* Clearing one costs less than the page faults of a new one. */
	struct nrm_predictor *_Atomic spare_predictors[NRM_SPARE_PREDICTORS];
};

void nrm_define_info(struct nrm_writer *writer, const struct nrm_info *info);
uint32_t nrm_define_task(struct nrm_writer *writer, int32_t pid, int32_t tid, uint32_t space);
void nrm_define_task_names(struct nrm_writer *writer, uint32_t task, const char *process_name,
			   const char *thread_name);
/* With the definitions' lock held. */
uint32_t nrm_define_mapping_locked(struct nrm_writer *writer, const struct nrm_mapping *mapping);
void nrm_define_placement_locked(struct nrm_writer *writer, uint32_t space, uint32_t home,
				 uint32_t mapping);
uint32_t nrm_space_id(const struct nrm_space *space);
struct nrm_placement nrm_space_placement(struct nrm_writer *writer, const struct nrm_space *space,
					 uint32_t home);
void nrm_definitions_flush(struct nrm_writer *writer);
void nrm_definitions_free(struct nrm_definitions *definitions);

void nrm_streams_flush(struct nrm_writer *writer, uint64_t until);

#endif
