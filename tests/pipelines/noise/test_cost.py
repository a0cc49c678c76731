from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rholink.hardware import get_backend
from rholink.pipelines.data.images import builtin_digits
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.models import load_model
from rholink.pipelines.noise.cost import describe_task, judge_cost
from rholink.pipelines.noise.tasks import SensingTask, TranscoderTask
from rholink.pipelines.sensing.network import QNN
from rholink.pipelines.sensing.origin import recorded_split
from rholink.pipelines.sensing.settings import QNNArchitecture
from rholink.quantum import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
COLUMNS = ("features", "labels", "sessions")


@pytest.fixture(scope="module")
def qnn():
    model = load_model(FIXTURES / "sensing-format-1")
    return model, recorded_split(model).test


@pytest.fixture(scope="module")
def link():
    model = load_model(FIXTURES / "transcoder-format-1")
    return TranscoderTask(model, builtin_digits(size=16).sample(100, 0), epsilon=0.2, shots=10**6, samples=40)


def cost_of(task, noise, *, correct_readout=True):
    backend = get_backend("aer", noise=noise, correct_readout=correct_readout)
    return judge_cost(task, backend.run(task.requests), noise)


def test_global_noise_costs_a_qnn_what_theory_says_and_rescaling_wins_it_back(qnn):
    task = SensingTask(*qnn, shots=10**8, samples=300)
    cost, clean = cost_of(task, "global:0.8"), describe_task(task)["clean"]["test_accuracy"]
    assert cost["fits"][0]["epsilon"] == pytest.approx(0.8, abs=1e-4)
    assert cost["raw"]["test_accuracy"] < clean - 0.05
    assert cost["theory"]["test_accuracy"] == pytest.approx(cost["raw"]["test_accuracy"], abs=0.01)
    assert cost["rescaled"]["test_accuracy"] == pytest.approx(clean, abs=0.01)


def test_mitigated_values_miss_by_what_their_error_bars_say(qnn):
    cost = cost_of(SensingTask(*qnn, samples=200), "readout:0.02,0.2")
    raw, mitigated = cost["values"]["raw"], cost["values"]["mitigated"]
    assert cost["fits"][0]["rejected"]
    assert raw["rms_miss"] > 5 * raw["rms_error"]
    assert mitigated["rms_miss"] == pytest.approx(mitigated["rms_error"], rel=0.15)


def test_rescaling_takes_its_epsilon_from_rows_that_are_not_scored(qnn):
    task = SensingTask(*qnn, samples=50)
    (result,) = get_backend("exact").run(task.requests)
    result.values[: task.calibration] *= 0.7
    assert judge_cost(task, [result], None)["rescaled"]["epsilons"] == pytest.approx([0.3], abs=1e-6)
    assert len(np.unique(task.exact[0], axis=0)) == 60


def test_each_member_of_an_ensemble_has_its_own_epsilon(qnn):
    model, test = qnn
    members = [*model.members, QNN(QNNArchitecture(qubits=2, layers=8), *model.problem.shape)]
    shallow, deep = cost_of(SensingTask(replace(model, members=members), test), "depolarizing:0.01")["fits"]
    assert shallow["interval"][1] < deep["interval"][0]


def test_a_single_row_cannot_both_fit_and_score(qnn):
    with pytest.raises(InputError, match="at least 2"):
        SensingTask(qnn[0], qnn[1].take([0]))


@pytest.mark.parametrize("outlined", [True, False])  # A model of format 1 has no outline of its rows.
def test_rows_that_the_model_learned_from_are_not_scored(outlined):
    model = load_model("poses")
    train, test = (split := recorded_split(model)).train, split.test.take(range(12))
    model = replace(model, learned=(Learned.of(train),) * outlined)
    both = {name: np.concatenate([getattr(train, name), getattr(test, name)]) for name in COLUMNS}
    cases = SensingTask(model, replace(test, **both, places=None)).evaluation.cases
    assert sorted(cases.features.tolist()) == sorted(test.features.tolist())
    assert f"from copies: {len(train):,}." in cases.notes[-1]
    with pytest.raises(InputError, match="training rows"):
        SensingTask(model, train)


def test_pilots_tell_the_receiver_of_channel_and_noise_together(link):
    cost, clean = cost_of(link, "global:0.7"), describe_task(link)["clean"]["psnr"]
    assert cost["fits"][0]["epsilon"] == pytest.approx(0.7, abs=0.002)
    assert abs(cost["pilots"]["epsilon"] - (1 - 0.8 * 0.3)) < 4 * cost["pilots"]["epsilon_error"]
    assert cost["theory"]["psnr"] == pytest.approx(cost["raw"]["psnr"], abs=0.02)
    assert cost["rescaled"]["psnr"] == pytest.approx(clean, abs=0.02)
    assert cost["raw"]["psnr"] < cost["pilots"]["psnr"]


def test_nothing_is_rescaled_when_no_signal_is_left(link):
    cost = cost_of(link, "global:1", correct_readout=False)
    assert (cost["rescaled"], cost["readout_corrected"], cost["values"]["mitigated"]) == (None, None, None)
