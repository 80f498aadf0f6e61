import pytest

from gputap.units import parse_duration


@pytest.mark.parametrize(
    ("text", "ns"),
    [("2m", 120e9), ("2 MIN", 120e9), (".5ms", 5e5), ("3.µs", 3000), ("-1h", -3600e9), ("7ns", 7)],
)
def test_a_time(text, ns):
    assert parse_duration(text) == ns


@pytest.mark.parametrize("text", ["", "s", "5", "5 steps", "1e3s", "30%", "1.2.3s", "9" * 99 + "s"])
def test_what_is_not_a_time(text):
    assert parse_duration(text) is None


def test_a_bare_number_takes_the_default_unit():
    assert parse_duration("1.5", "s") == parse_duration("1500ms", "s") == 1_500_000_000
