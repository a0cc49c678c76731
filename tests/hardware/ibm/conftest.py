import pytest

from tests.hardware.ibm.programs import SMALL
from tests.ibm_stand_in import stand_in


@pytest.fixture
def ibm(tmp_path):
    """The stand-in, with small devices that load quickly."""
    with stand_in(tmp_path, devices=dict(SMALL)) as server:
        yield server
