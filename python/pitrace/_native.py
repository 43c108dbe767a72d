# SPDX-License-Identifier: MIT
"""The C side: libnrm's public calls and structures, and those of batches.c."""
import ctypes
from ctypes import (POINTER, Structure, c_bool, c_char_p, c_int, c_int32, c_size_t, c_uint32,
                    c_uint64, c_void_p)
from pathlib import Path
from typing import Any

import numpy as np

ALL = 2**64 - 1
MAX_BLOCK_INSTRUCTIONS = 512
MAX_BLOCK_ACCESSES = 64 * MAX_BLOCK_INSTRUCTIONS
MAX_TEXT = 65535
HAS_INSTRUCTIONS, HAS_DATA = 1, 2
FRAME_IS_RETURN = 2
FUNCTION_IN_KERNEL = 2

EVENT_ROW = np.dtype([("index", "u8"), ("time", "u8"), ("kind", "u4"), ("task", "u4"),
                      ("text", "u8"), ("numbers", "u8", 9)])
SITE_ROW = np.dtype([("module_address", "u8"), ("function", "u4"), ("length", "u1"), ("flow", "u1"),
                     ("category", "u1"), ("kernel", "?"), ("bytes", "u1", 16)])


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Info(Structure):
    _fields_ = _fields((c_uint32, "version arch capabilities cpus"),
                       (c_uint64, "cpu_hz start_time start_realtime"),
                       (c_char_p, "engine command host kernel"),
                       (c_uint64, "end_time instructions"), (c_uint32, "tasks"))


class Task(Structure):
    _fields_ = _fields((c_uint32, "id"), (c_int32, "pid tid"),
                       (c_char_p, "process_name thread_name"), (c_uint64, "instructions"))


class Function(Structure):
    _fields_ = _fields((c_uint32, "id flags"), (c_void_p, "module"),
                       (c_char_p, "module_path module_name linkage_name name bare_name"),
                       (c_uint64, "start size"))


class CallNode(Structure):
    _fields_ = _fields((c_uint32, "parent depth"), (POINTER(Function), "function"))


class Frame(Structure):
    _fields_ = _fields((c_uint32, "id caller mapping flags"), (c_uint64, "address"))


class Selection(Structure):
    _fields_ = _fields((c_int32, "tid"), (c_uint32, "task_count"), (c_void_p, "tasks"),
                       (c_uint64, "skip count"), (c_uint32, "shard shards"),
                       (c_bool, "from_end no_threads"), (c_uint64 * 4, "reserved"))


Notice = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class Hooks(Structure):
    _fields_ = _fields((c_size_t, "size"), (c_void_p, "context"), (Notice, "notice"),
                       (c_void_p, "demangle"))


class Columns(Structure):
    _fields_ = _fields((c_uint64, "room access_room event_room text_room"),
                       (c_uint64, "count access_count event_count text_size position"),
                       (c_void_p, "address site task stack taken"),
                       (c_void_p, "access_instruction access_address access_size access_write"),
                       (c_void_p, "events texts"))


class Progress(Structure):
    _fields_ = _fields((c_void_p, "batch"), (c_uint64, "block span position"))


_CALLS: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "nrm_error_message": (c_char_p, c_void_p),
    "nrm_error_errno": (c_int, c_void_p),
    "nrm_error_free": (None, c_void_p),
    "nrm_arch_name": (c_char_p, c_uint32),
    "nrm_event_kind_name": (c_char_p, c_uint64),
    "nrm_trace_open": (c_void_p, c_char_p, POINTER(c_void_p)),
    "nrm_trace_close": (None, c_void_p),
    "nrm_trace_info": (POINTER(Info), c_void_p),
    "nrm_trace_task": (POINTER(Task), c_void_p, c_uint32),
    "nrm_trace_frame": (POINTER(Frame), c_void_p, c_uint32),
    "nrm_replay_new": (c_void_p, c_void_p, POINTER(Hooks)),
    "nrm_replay_free": (None, c_void_p),
    "nrm_replay_damage": (c_char_p, c_void_p),
    "nrm_replay_function": (POINTER(Function), c_void_p, c_uint32),
    "nrm_replay_function_at": (POINTER(Function), c_void_p, c_uint32, c_uint64),
    "nrm_replay_node": (POINTER(CallNode), c_void_p, c_uint32),
    "nrm_walk_new": (c_void_p, c_void_p),
    "nrm_walk_free": (None, c_void_p),
    "nrm_walk_select": (c_void_p, c_void_p, POINTER(Selection), c_bool),
    "pitrace_sites": (c_uint32, c_void_p, c_uint32, c_uint32, c_void_p),
    "pitrace_fill": (c_void_p, c_void_p, POINTER(Progress), POINTER(Columns)),
}

library = ctypes.CDLL(str(Path(__file__).with_name("libbatches.so")))
for _name, (_result, *_arguments) in _CALLS.items():
    getattr(library, _name).restype = _result
    getattr(library, _name).argtypes = _arguments


class TraceError(OSError):
    """A file that cannot be read as a trace, or that lacks what was asked for."""


def text(value: bytes) -> str:
    return value.decode(errors="replace")


def check(error: int | None) -> None:
    """Consumes the result of a call that can fail."""
    if error:
        failure = TraceError(text(library.nrm_error_message(error)))
        failure.errno = library.nrm_error_errno(error)
        library.nrm_error_free(error)
        raise failure
