"""Sweeps on a head and two workers with logical GPUs, against the small overlay's services."""

import collections
import copy
import os
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import mlflow
import numpy as np
import pytest
import requests
from deployment import manifests
from deployment.kubelet import contents, find, wait_for
from deployment.kuberay import ADDRESS, DASHBOARD, RayCluster
from deployment.manifests import pod_templates
from harness import COMMAND, qsweep, untimed
from ray.job_submission import JobSubmissionClient

from qsweep.policies.restore import restore_agent
from qsweep.store.files import Files
from qsweep.store.folder import SweepFolder

STORAGE = "s3://qsweep/sweeps"


@pytest.fixture(scope="module")
def laptop(tmp_path_factory, namespace, passwords, services):
    """The user's folder, with the variables that reach the services through port-forward."""
    assert contents(namespace, "ConfigMap", "qsweep")["QSWEEP_STORAGE"].decode() == STORAGE
    folder = tmp_path_factory.mktemp("laptop") / "my sweeps"
    shutil.copytree(Path(__file__).parent / "sweeps", folder)
    (folder / "tables").mkdir()
    random = np.random.default_rng(0)
    table = {"P": random.dirichlet(np.ones(6), (6, 2)), "R": random.random((6, 2))}
    np.savez(folder / "tables" / "mdp.npz", **table)
    variables = {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": passwords["AWS_ACCESS_KEY_ID"],
        "AWS_SECRET_ACCESS_KEY": passwords["AWS_SECRET_ACCESS_KEY"],
        "HOME": str(folder.parent),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("nfs")


@pytest.fixture(scope="module")
def story(laptop, namespace, shared, tmp_path_factory):
    """The rendered RayJob loses a worker, then its head, and ends on a second cluster."""
    objects = namespace + manifests.rendered("tabular.yaml")
    folder = tmp_path_factory.mktemp("clusters")
    first = RayCluster(folder / "first", objects)
    second = RayCluster(folder / "second", with_nfs(objects, shared))
    try:
        first.start(workers=2)
        brake(first, on=True)
        submitter = first.submit("attempt-1")
        at_start = submitter.wait_until("checkpoints", lambda: past("tabular", [0] * 4))

        lost = first.lose_worker()
        first.add_worker()
        brake(first, on=True)
        steps = [trial.checkpoint_step for trial in trials("tabular")]
        after_loss = submitter.wait_until("the retries", lambda: past("tabular", steps))

        for pod in (first.head, *first.workers):
            pod.freeze()
        gave_up = submitter.process.wait(140), submitter.log()  # two tries must fit in 300 s
        first.kill()
        second.start(workers=0)
        submitter = second.submit("attempt-2")
        submitter.wait_until("a call for workers", lambda: "for one to join" in submitter.log())
        second.add_worker()
        second.add_worker()
        yield SimpleNamespace(
            gave_up=gave_up,
            at_start=at_start,
            lost=lost.folder.name,
            after_loss=after_loss,
            outcome=second.outcome("attempt-2"),
            clusters=[first, second],
        )
    finally:
        first.kill()
        second.kill()


@pytest.fixture
def cluster(story, monkeypatch):
    cluster = story.clusters[-1]
    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.token)
    return cluster


def with_nfs(objects, path):
    objects = copy.deepcopy(objects)
    for app in ("ray-head", "ray-worker"):
        spec = pod_templates(objects)[app]["spec"]
        spec["volumes"].append({"name": "nfs", "nfs": {"path": path}})
        spec["containers"][0]["volumeMounts"].append({"name": "nfs", "mountPath": path})
    return objects


def brake(cluster, *, on):
    for pod in cluster.workers:
        file = pod.folder / "tmp" / "qsweep-test-brake"
        file.touch() if on else file.unlink()


def trials(name, storage=STORAGE):
    folder = SweepFolder(storage, name)
    return folder.read().trials if folder.header else []


def past(name, steps):
    """The sweep's trials, once each has a checkpoint beyond its step."""
    now = trials(name)
    return now and all(t.checkpoint_step > s for t, s in zip(now, steps, strict=True)) and now


def host(trial):
    return trial.node.split()[0]


def output(*arguments):
    done = qsweep(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rows_of(*arguments):
    return untimed(output("results", *arguments))


def submit(file, *arguments, storage=STORAGE):
    return ["submit", file, f"--address={DASHBOARD}", f"--storage={storage}", *arguments]


def mlflow_runs(name, passwords, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", passwords["MLFLOW_AUTH_ADMIN_PASSWORD"])
    client = mlflow.MlflowClient("http://127.0.0.1:5000")
    return client, client.search_runs([client.get_experiment_by_name(name).experiment_id])


def test_trials_pack_onto_half_gpus_across_both_nodes(story):
    places = collections.Counter((host(trial), trial.device) for trial in story.at_start)
    nodes = story.clusters[0].workers[0].folder.name, story.lost
    assert places == {(node, "cuda:0"): 2 for node in nodes}


def test_a_lost_workers_trials_move_and_the_others_stay(story):
    for before, after in zip(story.at_start, story.after_loss, strict=True):
        assert (host(after) != host(before)) == (host(before) == story.lost)


def test_the_submitter_fails_when_the_head_falls_silent_so_that_the_operator_retries(story):
    code, log = story.gave_up
    assert code == 1 and "The head has not answered" in log


def test_after_the_heads_loss_results_equal_a_laptops_bit_for_bit(story):
    status, code, log = story.outcome
    assert (status, code) == ("SUCCEEDED", 0), log
    output("run", "tabular.yaml", "--set=resources.gpu=0", "--set=max_concurrent=1")
    for there, here in zip(trials("tabular"), trials("tabular", "qsweep-runs"), strict=True):
        assert host(there).startswith("second-worker")
        assert there.notes.count("resumed") >= 1 and "resumed" not in here.notes
        assert there.steps.tolist() == here.steps.tolist() and there.steps[-1] == 10**6
        assert there.values.keys() == here.values.keys()
        assert all(there.values[k].tobytes() == here.values[k].tobytes() for k in here.values)
    assert rows_of("tabular", f"--storage={STORAGE}") == rows_of("tabular")


def test_mlflow_has_one_run_a_trial_and_one_point_a_step(story, passwords, monkeypatch):
    client, runs = mlflow_runs("tabular", passwords, monkeypatch)
    assert [run.info.status for run in runs] == ["FINISHED"] * 5
    children = {
        r.data.tags["qsweep.trial_id"]: r for r in runs if "mlflow.parentRunId" in r.data.tags
    }
    assert len(children) == 4
    for trial in trials("tabular"):
        run = children[trial.trial.id]
        points = sorted(client.get_metric_history(run.info.run_id, "q_error"), key=lambda p: p.step)
        assert [point.step for point in points] == trial.steps.tolist()
        assert [p.value for p in points] == pytest.approx(trial.values["q_error"].mean(axis=1))
        assert {trial.node, trial.device} <= {*run.data.tags.values()}
        assert client.list_artifacts(run.info.run_id)


def test_a_laptop_reads_the_bucket(story, laptop):
    storage = f"--storage={STORAGE}"
    assert "tabular" in output("status", storage)
    assert "finished" in output("status", "tabular", storage)
    Files(STORAGE).delete("tabular/report.html")
    output("report", "tabular", storage)
    assert b"<html" in Files(STORAGE).read("tabular/report.html")
    assert "FrozenLake-v1" in output("evaluate", "tabular", storage)


def test_a_deep_trial_is_detached_followed_stopped_and_resumed_from_the_bucket(cluster):
    brake(cluster, on=True)
    job_id = output(*submit("deep.yaml", "--detach")).strip()
    wait_for("updates in a checkpoint", lambda: past("deep", [16]))

    follower = subprocess.Popen([COMMAND, *submit("deep.yaml")], stdout=subprocess.PIPE, text=True)
    assert any("Starting deep" in line for line in follower.stdout)
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 130
    assert cluster.get(f"/api/jobs/{job_id}")["status"] == "RUNNING"
    changed = qsweep(*submit("deep.yaml", "--set=seeds=3"))
    assert changed.returncode == 2 and job_id in changed.stderr

    output(*submit("deep.yaml", "--stop"))
    status, _, log = cluster.outcome(job_id)
    assert status == "STOPPED" and "Saving checkpoints" in log
    assert [trial.status for trial in trials("deep")] == ["stopped"]

    brake(cluster, on=False)
    assert "Resuming deep" in output(*submit("deep.yaml"))
    record = SweepFolder.open(STORAGE, "deep").read()
    assert "resumed" in record.trials[0].notes
    resumed = restore_agent(record, record.trials[0])
    straight = type(resumed)(resumed.settings, resumed.task)
    straight.train(2000)
    weights = {k: v for k, v in straight.get_state().items() if k.startswith("weights/")}
    assert weights and all(np.array_equal(v, resumed.get_state()[k]) for k, v in weights.items())


def test_a_script_travels_to_the_workers_and_is_read_through_tensorboard(cluster):
    output("init", "own_script")
    tiny = ["--set=steps=300", "--set=seeds=1", "--set=evaluation.points=2"]
    output(*submit("own_script.yaml", *tiny))
    ran = trials("own-script")
    assert [(trial.status, host(trial)[:13]) for trial in ran] == [
        ("finished", "second-worker")
    ] * 2
    assert all((trial.values["return"] >= 8).all() and trial.kept for trial in ran)


def test_failing_trials_fail_a_job_whose_files_came_through_the_bucket(cluster):
    objects = manifests.rendered("failing.yaml", "--upload=s3://qsweep/files")
    assert objects == [find(objects, "RayJob")]
    submitter = cluster.submit("failing", objects)
    status, code, log = cluster.outcome("failing")
    assert (status, code) == ("FAILED", 1), log
    assert "the user's own mistake" in log
    assert submitter.process.wait(120) == 0 and "the user's own mistake" in submitter.log()


def test_a_folder_that_the_nodes_do_not_share_is_refused_before_training(cluster):
    done = qsweep(*submit("tabular.yaml", "--set=name=unshared", storage="/tmp/on-the-head"))
    assert done.returncode == 2, done.stdout + done.stderr
    assert "cannot see /tmp/on-the-head" in done.stdout
    for pod in cluster.pods:
        assert not (pod.folder / "tmp" / "on-the-head" / "unshared" / "trials").exists()


def run_on_the_head(cluster, arguments):
    """`qsweep run --address` on a cluster of fixed size. The Jobs API only provides the shell."""
    shutil.copytree(".", cluster.head.folder / "tmp" / "own", dirs_exist_ok=True)
    command = (
        "env -u RAY_ADDRESS -u RAY_CLUSTER_NAME -u RAY_JOB_CONFIG_JSON_ENV_VAR "
        f"qsweep run /tmp/own/tabular.yaml --address {ADDRESS} {arguments}"
    )
    client = JobSubmissionClient(DASHBOARD, headers={"Authorization": f"Bearer {cluster.token}"})
    return cluster.outcome(client.submit_job(entrypoint=command))


def test_run_with_an_address_and_a_shared_folder(cluster, shared):
    arguments = f"--storage {shared} --set name=on-nfs --set max_concurrent=1"
    _, code, log = run_on_the_head(cluster, arguments)
    assert code == 0, log
    in_bucket = rows_of("tabular", f"--storage={STORAGE}")
    assert rows_of("on-nfs", f"--storage={shared}") == in_bucket


def test_a_trial_that_fits_no_node_is_refused(cluster):
    _, code, log = run_on_the_head(cluster, "--set name=large --set resources.cpu=3")
    assert code == 2, log
    assert "needs 3 CPU" in log and "2 CPU, 1 GPU" in log


@pytest.mark.parametrize("token", [None, "0" * 64], ids=["missing", "wrong"])
def test_ray_refuses_a_missing_or_wrong_token(cluster, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    response = requests.post(f"{DASHBOARD}/api/jobs/", json={"entrypoint": "true"}, headers=headers)
    assert response.status_code == (403 if token else 401)
    env = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
    done = qsweep(*submit("failing.yaml"), env=env | ({"RAY_AUTH_TOKEN": token} if token else {}))
    assert done.returncode == 2
    assert "RAY_AUTH_TOKEN" in done.stderr and "Traceback" not in done.stderr


def test_no_password_reaches_a_log_the_bucket_or_mlflow(story, services, passwords, monkeypatch):
    pods = [*services.values(), *(p for c in story.clusters for p in c.pods)]
    texts = {
        path: path.read_bytes()
        for pod in pods
        for path in [pod.folder / "log", *pod.folder.glob("tmp/ray/session_2*/logs/*.*")]
    }
    bucket = Files("s3://qsweep")
    for info in bucket.listing(recursive=True):
        if info.is_file:
            texts[info.path] = bucket.read(info.path.removeprefix("qsweep/"))
    assert "qsweep/sweeps/tabular/report.html" in texts
    texts["MLflow"] = repr(mlflow_runs("tabular", passwords, monkeypatch)[1]).encode()
    texts["jobs"] = repr(story.clusters[-1].get("/api/jobs/")).encode()
    secrets = {**passwords, **{c.folder.name: c.token for c in story.clusters}}
    del secrets["AWS_ACCESS_KEY_ID"]  # a user name, which SeaweedFS logs
    found = [
        (k, where) for k, v in secrets.items() for where in texts if v.encode() in texts[where]
    ]
    assert found == []
