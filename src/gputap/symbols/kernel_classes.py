"""What kind of work a kernel does, going by its name."""

import functools
import re

from gputap.model import is_collective_kernel
from gputap.symbols.demangle import demangle
from gputap.symbols.signatures import parse_signature

# The first match counts, so a name with words of two classes belongs to the earlier.
_BY_FUNCTION = {
    "compiled": r"^triton_(poi|red|per|for|spl|mix)_|^(loop|input|wrapped)_\w*fusion|^wrapped_"
    r"|^fusion(_\d+)?$|^nvfuser_",
    "indexing": r"reshape_and_cache|store_kvcache|kv_indices|copy_blocks|concat_and_cache",
    "attention": r"attention|attn|fmha|sdpa|flash|\bmha_|_mha_|(^|_)mla_|compute_dot_do_o"
    r"|convert_dq|batch(prefill|decode)|^bwd_(kernel_d[kq]|preprocess|postprocess)",
    "layout": r"n[cd]+hwto|nd?hwcto|tensortransform|transpose(?!d|_?conv)|addpadding"
    r"|convertTensor",
    "convolution": r"conv(?!ert)|fprop|dgrad|wgrad|winograd|implicit_gemm|igemm_(fwd|bwd|wrw)"
    r"|[shi]\d*cudnn|im2\d?d?col|col2im|vol2col|^fft2d_|cask_cudnn|miopenSp3",
    "gemm": r"(?<!fb)gemm|gemv|nvjet|^cijk_|matmul|splitk|wvSplt|marlin|fused_moe|^dot_kernel"
    r"|^triton_(tem_\w*_(add|b)?mm|(add|b)?mm)",
    "optimizer": r"adam|(^|_)sgd|(^|_)lamb(?!da)|optimizer",
    "normalization": r"(layer|rms|batch|group|instance)_?norm|\bbn_(fw|bw)|RowwiseMoments|GammaBeta"
    r"|cuComputeGrad|cuComputePartGrad|ComputeFusedParams|ComputeInternalGradients|\bln_(fwd|bwd)",
    "softmax": r"softmax|cross_?entropy|nll_loss",
    "pooling": r"pool(?!ed)|upsample|interpolat",
    "random": r"distribution_|dropout|curand|philox|randperm|multinomial",
    "sort": r"sort|topk|top_k|kthvalue|unique",
    "indexing_": r"index(?!$)|gather|scatter|embedding(?<!rotary_embedding)|CatArray|permute"
    r"|compute_grad_weight|partials?_(per_)?segment|repeat_interleave",
    "reduction": r"reduc|scan|lpnorm|argmax|cumsum|(^|_)sum(_|$)",
    "elementwise": r"elementwise|multi_tensor_apply|pointwise|rotary|rope|act_and_mul|silu|gelu"
    r"|relu|swiglu|axpy|saxpy|^scal_|fill|OpTensor|triu_tril|^cupy_\w+__",
}
# PyTorch's generic loops, and wrappers such as cutlass::Kernel, tell by a template argument.
_BY_LOOP_BODY = {
    "optimizer": r"Fused(Adam|Sgd|Adagrad)|(Adam|SGD|LAMB\w*|Adagrad|NovoGrad)Functor",
    "cast": r"copy_kernel|CopyFunctor",
    "reduction": r"LpNorm|LpMax|L2Norm",
    "normalization": r"batch_norm",
}
_FUNCTIONS = [(k.rstrip("_"), re.compile(v, re.IGNORECASE)) for k, v in _BY_FUNCTION.items()]
_LOOP_BODIES = [(kind, re.compile(words)) for kind, words in _BY_LOOP_BODY.items()]
_WRAPPER = re.compile(r"kernel\d?|device_kernel|kentry|trampoline_kernel|globalKernel", re.I)
# Mangled names and template arguments run to tens of thousands of characters.
_LONGEST_SEARCHED = 400

KERNEL_CLASSES = (
    *dict.fromkeys([*(kind for kind, _ in _FUNCTIONS), *_BY_LOOP_BODY]),
    *("communication", "other", "memcpy", "memset"),
)


@functools.lru_cache(maxsize=4096)
def kernel_class(name: str) -> str:
    """One of `KERNEL_CLASSES`."""
    name = demangle(name.removesuffix(".kd"))
    if is_collective_kernel(name):
        return "communication"
    signature = parse_signature(name)
    if signature is None:
        return _first_match(_FUNCTIONS, name) or _of_generated(name)
    arguments = signature.template_arguments
    kind = _first_match(_FUNCTIONS, signature.name)
    if kind == "elementwise":
        return _first_match(_LOOP_BODIES, arguments) or kind
    kind = kind or _first_match(_FUNCTIONS, "::".join(signature.scopes))
    if kind is None and _WRAPPER.fullmatch(signature.name):
        kind = _first_match(_FUNCTIONS, arguments)
    return kind or "other"


def copy_class(name: str) -> str:
    return "memset" if re.search(r"memset|memory_set|fill", name, re.IGNORECASE) else "memcpy"


def _of_generated(name: str) -> str:
    return "compiled" if name.startswith("triton_") else "other"


def _first_match(rules: list[tuple[str, re.Pattern[str]]], text: str) -> str | None:
    return next((kind for kind, words in rules if words.search(text[:_LONGEST_SEARCHED])), None)
