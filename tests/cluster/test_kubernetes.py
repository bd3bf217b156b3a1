"""`qsweep k8s render`, and the rules that KubeRay's operator adds to its CRDs."""

import base64
import re
import shlex

import numpy as np
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.cluster.bundle import Bundle
from qsweep.cluster.kubernetes import job_name, render
from qsweep.cluster.sizing import Workers
from qsweep.spec.file.model import NAME_PATTERN
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos.errors import InputError

GIB = 2**30
OPTUNA = ["search={method: optuna, samples: 40}", "config={index: {randint: [0, 99]}}"]
SWEEP = """\
# Is γ a comment?
algorithm: sized:Sized
env: CartPole-v1
seeds: 2
steps: 100
config:
  index: {grid_search: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
"""
MODULE = """\
print("no manifest")
from qsweep_algos.agent import Agent, Description, Settings

class SizedSettings(Settings):
    index: int = 0
    replay_gib: float = 0
    text: str = ""

class Sized(Agent):
    settings_type = SizedSettings
    train = evaluate = act = get_state = set_state = lambda *_: None

    @classmethod
    def describe(cls, settings, task):
        return Description(memory_bytes=int(settings.replay_gib * 2**30 * len(task.seeds)))
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    (folder / "sized.py").write_text(MODULE)
    (folder / "notes.txt").write_text("not part of the sweep")
    (folder / "grid.yaml").write_text(SWEEP, encoding="utf-8")
    return folder / "grid.yaml"


def rendered(file, *arguments, env=None):
    done = CliRunner().invoke(
        app, ["k8s", "render", str(file), *arguments], env=env, catch_exceptions=False
    )
    return list(yaml.safe_load_all(done.stdout))


def mounted(config_map, job):
    """The files that a worker finds in its volume."""
    values = {key: text.encode() for key, text in config_map["data"].items()}
    values |= {key: base64.b64decode(text) for key, text in config_map["binaryData"].items()}
    (group,) = job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    (volume,) = group["template"]["spec"]["volumes"]
    assert volume["configMap"]["name"] == config_map["metadata"]["name"]
    return {item["path"]: values[item["key"]] for item in volume["configMap"]["items"]}


def head_variables(job):
    (head,) = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    return {v["name"]: v["value"] for v in head["env"] if "value" in v}


@pytest.mark.parametrize("gpu", [0, 0.25])
def test_the_operators_own_rules(file, gpu):
    """From KubeRay's controllers/ray/utils/validation.go. An API server checks none of them."""
    _, job = rendered(file, f"--set=resources.gpu={gpu}")
    spec, cluster = job["spec"], job["spec"]["rayClusterSpec"]
    head, (workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    # The only mode that takes both retries and a submitter's template.
    assert spec["submissionMode"] == "K8sJobMode"
    assert spec["submitterPodTemplate"]["spec"]["restartPolicy"] == "Never"
    assert spec["backoffLimit"] > 0 and "clusterSelector" not in spec
    assert "activeDeadlineSeconds" not in spec  # it is never retried
    assert spec["shutdownAfterJobFinishes"] and spec["ttlSecondsAfterFinished"] >= 0
    assert spec["preRunningDeadlineSeconds"] > 0
    assert isinstance(yaml.safe_load(spec["runtimeEnvYAML"]), dict)
    assert not {"deletionStrategy", "networkPolicy", "tlsOptions"} & {*spec, *cluster}  # gated
    assert cluster["authOptions"] == {"mode": "token"}
    assert tuple(map(int, cluster["rayVersion"].split("."))) >= (2, 52)
    assert cluster["enableInTreeAutoscaling"] and cluster["autoscalerOptions"]["version"] == "v2"
    assert 0 <= workers["minReplicas"] <= workers["replicas"] <= workers["maxReplicas"]
    for group in (head, workers):
        assert group["template"]["spec"]["restartPolicy"] == "Never"
        assert "resources" not in group and "labels" not in group["rayStartParams"]
    assert head["rayStartParams"]["num-cpus"] == "0"
    tolerated = [t["key"] for t in workers["template"]["spec"].get("tolerations", [])]
    assert tolerated == (["nvidia.com/gpu"] if gpu else [])


@given(st.from_regex(NAME_PATTERN, fullmatch=True))
@example("A" * 100)
@example("a" * 33 + "_b")
def test_any_sweep_gets_a_name_that_the_operator_takes(name):
    assert len(job_name(name)) <= 47
    assert re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", job_name(name))


def test_similar_sweeps_get_different_names():
    names = ["a-b", "a_b", "a.b", "A-b", "x" * 99 + "1", "x" * 99 + "2"]
    assert len({job_name(name) for name in names}) == len(names)
    assert job_name("a-b") == "sweep-a-b"


@pytest.mark.parametrize(
    ("settings", "count", "cpus", "gpus", "gib"),
    [
        ([], 3, 4, 0, 1 + 4 * 1),
        (["max_concurrent=2"], 1, 2, 0, 1 + 2 * 1),
        (["resources.cpu=6"], 8, 6, 0, 1 + 1),
        (["resources.cpu=0.5"], 2, 4, 0, 1 + 8 * 1),
        (["config.replay_gib=7"], 8, 1, 0, 1 + (14 + 1)),
        (["config.replay_gib=7", "seeds_per_trial=1"], 8, 1, 0, 1 + (7 + 1)),
        (["config.replay_gib=7", "confirm.seeds=4"], 8, 1, 0, 1 + (28 + 1)),
        (["resources.gpu=0.25", "config.replay_gib=7"], 3, 4, 1, 1 + 4 * (14 + 3)),
        (["until.max_seeds=48"], 6, 4, 0, 1 + 4 * 1),
        (OPTUNA, 1, 4, 0, 1 + 4 * 1),
        ([*OPTUNA, "max_concurrent=6"], 2, 4, 0, 1 + 4 * 1),
        (["resources.gpu=0.1"], 2, 10, 1, 1 + 10 * 3),
        (["resources.gpu=0.6"], 8, 1, 1, 1 + 3),
    ],
)
def test_what_rays_autoscaler_makes_of_the_workers(file, settings, count, cpus, gpus, gib):
    _, job = rendered(file, *(f"--set={setting}" for setting in settings))
    cluster = {"metadata": job["metadata"], "spec": job["spec"]["rayClusterSpec"]}
    types = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert types["headgroup"]["resources"]["CPU"] == 0
    assert types["trials"]["max_workers"] == count
    supply = {"GPU": 0} | types["trials"]["resources"]
    assert supply == {"CPU": cpus, "GPU": gpus, "memory": gib * GIB}


def test_the_file_and_its_module_travel_as_they_are(file):
    assert mounted(*rendered(file)) == {"grid.yaml": SWEEP.encode(), "sized.py": MODULE.encode()}


def test_a_table_travels_and_the_pod_plans_the_same_trials(tmp_path):
    (tmp_path / "tables").mkdir()
    np.savez(tmp_path / "tables" / "mdp.npz", P=np.ones((1, 2, 1)), R=np.array([[0.0, 1.0]]))
    file = tmp_path / "own.yaml"
    file.write_text(
        "algorithm: TabularQ\nenv: {id: qsweep/Table-v0, path: tables/mdp.npz}\nsteps: 9"
    )
    overrides = ["config.step_size=1e-7", "name=renamed"]
    config_map, job = rendered(file, *(f"--set={text}" for text in overrides))
    for path, content in mounted(config_map, job).items():
        (tmp_path / "pod" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pod" / path).write_bytes(content)
    in_pod = plan_sweep(tmp_path / "pod" / shlex.split(job["spec"]["entrypoint"])[-1])
    assert in_pod.spec.name == "renamed"
    assert [(t.id, t.config) for t in in_pod.trials] == [
        (t.id, t.config) for t in plan_sweep(file, overrides).trials
    ]


def test_a_users_text_stays_text(file):
    text = '$(reboot) `id` {{ 7 * 7 }} "; #'
    config_map, job = rendered(
        file, f"--set=config.text='{text}'", "--image=x\nkind: Pod", "--storage=s3://b/$(HOME)"
    )
    assert job["spec"]["entrypoint"] == "qsweep run grid.yaml"
    assert yaml.safe_load(config_map["data"]["grid.yaml"])["config"]["text"] == text
    assert job["spec"]["submitterPodTemplate"]["spec"]["containers"][0]["image"] == "x\nkind: Pod"
    assert head_variables(job) == {"QSWEEP_STORAGE": "s3://b/$$(HOME)"}


@given(st.text(), st.binary())
@example("\ufeffa: 1\r\n# 日本語 🎲\u2028\x85 \n\n", b"  x\n\n")
@example("1e3", b"y")
def test_any_content_arrives_byte_for_byte(text, content):
    files = {"a.yaml": text.encode(), "b.py": content, "ü b/c.npz": content}
    manifests = render(Bundle("a", files, {}), Workers(1, 1, 1, 0, 2048))
    assert mounted(*yaml.safe_load_all(manifests)) == files


def test_the_laptops_own_addresses_stay_out_of_the_pods(file):
    env = {"MLFLOW_TRACKING_URI": "http://localhost:5000", "QSWEEP_STORAGE": "runs"}
    assert head_variables(rendered(file, env=env)[1]) == {}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--storage=runs", "pods share no folder"),
        ("--storage=s3://key:hunter2@bucket/runs", "holds a password"),
        ("--tracking-uri=http://me:hunter2@mlflow:5000", "holds a password"),
        ("--tracking-uri=postgresql://db/mlflow?password=hunter2", "holds a password"),
        ("--upload=s3://key:hunter2@bucket/files", "--upload takes s3://"),
        ("--upload=files", "--upload takes s3://"),
    ],
)
def test_refusals_name_the_cause_and_no_password(file, argument, message):
    with pytest.raises(InputError, match=message) as caught:
        rendered(file, argument)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("flag", ["--redo-stale", "--accept-edits"])
def test_what_to_do_about_edits_reaches_the_job(file, flag):
    _, job = rendered(file, flag)
    assert job["spec"]["entrypoint"] == f"qsweep run grid.yaml {flag}"
