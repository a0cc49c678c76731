import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from skimage.metrics import peak_signal_noise_ratio
from sklearn.datasets import load_digits

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_autoencoder.py"


def test_another_process_decodes_the_digits_from_outcomes_and_epsilon(tmp_path, capsys):
    runpy.run_path(EXAMPLE)["send"](tmp_path)
    assert "Aer" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"decoder.pt", "outcomes.npz"}
    with np.load(tmp_path / "outcomes.npz") as outcomes:
        assert set(outcomes) == {"frequencies", "epsilon"}
    subprocess.run([sys.executable, EXAMPLE, "receive", tmp_path], check=True)
    received, digits = np.load(tmp_path / "received.npy"), load_digits().images / 16
    sent = digits[: len(received)]
    guess = peak_signal_noise_ratio(sent, np.broadcast_to(digits.mean(axis=0), sent.shape), data_range=1)
    assert peak_signal_noise_ratio(sent, received.astype(float), data_range=1) > guess + 5
