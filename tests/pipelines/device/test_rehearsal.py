import json
import re
from pathlib import Path

import pytest

FEZ = ("--backend", "ibm", "--device", "fake_fez")


def test_a_rehearsal_is_labelled_everywhere_and_meets_its_prediction(ibm, rholink, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    result = rholink("evaluate", *FEZ, "--samples", 10, "--refit", 8, "--out", "run")
    assert not ibm.requests and not Path("ledger").exists()
    assert result["simulated"] and result["plan"]["simulated"] and result["device"]["simulated"]
    for model in (result["sensing"], result["transcoder"]):
        assert model["simulated"] and "simulated in a rehearsal" in model["origin"]
        predicted = model["stages"]["predicted_raw"]["fit"]["epsilon"]
        assert model["fit"]["epsilon"] == pytest.approx(predicted, abs=4 * model["fit"]["error"])
    page = Path("run/report.html").read_text("utf-8")
    captions = re.findall(r"<figcaption>(.*?)</figcaption>", page, re.DOTALL)
    assert sum("Simulated rehearsal" in caption for caption in captions) >= len(result["figures"]) == 6
    assert "Measured" not in page + rholink.output
    assert all(json.loads(line)["simulated"] for line in Path("run/counts.jsonl").read_text().splitlines())
    assert "No real device ran" in Path("run/SIMULATED.txt").read_text()
    assert "simulated in a rehearsal" in Path("run/model/model.json").read_text()


def test_the_usual_run_leaves_the_month_alone_whatever_a_row_costs(rholink):
    usual, dear = (rholink("evaluate", *FEZ, "--dry-run", *more)["plan"] for more in ([], ["--no-pack"]))
    assert [each["part"] for each in usual["parts"]] == ["poses, 200 test rows", "digits, 50 images"]
    assert usual["jobs"] == dear["jobs"] == 1
    assert usual["device_seconds"] < dear["device_seconds"] <= 20


@pytest.mark.parametrize(("model", "samples", "factor"), [("poses", 1040, 8), ("digits", 100, 20)])
def test_packing_brings_a_test_set_within_the_budget(rholink, model, samples, factor):
    command = ("evaluate", model, *FEZ, "--samples", samples, "--dry-run")
    packed, apart = (
        rholink(*command, *more)["plan"] for more in ([], ["--no-pack", "--max-qpu-seconds=999"])
    )
    assert packed["device_seconds"] < 60
    assert min(apart["executions"], apart["shots"]) >= factor * packed["executions"]
