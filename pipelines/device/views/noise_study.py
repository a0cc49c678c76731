"""How a noise study on a device is shown: as one on Aer, with the device named throughout."""

from rholink.pipelines.device.noise_study import DeviceNoiseStudy
from rholink.pipelines.noise.views import study
from rholink.pipelines.report.page import Section, Table

from . import planned


def summary(result: DeviceNoiseStudy) -> Table:
    return study.summary(result.study, result.device.text)


def sections(result: DeviceNoiseStudy) -> list[Section]:
    return [
        *result.device.labelled(study.unlabelled_sections(result.study)),
        *planned.sections(result, result.device.text),
    ]
