import multiprocessing
from multiprocessing import forkserver

import pytest

from tests.hardware.ibm.programs import SMALL
from tests.ibm_stand_in import stand_in


@pytest.fixture
def ibm(tmp_path):
    """The stand-in, with small devices that load quickly."""
    with stand_in(tmp_path, devices=dict(SMALL)) as server:
        yield server


@pytest.fixture(scope="module")
def context():
    """Processes fork from one that has done the imports. It inherits the blockade, so it must not stay."""
    forkserver.set_forkserver_preload(["tests.hardware.ibm.programs", "rholink.hardware.ibm.cloud"])
    yield multiprocessing.get_context("forkserver")
    forkserver._forkserver._stop()
    forkserver.set_forkserver_preload(["__main__"])
