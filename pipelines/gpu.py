"""Where a model trains."""

import torch

from rholink.quantum.errors import InputError


def check_gpu(wanted: bool) -> None:
    if wanted and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA GPU. Train without the GPU, or install a CUDA build of torch.")
