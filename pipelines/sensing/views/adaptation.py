"""What adapting did, and what its check saw."""

from rholink.pipelines.data.names import listed
from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.sensing.adapt_run import AdaptedModel


def summary(result: AdaptedModel) -> Table:
    check = result.adaptation.check
    remarks = "\n".join([_answer(result), *_notes(result)])
    if check is None:
        return Table(["New rows", "Weights"], [(result.adaptation.rows, "the old ones")], remarks=remarks)
    rows = [
        ("Old weights, on the held-back rows", check.before),
        ("Trial, on the held-back rows", check.after),
        ("Trial's answers, shuffled", check.chance),
        ("Trial, as expected on the rest of the day", check.expected),
    ]
    caption = (
        f"A trial learned the start of each {'region' if result.targets else 'class'}, and {check.rows:,} "
        "later rows were held back from it. These figures only decide whether to adapt. For a score, run "
        "`rholink evaluate` on later recordings."
    )
    if result.targets:
        return Table(["Check", "Mean error"], rows, caption, remarks)
    return Table(
        ["Check", "Accuracy (%)"], [(name, f"{100 * each:.1f}") for name, each in rows], caption, remarks
    )


def sections(result: AdaptedModel) -> list[Section]:
    return [Section("A new day", _answer(result), [summary(result)], _notes(result))]


def _answer(result: AdaptedModel) -> str:
    facts = result.adaptation
    rows = f"{facts.rows:,} row{'s' * (facts.rows > 1)} of {facts.source}"
    if facts.adapted:
        return f"The new model has learned from {rows}, since the check showed that they make it better."
    if facts.check is None:
        cause = f"{rows} are too few, or too much alike, to check that they help"
    else:
        cause = f"the check did not show that {rows} make it clearly better"
    return f"The new model keeps the old weights: {cause}. Try the old model with longer recordings."


def _notes(result: AdaptedModel) -> list[str]:
    facts, noise = result.adaptation, result.model.training_noise
    notes = [
        facts.absent_classes
        and f"Classes without new rows, which it still knows: {listed(facts.absent_classes)}.",
        facts.check and noise and f"The circuits were simulated under {noise.description}.",
    ]
    return [*(str(note) for note in notes if note), *facts.notes]
