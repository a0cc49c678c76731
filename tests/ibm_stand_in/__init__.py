"""A loopback stand-in for IBM's HTTP API, for the real QiskitRuntimeService and Sampler.

from tests.ibm_stand_in import ibm  # noqa: F401

def test_something(ibm):
    get_backend("ibm").run(...)                       # this process reaches the stand-in alone
    subprocess.run(["rholink", ...], env=os.environ)  # and so do the processes that it starts
    assert len(ibm.jobs) == 1
"""

import os
import sqlite3
import ssl
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from .blockade import sitecustomize as blockade
from .server import FREE, KEY, PAID, StandIn

__all__ = ["FREE", "KEY", "PAID", "StandIn", "hurry", "ibm", "stand_in"]

_FOREIGN = ("QISKIT_IBM", "QISKIT_FUNCTIONS", "GLOBAL_SEARCH", "GLOBAL_CATALOG", "VCAP", "RHOLINK_LEDGER")
_PARTS = {}


@contextmanager
def stand_in(folder, **options):
    """Starts a `StandIn`, blocks every other connection, and moves the home folder and ledger to `folder`."""
    folder = Path(folder)
    (folder / "credentials.env").write_text("")
    with StandIn(**options) as server, pytest.MonkeyPatch.context() as patch:
        blockade.block(patch.setattr)
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith(_FOREIGN):
                patch.delenv(name)
        paths = [str(Path(blockade.__file__).parent), os.environ.get("PYTHONPATH")]
        variables = {
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
            "HOME": folder,
            "RHOLINK_LEDGER": folder / "ledger",
            "QISKIT_IBM_TOKEN": KEY,
            # The client leaves an address with this word in it as it is.
            "QISKIT_IBM_URL": f"{server.url}/experimental",
            "IAM_URL": server.url,
            "GLOBAL_SEARCH_URL": server.url,
            "GLOBAL_CATALOG_URL": f"{server.url}/catalog",
            "IBM_CREDENTIALS_FILE": folder / "credentials.env",
            "USAGE_DATA_OPT_OUT": True,  # Or the client inspects the whole stack on each request.
            blockade.PORT_VARIABLE: server.port,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        for name, value in variables.items():
            patch.setenv(name, str(value))
        hurry(patch.setattr)
        yield server
    assert not server.errors, server.errors[0]


def hurry(assign=setattr):
    """Takes the waiting out of this process's retries, polls, logins and writes."""
    from rholink.hardware.ibm import cloud, parts, tracker

    assign(cloud, "PAUSES", (0,) * 4)
    assign(cloud, "SETTLE_SECONDS", 0)
    assign(tracker, "POLL_SECONDS", (0.01, 0.1))
    # The client reads all root certificates for each session, and the stand-in speaks plain HTTP.
    assign(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
    assign(sqlite3, "connect", partial(sqlite3.connect, factory=_Unflushed))
    assign(parts, "_separated", partial(_remembered, parts._separated))


def _remembered(search, touched, errors):
    """Most tests lay one circuit on one chip, and the search for its parts is seeded."""
    key = touched.tobytes(), errors.tobytes()
    if key not in _PARTS:
        _PARTS[key] = search(touched, errors)
    return _PARTS[key]


class _Unflushed(sqlite3.Connection):
    """Does not wait for the disk. What it wrote survives a kill, though not a power cut."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.execute("PRAGMA synchronous = OFF")


@pytest.fixture
def ibm(tmp_path):
    with stand_in(tmp_path) as server:
        yield server
