"""The scikit-learn classifiers that the AutoAnsatz paper compares with."""

from sklearn.base import ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

_TREES = 10
_NEIGHBOURS = 5


def baselines(*, rows: int, seed: int = 0) -> dict[str, ClassifierMixin]:
    """Unfitted classifiers by name, for `rows` rows of standardised features."""
    return {
        "SVM": SVC(),
        "Decision tree": DecisionTreeClassifier(random_state=seed),
        "kNN": KNeighborsClassifier(min(_NEIGHBOURS, rows)),
        "Naive Bayes": GaussianNB(),
        "Random forest": RandomForestClassifier(_TREES, random_state=seed),
        "Extra trees": ExtraTreesClassifier(_TREES, random_state=seed),
    }
