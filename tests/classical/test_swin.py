import pytest
import torch
from transformers import SwinConfig
from transformers.models.swin.modeling_swin import SwinLayer, SwinPatchMerging

from rholink.classical.echonet import ChannelEchoNet
from rholink.classical.heads import ReconstructionHead
from rholink.classical.swin import PatchExpansion, PatchMerging, SwinBlock, SwinDecoder, SwinEncoder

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


def assert_agree(ours, theirs, run_theirs, grid, channels):
    generator = torch.Generator().manual_seed(0)
    pairs = []
    for name, weight in ours.named_parameters():
        prefix = next(prefix for prefix in THEIR_NAMES if name.startswith(prefix))
        twin = theirs.get_parameter(name.replace(prefix, THEIR_NAMES[prefix], 1))
        twin.data = torch.nn.init.normal_(weight, std=0.4, generator=generator).detach().clone()
        pairs.append((weight, twin))
    assert len(pairs) == len(list(theirs.parameters()))
    tokens = random(grid, grid, 3, channels).requires_grad_()
    found = ours(tokens).flatten(0, 1).transpose(0, 1)
    expected = run_theirs(tokens.flatten(0, 1).transpose(0, 1).contiguous())
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    gradients = [
        torch.autograd.grad(output, [tokens, *weights], random(*output.shape))
        for output, weights in zip((found, expected), zip(*pairs, strict=True), strict=True)
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(("grid", "heads"), [(2, 3), (4, 1), (6, 2), (8, 3)])
def test_a_block_agrees_with_transformers_in_values_and_gradients(shifted, grid, heads):
    config = SwinConfig(window_size=2, mlp_ratio=2, attn_implementation="eager")
    theirs = SwinLayer(config, 12, (grid, grid), heads, shift_size=int(shifted))
    ours = SwinBlock(12, heads, grid, shifted=shifted)
    assert_agree(ours, theirs, lambda tokens: theirs(tokens, (grid, grid))[0], grid, 12)


def test_patch_merging_agrees_with_transformers():
    theirs = SwinPatchMerging(6)
    assert_agree(PatchMerging(6), theirs, lambda tokens: theirs(tokens, (4, 4)), 4, 6)


@pytest.mark.parametrize("kind", ["expansion", "head"])
def test_a_token_paints_only_its_own_square(kind):
    tokens = random(2, 2, 1, 8)
    changed = tokens.clone()
    changed[0, 1, 0, 0] += 1
    if kind == "expansion":
        layer = PatchExpansion(8)
        difference = (layer(changed) - layer(tokens)).abs().sum((2, 3))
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
    for network, inputs, batch_axis in [(encoder, random(2, 3, 32, 32), 0), (decoder, random(2, 5), 2)]:
        together = network(inputs, epsilon).narrow(batch_axis, 1, 1)
        torch.testing.assert_close(network(inputs[1:], epsilon[1:]), together, atol=1e-5, rtol=0)
        assert not torch.allclose(network(inputs[1:], epsilon[:1]), together, atol=1e-3)


def test_echonet_passes_features_through_silent_subnets():
    echonet, features = ChannelEchoNet(6, subnets=3), random(4, 6)
    assert not torch.allclose(echonet(features), features)
    for subnet in echonet.subnets:
        torch.nn.init.zeros_(subnet[-1].weight)
        torch.nn.init.zeros_(subnet[-1].bias)
    assert torch.equal(echonet(features), features)
