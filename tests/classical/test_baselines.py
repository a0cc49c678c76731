import pytest

from rholink.classical.baselines import baselines


@pytest.mark.parametrize("name", baselines(rows=3))
def test_each_fits_a_table_of_three_rows(name):
    model = baselines(rows=3)[name].fit([[0.0], [0.1], [5.0]], [0, 0, 1])
    assert model.predict([[0.05]]).tolist() == [0]


def test_forests_have_the_papers_ten_trees():
    assert [baselines(rows=9)[name].n_estimators for name in ("Random forest", "Extra trees")] == [10, 10]
