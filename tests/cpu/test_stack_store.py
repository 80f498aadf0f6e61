import numpy as np

from gputap.model import NULL
from gputap.store.columns import Work
from gputap.store.reader import read_database
from gputap.store.stacks import Frame
from gputap.store.writer import Machine, create_database

MAIN = Frame("main", "train.py", 3)
LINEAR = Frame("linear", "/venv/lib/python3.12/site-packages/torch/nn.py", 9)
LAUNCH = Frame("launch", module="libtorch.so", kind="native")


def test_stacks_share_their_roots_and_graph_nodes_take_their_captures(tmp_path):
    with create_database(tmp_path / "a.db") as writer:
        writer.describe_process(Machine("host"), 42)
        replay, capture = writer.stacks.add([MAIN]), writer.stacks.add([MAIN, LINEAR, LAUNCH])
        assert writer.stacks.add([LINEAR, LAUNCH], parent=replay) == capture == 3
        calls = writer.add_events(2, stack_id=[10, 11])
        writer.insert("gputap_call", id=calls, call_stack_id=[capture, replay])
        correlation = np.array([11, 11, 0])
        kernels = writer.add_events(3, stack_id=correlation)
        writer.insert("gputap_graph_node", id=kernels[:2], graph_id=1, capture_stack_id=[10, None])
    (process,) = read_database(tmp_path / "a.db")
    work = Work(kernels, correlation, *[np.zeros(3, np.int64)] * 7)
    assert process.stacks.of_work(work).tolist() == [capture, replay, NULL]
    assert process.stacks.frames(capture) == [MAIN, LINEAR, LAUNCH]
    assert process.stacks.python_line(capture) == MAIN
    assert process.stacks.python_line(NULL) is None
