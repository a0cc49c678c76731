"""A fitted RBF SVM's predictions as matrix products. libsvm's loop would outlast the QNN's training."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC

_MAX_ROWS = 256
_MAX_MARGINS = 1 << 22


def predict_svm(svm: SVC, features: NDArray[np.float32]) -> NDArray[np.int64]:
    """`svm.predict(features)` for a numeric `gamma`. Each pair of classes votes; the first wins a tie."""
    vectors, weights = torch.tensor(svm.support_vectors_), torch.tensor(svm.dual_coef_).T
    sizes, classes = svm.n_support_.tolist(), len(svm.classes_)
    first, second = torch.triu_indices(classes, classes, 1)
    # exp(−γ|x − v|²), with both squared lengths as two more columns of the one product.
    right = svm.gamma * torch.column_stack([2 * vectors, -vectors.square().sum(1), -torch.ones(len(vectors))])
    winners = []
    for rows in torch.tensor(features, dtype=torch.float64).split(
        min(_MAX_ROWS, 1 + _MAX_MARGINS // classes**2)
    ):
        kernel = (torch.column_stack([rows, torch.ones(len(rows)), rows.square().sum(1)]) @ right.T).exp_()
        parts = zip(kernel.split(sizes, 1), weights.split(sizes), strict=True)
        sums = torch.stack([part @ weight for part, weight in parts], 1)
        margins = sums[:, first, second - 1] + sums[:, second, first] + torch.tensor(svm.intercept_)
        # With two classes, scikit-learn turns the signs round.
        chosen = torch.where(margins < 0 if classes == 2 else margins > 0, first, second)
        votes = chosen.new_zeros(len(rows), classes).scatter_add_(1, chosen, torch.ones_like(chosen))
        winners.append(votes.argmax(1))
    return svm.classes_[torch.cat(winners).numpy()]
