import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsweep.report.labels import shortened, told_apart, wrapped

NUMBER = re.compile(r"-?\d[\d.]*(?:e-\d+)?")
VALUES = st.lists(st.sampled_from([0.125, 0.1251, 1e-05, -12345.678]), min_size=5, max_size=5)
LABELS = VALUES.map(lambda values: ", ".join(map("{}={}".format, "abcde", values)))


@given(st.lists(LABELS, unique=True, max_size=12), st.integers(6, 60))
def test_no_number_is_cut_and_no_two_names_become_one(labels, length):
    short = told_apart(labels, length)
    assert len(set(short)) == len(labels)
    for label, cut in zip(labels, short, strict=True):
        assert len(shortened(label, length)) <= length
        assert set(NUMBER.findall(cut)) <= set(NUMBER.findall(label))
        assert NUMBER.findall(wrapped(label, length)) == NUMBER.findall(label)


@pytest.mark.parametrize("length", range(8, 30))
def test_no_line_ends_with_an_opening_bracket_alone_or_begins_with_a_closing_one(length):
    lines = wrapped("no optimism (step_size=0.3, epsilon=0.125)", length).split("\n")
    assert not any(line.endswith("(") or line[0] in ")," or len(line) > length for line in lines)


def test_names_that_differ_in_the_middle_keep_their_middle():
    labels = [f"first_setting=1, second={value}, the_last_setting=3" for value in (0.25, 0.5)]
    assert told_apart(labels, 24) == ["…second=0.25…", "…second=0.5…"]
