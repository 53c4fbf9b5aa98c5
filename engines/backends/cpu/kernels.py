"""The calling convention that all kernels share.

A kernel is `function(arguments, first, last, scratch)`: the address of its argument record, a range of
items that any thread may work on, and the address of that thread's own scratch memory.

Helpers are left for LLVM to inline. After inlining of its own, Numba drops stores through any pointer that
is not used again, taking them for dead code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import register_jitable

from engines.backends.cpu.emitter import F32, I32, I64, Emitter, Value, routine

SIGNATURE = types.void(types.int64, types.int64, types.int64, types.int64)


@dataclass(frozen=True)
class Kernel:
    name: str  # unique to the machine code, since it names the symbol and the cache file
    function: Callable[..., None]


def arguments(integers: str, floats: str = "") -> np.dtype[np.void]:
    """The layout of an argument record, from the names of its fields."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f4") for name in floats.split()]
    return np.dtype(fields, align=True)


def read_arguments(address: Value, layout: np.dtype[np.void]) -> SimpleNamespace:
    """An argument record's fields, for a routine."""
    fields = (layout.fields or {}).items()
    values = {name: (address.pointer() + at).load(F32 if kind == "f4" else I64) for name, (kind, at, *_) in fields}
    return SimpleNamespace(**values)


@routine(types.voidptr)
def _untyped_pointer(_code: Emitter, address: Value) -> Value:
    return address.pointer()


@register_jitable
def record_at(address: int, layout: Any) -> Any:
    return carray(_untyped_pointer(address), 1, layout)[0]


@routine(types.CPointer(types.float32))
def floats_at(code: Emitter, address: Value) -> Value:
    return Value(code, code.builder.inttoptr(address.raw, F32.as_pointer()))


@routine(types.CPointer(types.int64))
def integers_at(code: Emitter, address: Value) -> Value:
    return Value(code, code.builder.inttoptr(address.raw, I64.as_pointer()))


@routine(types.CPointer(types.int32))
def indices_at(code: Emitter, address: Value) -> Value:
    return Value(code, code.builder.inttoptr(address.raw, I32.as_pointer()))


@routine()
def call_kernel(code: Emitter, kernel: Value, address: Value, first: Value, last: Value, scratch: Value) -> None:
    function = code.builder.inttoptr(kernel.raw, ir.FunctionType(ir.VoidType(), [I64] * 4).as_pointer())
    code.builder.call(function, [address.raw, first.raw, last.raw, scratch.raw])
