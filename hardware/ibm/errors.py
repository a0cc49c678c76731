"""What can stop a run on IBM's devices. Each message is one line with the cause and the cure."""

from dataclasses import dataclass

from rholink.quantum.errors import InputError


class ServiceError(InputError):
    """IBM could not be reached, or refused a request."""


class RefusedError(ServiceError):
    """IBM turned a job down, and is known not to have it."""


class JobError(ServiceError):
    """A job failed or was cancelled. The results of all others are in the ledger."""


class LedgerError(InputError):
    """The ledger, or a job in it, is damaged or out of reach."""


@dataclass(eq=False)
class BudgetError(InputError):
    """A run would take more device time than is left. Nothing of it was sent.

    Attributes:
        cures: Settings with which it would fit.
        limit: "budget" for `max_qpu_seconds`, or "quota" for what IBM still allows the instance.
        quota_seconds: None where IBM gives no quota.
        fitting_share: The share of the rows, or of the shots, that would fit with some room to spare.
    """

    problem: str
    cures: list[str]
    limit: str
    needed_seconds: float
    available_seconds: float
    quota_seconds: float | None
    fitting_share: float

    def __str__(self) -> str:
        if self.cures:
            return f"{self.problem} Use {', or '.join(self.cures)}."
        return f"{self.problem} Wait until the quota renews, or name another instance."
