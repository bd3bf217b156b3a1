"""A wrong address is refused at once, with what to write. tests/deployment has the right ones."""

import os
import socket
from unittest import mock

import pytest

from qsweep.cluster.jobs import connect
from qsweep.engine.ray_start import join
from qsweep_algos.errors import InputError


@pytest.fixture
def closed():
    """An address of ours where nothing listens."""
    with socket.socket() as holder, mock.patch.dict(os.environ, RAY_AUTH_TOKEN="0" * 64):
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("{}", "cannot join the Ray cluster at 127.0.0.1"),
        ("http://{}", "use `qsweep submit"),
        ("ray://{}", "use `qsweep submit"),
    ],
)
def test_run(closed, form, message):
    with pytest.raises(InputError, match=message):
        join(form.format(closed), need=None, files=None, start=1)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("http://{}", "Failed to connect"),
        ("{}", "Write http://HEAD:8265"),
        ("http://me:hunter2@{}", "put the token in RAY_AUTH_TOKEN"),
    ],
)
def test_submit(closed, form, message):
    with pytest.raises(InputError, match=message) as caught, connect(form.format(closed)):
        pass
    assert "hunter2" not in str(caught.value)
