"""Random changes to training images, `(batch, channels, size, size)`, against overfitting."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample


def jitter(images: Tensor, amount: float, random: np.random.Generator) -> Tensor:
    """Small shifts, turns and stretches."""
    if not amount:
        return images
    maps = np.eye(2, 3) + amount * random.normal(size=(len(images), 2, 3))
    grid = affine_grid(images.new_tensor(maps), list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def remix(images: Tensor, share: float, random: np.random.Generator) -> Tensor:
    """Mirrors a share of colour images and gives them other colours, as other scenes would have."""
    count = round(share * len(images))
    chosen = images[:count].flip([axis for axis in (2, 3) if random.random() < 0.5])
    chosen = chosen.mT if random.random() < 0.5 else chosen
    swapped = np.eye(3)[random.permuted(np.tile(np.arange(3), (count, 1)), axis=1)]
    colours = np.where(random.random((count, 1, 1)) < 0.4, swapped, np.eye(3))
    saturation = random.uniform(0.2, 1.2, (count, 1, 1))
    contrast = np.exp(0.2 * random.normal(size=(count, 1, 1))) * random.choice([1, 1, -1], (count, 1, 1))
    mixing = contrast * (saturation * colours + (1 - saturation) / 3)
    tint = (
        (contrast < 0) + 0.12 * random.normal(size=(count, 1, 1)) + 0.03 * random.normal(size=(count, 3, 1))
    )
    changed = (images.new_tensor(mixing) @ chosen.flatten(2) + images.new_tensor(tint)).clamp(0, 1)
    return torch.cat([changed.view(chosen.shape), images[count:]])
