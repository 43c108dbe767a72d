# SPDX-License-Identifier: MIT
"""Traces, and parts of them that another process can read."""
import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterator

from . import _native
from ._batch import Batch, read_batches
from ._code import Code, Function
from ._native import TraceError, library, text

BATCH_SIZE = 1 << 16
LARGEST_BATCH = 1 << 28


class TraceWarning(UserWarning):
    """The results lack something, as those of a damaged file do."""


@dataclass(frozen=True)
class Task:
    """A thread, from its start or its last exec."""
    pid: int
    tid: int
    process_name: str
    thread_name: str
    instructions: int


class Trace:
    """An open file. Threads may share it. It is closed once it and its batches are gone."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self._code = Code(self.path)
        info = library.nrm_trace_info(self._code.trace).contents
        self.arch = text(library.nrm_arch_name(info.arch))
        self.engine = text(info.engine)
        self.command = text(info.command)
        self.instructions: int = info.instructions
        self.has_accesses = bool(info.capabilities & _native.HAS_DATA)
        self._task_count: int = info.tasks
        self._identity: tuple[int, int] = info.start_realtime, info.instructions

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._identity)

    def __repr__(self) -> str:
        return f"<pitrace.Trace {self.path!r}: {self.instructions:,} {self.arch} instructions>"

    @cached_property
    def tasks(self) -> dict[int, Task]:
        """By the numbers in Batch.task."""
        found = (library.nrm_trace_task(self._code.trace, number).contents
                 for number in range(1, self._task_count + 1))
        return {task.id: Task(task.pid, task.tid, text(task.process_name), text(task.thread_name),
                              task.instructions) for task in found}

    def function(self, number: int) -> Function:
        """Takes an entry of Batch.function."""
        return self._code.function(number)

    def stack(self, number: int) -> tuple[Function, ...]:
        """Takes an entry of Batch.stack. The outermost function comes first."""
        return self._code.stack(number)

    def sampled_stack(self, number: int) -> tuple[Function, ...]:
        """The same for a profile: takes numbers[0] of a "sample" event."""
        return self._code.sampled_stack(number)

    def select(self, *, tid: int = 0, skip: int = 0, count: int | None = None) -> "Shard":
        """One thread, or all; `count` of their instructions, or the rest, after `skip` of them."""
        if skip < 0 or (count or 0) < 0:
            raise ValueError("skip and count are numbers of instructions; give none below 0")
        if tid and not any(task.tid == tid for task in self.tasks.values()):
            raise ValueError(f"the trace has no thread {tid}; Trace.tasks lists its threads")
        return Shard(self, tid, min(skip, _native.ALL),
                     _native.ALL if count is None else min(count, _native.ALL))

    def shards(self, count: int) -> "list[Shard]":
        return self.select().shards(count)

    def batches(self, size: int = BATCH_SIZE, *, accesses: bool | None = None,
                stacks: bool = False) -> Iterator[Batch]:
        """The whole trace: see Shard.batches()."""
        return self.select().batches(size, accesses=accesses, stacks=stacks)


def _reopen(path: str, identity: tuple[int, int]) -> Trace:
    trace = Trace(path)
    if trace._identity != identity:
        raise TraceError(f"{path} is another trace here than where it was opened; put the file "
                         "at the same path on each machine")
    return trace


@dataclass(frozen=True)
class Shard:
    """Consecutive instructions of a trace. Its pickle is small: it names the file by its path."""
    trace: Trace
    tid: int
    skip: int
    count: int
    part: int = 0  # Of so many equal parts of that selection:
    parts: int = 1

    def shards(self, count: int) -> "list[Shard]":
        """Equal parts, in order, which together hold each instruction and event once."""
        if not 0 < count * self.parts < 2**32:
            raise ValueError(f"cannot cut a trace into {count} shards; give a number from 1")
        return [Shard(self.trace, self.tid, self.skip, self.count, self.part * count + index,
                      self.parts * count) for index in range(count)]

    def batches(self, size: int = BATCH_SIZE, *, accesses: bool | None = None,
                stacks: bool = False) -> Iterator[Batch]:
        """Batches of at most `size` instructions, in the order in which all threads ran.

        They have accesses if the trace does, unless that is refused. Stacks take a first reading
        of all that comes before the shard's end.
        """
        if not _native.MAX_BLOCK_INSTRUCTIONS <= size <= LARGEST_BATCH:
            raise ValueError(f"a batch cannot have room for {size} instructions; give a size from "
                             f"{_native.MAX_BLOCK_INSTRUCTIONS} to {LARGEST_BATCH}")
        if accesses and not self.trace.has_accesses:
            raise TraceError(f"{self.trace.path} has no data addresses; record it with "
                             "`swtrace run`, without --no-data")
        return self._read(size, self.trace.has_accesses if accesses is None else accesses, stacks)

    def _read(self, size: int, accesses: bool, stacks: bool) -> Iterator[Batch]:
        code = self.trace._code
        selection = _native.Selection(tid=self.tid, skip=self.skip, count=self.count,
                                      shard=self.part, shards=self.parts)
        yield from read_batches(code, selection, size, accesses, stacks)
        damage = library.nrm_replay_damage(code.replay)
        for line in code.notices + ([text(damage)] if damage else []):
            warnings.warn(f"{self.trace.path}: {line}", TraceWarning, stacklevel=2)
