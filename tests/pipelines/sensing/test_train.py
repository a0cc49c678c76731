from pathlib import Path

import pytest

from rholink.pipelines.data.source import load_split
from rholink.pipelines.sensing.scoring import score
from rholink.pipelines.sensing.settings import Candidate
from rholink.pipelines.sensing.train import fit

BEAMS = Path(__file__).parents[4] / "shared/data/deepsense_s1/beams.csv"


@pytest.mark.skipif(not BEAMS.exists(), reason="The DeepSense table is not distributed with rholink.")
def test_the_default_qnn_reads_real_beams():
    split = load_split(BEAMS)
    model, _ = fit(split.train, Candidate())
    assert score(model, split.test)["test_accuracy"] >= 0.85
