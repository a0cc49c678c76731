"""Fine-tuning on a device at the price of one pass: the circuits stay as they are, and the heads adapt."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import scipy  # Its parts load when they are first used, which saves most commands some time.
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rholink.classical.dnn import ResidualDNN
from rholink.classical.row_layers import KernelHead
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.learned import Learned
from rholink.quantum import Engine
from rholink.quantum.backend import Backend, Result
from rholink.quantum.errors import InputError

from .model import SensingModel
from .trainer import mean_loss

# How far a weight is expected to move, as a share of the typical weight in its layer.
_FREEDOM = 0.05
_RIDGE = 0.05
_MAX_ITERATIONS = 100
_LEAST_ERROR = 0.01


def refit_head(model: SensingModel, training_rows: Dataset, backend: Backend) -> SensingModel:
    """Runs `training_rows` once on `backend`, and returns a copy of `model` whose heads suit that backend."""
    _targets(model, training_rows)  # Bad rows are refused before they cost device time.
    return refit_head_to(model, training_rows, model.measure(training_rows.features, backend=backend))


def refit_head_to(model: SensingModel, training_rows: Dataset, results: Sequence[Result]) -> SensingModel:
    """`refit_head`, given a backend's answers to `model.requests(training_rows.features)`.

    A head first undoes the linear part of the noise, which the exact values reveal without any label. The
    labels then move it under a Gaussian prior, so few rows change it little.
    """
    targets, weights = _targets(model, training_rows)
    members = deepcopy(list(model.members))
    exact = model.measure(training_rows.features, backend=Engine())
    for member, result, ideal in zip(members, results, exact, strict=True):
        if result.values.shape != ideal.values.shape:
            raise InputError(
                f"Refitting needs values of shape {tuple(ideal.values.shape)}, one row a training row; "
                f"got {tuple(result.values.shape)}."
            )
        values = result.values.detach().float()
        # A head that was trained under noise does not expect the exact values, and then stays as it is.
        starts = (member.head, _aligned(member.head, values, ideal.values))
        member.head = min(starts, key=lambda head: mean_loss(head(values), targets, weights).item())
        _fit(member.head, values, targets, weights)
    learned = (*model.learned, Learned.of(training_rows))
    return replace(model, members=members, refitted_on=results[0].origin, learned=learned)


def _targets(model: SensingModel, rows: Dataset) -> tuple[Tensor, Tensor | None]:
    """The rows' targets, and their weights if the model's classes have any."""
    _, targets, weights = model.problem.rows(rows)
    if model.problem.regression and not len(targets):
        raise InputError("Refitting needs at least one row.")
    if not model.problem.regression and (not len(targets) or targets.min() < 0):
        raise InputError(f"Refitting needs rows of the model's own classes: {', '.join(model.classes)}.")
    return torch.from_numpy(targets), None if weights is None else torch.from_numpy(weights / weights.mean())


@torch.no_grad()
def _aligned(head: nn.Module, measured: Tensor, exact: Tensor) -> nn.Module:
    """`head` after the affine map that best predicts the exact values, by ridge regression towards none."""
    design = nn.functional.pad(measured, (0, 1), value=1.0).double()
    gram = design.T @ design + _RIDGE * torch.eye(design.shape[1], dtype=design.dtype)
    change = torch.linalg.solve(gram, design.T @ (exact - measured).double()).float()
    head = deepcopy(head)
    first = head.first if isinstance(head, ResidualDNN | KernelHead) else head
    assert isinstance(first, nn.Linear)
    first.bias.add_(first.weight @ change[-1])
    first.weight.add_(first.weight @ change[:-1].T)
    return head


def _fit(head: nn.Module, values: Tensor, targets: Tensor, weights: Tensor | None) -> None:
    evidence = float(len(targets))
    if targets.ndim == 2:  # The likelihood of a Laplace distribution as wide as the present errors.
        evidence *= targets.shape[1] / max(mean_loss(head(values), targets).item(), _LEAST_ERROR)
    parameters = list(head.parameters())
    start = nn.utils.parameters_to_vector(parameters).detach()
    spread = _FREEDOM * torch.cat(
        [one.detach().square().mean().sqrt().expand(one.numel()) for one in parameters]
    )

    def move(step: NDArray[np.float64]) -> None:
        nn.utils.vector_to_parameters(start + spread * torch.from_numpy(step).float(), parameters)

    def objective(step: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        move(step)
        with torch.enable_grad():
            loss = evidence * mean_loss(head(values), targets, weights)
        gradient = spread * nn.utils.parameters_to_vector(torch.autograd.grad(loss, parameters))
        return loss.item() + float(step @ step) / 2, gradient.numpy() + step

    options = {"maxiter": _MAX_ITERATIONS}
    move(
        scipy.optimize.minimize(
            objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options
        ).x
    )
