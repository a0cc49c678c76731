"""The Swin kernels with lazy tensors, and under torch's transforms and compiler."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

from rholink.classical.simd.registers import WIDTH
from rholink.classical.swin import SwinBlock


@pytest.fixture
def parts():
    torch.manual_seed(0)
    return SwinBlock(8, 2, 2, shifted=False), *torch.randn(2, 1, 2, 2, 8, WIDTH)


def answers(block, tokens, upstream):
    values = block(tokens.requires_grad_())
    return values, *torch.autograd.grad(values, tokens, upstream)


def test_a_lazy_minus_sign(parts):
    block, tokens, upstream = parts
    assert_close(answers(block, torch._neg_view(-tokens), torch._neg_view(-upstream)), answers(*parts))


def test_a_gradient_of_zeros_that_has_no_memory(parts):
    block, tokens, _ = parts
    block(tokens.requires_grad_()).sgn().sum().backward()
    assert not tokens.grad.any()


def test_torch_func_and_forward_mode(parts):
    block, tokens, upstream = parts
    (slopes,) = torch.func.vjp(block, tokens)[1](upstream)
    with torch.no_grad(), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(block(forward_ad.make_dual(tokens, slopes))).tangent
    assert_close((tangent * upstream).sum(), slopes.square().sum(), rtol=1e-4, atol=0)
    assert_close(slopes, answers(*parts)[1], rtol=0, atol=1e-4)


def test_torch_compile(parts):
    block, *tensors = parts
    assert_close(answers(torch.compile(block, backend="aot_eager"), *tensors), answers(*parts))
