"""Which threads are folded. The stacks are made up, in the shape of those of real runtimes."""

import pytest

from gputap.hangs.idle_threads import idle_in
from gputap.hangs.process.frames import origin_of
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.results import HungProcess, HungThread, StackFrame
from gputap.hangs.verdicts import judge
from gputap.model import Frame

PACKAGES = "/env/lib/python3.12/site-packages"
CUDA = "/usr/lib/x86_64-linux-gnu/libcuda.so.580.65"
NCCL = f"{PACKAGES}/nvidia/nccl/lib/libnccl.so.2"
TORCH = f"{PACKAGES}/torch/lib/libtorch_cuda.so"
POLL, READ = (SystemCall(number, (0,) * 6, 0, 0) for number in (7, 0))


def native(module, function="f"):
    return Frame(function, module=module, kind="native")


def python(file):
    return Frame("f", file, 1)


def thread(name, state, wait_kind, *frames):
    stack = [StackFrame(f.function, f.source, f.module, f.kind, origin_of(f)) for f in frames]
    return HungThread(2, name, state, stack, wait_kind=wait_kind)


THREADING = python("/env/lib/python3.12/threading.py")
PIN_MEMORY = python(f"{PACKAGES}/torch/utils/data/_utils/pin_memory.py")
POOL = python("/env/lib/python3.12/concurrent/futures/thread.py")


@pytest.mark.parametrize(
    ("owner", "found"),
    [
        ("CUDA", thread("cuda-EvtHandlr", "polling", "socket", native(CUDA))),
        ("CUDA", thread("cuda00001400006", "blocked", "file")),
        ("NCCL", thread("python", "running", None, native(NCCL))),
        ("NCCL", thread("pt_nccl_watchdg", "polling", "gpu", native(CUDA), native(TORCH))),
        ("ROCm", thread("a.out", "blocked", "file", native("/opt/rocm/lib/libhsa-runtime64.so.1"))),
        ("PyTorch", thread("pt_autograd_0", "blocked", "condition", native(TORCH))),
        ("OpenMP", thread("python", "blocked", "condition", native("/env/lib/libgomp-a3.so.1"))),
        ("libarrow", thread("python", "blocked", "condition", native("/env/lib/libarrow.so.17"))),
        ("thread pool", thread("pool_0", "blocked", "python_lock", POOL, THREADING)),
        (
            "PyTorch",
            thread(
                "Thread-1",
                "polling",
                "pipe",
                python("/env/lib/python3.12/selectors.py"),
                PIN_MEMORY,
            ),
        ),
    ],
)
def test_a_runtimes_thread_with_nothing_to_do_is_idle(owner, found):
    assert idle_in(found, None) == owner


@pytest.mark.parametrize(
    "found",
    [
        # A host callback of the program's that never returns blocks its stream.
        thread("cuda-EvtHandlr", "blocked", "condition", native("/job/a.out"), native(CUDA)),
        thread("cuda-EvtHandlr", "blocked", "mutex", native(CUDA)),
        thread("a.out", "running", None, native(CUDA), native(None, "(callers unknown)")),
        thread("pt_nccl_watchdg", "blocked", "gpu", native(CUDA), native(TORCH)),
        thread("pt_autograd_0", "running", None, native(TORCH)),
        thread("pt_gloo_runloop", "blocked", "condition", native(TORCH, "gloo::Buffer::waitRecv")),
        thread("pool_0", "blocked", "condition", THREADING, python("/job/train.py"), POOL),
        thread("pool_0", "blocked", "socket", python(f"{PACKAGES}/urllib3/response.py"), POOL),
        thread("Thread-1", "spinning", "gpu", native(CUDA), PIN_MEMORY),
        thread("unread", "blocked", "condition"),
    ],
)
def test_a_thread_that_may_be_part_of_the_answer_is_not(found):
    assert idle_in(found, None) is None


def test_an_event_loop_is_idle_and_a_read_of_a_file_is_not():
    found = thread("io", "blocked", "file", native("/env/lib/libarrow.so.17"))
    assert (idle_in(found, POLL), idle_in(found, READ)) == ("libarrow", None)


def test_a_spinning_proxy_thread_of_nccl_is_no_progress():
    main = HungThread(1, "python", "blocked", wait_kind="condition", is_main=True)
    proxy = HungThread(2, "python", "running", idle_in="NCCL")
    assert judge(HungProcess(1, [], None, threads=[main, proxy]), is_gpu_busy=False) == "stuck"
