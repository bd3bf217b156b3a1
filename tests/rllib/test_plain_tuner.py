import json
import subprocess
import sys

SCRIPT = """
import json, sys
import ray
from ray import tune
from qsweep_algos import DeepQConfig, register

register()
ray.init(num_cpus=1, include_dashboard=False)
found = {}
for name, space in {
    "TabularQ": {"env": "FrozenLake-v1", "initial_q": 1, "lr": tune.grid_search([0, 0.1, 0.2])},
    "DeepQ": DeepQConfig()
    .environment("qsweep/Chain-v0", env_config={"states": 4})
    .training(lr=tune.grid_search([0, 1e-2]), gamma=0.5, warmup_steps=100, target_period_steps=50),
}.items():
    results = tune.Tuner(
        name,
        param_space=space,
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=sys.argv[1], stop={"training_iteration": 2}),
    ).fit()
    assert not results.errors, results.errors
    found[name] = [{k: r.metrics.get(k) for k in ("pid", "q_error", "return")} for r in results]
    assert all(r.checkpoint for r in results)
print(json.dumps(found))
"""


def test_a_plain_tuner_script_finds_our_algorithms_and_reuses_its_actor(tmp_path, ray_environment):
    # With this file in its home, Ray does not ask the cloud metadata addresses where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path / "results"],
        env=ray_environment | {"HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    still, *learning = found["TabularQ"]
    assert all(each["q_error"] < still["q_error"] for each in learning)
    assert len({each["pid"] for each in found["TabularQ"]}) == 1
    still, learning = found["DeepQ"]
    assert learning["q_error"] < still["q_error"] / 2
