import math

import numpy as np
import pandas as pd
import pytest
import torch
from qiskit.quantum_info import DensityMatrix, Kraus, random_quantum_channel

from rholink.hardware import get_backend
from rholink.pipelines import Architecture, Recipe, load_model
from rholink.pipelines.cli import main
from rholink.pipelines.noise.cost import judge_cost
from rholink.pipelines.noise.tasks import TranscoderTask
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.transcoding.channel import TrainingChannel
from rholink.pipelines.transcoding.measurement import LinkMeasurement
from rholink.pipelines.transcoding.study import evaluate_transcoder
from rholink.pipelines.transcoding.views import scored
from rholink.quantum import InputError, Observables, density_matrix

RANDOM = Kraus(random_quantum_channel(4, rank=2, seed=5))
CHANNELS = {"dephasing": "dephasing", "damping": "amplitude-damping", "erasure": "erasure", "kraus": RANDOM}


@pytest.fixture
def images(four_digits):
    return four_digits


def sent_bits(model, images):
    return model.network.sender(torch.from_numpy(images.pixels), torch.zeros(len(images))).detach()


def test_a_model_remembers_its_kraus_operators_and_measures_what_qiskit_says(analog, images, tmp_path):
    analog.save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert model.architecture == analog.architecture
    latents = model.encode(images, 1)
    arrived = np.array([DensityMatrix(rho).evolve(RANDOM).data for rho in density_matrix(latents).numpy()])
    expected = model.network.receiver.observables(torch.from_numpy(arrived))
    np.testing.assert_allclose(
        model.measure(latents, 1, copies=math.inf).values, expected.detach(), atol=1e-5
    )


@pytest.mark.parametrize("preparation", ["columns", "purification"])
@pytest.mark.parametrize("name", CHANNELS)
def test_circuits_give_the_formula_on_every_channel(analog, images, name, preparation):
    latents, link = analog.encode(images, 0.4)[:1], {"channel": CHANNELS[name], "preparation": preparation}
    formula = analog.measure(latents, 0.4, copies=math.inf, **link).values
    exact = analog.measure(latents, 0.4, copies=math.inf, backend=get_backend("exact"), **link).values
    np.testing.assert_allclose(exact, formula, atol=1e-5)
    sampled = analog.measure(latents, 0.4, copies=30_000, backend=get_backend("aer"), seed=0, **link)
    assert (abs(sampled.values - formula) < 4 * sampled.errors).all() and sampled.errors.max() < 0.01


@pytest.mark.parametrize("histograms", [False, True])
@pytest.mark.parametrize("name", CHANNELS)
def test_training_draws_the_outcomes_that_the_link_does(name, histograms):
    shape = Architecture(observables=1 if histograms else 2, histograms=histograms, channel=CHANNELS[name])
    observables, random = Observables(4, shape.observables), np.random.default_rng(0)
    latent = torch.nn.functional.normalize(torch.from_numpy(random.normal(size=(1, 1, 16))).float(), dim=-1)
    latents, epsilon = latent.expand(3000, 1, 16), torch.full((3000,), 0.6)
    trained = TrainingChannel(observables, shape, Recipe())(latents, epsilon, 40, random).detach()
    sent = LinkMeasurement(observables, shape).closed_form(latents, 0.6, 40, random)
    np.testing.assert_allclose(trained.mean(0), sent.values.mean(0), atol=0.012)
    np.testing.assert_allclose(trained.std(0), sent.values.std(0), rtol=0.08)
    np.testing.assert_allclose(sent.errors.square().mean(0).sqrt(), sent.values.std(0), rtol=0.08)
    plain = Recipe().noiseless()
    routes = [{}, {"backend": get_backend("exact")}, {"noisy": get_backend("exact", noise="readout:0")}]
    formula, *circuits = (
        TrainingChannel(observables, shape, plain, **route)(latent, epsilon[:1], None, random).detach()
        for route in routes
    )
    for each in circuits:
        np.testing.assert_allclose(each, formula, atol=1e-4)


def test_a_capacity_is_shown_only_where_it_is_known(analog, images):
    def delivery(channel):
        return analog.evaluation(images, EvaluationSettings(channel=channel)).closed_form

    assert (delivery(None).channel, delivery(None).capacity_bits) == ("kraus", None)
    assert (delivery("erasure").channel, delivery("erasure").capacity_bits) == ("erasure", 300)


def test_pairs_are_refused_for_an_analog_model(analog, images):
    with pytest.raises(InputError, match="sends analog states"):
        analog.transmit(images, 0.5, entangled=True)


@pytest.mark.parametrize("backend", [None, "exact", "aer"])
@pytest.mark.parametrize("link", [{}, {"entangled": True}, {"entangled": True, "channel": "erasure"}])
def test_the_bits_arrive_on_every_backend(coded, images, link, backend):
    reception = coded.transmit(images, 0.5, backend=backend and get_backend(backend), seed=0, **link)
    soft = reception.outcomes.values
    assert reception.trusted.all() and soft.shape[1] >= 32
    assert (soft.sign() == sent_bits(coded, images)[:, : soft.shape[1]]).float().mean() > 0.98
    assert ("512 Bell pairs" in reception.outcomes.origin) == ("entangled" in link)


def test_the_three_steps_are_one_transmission(coded, images):
    symbols = coded.encode(images, 0.6, entangled=True)
    received = coded.measure(symbols, 0.65, seed=3, entangled=True).values.numpy()
    whole = coded.transmit(images, 0.65, assumed_epsilon=0.6, seed=3, entangled=True)
    np.testing.assert_array_equal(coded.decode(received, 0.6, entangled=True).squares, whole.squares)
    with pytest.raises(InputError, match="symbols of a plain link"):
        coded.decode(received, 0.6)
    with pytest.raises(InputError, match="no exact values"):
        coded.transmit(images, 0.6, copies=math.inf)


def test_a_channel_far_worse_than_assumed_marks_the_blocks(coded, images):
    assert not coded.transmit(images, 0.98, assumed_epsilon=0.2, seed=0).trusted.any()


def test_room_that_was_made_for_a_backends_noise_is_not_counted_twice(coded, images):
    """The channel keeps 0.6 of the signal and the backend 0.25. The code is built for 0.15, their product."""
    backend = get_backend("exact", noise="global:0.75")
    reception = coded.transmit(images, 0.4, assumed_epsilon=0.85, copies=2048, backend=backend, seed=0)
    soft = reception.outcomes.values
    assert reception.trusted.all() and soft.abs().mean() > 0.9
    assert (soft.sign() == sent_bits(coded, images)[:, : soft.shape[1]]).float().mean() > 0.95


def test_pilots_say_what_a_backends_noise_leaves(coded, images):
    evaluation = coded.evaluation(images, EvaluationSettings(entangled=True, epsilon=0.0))
    facts = evaluation.run(get_backend("aer", noise="readout:0.05", correct_readout=True)).digital
    lost = -(0.05 * math.log2(0.05) + 0.95 * math.log2(0.95))
    assert facts.noisy_bits == pytest.approx(256 * 4 * (1 - lost), rel=0.05)
    assert (facts.information_bits, facts.unassisted_bits, facts.untrusted) == (1024, 512, 0)
    with pytest.raises(InputError, match="single shots"):
        evaluation.run(get_backend("aer", extrapolate=True))


def test_pilots_give_only_a_bound_where_they_skip_the_channels_gates(coded, images):
    def remark(channel):
        evaluation = coded.evaluation(images, EvaluationSettings(channel=channel))
        return evaluation.run(get_backend("exact")).remark()

    assert "leave at most" in remark("amplitude-damping") and "at most" not in remark("depolarizing")


def test_studies_and_device_runs_count_the_pairs_and_name_the_control(coded, images):
    for dephased, words in ((False, "assumed to be shared without noise"), (True, "dephased on purpose")):
        subject = coded.evaluation(images, EvaluationSettings(entangled=True, dephase_pairs=dephased)).subject
        assert all(f"512 Bell pairs that are {words}" in each for each in (subject.model, subject.conditions))


def test_predict_marks_untrusted_blocks(coded, images, run, tmp_path, capsys):
    coded.save(tmp_path / "model")
    np.savez(tmp_path / "images.npz", images=images.pixels[:, 0])
    result = run("predict", "model", "images.npz", "--epsilon", 1, "--assumed-epsilon", 0.5, "--out", "sent")
    assert result["digital"]["untrusted"] == 4 and result["assumed_epsilon"] == 0.5
    assert not pd.read_csv("sent/predictions.csv").trusted.any()
    report = (tmp_path / "sent" / "report.html").read_text()
    assert report.count("Untrusted blocks: 4") == report.count("cannot carry all that was sent") == 1
    assert main(["evaluate", "digits", "--entangled"]) == 2
    assert "sends analog states" in capsys.readouterr().err


@pytest.mark.parametrize("option", [["--correct-readout"], ["--preparation", "purification"]])
def test_options_without_effect_on_a_digital_model_are_refused(option, capsys, tmp_path):
    assert main(["evaluate", "digits-coded", "--backend", "aer", *option, "--out", str(tmp_path)]) == 2
    assert f"{option[0]} has no effect on a digital model" in capsys.readouterr().err


def test_each_figure_says_how_it_was_simulated(coded, images):
    settings = EvaluationSettings(entangled=True, assumed_epsilon=0.5)
    result = evaluate_transcoder(coded, images, settings, get_backend("aer"))
    notes = {
        picture.name: " ".join(picture.figure.get_supxlabel().split())
        for section in scored.sections(result)
        for picture in section.pictures
    }
    assert all("imulated" in each and "256 copies and 512 Bell pairs" in each for each in notes.values())
    assert "on Aer" in notes["transcoder-circuits"] and "assumed ε = 0.5" in notes["transcoder-scores"]
    assert "cannot carry" not in scored.summary(result).remarks


def test_an_entangled_link_rehearses_in_one_small_job(coded, images, run, tmp_path):
    coded.save(tmp_path / "model")
    np.savez(tmp_path / "images.npz", images=images.pixels[:, 0])
    result = run("evaluate", "model", "images.npz", "--entangled", "--backend", "ibm", "--device", "fake_fez")
    facts, plan = result["digital"], result["plan"]
    assert result["simulated"] and (plan["jobs"], plan["shots"]) == (1, 4 * 256 + facts["pilots"])
    assert facts["unassisted_bits"] < facts["noisy_bits"] < facts["information_bits"]


def test_the_noise_study_finds_what_a_noise_does_to_the_symbols(coded, images):
    task = TranscoderTask(coded, images, samples=2, entangled=True)
    results = get_backend("aer", noise="global:0.2").run(task.requests)
    cost = judge_cost(task, results, "global:0.2")
    assert cost.fits[0].fit.epsilon == pytest.approx(0.2, abs=0.03) and cost.rescaled is None
