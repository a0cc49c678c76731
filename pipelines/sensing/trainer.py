"""The one training loop, for QNNs, their controls and the DNN."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rholink.quantum.errors import InputError

from .settings import QNNRecipe

_PATIENCE = 10
_IMPROVEMENT = 1e-4
_BETAS = (0.9, 0.999)
_EPSILON = 1e-8
_AVERAGING_POWER = 8
_SCORING_ROWS = 4096
# Below this distance, in standard deviations of the targets, a regression's loss turns into a square.
_SMOOTHING = 0.05
_COOLING = np.geomspace(1 / 16, 4, 19).tolist()

Network = TypeVar("Network", bound=nn.Module)


class Rows(NamedTuple):
    """What a network learns from. NumPy, since that is what travels well between processes.

    Attributes:
        features: Standardised, `(rows, features)`.
        targets: Class numbers `(rows,)`, or for a regression standardised values `(rows, targets)`.
        weights: How much each row counts. Only their ratios matter, and None is all alike.
    """

    features: NDArray[np.float32]
    targets: NDArray[Any]
    weights: NDArray[np.float32] | None = None

    @property
    def regression(self) -> bool:
        return self.targets.ndim == 2

    def take(self, indices: NDArray[Any]) -> "Rows":
        weights = None if self.weights is None else self.weights[indices]
        return Rows(self.features[indices], self.targets[indices], weights)


class DivergenceError(InputError):
    """The loss stopped being a number."""


@dataclass
class Progress:
    """All that a trainer needs to go on where another stopped.

    Attributes:
        vectors: The weights, AdamW's two moments and the weights' running average, `(4, parameters)`.
        losses: The mean training loss of each finished epoch.
    """

    vectors: NDArray[np.float32]
    learning_rate: float
    steps: int = 0
    best_loss: float = math.inf
    stalled_epochs: int = 0
    losses: list[float] = field(default_factory=list)


class RowTrainer(Generic[Network]):
    """Trains `network` in place. Between calls it holds the weights to use: the average, if there is one.

    The weights are views of one vector, and AdamW is written out on that vector. `torch.optim` takes
    longer for a step than a small circuit does, and its first use imports torch's compiler.

    Args:
        generator: Where the network draws noise of its own. The trainer seeds it for each epoch.
        device: Where the steps run. Between calls the network is on the CPU.
    """

    def __init__(
        self,
        network: Network,
        recipe: QNNRecipe,
        rows: Rows,
        *,
        seed: int,
        progress: Progress | None = None,
        generator: torch.Generator | None = None,
        device: str = "cpu",
    ) -> None:
        self.network, self._recipe, self._rows, self._seed = network, recipe, rows, seed
        self._generator = generator or torch.Generator()
        self._parameters = [parameter for parameter in network.parameters() if parameter.numel()]
        if progress is None:
            start = nn.utils.parameters_to_vector(self._parameters).detach().numpy()
            progress = Progress(np.stack([start, 0 * start, 0 * start, start]), recipe.learning_rate)
        self.progress = progress
        self._saved = torch.from_numpy(progress.vectors)
        self._vectors = self._saved.to(device)
        self._weights, self._moment, self._square, self._average = self._vectors
        self._hold(self._saved[-1])

    def train_until(self, epoch: int) -> None:
        self._hold(self._weights)
        while len(self.progress.losses) < epoch:
            self._end_epoch(self._train_epoch())
        self._hold(self._saved[-1])

    def _hold(self, vector: Tensor) -> None:
        nn.utils.vector_to_parameters(vector, self._parameters)

    @cached_property
    def _scatter(self) -> Tensor:
        """Each row less its class mean, or less the part of it that is linear in a regression's targets."""
        features, targets = torch.tensor(self._rows.features), torch.tensor(self._rows.targets)
        if self._rows.regression:
            design = nn.functional.pad(targets, (0, 1), value=1.0)
            return features - design @ (torch.linalg.pinv(design) @ features)
        sizes = targets.bincount()
        sums = features.new_zeros(len(sizes), features.shape[1]).index_add_(0, targets, features)
        return features - sums[targets] / sizes[targets, None]

    def _train_epoch(self) -> float:
        recipe, (features, targets, weights) = self._recipe, self._rows
        # An epoch has its own seed, so that where training was paused makes no difference.
        rng = np.random.default_rng([self._seed, len(self.progress.losses)])
        order = rng.permutation(len(targets))
        shuffled = torch.from_numpy(features[order])
        self._generator.manual_seed(int(rng.integers(2**32)))
        if recipe.scatter_noise:
            factors = torch.randn(len(order), 1, generator=self._generator, dtype=shuffled.dtype)
            shuffled.addcmul_(self._scatter[rng.permutation(order)], factors, value=recipe.scatter_noise)
        if recipe.input_noise:
            noise = torch.randn(shuffled.shape, generator=self._generator, dtype=shuffled.dtype)
            shuffled.add_(noise, alpha=recipe.input_noise)
        device = self._vectors.device
        shuffled, wanted = shuffled.to(device), torch.from_numpy(targets[order]).to(device)
        shares = None if weights is None else torch.from_numpy(weights[order] / weights.mean()).to(device)
        total = 0.0
        for start in range(0, len(targets), recipe.batch_size):
            batch = slice(start, start + recipe.batch_size)
            outputs = self.network(shuffled[batch])
            loss = mean_loss(outputs, wanted[batch], None if shares is None else shares[batch])
            total += loss.item() * len(outputs)
            gradients = torch.autograd.grad(loss, self._parameters)
            self._step(torch.cat([gradient.reshape(-1) for gradient in gradients]))
        return total / len(targets)

    def _step(self, gradient: Tensor) -> None:
        self.progress.steps += 1
        steps, rate = self.progress.steps, self.progress.learning_rate
        self._moment.lerp_(gradient, 1 - _BETAS[0])
        self._square.lerp_(gradient.square_(), 1 - _BETAS[1])
        correction = math.sqrt(1 - _BETAS[1] ** steps)
        self._weights.mul_(1 - rate * self._recipe.weight_decay).addcdiv_(
            self._moment,
            self._square.sqrt().add_(_EPSILON * correction),
            value=-rate * correction / (1 - _BETAS[0] ** steps),
        )
        if self._recipe.averaged:
            self._average.lerp_(self._weights, (_AVERAGING_POWER + 1) / (steps + _AVERAGING_POWER))

    def _end_epoch(self, loss: float) -> None:
        if not self._recipe.averaged:
            self._average.copy_(self._weights)
        self._saved.copy_(self._vectors)
        progress = self.progress
        progress.losses.append(loss)
        if not (math.isfinite(loss) and np.isfinite(progress.vectors).all()):
            raise DivergenceError(
                f"Training diverged in epoch {len(progress.losses)}; lower the learning rate."
            )
        if loss < progress.best_loss * (1 - _IMPROVEMENT):
            progress.best_loss, progress.stalled_epochs = loss, 0
        elif progress.stalled_epochs < _PATIENCE:
            progress.stalled_epochs += 1
        else:
            progress.learning_rate, progress.stalled_epochs = progress.learning_rate / 2, 0


def mean_loss(outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """The cross-entropy, or for a regression the distance, smoothed near zero. `weights` average 1."""
    if targets.ndim == 2:
        each = ((outputs - targets).square().sum(1) + _SMOOTHING**2).sqrt() - _SMOOTHING
    elif weights is None:
        return cross_entropy(outputs, targets)
    else:
        each = cross_entropy(outputs, targets, reduction="none")
    return (each if weights is None else each * weights).mean()


def logits(network: nn.Module, features: NDArray[np.float32]) -> Tensor:
    with torch.no_grad():
        return torch.cat([network(batch) for batch in torch.tensor(features).split(_SCORING_ROWS)])


def loss_and_accuracy(
    network: nn.Module, rows: Rows, *, calibrated: bool = False
) -> tuple[float, float | None]:
    """The weighted cross-entropy and the share of rows classified right, or the mean distance and None.

    Args:
        calibrated: Take the loss at the softmax's best temperature. On a new session most networks are too
            sure of themselves, and the plain loss then favours those that have learned least.
    """
    scores, targets = logits(network, rows.features), torch.tensor(rows.targets)
    if rows.regression:
        return float(np.average((scores - targets).norm(dim=1).numpy(), weights=rows.weights)), None
    weights = None if rows.weights is None else torch.tensor(rows.weights / rows.weights.mean())
    factors = _COOLING if calibrated else [1]
    loss = min(mean_loss(scores * factor, targets, weights).item() for factor in factors)
    return loss, (scores.argmax(1) == targets).double().mean().item()
