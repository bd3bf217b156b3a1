"""A real Slurm with two nodes and pretend GPUs, whose daemons and files are the test's own."""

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
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=120
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:v100:1,gpu:a100:2
NodeName=a NodeHostname={host} Port=17001
NodeName=b NodeHostname={host} Port=17002
PartitionName=all Nodes=ALL Default=YES
"""
GPUS = """
Name=gpu Type=v100 File={folder}/gpu0
Name=gpu Type=a100 File={folder}/gpu[1-2]
"""


@contextlib.contextmanager
def slurm(folder):
    """Yields the variables with which its commands find it."""
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} node\n")
    socket.sethostname("node")
    # Slurm resolves names only on a machine that has an address besides 127.0.0.1.
    subprocess.run(["ip", "address", "replace", f"{ADDRESS}/8", "dev", "lo"], check=True)
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host="node", folder=folder))
    (folder / "gres.conf").write_text(GPUS.format(folder=folder))
    for number in range(3):
        (folder / f"gpu{number}").symlink_to("/dev/null")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    commands = [
        ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge],
        ["slurmctld", "-D"],
        ["slurmd", "-D", "-N", "a"],
        ["slurmd", "-D", "-N", "b"],
    ]
    with contextlib.ExitStack() as stack:
        for command in commands:
            log = stack.enter_context((folder / f"{command[0]}.log").open("a"))
            daemon = subprocess.Popen(command, env=env, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)
            wait_for("munge", (folder / "munge.socket").exists, 60)
        state = ["sinfo", "--noheader", "--format=%t"]
        wait_for("the nodes", lambda: subprocess.check_output(state, env=env) == b"idle\n", 120)
        yield env
