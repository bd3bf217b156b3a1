#!/usr/bin/env bash
# Creates the Secret that the manifests read. It never replaces one.
#
#   create-secret.sh small    [KUBECTL FLAG]...   everything is random
#   create-secret.sh external [KUBECTL FLAG]...   takes PGPASSWORD from your environment, and
#                                                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY if set
set -euo pipefail

random() {
  for key; do echo "$key=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"; done
}

case "${1:-}" in
  small)
    backends=$(random PGPASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY)
    ;;
  external)
    : "${PGPASSWORD:?export the password of the database}"
    backends=$(env | grep -E '^(PGPASSWORD|AWS_ACCESS_KEY_ID|AWS_SECRET_ACCESS_KEY)=')
    ;;
  *)
    echo "usage: $0 small|external [KUBECTL FLAG]..." >&2
    exit 2
    ;;
esac

# Through a pipe, so that no password is in a file or in the list of processes.
{
  echo "$backends"
  random MLFLOW_AUTH_ADMIN_PASSWORD MLFLOW_TRACKING_PASSWORD MLFLOW_FLASK_SERVER_SECRET_KEY
} | kubectl create secret generic qsweep --namespace qsweep --from-env-file /dev/stdin "${@:2}"
