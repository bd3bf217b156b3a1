"""Modules as people really write them."""

import sys

import pytest

from qsweep.spec.user_code.sources import beside
from qsweep_algos import InputError
from qsweep_algos.importing import import_named

PARSER = "import argparse\nparser = argparse.ArgumentParser()\n"


@pytest.fixture
def imported(tmp_path):
    def imported(source, module="habits"):
        (tmp_path / f"{module}.py").write_text(source)
        with beside(tmp_path):
            return import_named(f"{module}:Mine", ("algorithm",))

    yield imported
    sys.modules.pop("habits", None)


def test_a_module_that_prints_and_parses_arguments_sees_none_of_ours(imported, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["qsweep", "run", "sweep.yaml"])
    source = "parser.add_argument('--n', default=7)\nMine = parser.parse_args().n\nprint('hello')"
    assert imported(PARSER + source) == 7
    assert capsys.readouterr() == ("", "hello\n") and sys.argv[1] == "run"


@pytest.mark.parametrize(
    ("module", "source", "message"),
    [
        ("habits", "import sys\nsys.exit()", r"sys.exit\(None\).*habits.py, line 2.*__main__"),
        ("habits", PARSER + "parser.add_argument('n')\nparser.parse_args()", r"exit\(2\).*line 4"),
        ("habits", "\nimport nowhere", r"No module named 'nowhere' \(.*habits.py, line 2\)\.$"),
        ("habits", "class Mien: pass", "Did you mean 'Mien'"),
        ("queue", "Mine = 1", "Python's own module 'queue' hides .*queue.py"),
        ("time", "Mine = 1", "Python's own module 'time' hides"),
        ("numpy", "Mine = 1", "The installed module 'numpy' hides"),
        ("__main__", "Mine = 1", "script or notebook"),
    ],
)
def test_what_stops_an_import_is_named(imported, module, source, message):
    with pytest.raises(InputError, match=message) as raised:
        imported(source, module)
    assert raised.value.key == ("algorithm",)
