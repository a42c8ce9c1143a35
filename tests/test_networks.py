import numpy as np
import pytest
import torch
from torch.nn import functional

from facesieve.engines.networks.capsules import CapsuleHead
from facesieve.engines.networks.icaps import ICaps
from facesieve.training.classification import tensors


def route(votes, parents, norm):
    """Inverted dot-product attention, as the paper writes it. Votes are (child, parent, 16)."""
    weights = (torch.einsum("cpd,pd->cp", votes, parents) / 4).softmax(1)
    return norm(torch.einsum("cp,cpd->pd", weights, votes))


def convolutional_layer(layer, children, parents):
    stride, padding = layer.votes.stride[0], layer.votes.padding[0]
    padded = functional.pad(children, (0, 0, 0, 0, *[padding] * 4))
    side = (len(padded) - 3) // stride + 1
    matrices = layer.votes.weight.reshape(32, 4, 32, 4, 3, 3)
    routed = torch.zeros(side, side, 32, 16)
    for y, x in np.ndindex(side, side):
        window = padded[y * stride : y * stride + 3, x * stride : x * stride + 3].reshape(3, 3, 32, 4, 4)
        votes = torch.einsum("yxcri,pjciyx->yxcprj", window, matrices).reshape(-1, 32, 16)
        routed[y, x] = route(votes, torch.zeros(32, 16) if parents is None else parents[y, x], layer.norm)
    return routed


def class_layer(layer, children, parents):
    votes = torch.einsum("cri,cipj->cprj", children.reshape(-1, 4, 4), layer.weight.reshape(-1, 4, 2, 4))
    return route(votes.reshape(-1, 2, 16), torch.zeros(2, 16) if parents is None else parents, layer.norm)


@torch.no_grad()
def test_the_capsule_head_equals_two_passes_of_plain_routing():
    torch.manual_seed(0)
    head, maps = CapsuleHead(8, 8), torch.randn(1, 8, 8, 8)
    primary = head.norm(head.primary(maps)[0].permute(1, 2, 0).unflatten(2, (32, 16)))
    steps = [(convolutional_layer, head.layers[0]), (convolutional_layer, head.layers[1]), (class_layer, head.classes)]
    poses = [primary]
    for step, layer in steps:  # the first pass, layer after layer
        poses.append(step(layer, poses[-1], None))
    second = [step(layer, poses[n], poses[n + 1]) for n, (step, layer) in enumerate(steps)]  # all at once
    assert torch.allclose(head(maps)[0], head.readout(second[-1])[:, 0], atol=1e-4)
    assert not torch.allclose(second[-1], poses[-1], atol=1e-2)


def test_the_papers_size_works_and_both_inputs_count():
    torch.manual_seed(0)
    network = ICaps(224)
    batch = tensors("icaps", np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8))
    logits, maps = network.score(*batch.values())
    assert maps.shape == (2, 512, 14, 14)
    logits.sum().backward()
    assert network.texture.grad.abs().sum() > 0
    assert network.hrnet.first[0].weight.grad.abs().sum() > 0


def test_a_size_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="multiple of 32"):
        ICaps(100)
