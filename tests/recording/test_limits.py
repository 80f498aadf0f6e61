"""What exceeds one of the agent's limits is counted by name, and the rest is kept."""

from support.database import arguments, counts, losses


def test_ranges_beyond_the_limit_of_open_ones_are_counted(record_python):
    path = record_python(
        "import contextlib\n"
        "with contextlib.ExitStack() as stack:\n"
        "    for _ in range(9000): stack.enter_context(gputap.range('open'))\n"
        "with gputap.range('later'): pass"
    )
    kept = counts(path, "regions")
    assert kept["later"] == 1
    assert kept["open"] > 8000
    assert losses(path) == {"too_many_open_ranges": 9000 - kept["open"]}


def test_a_text_over_a_mebibyte_is_truncated_and_counted(record_python):
    path = record_python("with gputap.range('step', text='x' * (2 << 20)): pass")
    assert arguments(path, "step") == [{"text": "x" * (1 << 20)}]
    assert losses(path) == {"cut_texts": 1}
