import numpy as np
import pandas as pd

from rholink.pipelines.sensing.search.importance import importance


def test_finds_the_choice_that_sets_the_loss():
    rng, trials = np.random.default_rng(0), []
    for _ in range(80):
        ansatz, qubits = str(rng.choice(["mps", "basic"])), int(rng.integers(5, 16))
        trial = {"ansatz": ansatz, "qubits": qubits, "learning_rate": 10 ** rng.uniform(-3, -1)}
        loss = (1 if ansatz == "mps" else 3) + 0.05 * qubits
        trials.append(
            trial
            | {
                "embedding": "angle",
                "layers": 1,
                "angle_scale": 1.0,
                "input_noise": 0.0,
                "validation_loss": loss,
            }
        )
    trials = pd.DataFrame(trials)
    shares = importance(trials, seed=0)
    assert list(shares) == ["ansatz", "qubits", "learning_rate"] and shares["ansatz"] > 0.9
    assert importance(trials[:3], seed=0) == {}
