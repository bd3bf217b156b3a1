"""A sweep file is stored and logged whole, so it may hold no secret."""

import json

import pytest
from stored import SWEEP, run

from qsweep.engine.stored_plan import prepare
from qsweep.spec.file.document import read_document
from qsweep.spec.file.secrets import check_secrets
from qsweep.spec.planning.plan import Plan, plan_sweep
from qsweep.store import lock
from qsweep.store.extension import stored_in
from qsweep.store.folder import SweepFolder
from qsweep_algos import InputError

DRAWN = "0a1b2c3d4e5f6a7b8c9d0hunter2"


@pytest.mark.parametrize(
    "keys",
    [
        {"command": ["train", "--api-key", "hunter2"]},
        {"command": ["train", "--token=hunter2"]},
        {"command": ["train", "+db.password=hunter2"]},
        {"command": ["train", "--wandbApiKey", "hunter2"]},
        {"command": ["env", "AWS_SECRET_ACCESS_KEY=hunter2", "train"]},
        {"command": ["sh", "-c", "train --hf_token 'hunter2'"]},
        {"command": ["curl", "-H", "Authorization: Bearer hunter2"]},
        {"command": ["train", "--key", DRAWN]},
        {"command": ["train", "--password={p}"], "config": {"p": {"grid_search": ["hunter2"]}}},
        {"command": "train --api-key hunter2"},
        {"methods": {"A": {"config": {"logger": {"api_key": "hunter2"}}}}},
        {"config": {"client_secret": {"choice": ["hunter2"]}}},
        {"env": [{"id": "Remote-v0", "password": "hunter2"}]},
    ],
)
def test_a_secret_is_refused_with_the_cure_and_not_repeated(keys):
    with pytest.raises(InputError, match=r"holds a secret.*export [A-Z_]+=\.\.\.") as caught:
        plan_sweep(SWEEP | keys)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "keys",
    [
        {"command": ["train", "--num-tokens", 5, "--key-dim", 64, "--max-token", 4096]},
        {"command": ["train", "--obs-key", "observation", "--key", "pixels", "--token", "cls"]},
        {"command": ["train", "--password-file", "pw.txt", "--private-key", "~/.ssh/id"]},
        {"command": ["train", "--no-password", "run", "--token", "--seed", "{seed}"]},
        {"command": ["sh", "-c", "train --api-key $KEY", "password=${{oc.env:PASSWORD}}"]},
        {"command": ["train", "--token={t}"], "config": {"t": {"grid_search": ["cls", "mean"]}}},
        {"config": {"eos_token": "<|endoftext|>", "secret": 314, "api_key": None}},
        {"config": {"sort_key": "episode_return_mean_over_100_episodes", "monkey": "banana"}},
        {"env": {"id": "Lock-v0", "password": [1, 0, 2], "has_key": True}},
        {"metrics": {"secret": "charts/found"}},
    ],
)
def test_an_innocent_setting_is_none(keys):
    document = read_document(SWEEP | keys, ())
    assert check_secrets(document, lambda: pytest.fail("it found one")) is None


@pytest.mark.parametrize(
    ("line", "overrides", "place"),
    [
        (f"# command: [train, --api-key, {DRAWN}]", [], "in a comment"),
        ("config: {api_key: hunter2}", ["config={}"], "api_key"),
        ("# The password comes from the environment.", ["config.token=hunter2"], "--set config"),
    ],
)
def test_a_secret_is_found_in_all_that_would_be_stored(tmp_path, line, overrides, place):
    (tmp_path / "s.yaml").write_text(f"algorithm: TabularQ\nenv: Taxi-v3\nsteps: 9\n{line}")
    with pytest.raises(InputError, match=f"{place}.* holds a secret") as caught:
        plan_sweep(tmp_path / "s.yaml", overrides)
    assert "hunter2" not in str(caught.value)


def test_a_secret_from_the_environment_is_not_stored_though_the_script_prints_it(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    command = ["sh", "-c", "echo {seed} logs in with $MY_API_KEY; false"]
    (trial,) = run(tmp_path, algorithm=None, config=None, seeds=1, command=command).trials
    assert "0 logs in with ***" in trial.error
    stored = [path.read_bytes() for path in tmp_path.glob("runs/**/*") if path.is_file()]
    assert b"0 logs in with ***\n" in stored and b"hunter2" not in b"".join(stored)


def test_a_stored_sweep_goes_on_with_the_secret_that_it_has_and_takes_no_other(tmp_path):
    file, folder = tmp_path / "s.yaml", SweepFolder(tmp_path, "s")
    command = ["python", "-c", "", "--api-key", "hunter2"]
    file.write_text(json.dumps({"command": command, "env": "Taxi-v3", "steps": 9, "seeds": 1}))
    with lock.locked(folder.files, print, print) as number:
        prepare(Plan(read_document(file, ())), folder, number, None)
    assert len(plan_sweep(file, ["seeds=2"], stored_in(tmp_path)).trials) == 2
    for change in ("name=another", "command=[python, --api-key, hunter3]"):
        with pytest.raises(InputError, match="holds a secret"):
            plan_sweep(file, [change], stored_in(tmp_path))
