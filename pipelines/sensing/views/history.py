"""How a model came to be. It is apart from the figures, so that `predict` loads no Matplotlib."""

from rholink.pipelines.sensing.facts import NoiseFacts


def history_text(noise: NoiseFacts | None, refit: str | None = None) -> str:
    trained = f"The model was trained with {noise.description}." if noise else ""
    if noise and (count := noise.sampled_trajectories):
        trained += f" Where the density matrix cost too much, training sampled {count:,} trajectories a row."
    return " ".join(filter(None, [trained, refit and f"Its head was refitted to measured values ({refit})."]))
