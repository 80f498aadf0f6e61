"""Decodes the tail of an operator's record (native/wire/records/operators.h)."""

import functools
from collections.abc import Iterator

from gputap.spool.records import constant
from gputap.store.operators import SCALAR, SCALAR_LIST, TENSOR_LIST, Input, scalar_type_name

_KINDS = (
    *("Tensor", "SizedTensor", "Int", "Bool", "Scalar"),
    *("IntList", "BoolList", "ScalarList", "TensorList"),
)


# A stream decodes the same inputs for each batch.
@functools.lru_cache(maxsize=4096)
def decode_inputs(tail: bytes) -> tuple[Input, ...]:
    """A damaged tail has none."""
    numbers = _numbers(tail)
    try:
        return tuple([_input(kind, numbers) for kind in numbers])
    except StopIteration:
        return ()


def _input(kind: int, numbers: Iterator[int], is_item: bool = False) -> Input:
    match name := _kind_names().get(kind):
        case "Tensor" | "SizedTensor":
            dtype, rank = scalar_type_name(next(numbers)), next(numbers)
            shape = _take(numbers, rank)
            return Input(dtype, shape, _take(numbers, rank) if name == "Tensor" else ())
        case "Int":
            return Input(SCALAR, value=next(numbers))
        case "Bool":
            return Input(SCALAR, value=bool(next(numbers)))
        case "Scalar":
            return Input(SCALAR)
        case "IntList":
            return Input(SCALAR_LIST, value=_take(numbers, next(numbers)))
        case "BoolList":
            return Input(SCALAR_LIST, value=tuple(map(bool, _take(numbers, next(numbers)))))
        case "ScalarList":
            return Input(SCALAR_LIST)
        case "TensorList" if not is_item:
            items = [_input(next(numbers), numbers, True) for _ in range(next(numbers))]
            return Input(TENSOR_LIST, tensors=tuple(items))
    return Input()


@functools.cache
def _kind_names() -> dict[int, str]:
    return {constant(f"Operator.{name}"): name for name in _KINDS}


def _take(numbers: Iterator[int], count: int) -> tuple[int, ...]:
    return tuple([next(numbers) for _ in range(count)])


def _numbers(tail: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in tail:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value >> 1 ^ -(value & 1)
            value = shift = 0
