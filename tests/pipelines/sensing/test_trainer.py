import copy
import pickle

import numpy as np
import pytest
import torch

from rholink.classical.dnn import ResidualDNN
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.trainer import DivergenceError, Rows, RowTrainer

RNG = np.random.default_rng(0)
ROWS = Rows(RNG.normal(size=(40, 3)).astype(np.float32), RNG.integers(3, size=40))


def network():
    return ResidualDNN(3, 3, width=4, depth=2)


def flat(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize(("rate", "halves"), [(0.02, False), (2e-6, True)])
def test_follows_torchs_adamw_and_plateau_schedule(rate, halves):
    ours, theirs = network(), network()
    trainer = RowTrainer(
        ours, QNNRecipe(weight_decay=1, learning_rate=rate, input_noise=0, averaged=False), ROWS, seed=0
    )
    trainer.train_until(60)
    optimizer = torch.optim.AdamW(theirs.parameters(), lr=rate, weight_decay=1)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=10)
    for _ in range(60):
        loss = torch.nn.functional.cross_entropy(
            theirs(torch.tensor(ROWS.features)), torch.tensor(ROWS.targets)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step(loss.item())
    assert trainer.progress.learning_rate == optimizer.param_groups[0]["lr"]
    assert (trainer.progress.learning_rate < rate) == halves
    torch.testing.assert_close(flat(ours), flat(theirs), atol=1e-4, rtol=0)


def test_the_average_weighs_late_steps_by_a_power_of_their_number():
    plain, averaged, history = network(), network(), []
    trainer = RowTrainer(plain, QNNRecipe(averaged=False), ROWS, seed=0)
    for epoch in range(1, 21):
        trainer.train_until(epoch)
        history.append(flat(plain).numpy())
    RowTrainer(averaged, QNNRecipe(), ROWS, seed=0).train_until(20)
    weights = [np.prod(np.arange(step, step + 8.0)) for step in range(1, 21)]
    np.testing.assert_allclose(flat(averaged), np.average(history, axis=0, weights=weights), atol=1e-5)


@pytest.mark.parametrize("averaged", [False, True])
def test_a_pause_in_another_process_changes_nothing(averaged):
    recipe = QNNRecipe(batch_size=16, input_noise=0.3, averaged=averaged)
    straight, first = RowTrainer(network(), recipe, ROWS, seed=3), RowTrainer(network(), recipe, ROWS, seed=3)
    straight.train_until(7)
    first.train_until(2)
    second = RowTrainer(network(), recipe, ROWS, seed=3, progress=pickle.loads(pickle.dumps(first.progress)))
    second.train_until(7)
    assert second.progress.losses == straight.progress.losses
    assert torch.equal(flat(second.network), flat(straight.network))


def test_leaves_the_rows_and_the_global_generator_alone():
    rows, state = copy.deepcopy(ROWS), torch.get_rng_state()
    RowTrainer(network(), QNNRecipe(input_noise=1), rows, seed=0).train_until(2)
    assert np.array_equal(rows.features, ROWS.features) and torch.equal(state, torch.get_rng_state())


def test_divergence_is_an_error():
    with pytest.raises(DivergenceError, match="lower the learning rate"):
        RowTrainer(network(), QNNRecipe(learning_rate=1e30), ROWS, seed=0).train_until(9)
