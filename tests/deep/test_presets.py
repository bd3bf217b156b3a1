import hashlib
import json

import pytest
from deep.toys import QUICK, Cues, toy

from qsweep_algos import InputError, Task
from qsweep_algos.deep import DeepMDPAgent, DeepMDPSettings, DeepQSettings
from qsweep_algos.deep.dqn.presets import PRESETS


@pytest.mark.parametrize("name", PRESETS)
def test_each_trains(name):
    settings = DeepMDPSettings.from_config({"preset": name, "replay_capacity": 50} | QUICK)
    agent = DeepMDPAgent(settings, Task(toy(Cues, look="first")))
    agent.train(42)
    assert agent.evaluate()["q_loss"] > 0


def test_other_keys_override_it_even_at_their_own_defaults():
    settings = DeepQSettings.from_config({"preset": "rainbow", "n_step": 1, "priority": None})
    assert (settings.n_step, settings.priority, settings.noisy) == (1, None, True)
    assert settings.model_fields_set == {"preset", "n_step", "priority"}
    assert DeepQSettings.from_config(settings.model_dump(mode="json")) == settings
    assert DeepQSettings(preset="rainbow", quantiles=32).atoms == 1


def test_a_misspelt_one_is_refused():
    with pytest.raises(InputError, match="Did you mean 'rainbow'"):
        DeepQSettings.from_config({"preset": "Rainbow"})


def test_released_ones_never_change():
    released = {name: PRESETS[name] for name in ("dqn", "c51", "rainbow", "der", "drq")}
    digest = hashlib.sha256(json.dumps(released, sort_keys=True).encode()).hexdigest()
    assert digest[:12] == "891629f50c72"
