"""Sends the latent vectors of your own autoencoder through a noisy quantum channel on Aer.

    python examples/own_autoencoder.py send DIR      # trains, sends 8 × 8 digits, saves the outcomes and ε
    python examples/own_autoencoder.py receive DIR   # decodes them into DIR/received.png

The receiver has the decoder's weights, as any receiver must, and sees nothing else but the outcomes and ε.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.image import imsave
from sklearn.datasets import load_digits
from torch import Tensor, nn

from rholink.hardware import get_backend
from rholink.quantum import StateLink, cholesky_factor, complete_bases, estimate_state, latent_vector

LEVELS, LATENT_SIZE = 4, 16
EPSILON, COPIES_PER_BASIS, IMAGES = 0.3, 4096, 24


def network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), nn.Linear(128, outputs))


def encode(encoder: nn.Module, images: Tensor) -> Tensor:
    """A state keeps the direction of a latent vector, provided that its first n numbers are positive."""
    codes = encoder(images).tanh()
    return nn.functional.normalize(torch.cat([2 + codes[:, :LEVELS], codes[:, LEVELS:]], dim=1))


def train(images: Tensor) -> tuple[nn.Module, nn.Module]:
    """An ordinary autoencoder, with a little noise on its latent vectors."""
    torch.manual_seed(0)
    encoder, decoder = network(64, LATENT_SIZE), network(LATENT_SIZE, 64)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=5e-3)
    for _ in range(800):
        batch = images[torch.randint(len(images), (128,))]
        latents = encode(encoder, batch)
        loss = nn.functional.mse_loss(decoder(latents + 0.02 * torch.randn_like(latents)), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return encoder, decoder


def send(folder: Path) -> None:
    digits = torch.tensor(load_digits().data / 16, dtype=torch.float32)
    encoder, decoder = train(digits[IMAGES:])
    factors = cholesky_factor(encode(encoder, digits[:IMAGES]).detach())
    link = StateLink(LEVELS, complete_bases(LEVELS))
    result = link.measure(factors, EPSILON, copies=COPIES_PER_BASIS, backend=get_backend("aer"))
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(decoder.state_dict(), folder / "decoder.pt")
    np.savez(folder / "outcomes.npz", frequencies=result.values.numpy(), epsilon=EPSILON)
    print(f"Sent {IMAGES} digits at ε = {EPSILON}: {result.origin}.")


def receive(folder: Path) -> None:
    decoder = network(LATENT_SIZE, 64)
    decoder.load_state_dict(torch.load(folder / "decoder.pt"))
    outcomes = np.load(folder / "outcomes.npz")
    rho = estimate_state(outcomes["frequencies"], complete_bases(LEVELS), float(outcomes["epsilon"]))
    pictures = decoder(latent_vector(rho)).detach().clamp(0, 1).view(-1, 8, 8).numpy()
    np.save(folder / "received.npy", pictures)
    imsave(
        folder / "received.png", np.kron(np.hstack(pictures), np.ones((6, 6))), cmap="gray", vmin=0, vmax=1
    )
    print(f"Decoded {len(pictures)} digits into {folder / 'received.png'}.")


if __name__ == "__main__":
    roles = {"send": send, "receive": receive}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("role", choices=roles)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    roles[arguments.role](arguments.folder)
