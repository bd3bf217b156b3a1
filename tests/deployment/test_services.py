"""MLflow, PostgreSQL and SeaweedFS, each started as the small overlay says."""

import boto3
import psycopg
import pytest
import requests
from deployment.kubelet import Pod
from deployment.manifests import pod_templates

pytestmark = pytest.mark.usefixtures("services")

MLFLOW = "http://127.0.0.1:5000"
SEARCH = f"{MLFLOW}/api/2.0/mlflow/experiments/search?max_results=10"
S3 = "http://127.0.0.1:8333"


@pytest.fixture
def account(passwords):
    return "sweeps", passwords["MLFLOW_TRACKING_PASSWORD"]


def create_experiment(name, account):
    url = f"{MLFLOW}/api/2.0/mlflow/experiments/create"
    return requests.post(url, json={"name": name}, auth=account).json()["experiment_id"]


def test_mlflow_refuses_a_missing_or_wrong_password(account):
    assert requests.get(SEARCH).status_code == 401
    assert requests.get(SEARCH, auth=("admin", "password1234")).status_code == 401
    assert requests.get(SEARCH, auth=account).status_code == 200


def test_the_sweeps_account_is_no_administrator(account, passwords):
    url, user = f"{MLFLOW}/api/2.0/mlflow/users/create", {"username": "x", "password": "x" * 20}
    assert requests.post(url, json=user, auth=account).status_code == 403
    admin = "admin", passwords["MLFLOW_AUTH_ADMIN_PASSWORD"]
    assert requests.post(url, json=user, auth=admin).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("mlflow:5000", 200),
        ("mlflow.qsweep.svc.cluster.local:5000", 200),
        ("localhost:15000", 200),
        ("elsewhere.invalid", 403),
    ],
)
def test_mlflow_answers_to_its_own_names_alone(account, host, status):
    assert requests.get(SEARCH, auth=account, headers={"Host": host}).status_code == status


def test_artifacts_go_to_the_bucket_which_needs_keys(account, passwords):
    path = f"{create_experiment('artifacts', account)}/note.txt"
    url = f"{MLFLOW}/api/2.0/mlflow-artifacts/artifacts/{path}"
    requests.put(url, data=b"kept", auth=account).raise_for_status()
    keys = {key.lower(): passwords[key] for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    bucket = boto3.client("s3", endpoint_url=S3, region_name="us-east-1", **keys)
    assert bucket.get_object(Bucket="qsweep", Key=f"mlflow/{path}")["Body"].read() == b"kept"
    assert requests.get(f"{S3}/qsweep/mlflow/{path}").status_code == 403


def test_runs_and_users_outlive_the_pods(services, namespace, account, passwords):
    create_experiment("lasting", account)
    templates = pod_templates(namespace)
    postgres = services["postgres"]
    postgres.kill()
    (postgres.folder / "data" / "postgres").chmod(0o770)  # as fsGroup does at each mount
    services["postgres"] = Pod(postgres.folder, templates["postgres"], namespace)
    services["postgres"].wait_until_ready()

    login = {"host": "127.0.0.1", "user": "mlflow", "dbname": "postgres"}
    with psycopg.connect(**login, password=passwords["PGPASSWORD"]) as database:
        assert ("lasting",) in database.execute("select name from experiments").fetchall()
        assert ("sweeps",) in database.execute("select username from users").fetchall()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(**login, password="mlflow")

    # Each `kubectl apply` runs this Job again, when the account is already there.
    job = Pod(postgres.folder.parent / "mlflow-account", templates["mlflow-account"], namespace)
    assert job.process.wait() == 0, job.log()
    assert "lasting" in requests.get(SEARCH, auth=account).text
