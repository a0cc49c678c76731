"""How a noise study on a device is shown: as one on Aer, with the device named throughout."""

from rholink.pipelines.device.noise_study import DeviceNoiseStudy
from rholink.pipelines.noise.views import study
from rholink.pipelines.report.page import Section, Table

from . import noise_plan as dry_run


def summary(result: DeviceNoiseStudy) -> Table:
    return study.summary(result.study, result.device.text)


def sections(result: DeviceNoiseStudy) -> list[Section]:
    plan = dry_run.sections(result.planned, result.device.text)
    return [*result.device.labelled(study.sections(result.study)), *plan]
