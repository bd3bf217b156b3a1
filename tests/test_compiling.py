import subprocess
import sys
import time

import numba

from qsweep_algos.compiling import running_seconds

OUTER = """
from mine.inner import constant
from qsweep_algos.compiling import compiled

@compiled
def kernel():
    return constant()
"""
INNER = "import numba\n@numba.njit\ndef constant():\n    return {}\n"
RUN = "from mine.outer import kernel; print(kernel(), sum(kernel.stats.cache_hits.values()))"


def test_the_cache_is_used_until_a_function_in_another_file_is_edited(tmp_path):
    def run(value):
        (tmp_path / "mine/inner.py").write_text(INNER.format(value))
        return subprocess.check_output(
            [sys.executable, "-Bc", RUN], cwd=tmp_path, text=True
        ).split()

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/outer.py").write_text(OUTER)
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_compiling_does_not_count_as_running():
    numba.njit(lambda: 0)()  # Numba's own start
    began = time.process_time(), running_seconds()
    inner = numba.njit(lambda x: x + 1)
    assert numba.njit(lambda x: 2 * inner(x))(1) == 4
    whole, running = time.process_time() - began[0], running_seconds() - began[1]
    assert 0 <= running < whole / 2
