from .device import Device as Device
from .noise.names import NOISE_KINDS as NOISE_KINDS
from .noise.prediction import predicted_epsilon as predicted_epsilon
from .registry import BACKEND_NAMES as BACKEND_NAMES
from .registry import get_backend as get_backend
from .shots.backend import ShotBackend as ShotBackend
from .shots.mitigation import Rescaling as Rescaling
