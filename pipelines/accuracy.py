"""The error bar that every reported accuracy carries."""


def accuracy_error(accuracy: float, cases: int) -> float:
    """Agresti and Coull's standard error, which stays above 0 when every case is right."""
    share = (accuracy * cases + 2) / (cases + 4)
    return float(share * (1 - share) / (cases + 4)) ** 0.5
