"""An error-correcting code for any discrete channel, whose decoder says how sure it is of each bit."""

from .trellis_code import Decoded, TrellisCode

__all__ = ["Decoded", "TrellisCode"]
