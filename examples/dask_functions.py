# SPDX-License-Identifier: MIT
"""dask_functions.py TRACE [SCHEDULER]: counts each function's instructions on a Dask cluster.

Without a scheduler's address it starts a cluster on this machine. Each worker must find the trace
at the same path.
"""
import sys
from collections import Counter

import numpy as np
from distributed import Client

import pitrace


def count(shard: pitrace.Shard) -> Counter[pitrace.Function]:
    counts: Counter[pitrace.Function] = Counter()
    for batch in shard.batches(accesses=False):
        totals = np.bincount(batch.function)
        # Ids differ between workers, so results are keyed by the functions themselves.
        for number in np.flatnonzero(totals):
            counts[shard.trace.function(number)] += int(totals[number])
    return counts


def main(path: str, scheduler: str | None = None) -> None:
    with Client(scheduler) if scheduler else Client(dashboard_address=None) as client:
        shards = pitrace.open(path).shards(4 * sum(client.nthreads().values()))
        counts: Counter[pitrace.Function] = sum(client.gather(client.map(count, shards)), Counter())
    for function, instructions in counts.most_common():
        print(instructions, function.name, function.module, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
