"""How a noise study on a device is shown: as one on Aer, with the device named throughout."""

from rholink.pipelines.ibm.origin import device_text, labelled
from rholink.pipelines.noise.device_study import DeviceNoiseStudy
from rholink.pipelines.report.page import Section, Table

from . import dry_run, study


def summary(result: DeviceNoiseStudy) -> Table:
    return study.summary(result.study, device_text(result.device))


def sections(result: DeviceNoiseStudy) -> list[Section]:
    plan = dry_run.sections(result.planned, device_text(result.device))
    return [*labelled(study.sections(result.study), result.device), *plan]
