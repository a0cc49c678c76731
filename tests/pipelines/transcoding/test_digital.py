import numpy as np
import pytest
import torch

from rholink.pipelines import Architecture, Recipe, Transcoder, load_model
from rholink.pipelines.cli import main
from rholink.pipelines.transcoding.digital_training import as_decoded
from rholink.pipelines.transcoding.findings import describe_model
from rholink.pipelines.transcoding.model import TranscoderNetwork
from rholink.pipelines.transcoding.scores import psnr
from rholink.quantum.errors import InputError

SMALL = Architecture.coded(width=8, depths=(1,), bits=72)


def test_the_sender_gives_bits_and_the_receiver_takes_any_start_of_them(digits):
    network, epsilon = TranscoderNetwork(SMALL, 10), torch.zeros(4)
    bits = network.sender(torch.from_numpy(digits.pixels[:4]), epsilon)
    assert bits.shape == (4, 72) and (bits.abs() == 1).all()
    cut, _ = network.receiver(bits[:, :20], epsilon)
    unknown, logits = network.receiver(bits * (torch.arange(72) < 20), epsilon)
    assert cut.equal(unknown)
    (unknown.sum() + logits.sum()).backward()
    assert network.sender.gather.weight.grad.abs().sum() > 0


def test_training_sees_calibrated_bits_and_the_first_most_often():
    soft = as_decoded(torch.ones(4000, 128), np.random.default_rng(0))
    doubtful = soft[(soft != 0) & (soft.abs() < 0.9)]
    assert float((doubtful < 0).float().mean()) == pytest.approx(
        float(1 - doubtful.abs().mean()) / 2, abs=0.01
    )
    arrivals = (soft != 0).float().mean(dim=0)
    assert arrivals[0] == 1 and arrivals[-1] > 0.03 and (arrivals.diff() <= 0).all()


def test_the_command_trains_a_digital_model_that_can_be_fine_tuned(digits, run):
    np.savez("few.npz", images=digits.pixels[::25, 0], labels=digits.labels[::25])
    np.savez("more.npz", images=digits.pixels[1::25, 0])
    shape = ["--code", "digital", "--bits", 32, "--width", 8, "--copies", 64]
    run("train", "transcoder", "few.npz", *shape, "--epochs", 1, "--out", "first")
    run("train", "transcoder", "more.npz", "--from", "first", "--epochs", 1, "--out", "second")
    first, second = load_model("first"), load_model("second")
    assert first.architecture == second.architecture == Architecture.coded(bits=32, width=8)
    assert first.recipe == Recipe.coded(epochs=1, copies=64) and second.recipe.copies == 64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bits 64", "needs --code digital"),
        ("--code digital --bits 4", "number of bits"),
        ("--code digital --states 4", "chooses its own states"),
        ("--code digital --paper", "analog link"),
        ("--code digital --copies exact", "needs a number"),
    ],
)
def test_options_that_do_not_fit_the_code_are_refused(options, message, tmp_path, capsys):
    assert main(["train", "transcoder", *options.split(), "--out", str(tmp_path / "run")]) != 0
    assert message in capsys.readouterr().err


def test_a_digital_model_takes_the_commands_recipe_and_has_no_analog_ratios(coded):
    assert Transcoder(SMALL).recipe == Recipe.coded()
    facts = describe_model(coded)
    assert facts.latent_compression is facts.outcome_compression is None


def test_a_digital_model_does_not_train_under_noise(digits):
    with pytest.raises(InputError, match="trains without a channel"):
        Transcoder(SMALL).fit(digits.take(range(8)), noise="readout:0.1")


def test_the_built_in_model_gains_from_copies_and_from_pairs(digits):
    coded, analog = load_model("digits-coded"), load_model("digits")
    images = coded.unseen(digits).sample(48, 0)

    def quality(model, **sending):
        return psnr(images.pixels, model.transmit(images, 0.9, seed=0, **sending).squares).mean()

    assert quality(analog) < quality(coded, copies=2048) < quality(coded) - 2
    assert quality(coded) > 24 and quality(coded, entangled=True) > 27.5
