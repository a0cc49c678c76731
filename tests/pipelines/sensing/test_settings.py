import math

import pytest

from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.quantum.errors import InputError


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (QNNArchitecture, {"qubits": 1}, "qubits"),
        (QNNArchitecture, {"qubits": 10**9}, "qubits"),
        (QNNArchitecture, {"layers": 1.5}, "layers"),
        (QNNArchitecture, {"head": "tree"}, "head"),
        (QNNRecipe, {"epochs": 0}, "epochs"),
        (QNNRecipe, {"learning_rate": math.nan}, "learning rate"),
        (QNNRecipe, {"input_noise": -1}, "input noise"),
    ],
)
def test_bad_settings_are_refused(kind, options, cause):
    with pytest.raises(InputError, match=cause):
        kind(**options)


def test_large_tables_get_fewer_epochs_unless_the_user_sets_them():
    recipe = QNNRecipe(max_steps=1000)
    assert [recipe.epochs_for(rows) for rows in (500, 5000, 10**7)] == [100, 20, 1]
    assert recipe.with_epochs(30).epochs_for(10**7) == 30
