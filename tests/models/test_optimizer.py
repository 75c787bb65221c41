"""The minimal Adam and Muon, compared with torch's."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from ntbench.models.training.muon import Muon, orthogonalize_matrices
from ntbench.models.training.optimizer import Adam

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
@pytest.mark.parametrize("reference_class", [torch.optim.Adam, torch.optim.AdamW])
@pytest.mark.parametrize("max_grad_norm", [0.0, 4.0])
def test_adam_matches_torch_when_some_gradients_are_missing(device, reference_class, max_grad_norm):
    torch.manual_seed(0)
    actual = [nn.Parameter(torch.randn(shape, device=device)) for shape in [(1,), (3, 4), (7,), (64,)]]
    expected = copy.deepcopy(actual)
    is_decoupled = reference_class is torch.optim.AdamW
    optimizer = Adam(actual, 0.05, 0.01, decoupled_weight_decay=is_decoupled, max_grad_norm=max_grad_norm)
    reference = reference_class(expected, lr=0.05, weight_decay=0.01, foreach=False)
    for step in range(12):
        reference.zero_grad()
        for index in range(step % 3, len(actual)):  # leaves up to two parameters without a gradient
            actual[index].grad = torch.randn_like(actual[index]) * step / 6  # norms from 0 to about 16
            expected[index].grad = actual[index].grad.clone()
        if max_grad_norm:
            nn.utils.clip_grad_norm_(expected, max_grad_norm)
        optimizer.step()
        reference.step()
        assert_close(actual, expected)


def test_adam_step_clears_the_gradients():
    parameter = nn.Parameter(torch.ones(3))
    parameter.grad = torch.ones(3)
    Adam([parameter], lr=0.05, weight_decay=0.0).step()
    assert parameter.grad is None


@pytest.mark.parametrize("max_grad_norm", [0.0, 0.1])
def test_adam_matches_torch_on_mixed_dtypes_and_frozen_parameters(max_grad_norm):
    values = [torch.ones(3), torch.ones(2, dtype=torch.float64), torch.tensor([3])]
    actual = [nn.Parameter(value, requires_grad=value.is_floating_point()) for value in values]
    expected = copy.deepcopy(actual)
    optimizer = Adam(actual, lr=0.05, weight_decay=0.01, max_grad_norm=max_grad_norm)
    reference = torch.optim.Adam(expected, lr=0.05, weight_decay=0.01, foreach=False)
    for _ in range(3):
        reference.zero_grad()
        sum(parameter.sin().sum() for parameter in actual + expected).backward()
        if max_grad_norm:
            nn.utils.clip_grad_norm_(expected, max_grad_norm)
        optimizer.step()
        reference.step()
    assert_close(actual, expected)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=requires_cuda)])
@pytest.mark.parametrize("max_grad_norm", [0.0, 20.0])
def test_muon_matches_torch_on_matrices_and_adamw_on_other_parameters(monkeypatch, device, max_grad_norm):
    monkeypatch.setattr(torch, "bfloat16", torch.float32)  # the dtype of torch's iteration
    shapes = [(16, 16), (2, 16, 16), (40, 20), (20, 40), (3, 20), (7,)]
    actual = [nn.Parameter(torch.randn(shape, device=device)) for shape in shapes]

    def split_stacks(tensors):
        return [part for tensor in tensors for part in (tensor.unbind() if tensor.dim() == 3 else [tensor])]

    expected = [nn.Parameter(part.detach().clone()) for part in split_stacks(actual)]
    optimizer = Muon(actual, 0.05, 0.1, max_grad_norm=max_grad_norm)
    references = [
        torch.optim.Muon(expected[:-2], 0.05, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(expected[-2:], 0.05, weight_decay=0.1),
    ]
    for step in range(1, 7):
        grads = [torch.randn_like(parameter) * step / 6 for parameter in actual]
        for parameters, parts in [(actual, grads), (expected, split_stacks(grads))]:
            for parameter, part in zip(parameters, parts, strict=True):
                parameter.grad = part.clone()
            if step % 3 == 0:
                parameters[0].grad = None
        if max_grad_norm:
            nn.utils.clip_grad_norm_(expected, max_grad_norm)
        for stepped_optimizer in [optimizer, *references]:
            stepped_optimizer.step()
        assert_close(split_stacks(actual), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("optimizer_class", [Adam, Muon])
@pytest.mark.parametrize(
    "create_view",
    [lambda x: x[0, 0].T, lambda x: x[0, 0, :, ::2], lambda x: x.transpose(0, 1)],
    ids=["2d", "gaps", "4d"],
)
def test_step_does_not_depend_on_the_strides_of_a_parameter(optimizer_class, create_view):
    view = create_view(torch.randn(2, 3, 20, 40, generator=torch.Generator().manual_seed(0)))
    expected = nn.Parameter(view.contiguous())
    actual = nn.Parameter(view)
    for parameter in (expected, actual):
        optimizer = optimizer_class([parameter], lr=0.05, weight_decay=0.0)
        parameter.sin().sum().backward()
        optimizer.step()
    assert_close(actual, expected)


def test_orthogonalization_keeps_a_zero_matrix():
    assert not orthogonalize_matrices(torch.zeros(1, 16, 16)).any()
