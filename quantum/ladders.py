"""Uniformly controlled rotations: a ladder of rotations and CX gates that walks a Gray code."""

import torch
from torch import Tensor


def gray_codes(bits: int) -> list[int]:
    return [index ^ (index >> 1) for index in range(2**bits)]


def ladder_angles(wanted: Tensor) -> Tensor:
    """One angle for each value of the controls → the ladder's angles, by a Walsh–Hadamard transform."""
    bits = wanted.shape[-1].bit_length() - 1
    for _ in range(bits):
        even, odd = wanted[..., ::2], wanted[..., 1::2]
        wanted = torch.cat([even + odd, even - odd], dim=-1) / 2
    return wanted[..., gray_codes(bits)]
