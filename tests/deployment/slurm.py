"""A real Slurm with one node, whose daemons and files are the test's own."""

import contextlib
import os
import socket
import subprocess

from deployment.kubelet import wait_for

ADDRESS = "127.0.0.2"  # Ray would replace 127.0.0.1 by an address that it looks for itself
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=120
NodeName={host} CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def slurm(folder):
    """Yields the variables with which its commands find it."""
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} node\n")
    socket.sethostname("node")
    # Slurm resolves names only on a machine that has an address besides 127.0.0.1.
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/8", "dev", "lo"], check=True)
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host="node", folder=folder))
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    commands = [
        ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge],
        ["slurmctld", "-D"],
        ["slurmd", "-D"],
    ]
    with contextlib.ExitStack() as stack:
        for command in commands:
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = subprocess.Popen(command, env=env, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)
            wait_for("munge", (folder / "munge.socket").exists, 60)
        state = ["sinfo", "--noheader", "--format=%t"]
        wait_for("the node", lambda: b"idle" in subprocess.check_output(state, env=env), 120)
        yield env
