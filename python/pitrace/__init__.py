# SPDX-License-Identifier: MIT
"""Reads pitrace's instruction traces and profiles as NumPy arrays.

    for batch in pitrace.open("swtrace.nrm2").batches():
        print(batch.address, batch.accesses.address)
"""
import os

from ._batch import Accesses, Batch, Event
from ._code import Category, Flow, Function
from ._native import TraceError
from ._trace import Shard, Task, Trace, TraceWarning

__all__ = ["Accesses", "Batch", "Category", "Event", "Flow", "Function", "Shard", "Task", "Trace",
           "TraceError", "TraceWarning", "open"]


def open(path: str | os.PathLike[str]) -> Trace:
    """Opens a .nrm2 file. A damaged one gives what is left of it, and a TraceWarning."""
    return Trace(path)
