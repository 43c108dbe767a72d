# SPDX-License-Identifier: MIT
"""Consecutive instructions as NumPy arrays."""
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterator

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._code import Code, Function
from ._native import check, library, text

EVENTS_IN_A_BATCH = 4096


@dataclass(frozen=True)
class Accesses:
    """One entry for each read or write of memory, in order."""
    instruction: NDArray[np.uint32]  # Its index in the batch.
    address: NDArray[np.uint64]
    size: NDArray[np.uint64]
    write: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.address)


@dataclass(frozen=True)
class Event:
    """Anything but an instruction: a system call, a signal, a gap, a mark, a sample."""
    kind: str
    index: int  # It comes before this instruction of the batch.
    task: int
    time: int  # Nanoseconds
    numbers: tuple[int, ...]  # The members that `struct nrm_event` has for this kind.
    text: str


class Batch:
    """Each array has one entry for each instruction. Batches own their arrays, and may be kept."""

    position: int  # The selected threads' instructions before the first.
    address: NDArray[np.uint64]
    task: NDArray[np.uint32]  # A key of Trace.tasks
    site: NDArray[np.uint32]  # The same for each execution of one instruction.
    taken: NDArray[np.bool_]  # It is a branch, and was taken.

    def __init__(self, code: Code, columns: _native.Columns, arrays: dict[str, Any]) -> None:
        self._code = code
        self._arrays = arrays
        self._counts = columns.count, columns.access_count, columns.event_count, columns.text_size
        self.position = columns.position
        self.address, self.task, self.site, self.taken = (
            arrays[name][:columns.count] for name in ("address", "task", "site", "taken"))

    def __len__(self) -> int:
        return len(self.address)

    def _optional(self, name: str, option: str) -> Any:
        if name not in self._arrays:
            raise ValueError(f"this batch has no {option}; ask for batches({option}=True)")
        return self._arrays[name]

    def _of_sites(self, field: str) -> Any:
        return self._code.sites()[field][self.site]

    @cached_property
    def accesses(self) -> Accesses:
        return Accesses(*(self._optional(f"access_{name}", "accesses")[:self._counts[1]]
                          for name in ("instruction", "address", "size", "write")))

    @cached_property
    def stack(self) -> NDArray[np.uint32]:
        """Ids for Trace.stack()."""
        return np.asarray(self._optional("stack", "stacks")[:len(self)])

    @cached_property
    def function(self) -> NDArray[np.uint32]:
        """Ids for Trace.function()."""
        return np.asarray(self._of_sites("function"))

    @cached_property
    def module_address(self) -> NDArray[np.uint64]:
        """As objdump shows it."""
        return np.asarray(self._of_sites("module_address"))

    @cached_property
    def length(self) -> NDArray[np.uint8]:
        return np.asarray(self._of_sites("length"))

    @cached_property
    def flow(self) -> NDArray[np.uint8]:
        """Values of pitrace.Flow."""
        return np.asarray(self._of_sites("flow"))

    @cached_property
    def category(self) -> NDArray[np.uint8]:
        """Values of pitrace.Category."""
        return np.asarray(self._of_sites("category"))

    @cached_property
    def kernel(self) -> NDArray[np.bool_]:
        return np.asarray(self._of_sites("kernel"))

    @cached_property
    def events(self) -> list[Event]:
        texts = self._arrays["texts"][:self._counts[3]].tobytes()
        return [Event(text(library.nrm_event_kind_name(kind)), index, task, time,
                      tuple(numbers.tolist()), text(texts[start:texts.index(0, start)]))
                for index, time, kind, task, start, numbers
                in self._arrays["events"][:self._counts[2]].tolist()]

    def symbol(self, index: int) -> Function:
        """The function of one instruction."""
        return self._code.function(self.function[index])

    def code(self, index: int) -> bytes:
        """The bytes of one instruction."""
        site = self._code.sites()[self.site[index]]
        return bytes(site["bytes"][:site["length"]])


def _new_arrays(size: int, accesses: bool, stacks: bool) -> dict[str, Any]:
    shapes: dict[str, tuple[int, Any]] = {
        "address": (size, "u8"), "site": (size, "u4"), "task": (size, "u4"), "taken": (size, "?"),
        "events": (EVENTS_IN_A_BATCH, _native.EVENT_ROW), "texts": (2 * _native.MAX_TEXT, "u1")}
    if stacks:
        shapes["stack"] = (size, "u4")
    if accesses:
        for name, kind in ("instruction", "u4"), ("address", "u8"), ("size", "u8"), ("write", "?"):
            shapes[f"access_{name}"] = (size + _native.MAX_BLOCK_ACCESSES, kind)
    return {name: np.empty(*shape) for name, shape in shapes.items()}


def read_batches(code: Code, selection: _native.Selection, size: int, accesses: bool,
                 stacks: bool) -> Iterator[Batch]:
    walk = library.nrm_walk_new(code.replay)
    progress = _native.Progress()
    try:
        check(library.nrm_walk_select(walk, selection, stacks))
        while True:
            arrays = _new_arrays(size, accesses, stacks)
            columns = _native.Columns(size, size + _native.MAX_BLOCK_ACCESSES, EVENTS_IN_A_BATCH,
                                      len(arrays["texts"]),
                                      **{name: array.ctypes.data for name, array in arrays.items()})
            check(library.pitrace_fill(walk, progress, columns))
            if columns.count or columns.event_count:
                yield Batch(code, columns, arrays)
            if not progress.batch:
                return
    finally:
        library.nrm_walk_free(walk)
