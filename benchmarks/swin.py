"""Training speed of our Swin encoder against transformers' SwinModel: `python -m benchmarks.swin`."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
import transformers
from torch import Tensor, nn
from transformers import SwinConfig, SwinModel

from rholink.classical.dnn import count_parameters
from rholink.classical.swin import PATCH, SwinEncoder


class Shape(NamedTuple):
    size: int
    colours: int
    width: int
    heads: int
    depths: tuple[int, ...]
    batch: int


SHAPES = [
    Shape(32, 1, 24, 1, (2, 2, 1), 64),
    Shape(32, 1, 32, 2, (2, 2, 2), 128),
    Shape(32, 1, 48, 3, (2, 2, 2), 64),
    Shape(64, 3, 24, 1, (2, 2, 1), 64),
    Shape(64, 3, 48, 3, (2, 2, 2), 64),
]


def theirs(shape: Shape, attention: str) -> SwinModel:
    config = SwinConfig.from_dict(
        {
            "image_size": shape.size,
            "patch_size": PATCH,
            "num_channels": shape.colours,
            "embed_dim": shape.width,
            "depths": list(shape.depths),
            "num_heads": [shape.heads << level for level in range(len(shape.depths))],
            "window_size": 2,
            "mlp_ratio": 2,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
            "drop_path_rate": 0.0,
        },
        attn_implementation=attention,
    )
    model = SwinModel(config, add_pooling_layer=False)
    model.embeddings.norm = nn.Identity()  # Ours has no norm there, so theirs is spared it.
    return model


def training_step(model: nn.Module, features: Callable[[], Tensor]) -> Callable[[], None]:
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    target = torch.randn_like(features())

    def step() -> None:
        nn.functional.mse_loss(features(), target).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def steps_for(shape: Shape) -> list[Callable[[], None]]:
    """Ours, then theirs with eager attention and with SDPA."""
    torch.manual_seed(0)
    images, epsilon = torch.rand(shape.batch, shape.colours, shape.size, shape.size), torch.rand(shape.batch)
    ours = SwinEncoder(
        size=shape.size, colours=shape.colours, width=shape.width, heads=shape.heads, depths=shape.depths
    )
    eager, sdpa = theirs(shape, "eager"), theirs(shape, "sdpa")
    assert count_parameters(ours) - count_parameters(ours.embed_epsilon) == count_parameters(eager)
    return [
        training_step(ours, lambda: ours(images, epsilon)),
        training_step(eager, lambda: eager(images).last_hidden_state),
        training_step(sdpa, lambda: sdpa(images).last_hidden_state),
    ]


def median_seconds(step: Callable[[], None], seconds: float, clock: Callable[[], float]) -> float:
    step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = clock()
        step()
        times.append(clock() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, torch.get_num_threads()}))
    parser.add_argument("--seconds", type=float, default=0.6, help="for each model, shape and thread count")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(
        f"Images a {'CPU-' * options.cpu_time}second in training steps with fused AdamW: torch"
        f" {torch.__version__}, transformers {transformers.__version__},"
        f" {torch.backends.cpu.get_cpu_capability()}. The ratio is to the faster attention.\n"
    )
    print("| Images | Width | Heads | Depths | Batch | Threads | Ours | Eager | SDPA | Ratio |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for shape in SHAPES:
        steps = steps_for(shape)
        for threads in options.threads:
            torch.set_num_threads(threads)
            rates = [shape.batch / median_seconds(step, options.seconds, clock) for step in steps]
            cells = [f"{shape.size} × {shape.size} × {shape.colours}", *shape[2:], threads]
            cells += [*(f"{rate:,.0f}" for rate in rates), f"{rates[0] / max(rates[1:]):.1f}×"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
