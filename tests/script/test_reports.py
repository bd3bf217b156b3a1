"""Lines of JSON as scripts write them."""

import json

import numpy as np

from qsweep_algos.script.reports import METRICS_FILE, Report, Reports


def test_a_number_that_was_written_as_text_counts_and_other_values_do_not(tmp_path):
    lines = [
        {"step": 1, "return": 0, "phase": "train", "sizes": [1, 2]},
        {"step": np.int64(2), "return": np.float32(2.5), "loss": None},
    ]
    text = "\r\n".join(json.dumps(line, default=str) for line in lines)
    (tmp_path / METRICS_FILE).write_text(text)
    found = list(Reports(tmp_path).news(ended=True))
    assert found == [Report("", "return", 1, 0), Report("", "return", 2, 2.5)]
