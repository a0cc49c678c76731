import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.cli import main
from rholink.pipelines.data.source import load_split

OWN_QASM = """OPENQASM 3.0;
include "stdgates.inc";
input float[64] a;
input float[64] b;
gate twist(t) p, r { cx p, r; ry(t / 2) r; }
qubit[3] q;
ry(a) q[0];
twist(2 * b + 0.3) q[0], q[1];
barrier q;
crx(a) q[1], q[2];
"""


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Three separable classes in seven sessions: 120 training rows and 90 test rows."""
    rng = np.random.default_rng(0)
    targets = np.tile([0, 1, 2], 70)
    frame = pd.DataFrame(3 * np.eye(4)[targets] + 0.5 * rng.normal(size=(210, 4)), columns=list("abcd"))
    frame["label"] = np.array(["sit", "=stand", "$walk<b>$"])[targets]
    frame["session"] = np.repeat(np.arange(1, 8), 30)
    path = tmp_path_factory.mktemp("data") / "poses.csv"
    frame.round(4).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def split(table):
    return load_split(table)


@pytest.fixture(scope="session")
def own_circuit(tmp_path_factory):
    path = tmp_path_factory.mktemp("circuit") / "mine.qasm"
    path.write_text(OWN_QASM)
    return path


@pytest.fixture(scope="session")
def rholink(tmp_path_factory):
    """Runs a command in a new folder, and returns that folder and the command's result."""

    def run(*words):
        out = tmp_path_factory.mktemp("run")
        assert main([*map(str, words), "--out", str(out)]) == 0
        return out, json.loads((out / "results.json").read_text())

    return run


@pytest.fixture(scope="session")
def postgresql():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        pytest.skip("PostgreSQL is not installed.")
    programs = Path(found).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            subprocess.run(
                [programs / program, "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True
            )

        run("initdb", "--username=rholink", "--auth=trust", "--no-sync")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield f"postgresql://rholink@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")
