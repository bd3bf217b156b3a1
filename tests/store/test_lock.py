import getpass
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qsweep.store import lock
from qsweep.store.files import Files
from qsweep_algos import InputError


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_S", 0.05)
    return Files(tmp_path)


def take(files, said=None):
    with lock.locked(files, (said if said is not None else []).append, print) as number:
        return number


def test_a_live_owner_is_named_and_a_released_lock_is_free(files):
    with lock.locked(files, print, print) as first:
        assert lock.live_start(files) == first
        with pytest.raises(InputError, match=f"{getpass.getuser()} on .* \\(process {os.getpid()}"):
            take(files)
    assert lock.live_start(files) is None
    assert take(files) == first + 1


def test_a_process_that_only_shares_the_dead_owners_id_does_not_hold_the_lock(files):
    owner = {"host": socket.gethostname(), "pid": os.getpid(), "started": 1.0}
    files.write_json("starts/000001-0123abcd.json", owner)
    said = []
    assert (take(files, said), said) == (2, [])


def test_an_owner_elsewhere_holds_the_lock_while_it_renews_its_lease(files, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "other-host")
        held = lock.locked(files, print, print)
        held.__enter__()
    with pytest.raises(InputError, match="on other-host"):
        take(files)
    held.__exit__(None, None, None)
    files.delete("starts/000001.released")  # as if it had been killed
    monkeypatch.setattr(lock, "LEASE_S", 0.6)
    said = []
    assert take(files, said) == 2
    assert "lease" in said[0]


def test_an_owner_learns_that_it_was_taken_over(files):
    lost = threading.Event()
    with lock.locked(files, print, lost.set):
        files.write_json("starts/000002-0123abcd.json", {})
        assert lost.wait(60)


def test_of_drivers_that_start_together_exactly_one_wins(files):
    together = threading.Barrier(6)

    def contend(_):
        together.wait()
        try:
            with lock.locked(files, print, print):
                together.wait(60)
                return True
        except InputError:
            together.wait(60)
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(contend, range(6))) == 1
