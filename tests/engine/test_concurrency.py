"""How many trials Tune is handed, on clusters larger than tests/deployment can start."""

import dataclasses
from unittest import mock

from stored import start

from qsweep.engine import ray_start, reporter, tuning
from qsweep.engine.capacity import Amounts


def test_the_cap_follows_a_cluster_that_grows_and_shrinks(tmp_path, monkeypatch):
    node, nodes, caps = Amounts(cpu=4, gpu=0, memory=8e9), {}, []
    monkeypatch.setattr(ray_start, "join", lambda *_: 4)
    monkeypatch.setattr(ray_start, "autoscales", lambda: True)
    monkeypatch.setattr(ray_start, "nodes", lambda: nodes)
    monkeypatch.setattr(reporter, "_LOOK_EVERY_S", 0)

    def tuner(_, tune_config, run_config):
        for count in (1, 300, 2):
            nodes.clear()
            nodes.update(dict.fromkeys(range(count), node))
            run_config.callbacks[0].on_step_end(trials=[])
            caps.append(tune_config.search_alg.max_concurrent)
        return mock.Mock()

    monkeypatch.setattr(tuning.tune, "Tuner", tuner)
    monkeypatch.setattr(tuning.tune, "with_parameters", lambda trainable, **_: trainable)
    order = {"storage": tmp_path, "name": "s", "start": start(tmp_path)[1], "address": "auto"}
    need = dataclasses.asdict(Amounts(cpu=1, gpu=0, memory=1e9))
    tuning._Engine({**order, "need": need, "files": {}, "packings": {}}).run()
    assert caps == [4 + 200, 1200 + 200, 8 + 200]  # The 200 wait where the autoscaler sees them.
