"""Gives sweeps an MLflow account, so that their pods never hold the administrator's password."""

import os

import requests

users = os.environ["MLFLOW_TRACKING_URI"] + "/api/2.0/mlflow/users"
admin = ("admin", os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"])
account = {
    "username": os.environ["MLFLOW_TRACKING_USERNAME"],
    "password": os.environ["MLFLOW_TRACKING_PASSWORD"],
}

if requests.get(f"{users}/get", {"username": account["username"]}, auth=admin, timeout=30).ok:
    response = requests.patch(f"{users}/update-password", json=account, auth=admin, timeout=30)
else:
    response = requests.post(f"{users}/create", json=account, auth=admin, timeout=30)
response.raise_for_status()
