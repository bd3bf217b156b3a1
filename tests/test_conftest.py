"""`make test-quick` starts no Ray, since a test can start one only through a fixture."""

import pytest
from stored import SWEEP

import qsweep
from qsweep.errors import SweepError


def test_a_sweep_outside_the_lab_fails_and_names_the_fixture(tmp_path):
    with pytest.raises(SweepError, match="needs the fixture lab"):
        qsweep.run(SWEEP, storage=tmp_path)


def test_the_fixture_marks_its_test(ray_environment, request):
    assert request.node.get_closest_marker("services")
