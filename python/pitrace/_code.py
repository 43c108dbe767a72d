# SPDX-License-Identifier: MIT
"""An open file, and what is known about its code. Traces and batches share it."""
import ctypes
import enum
import os
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import check, library, text

SITES_AT_ONCE = 4096


class Flow(enum.IntEnum):
    """Where an instruction can lead."""
    NONE = 0
    CONDITIONAL = 1
    JUMP = 2
    INDIRECT_JUMP = 3
    CALL = 4
    INDIRECT_CALL = 5
    RETURN = 6
    SYSCALL = 7
    INTERRUPT_RETURN = 8
    TRAP = 9


class Category(enum.IntEnum):
    """What an instruction does. MOVE includes plain loads and stores."""
    UNKNOWN = 0
    INTEGER = 1
    MULTIPLY = 2
    DIVIDE = 3
    MOVE = 4
    BRANCH = 5
    FLOAT = 6
    VECTOR = 7
    STRING = 8
    ATOMIC = 9
    SYSTEM = 10
    NOP = 11


@dataclass(frozen=True)
class Function:
    """Equal in every process that opens the trace, which its id is not."""
    name: str
    linkage_name: str
    module: str
    start: int  # In the module's own addresses.
    size: int
    kernel: bool


def _close(trace: ctypes.c_void_p, replay: int, _hooks: _native.Hooks) -> None:
    library.nrm_replay_free(replay)
    library.nrm_trace_close(trace)


class Code:
    """The file stays open for as long as anything refers to this."""

    def __init__(self, path: str) -> None:
        notices: list[str] = []
        hooks = _native.Hooks(ctypes.sizeof(_native.Hooks), None,
                              _native.Notice(lambda _, line: notices.append(text(line))),
                              ctypes.cast(library.pitrace_demangle, ctypes.c_void_p))
        self.notices = notices
        self.trace = ctypes.c_void_p()
        check(library.nrm_trace_open(os.fsencode(path), ctypes.byref(self.trace)))
        self.replay: int = library.nrm_replay_new(self.trace, hooks)
        # At the interpreter's exit, a walk that is still open may have threads in the trace.
        weakref.finalize(self, _close, self.trace, self.replay, hooks).atexit = False
        self._functions: dict[int, Function] = {}
        self._sites: NDArray[Any] = np.zeros(SITES_AT_ONCE, _native.SITE_ROW)
        self._site_count = 1  # No site has the id 0.
        self._lock = threading.Lock()

    def sites(self) -> NDArray[Any]:
        """A row for each instruction that any walk has met so far, by id."""
        with self._lock:
            while True:
                if self._site_count == len(self._sites):
                    self._sites = np.concatenate([self._sites, np.zeros_like(self._sites)])
                free = self._sites[self._site_count:]
                self._site_count += library.pitrace_sites(self.replay, self._site_count, len(free),
                                                          free.ctypes.data)
                if self._site_count < len(self._sites):
                    return self._sites

    def _described(self, found: _native.Function) -> Function:
        if found.id not in self._functions:
            self._functions[found.id] = Function(
                text(found.name), text(found.linkage_name), text(found.module_path), found.start,
                found.size, bool(found.flags & _native.FUNCTION_IN_KERNEL))
        return self._functions[found.id]

    def function(self, number: int) -> Function:
        return self._described(_look_up(library.nrm_replay_function, self.replay, number))

    def stack(self, number: int) -> tuple[Function, ...]:
        functions = []
        while (node := _look_up(library.nrm_replay_node, self.replay, number)).function:
            functions.append(self._described(node.function.contents))
            number = node.parent
        return tuple(reversed(functions))

    def sampled_stack(self, number: int) -> tuple[Function, ...]:
        functions = []
        while number:
            frame = _look_up(library.nrm_trace_frame, self.trace, number)
            address = frame.address - bool(frame.flags & _native.FRAME_IS_RETURN)
            functions.append(self._described(
                library.nrm_replay_function_at(self.replay, frame.mapping, address).contents))
            number = frame.caller
        return tuple(reversed(functions))


def _look_up(call: Any, owner: Any, number: int) -> Any:
    found = call(owner, int(number)) if 0 <= number < 2**32 else None
    if not found:
        raise IndexError(f"{number} is no id of this trace; take ids from the trace's own batches")
    return found.contents
