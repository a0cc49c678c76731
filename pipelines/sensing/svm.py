"""A fitted RBF SVM's predictions as matrix products. libsvm's loop would outlast the QNN's training."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC

_MAX_ROWS = 256
_MAX_MARGINS = 1 << 20


def predict_svm(svm: SVC, features: NDArray[np.float32]) -> NDArray[np.int64]:
    """`svm.predict(features)` for a numeric `gamma`. Each pair of classes votes; the first wins a tie."""
    vectors, weights = torch.tensor(svm.support_vectors_), torch.from_numpy(svm.dual_coef_).T
    sizes, classes = svm.n_support_.tolist(), len(svm.classes_)
    intercepts = torch.tensor(svm.intercept_)
    first, second = torch.triu_indices(classes, classes, 1)
    # exp(−γ|x − v|²), with both squared lengths as two more columns of the one product.
    right = svm.gamma * torch.column_stack([2 * vectors, -vectors.square().sum(1), -torch.ones(len(vectors))])
    step = min(_MAX_ROWS, 1 + _MAX_MARGINS // classes**2)
    # Nothing made in the loop outlives its turn: small survivors would pin the freed blocks around them.
    winners = torch.empty(len(features), dtype=torch.int64)
    sums = torch.empty(classes, step, classes - 1, dtype=torch.float64)
    for rows, winner in zip(torch.tensor(features).double().split(step), winners.split(step), strict=True):
        ones = rows.new_ones(len(rows))
        kernel = (torch.column_stack([rows, ones, rows.square().sum(1)]) @ right.T).exp_()
        used = sums[:, : len(rows)]
        for part, weight, total in zip(kernel.split(sizes, 1), weights.split(sizes), used, strict=True):
            torch.mm(part, weight, out=total)
        by_row = used.transpose(0, 1)
        margins = by_row[:, first, second - 1].add_(by_row[:, second, first]).add_(intercepts)
        # With two classes, scikit-learn turns the signs round.
        chosen = torch.where(margins < 0 if classes == 2 else margins > 0, first, second)
        votes = chosen.new_zeros(len(rows), classes)
        torch.argmax(votes.scatter_add_(1, chosen, chosen.new_ones(1).expand_as(chosen)), 1, out=winner)
    return svm.classes_[winners.numpy()]
