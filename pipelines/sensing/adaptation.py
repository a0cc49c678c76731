"""What adapting a model to a new day did."""

from rholink.pipelines.records import Record


class AdaptationCheck(Record):
    """Accuracies, or for a regression mean errors, of the old weights and of a trial adaptation.

    They decide whether to adapt, and are no test score: the rows lie close to those that the trial learned.

    Attributes:
        rows: How many of the new rows were held back from the trial.
        before, after: On those rows.
        chance: Of the trial's answers in a random order, which is all that meaningless labels allow.
        expected: What the trial may reach on the rest of the day. It is never better than `after`.
        margin: By how much `expected` must beat both `before` and `chance`.
    """

    rows: int
    before: float
    after: float
    chance: float
    expected: float
    margin: float
    passed: bool


class Adaptation(Record):
    """`adapted` is False if the old weights were kept. There is no `check` if no rows could be held back.

    `generation` counts the model's adaptations, this one included.
    """

    adapted: bool
    source: str
    rows: int
    check: AdaptationCheck | None
    absent_classes: list[str]
    notes: list[str]
    generation: int = 1
