from .device import Device as Device
from .registry import BACKEND_NAMES as BACKEND_NAMES
from .registry import get_backend as get_backend
from .shots.backend import ShotBackend as ShotBackend
