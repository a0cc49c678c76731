"""The exact backend."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from rholink.quantum.angles import Columns
from rholink.quantum.backend import Request, Result
from rholink.quantum.experiment import Experiment

from .reading import reading_of
from .simulation import EnginePlan, Simulation, plan

EXACT = "exact simulation"
# Outside the engine, so that copies and pickles of a layer carry no programs.
_simulations: WeakKeyDictionary[Experiment, Simulation] = WeakKeyDictionary()


class Engine:
    """Simulates gates and channels exactly, with gradients, where the tensors are: on the CPU or a GPU."""

    shots = None

    def run(self, requests: Sequence[Request]) -> list[Result]:
        return [Result(simulation_of(each.experiment).values(each), EXACT) for each in requests]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> EnginePlan:
        return plan([(simulation_of(each.experiment), each) for each in requests], gradients)


def simulation_of(experiment: Experiment) -> Simulation:
    if (simulation := _simulations.get(experiment)) is None:
        columns = Columns(experiment.inputs, experiment.weights)
        simulation = Simulation(experiment.circuit, columns, reading_of(experiment))
        _simulations[experiment] = simulation
    return simulation
