"""How the plan for a noise study on a device is shown."""

from rholink.pipelines.device.noise_study import NoisePlan
from rholink.pipelines.noise.verdicts import span
from rholink.pipelines.report.page import Section, Table


def summary(result: NoisePlan) -> Table:
    return result.plan.dry_run_table(_predictions_text(result))


def sections(result: NoisePlan, text: str = "") -> list[Section]:
    return [Section("Plan", text, [result.plan.table(_predictions_text(result))])]


def _predictions_text(result: NoisePlan) -> str:
    parts = "; ".join(f"{name} {span(each)}" for name, each in result.predicted_epsilons.items())
    return f"The predicted ε, for the probes over their depths: {parts}."
