"""Kernel names that fit a table and keep their telling part: operation, data type and tile."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from gputap.symbols.demangle import demangle
from gputap.symbols.signatures import Signature, parse_signature

_ROOM = 36
_DATA_TYPES = {
    "f64": "double",
    "f32": "float",
    "tf32": "tfloat32_t",
    "f16": "Half|half|half_t|__half|_Float16",
    "bf16": "BFloat16|bfloat16_t|__nv_bfloat16|_*hip_bfloat16|__bf16|bf16_t",
    "f8": r"Float8_\w+|__nv_fp8_\w+|float_e[45]m[23]_t|__hip_fp8_\w+",
    "u64": "unsigned long(?: long)?",
    "i64": "long(?: long)?",
    "u32": "unsigned int",
    "i32": "int",
    "u8": "unsigned char",
    "i8": "signed char",
    "bool": "bool",
}
_DATA_TYPE = re.compile("|".join(rf"\b(?P<{k}>{v})\b" for k, v in _DATA_TYPES.items()))
_OPERATOR_PARAMETERS = re.compile(r"\([^()]*Tensor[^()]*\)|OpaqueType.*")
_SCOPE = re.compile(r"\b\w+::")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
# What carries an operation, or configures it, without being one.
_PLUMBING = re.compile(
    r"void|const|char|short|true|false|lambda\d*|operator|instance|decltype|nullptr|type|T\d+"
    r"|gpu_(?:index_)?kernel\w*|(?:[AB]?Unary|Binary|Ternary|Pointwise)\w*Functor|ReduceOp"
    r"|func_wrapper_t|Tensor(?:Iterator\w*|List\w*)?|Scalar|Parallel(?:For|Reduce|Scan)\w*"
    r"|(?i:\w*(?:policy|traits|params|config|array|tuple|state|iterator|strided|type|enable_)\w*)"
)
_AFFIXES = re.compile(
    r"^(?:CUDAFunctor(?:On\w+?)?_|launch_|direct_)"
    r"|(?:_?(?:cuda|CUDA|[kK]ernel|[iI]mpl|out|[fF]unctor|Ops|Epilogue))+$"
)
_HAS_SCALAR_OPERAND = re.compile(r"[AB]UnaryFunctor|CUDAFunctorOn")
_PYTORCH_LOOPS = {
    "vectorized_elementwise_kernel": ("elementwise", "vectorized"),
    "vectorized_templated_elementwise_kernel": ("elementwise", "vectorized"),
    "unrolled_elementwise_kernel": ("elementwise", "unrolled"),
    "elementwise_kernel": ("elementwise", "strided"),
    "elementwise_kernel_manual_unroll": ("elementwise", "strided"),
    "elementwise_kernel_with_index": ("elementwise", "indexed"),
    "index_elementwise_kernel": ("elementwise", "indexed"),
    "reduce_kernel": ("reduce", ""),
    "multi_tensor_apply_kernel": ("foreach", ""),
}
"""PyTorch's generic kernels, by a name for what they do and one for how."""

_OPERATIONS = "[fb]prop|[dw]grad|sdpa|flash|splitK|bias|relu|gelu|simt|sparse|grouped"
_TILE = r"(?:tilesize|MT)?(\d+x\d+(?:x\d+)?)"
_LIBRARIES = [
    (
        r"(cutlass(?:3x)?_(?:sm)?\d+)",
        r"[sdhcz]\d*gemm|b?f\d\d|tf32|[su]8|e[45]m[23]|[nt]{2,3}|align\d+",
    ),
    (r"(sm\d+_xmma)", r"gemm|(b?f16|f32|tf32|f64|i8|e[45]m[23])\w+|[nt]{2}"),
    (r"(nvjet)", r"[dhqrst]{3,5}|[NT]{3}"),
    (r"(cudnn)_generated", r"b?f\d\d|matmul|conv\w*"),
    (r"(Cijk_A\w{3}_B\w{3}_[^_]+)", r"BS"),
]
"""Generated names: how each starts, and which of its other words tell."""


@functools.lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """Such as `elementwise<add, f32>`. A name that is not a kernel's stays as it is."""
    # A tool whose demangler is older than the compiler leaves some names mangled.
    signature = parse_signature(demangle(name))
    if signature is None:
        return _generated(name)
    arguments = signature.template_arguments
    if "cutlass" in signature.scopes and re.fullmatch(r"cutlass\w+", arguments):
        return _generated(arguments)
    if loop := _pytorch_loop(signature):
        return _with_arguments(loop[0], [_operation(arguments), *_data_types(arguments)[:1]])
    function = _generated(signature.name)
    if signature.scopes and function.lower() == "kernel":
        function = f"{signature.scopes[-1]}::{function}"
    plain = _DATA_TYPE.sub(lambda match: str(match.lastgroup), _SCOPE.sub("", arguments))
    if len(whole := _with_arguments(function, [plain])) <= _ROOM:
        return whole
    return _with_arguments(function, [_operation(arguments), *_data_types(arguments)[:1]])


def short_names(names: Iterable[str]) -> dict[str, str]:
    """As `short_name`, but names that differ stay different."""
    short = {name: short_name(name) for name in names}
    for hints in (_loop_hints, _own_words, _first_differences, _numbers):
        alike = defaultdict(list)
        for name, text in short.items():
            alike[text].append(name)
        for group in (group for group in alike.values() if len(group) > 1):
            found = hints(group)
            for name, hint in zip(group, found, strict=True):
                if hint and len(set(found)) > 1:
                    short[name] += f" {hint}"
    return short


def _generated(name: str) -> str:
    for start, telling in _LIBRARIES:
        if not (match := re.match(rf"{start}_(?=\w+$)", name)):
            continue
        words, has_tile = [match[1]], False
        for word in name[match.end() :].split("_"):
            if (tile := re.fullmatch(_TILE, word)) and not has_tile:
                words.append(tile[1])
                has_tile = True
            elif kept := re.fullmatch(f"{_OPERATIONS}|{telling}", word):
                words.append(kept[kept.lastindex or 0])
        if {"tf32", "bf16", "f16", "e4m3", "e5m2"} & set(words):
            # These then only give the type of the accumulator.
            words = [word for word in words if not re.fullmatch(r"f32|s\d+gemm", word)]
        return " ".join(dict.fromkeys(words))
    return name


def _pytorch_loop(signature: Signature) -> tuple[str, str] | None:
    is_pytorch = "native" in signature.scopes or "at::native" in signature.template_arguments
    return _PYTORCH_LOOPS.get(signature.name) if is_pytorch else None


def _operation(arguments: str) -> str:
    """The first functor or function among template arguments."""
    for word in _IDENTIFIER.findall(_DATA_TYPE.sub("", _SCOPE.sub("", arguments))):
        if not _PLUMBING.fullmatch(word):
            word = _AFFIXES.sub("", word) or word
            word = word.lower() if word[1:].islower() else word
            return f"{word}_scalar" if _HAS_SCALAR_OPERAND.search(arguments) else word
    return ""


def _data_types(arguments: str) -> list[str]:
    """Floating-point types come first, since integers are mostly those of indices."""
    matches = _DATA_TYPE.finditer(_OPERATOR_PARAMETERS.sub("", arguments))
    found = [str(match.lastgroup) for match in matches]
    return sorted(found, key=lambda name: ("f" not in name, name in ("i32", "u32")))


def _with_arguments(function: str, arguments: list[str]) -> str:
    given = ", ".join(filter(None, arguments))
    return f"{function}<{given}>" if given else function


def _loop_hints(names: list[str]) -> list[str]:
    loops = [signature and _pytorch_loop(signature) for signature in map(parse_signature, names)]
    return [loop[1] if loop else "" for loop in loops]


def _own_words(names: list[str]) -> list[str]:
    """Of each name, the first word that some other lacks."""
    words = [re.findall(r"[A-Za-z][A-Za-z0-9]*", name) for name in names]
    shared = set(words[0]).intersection(*words)
    return [next((f"[{word}]" for word in own if word not in shared), "") for own in words]


def _first_differences(names: list[str]) -> list[str]:
    """Of each name, the word at the first place where they are not all alike."""
    words = [re.findall(r"[^\W_]+", name) for name in names]
    for column in itertools.zip_longest(*words, fillvalue=""):
        if len(set(column)) > 1:
            return [word and f"[{word}]" for word in column]
    return [""] * len(names)


def _numbers(names: list[str]) -> list[str]:
    return [f"#{number}" for number in range(1, len(names) + 1)]
