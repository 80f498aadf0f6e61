"""Operators: regions of the category cpu_op, their inputs, and the modules that they ran in."""

import functools
import json
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from gputap._native.sqlite import Ints
from gputap.model import NULL, Frame
from gputap.store.tables import Tables
from gputap.store.writer import DatabaseWriter

OPERATOR_CATEGORY = "cpu_op"
SCALAR, SCALAR_LIST, TENSOR_LIST = "Scalar", "ScalarList", "TensorList"

Shape: TypeAlias = tuple[int, ...]
ScalarValue: TypeAlias = bool | int | float | tuple[bool | int | float, ...] | None

ELEMENT_BYTES = {
    **dict.fromkeys(("bool", "uint8", "int8", "qint8", "quint8", "float4_e2m1fn_x2"), 1),
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e8m0fnu"), 1),
    **dict.fromkeys(("float8_e5m2", "float8_e5m2fnuz"), 1),
    **dict.fromkeys(("int16", "uint16", "float16", "bfloat16"), 2),
    **dict.fromkeys(("int32", "uint32", "qint32", "float32", "complex32"), 4),
    **dict.fromkeys(("int64", "uint64", "float64", "complex64"), 8),
    "complex128": 16,
}
# fmt: off
_SCALAR_TYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 12: "qint8",
    13: "quint8", 14: "qint32", 15: "bfloat16", 23: "float8_e5m2", 24: "float8_e4m3fn",
    25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz", 27: "uint16", 28: "uint32", 29: "uint64",
    44: "float8_e8m0fnu", 45: "float4_e2m1fn_x2",
}
# fmt: on


def scalar_type_name(number: int) -> str:
    """The name of a c10::ScalarType, as `torch.dtype` prints it."""
    return _SCALAR_TYPES.get(number, f"dtype{number}")


# Not dataclasses, which are slow to hash: these are keys, and a stream meets them in each batch.
class Input(Struct, frozen=True, cache_hash=True):
    """One argument of an operator. `Input()` is None, an undefined tensor, or anything else."""

    type: str = ""
    """A tensor's dtype, or `SCALAR`, `SCALAR_LIST` or `TENSOR_LIST`."""
    shape: Shape = ()
    strides: Shape = ()
    value: ScalarValue = None
    """Of a scalar or a list of them. Leave out one that changes with each step."""
    tensors: tuple["Input", ...] = ()
    """Of a list of tensors. Their types may be unknown."""

    @property
    def is_tensor(self) -> bool:
        return self.type not in ("", SCALAR, SCALAR_LIST, TENSOR_LIST)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class Operator(Struct, frozen=True, cache_hash=True):
    """An operator with particular inputs. It has none if they were not recorded."""

    name: str
    inputs: tuple[Input, ...] = ()

    @property
    def shapes(self) -> list[list[Any]] | None:
        """As torch.profiler's `input_shapes`."""
        return [_sizes(each, "shape") for each in self.inputs] if self.inputs else None

    @property
    def dtype(self) -> str | None:
        """That of its first floating-point tensor, else of its first tensor."""
        tensors = [t for each in self.inputs for t in (each, *each.tensors) if t.is_tensor]
        # A Python number is passed as a tensor with no dimensions.
        tensors = [t for t in tensors if t.shape] or tensors
        floating = (t.type for t in tensors if "float" in t.type)
        return next(floating, tensors[0].type if tensors else None)


def module_frame(path: str, class_name: str) -> Frame:
    """Stands in a stack for a call of an nn.Module, outside the frames of its `forward`.

    `path` is as `named_modules` of the outermost module gives it, so that one's is empty.
    """
    return Frame(path or class_name, module=class_name, kind="module")


class OperatorWriter:
    """Fills the operators' own tables. The caller writes their regions. Make one for a database."""

    def __init__(self, writer: DatabaseWriter) -> None:
        self._writer = writer
        self._rows: dict[tuple[Input, ...], int] = {(): NULL}

    def inputs_rows(self, distinct: Sequence[Sequence[Input]]) -> Ints:
        """The `inputs_id` of each list of inputs. Ask once for each distinct one, not each call."""
        rows, new = [], []
        for inputs in map(tuple, distinct):
            if inputs not in self._rows:
                self._rows[inputs] = len(self._rows)
                new.append({"id": self._rows[inputs], **_encode(inputs)})
            rows.append(self._rows[inputs])
        self._writer.insert_rows("gputap_operator_inputs", new)
        return np.array(rows, np.int64)

    def add(self, events: Ints, **columns: Ints) -> None:
        """`columns` are any of gputap_operator's, with NULL for what is unknown."""
        has_more = np.zeros(len(events), bool)
        for name in ("inputs_id", "call_stack_id", "sequence"):
            if name in columns:
                has_more |= columns[name] != NULL
        kept = has_more & (events != NULL)
        chosen = {name: column[kept] for name, column in columns.items()}
        self._writer.insert("gputap_operator", id=events[kept], **chosen)


def has_operators(tables: Tables) -> bool:
    return bool(tables.select("1", "rocpd_string", f"string = '{OPERATOR_CATEGORY}' LIMIT 1"))


def read_inputs(tables: Tables) -> dict[int, tuple[Input, ...]]:
    """By `inputs_id`. A damaged row has no inputs."""
    columns, rows = ("shapes", "types", "strides", "scalars"), tables.rows("gputap_operator_inputs")
    return {row["id"]: _decode(*map(row.get, columns)) for row in rows}


def inputs_from_lists(shapes: Any, types: Any, strides: Any, scalars: Any) -> tuple[Input, ...]:
    """From decoded JSON that is laid out as gputap_operator_inputs, and may be anything."""
    if not isinstance(shapes, list):
        return ()
    others = (_padded(column, len(shapes)) for column in (types, strides, scalars))
    return tuple(map(_input, shapes, *others))


def _input(shape: Any, kind: Any, strides: Any, value: Any) -> Input:
    name, _, element = kind.partition(" of ") if isinstance(kind, str) else ("", "", "")
    if isinstance(shape, list) and any(isinstance(size, list) for size in shape):
        each = zip(shape, _padded(strides, len(shape)), strict=True)
        tensors = (Input(element, _shape(sizes), _shape(steps)) for sizes, steps in each)
        return Input(TENSOR_LIST, tensors=tuple(tensors))
    if isinstance(value, list):
        value = tuple(value) if all(isinstance(v, int | float) for v in value) else None
    elif not isinstance(value, int | float):
        value = None
    return Input(name, _shape(shape), _shape(strides), value)


def _shape(sizes: Any) -> Shape:
    is_shape = isinstance(sizes, list) and all(type(size) is int for size in sizes)
    return tuple(sizes) if is_shape else ()


def _padded(column: Any, length: int) -> list[Any]:
    return [*column, *[None] * length][:length] if isinstance(column, list) else [None] * length


def _sizes(each: Input, field: str) -> list[Any]:
    if each.type == TENSOR_LIST:
        return [list(getattr(tensor, field)) for tensor in each.tensors]
    return list(getattr(each, field))


def _type_text(each: Input) -> str:
    types = {tensor.type for tensor in each.tensors}
    return f"{each.type} of {types.pop()}" if len(types) == 1 and "" not in types else each.type


# A stream writes and reads the same inputs for each batch.
@functools.lru_cache(maxsize=4096)
def _encode(inputs: tuple[Input, ...]) -> dict[str, str | None]:
    def text(values: list[Any]) -> str:
        return json.dumps(values, separators=(",", ":"))

    strides = [_sizes(each, "strides") for each in inputs]
    scalars = [each.value for each in inputs]
    return {
        "shapes": text([_sizes(each, "shape") for each in inputs]),
        "types": text([_type_text(each) for each in inputs]),
        "strides": text(strides) if any(strides) else None,
        "scalars": text(scalars) if any(value is not None for value in scalars) else None,
    }


@functools.lru_cache(maxsize=4096)
def _decode(*columns: str | None) -> tuple[Input, ...]:
    try:
        return inputs_from_lists(*(json.loads(text or "null") for text in columns))
    except (ValueError, RecursionError):
        return ()
