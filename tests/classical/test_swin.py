import os
import subprocess
import sys

import pytest
import torch
from transformers import SwinConfig
from transformers.models.swin.modeling_swin import SwinLayer, SwinPatchMerging

from rholink.classical.echonet import ChannelEchoNet
from rholink.classical.heads import ReconstructionHead
from rholink.classical.simd.registers import WIDTH
from rholink.classical.swin import PatchExpansion, PatchMerging, SwinBlock, SwinDecoder, SwinEncoder
from rholink.classical.tokens import pack, unpack

THEIR_NAMES = {
    "attention_norm": "layernorm_before",
    "attention.query": "attention.q_proj",
    "attention.key": "attention.k_proj",
    "attention.value": "attention.v_proj",
    "attention.output": "attention.o_proj",
    "attention.position_bias": "attention.relative_position_bias.relative_position_bias_table",
    "mlp.0": "layernorm_after",
    "mlp.1": "mlp.fc1",
    "mlp.3": "mlp.fc2",
    "reduce": "reduction",
    "norm": "norm",
}


def random(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_agree(ours, theirs, run_theirs, grid, channels, lanes):
    generator = torch.Generator().manual_seed(0)
    pairs = []
    for name, weight in ours.named_parameters():
        prefix = next(prefix for prefix in THEIR_NAMES if name.startswith(prefix))
        twin = theirs.get_parameter(name.replace(prefix, THEIR_NAMES[prefix], 1))
        twin.data = torch.nn.init.normal_(weight, std=0.4, generator=generator).detach().clone()
        pairs.append((weight, twin))
    assert len(pairs) == len(list(theirs.parameters()))
    tokens = random(3, grid, grid, channels).requires_grad_()
    found = unpack(ours(pack(tokens, lanes)), 3).flatten(1, 2)
    expected = run_theirs(tokens.flatten(1, 2))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    gradients = [
        torch.autograd.grad(output, [tokens, *weights], random(*output.shape))
        for output, weights in zip((found, expected), zip(*pairs, strict=True), strict=True)
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("lanes", [1, WIDTH])
@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(("grid", "heads"), [(2, 3), (4, 1), (6, 2), (8, 3)])
def test_a_block_agrees_with_transformers_in_values_and_gradients(shifted, grid, heads, lanes):
    config = SwinConfig(window_size=2, mlp_ratio=2, attn_implementation="eager")
    theirs = SwinLayer(config, 12, (grid, grid), heads, shift_size=int(shifted))
    ours = SwinBlock(12, heads, grid, shifted=shifted)
    assert_agree(ours, theirs, lambda tokens: theirs(tokens, (grid, grid))[0], grid, 12, lanes)


@pytest.mark.parametrize("lanes", [1, WIDTH])
def test_patch_merging_agrees_with_transformers(lanes):
    theirs = SwinPatchMerging(6)
    assert_agree(PatchMerging(6), theirs, lambda tokens: theirs(tokens, (4, 4)), 4, 6, lanes)


@pytest.mark.parametrize("kind", ["expansion", "head"])
def test_a_token_paints_only_its_own_square(kind):
    tokens = random(1, 2, 2, 8)
    changed = tokens.clone()
    changed[0, 0, 1, 0] += 1
    if kind == "expansion":
        layer = PatchExpansion(8)
        difference = (layer(pack(changed)) - layer(pack(tokens))).abs().sum((0, 3, 4))
    else:
        layer = ReconstructionHead(width=8, colours=3)
        torch.nn.init.constant_(layer.paint.bias, 1.6)  # Mid-grey, where nothing is clamped.
        difference = (layer(changed) - layer(tokens)).abs().sum((0, 1))
    side = len(difference) // 2
    assert torch.equal(difference > 0, torch.tensor([[0, 1], [0, 0]]).kron(torch.ones(side, side)) > 0)


def test_both_ends_hear_epsilon_and_keep_images_apart():
    shape = {"size": 32, "width": 8, "heads": 2, "depths": (2, 2, 1)}
    encoder, decoder = SwinEncoder(colours=3, **shape), SwinDecoder(latent_size=5, **shape)
    epsilon = torch.tensor([0.1, 0.9])
    for network, inputs in [(encoder, random(2, 3, 32, 32)), (decoder, random(2, 5))]:
        together = network(inputs, epsilon)[1:]
        torch.testing.assert_close(network(inputs[1:], epsilon[1:]), together, atol=1e-5, rtol=0)
        assert not torch.allclose(network(inputs[1:], epsilon[:1]), together, atol=1e-3)


def answers(networks, batch, dtype):
    """Pictures, and the gradients of the images and of every weight."""
    encoder, decoder = networks.to(dtype)
    images, epsilon = random(batch, 3, 32, 32).to(dtype).requires_grad_(), random(batch).to(dtype)
    tokens = decoder(encoder(images, epsilon), epsilon)
    with torch.no_grad():
        assert torch.equal(decoder(encoder(images, epsilon), epsilon), tokens)
    slopes = torch.autograd.grad(tokens, [images, *networks.parameters()], random(*tokens.shape).to(dtype))
    return [each.double() for each in (tokens, *slopes)]


@pytest.mark.parametrize(
    ("batch", "width", "heads"),
    [(1, 8, 1), (5, 12, 3), (16, 24, 1), (37, 8, 8), (48, 20, 2), (9, 10, 2), (9, 9, 3)],
)
def test_the_kernels_agree_with_plain_torch_in_double_precision(batch, width, heads, threads):
    torch.manual_seed(batch)
    shape = {"size": 32, "width": width, "heads": heads, "depths": (2, 2, 1)}
    encoder = SwinEncoder(colours=3, **shape)
    networks = torch.nn.ModuleList([encoder, SwinDecoder(latent_size=encoder.features, **shape)])
    for weight in networks.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    found, expected = (answers(networks, batch, dtype) for dtype in (torch.float32, torch.float64))
    for ours, exact in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, exact, atol=1e-4 * (1 + exact.abs().max().item()), rtol=0)


def test_passes_that_overlap_keep_their_own_activations():
    block = SwinBlock(8, 2, 4, shifted=True)
    inputs = [random(groups, 4, 4, 8, WIDTH).requires_grad_() for groups in (1, 2, 1)]
    inputs[2].data *= 3
    alone = [torch.autograd.grad(block(tokens).square().sum(), tokens)[0] for tokens in inputs]
    loss = sum(block(tokens).square().sum() for tokens in inputs)
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(loss, inputs, retain_graph=True), alone)
        block(inputs[0] + 1)


def test_a_broken_image_spoils_only_its_own_features():
    encoder, images = SwinEncoder(size=16, colours=1, width=8, heads=1, depths=(2, 1)), random(6, 1, 16, 16)
    images[2, 0, 3, 3] = torch.nan
    assert encoder(images, torch.zeros(6)).isnan().any(1).tolist() == [i == 2 for i in range(6)]


@pytest.mark.parametrize("shape", [(1, 32, 32), (1, 8, 8), (3, 16, 16)])
def test_images_of_another_shape_never_reach_the_kernels(shape):
    encoder = SwinEncoder(size=16, colours=1, width=8, heads=1, depths=(2, 1))
    with pytest.raises((ValueError, RuntimeError), match=r"tokens|shapes"):
        encoder(random(16, *shape), torch.zeros(16))


def test_echonet_passes_features_through_silent_subnets():
    echonet, features = ChannelEchoNet(6, subnets=3), random(4, 6)
    assert not torch.allclose(echonet(features), features)
    for subnet in echonet.subnets:
        torch.nn.init.zeros_(subnet[-1].weight)
        torch.nn.init.zeros_(subnet[-1].bias)
    assert torch.equal(echonet(features), features)


def test_the_kernels_work_with_narrow_registers_and_nowhere_to_cache_them(tmp_path):
    (tmp_path / "file").touch()
    settings = {
        "ATEN_CPU_CAPABILITY": "default",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    script = """
import torch
from rholink.classical.simd.registers import WIDTH
from rholink.classical.swin import SwinBlock

torch.manual_seed(0)
block, tokens, answers = SwinBlock(12, 2, 4, shifted=True), torch.randn(2, 4, 4, 12, WIDTH), []
for dtype in (torch.float32, torch.float64):
    loss = block.to(dtype)(tokens.to(dtype)).square().mean()
    answers.append([loss, *torch.autograd.grad(loss, list(block.parameters()))])
torch.testing.assert_close(*answers, atol=1e-5, rtol=0, check_dtype=False)
assert WIDTH == 8
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True, timeout=300)
