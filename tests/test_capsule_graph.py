"""The second paper's equations, each against a value worked out another way."""

import math

import cv2
import numpy as np
import pytest
import torch

from facesieve.engines.networks.cgn import CapsuleGraph, Routing, fake_log_odds, squash, statistical_pooling
from facesieve.engines.networks.graphs import DualGraph, k_means, neighbour_graph, ppmi
from facesieve.kernels.gabor import TAPS, gabor_magnitudes, gabor_wave
from facesieve.training.classification import ScorerLearner, tensors
from facesieve.training.face_pairs import augment_pair
from facesieve.training.recipe import Augment, read_recipe

PATH = torch.tensor([[[1.0, 1, 0], [1, 1, 1], [0, 1, 1]]])  # three nodes in a row, with self loops


def test_equations_1_to_5_at_a_worked_point():
    # At a quarter turn, (1, 2) is a' = 2 and b' = -1. The envelope is exp(-4.25 / 8), and the phase 2 pi / 3.
    value = gabor_wave(np.array(1), np.array(2), wavelength=8, theta=math.pi / 2, psi=math.pi / 6, sigma=2, aspect=0.5)
    assert (value.real, value.imag) == pytest.approx((-0.29393, 0.50911), abs=1e-5)


def test_equations_2_and_3_agree_with_opencv():
    b, a = np.mgrid[-3:4, -3:4]
    wave = gabor_wave(a, b, 4.5, 0.7, 0.3, 1.6, 0.8)
    for part, phase in ((wave.real, 0.3), (wave.imag, 0.3 - math.pi / 2)):
        np.testing.assert_allclose(part, cv2.getGaborKernel((7, 7), 1.6, 0.7, 4.5, 0.8, phase)[::-1, ::-1], atol=1e-6)


def test_gabor_magnitudes_are_sums_over_the_window_and_tell_directions_apart():
    stripes = np.tile(120 + np.array([9, -4, -5] * 4), (12, 1))
    crops = np.stack([stripes, stripes.T, np.full((12, 12), 200)]).astype(np.uint8)[..., None].repeat(3, 3)
    upright, level, flat = gabor_magnitudes(crops)[:, 6, 6]
    assert upright.tolist() == [int(math.hypot(*(pair * stripes[3:10, 3:10]).sum((1, 2)))) >> 6 for pair in TAPS]
    assert (upright.argmax(), level.argmax(), flat.max()) == (0, 2, 0)


def test_k_means_finds_the_groups_and_leaves_an_empty_centre_alone():
    points, centres = torch.tensor([[[0.0], [1], [2], [10], [12]]]), torch.tensor([[[0.0], [1], [99]]])
    assert k_means(points, centres, 1).flatten().tolist() == pytest.approx([0, 6.25, 99])
    assert k_means(points, centres, 2).flatten().tolist() == pytest.approx([1, 11, 99])


def test_nodes_are_joined_to_their_nearest():
    assert torch.equal(neighbour_graph(torch.tensor([[[0.0], [1], [5]]]), 1), PATH)


def test_ppmi_follows_its_definition():
    step = np.array([[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1 / 2, 1 / 2]])
    visits = sum(np.linalg.matrix_power(step, length) for length in (1, 2, 3))
    joint = (visits + visits.T) / (visits + visits.T).sum()
    expected = [[max(0, math.log(joint[i, j] / joint[i].sum() / joint[j].sum())) for j in range(3)] for i in range(3)]
    np.testing.assert_allclose(ppmi(PATH)[0], expected, atol=1e-6)


@torch.no_grad()
def test_equation_9_on_a_worked_graph():
    dual = DualGraph(1, 1)
    del dual.layers[1]
    dual.layers[0].weight.fill_(2)
    # The degrees are 2, 3 and 2. Node 0 gets 2 (1/2 + 3/sqrt 6), node 1 2 (1 - 5)/sqrt 6 + 2, which ReLU cuts off.
    nodes = dual.convolve(PATH, torch.tensor([[[1.0], [3], [-5]]]))
    assert nodes.flatten().tolist() == pytest.approx([1 + 6 / 6**0.5, 0, 0], abs=1e-6)


def test_equation_10_and_statistical_pooling():
    assert squash(torch.tensor([3.0, 4])).tolist() == pytest.approx([25 / 26 * 0.6, 25 / 26 * 0.8])
    pooled = statistical_pooling(torch.tensor([[[2.0, 4, 4, 4, 5, 5, 7, 9]]]))
    assert pooled.flatten().tolist() == pytest.approx([5, 2], abs=1e-3)


@torch.no_grad()
def test_routing_equals_the_plain_algorithm_and_has_noise_only_in_training():
    torch.manual_seed(0)
    routing, primaries = Routing().eval(), torch.randn(1, 3, 8)
    votes = [[squash(primaries[0, i]) @ routing.weight[j, i] for j in range(2)] for i in range(3)]
    agreement = torch.zeros(3, 2)
    for _ in range(2):
        outputs = [squash(sum(agreement[i].softmax(0)[j] * votes[i][j] for i in range(3))) for j in range(2)]
        agreement += torch.tensor([[votes[i][j] @ outputs[j] for j in range(2)] for i in range(3)])
    assert torch.allclose(routing(primaries)[0], torch.stack(outputs), atol=1e-6)
    assert 0 < (routing.train()(primaries)[0] - torch.stack(outputs)).abs().max() < 0.1


def test_equations_11_and_12():
    # The fake capsule's shares are 3/4 and 1/2, so the score is 5/8.
    logit = fake_log_odds(torch.tensor([[[0.0, 1], [math.log(3), 1]]]))
    assert logit.sigmoid().item() == pytest.approx(5 / 8)
    network = CapsuleGraph(32)
    network.score = lambda *_: (logit.repeat(2), None)
    batch = {"crops": None, "texture_input": None, "targets": torch.tensor([1.0, 0.0])}
    loss = ScorerLearner(read_recipe("paper-cgn"), network)(batch)
    assert loss.item() == pytest.approx(-(math.log(5 / 8) + math.log(3 / 8)) / 2)


def test_every_weight_learns():
    torch.manual_seed(0)
    network = CapsuleGraph(64)
    network(*tensors("cgn", np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8)).values())[0].backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters() if weight.ndim > 1)


def test_shear_and_dropout_treat_a_pair_alike():
    image, rng = np.full((96, 96, 3), 200, np.uint8), np.random.default_rng(0)
    image[47:49] = 100
    settings = Augment(zoom=(1, 1), rotate_degrees=0, shear=0.2, dropout=0.02, colour=0, degrade=0)
    pairs = [[view.crop(96)[..., 0] for view in augment_pair((image, image), settings, rng)] for _ in range(200)]
    assert all(np.array_equal(*pair) for pair in pairs)
    assert np.mean([(real == 0).mean() for real, _ in pairs]) == pytest.approx(0.3 * 0.02, rel=0.3)
    slopes = [abs(real[:, 88].argmin() - real[:, 8].argmin()) / 80 for real, _ in pairs if real.min()]
    assert 0.15 < max(slopes) <= 0.22
