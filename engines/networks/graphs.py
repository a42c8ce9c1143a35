"""A face as a graph: k-means nodes, and the two convolutions of a dual graph network (Zhuang and Ma, 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WALK_STEPS = 3


def _nearness(points: Tensor, centres: Tensor) -> Tensor:
    """Orders each point's centres as the distance does, nearest highest."""
    return points @ centres.transpose(1, 2) - centres.square().sum(2).unsqueeze(1) / 2


def _membership(points: Tensor, centres: Tensor) -> Tensor:
    """(n, centre, point): each point's share in the mean of its nearest centre."""
    nearest = _nearness(points, centres).argmax(2).unsqueeze(1)
    member = (nearest == torch.arange(centres.shape[1], device=points.device).unsqueeze(1)).to(points.dtype)
    return member / member.sum(2, keepdim=True).clamp(min=1)


def k_means(points: Tensor, centres: Tensor, passes: int) -> Tensor:
    """Lloyd's algorithm over (n, point, feature). A centre that wins no point stays where it is."""
    for _ in range(passes):
        shares = _membership(points.detach(), centres.detach())
        centres = shares @ points + centres * (1 - shares.sum(2, keepdim=True))
    return centres


def neighbour_graph(nodes: Tensor, neighbours: int) -> Tensor:
    """The adjacency with self loops: two nodes are joined if either is among the other's nearest."""
    nearness = _nearness(nodes, nodes)
    near = (nearness >= nearness.topk(neighbours + 1, 2).values[..., -1:]).to(nodes.dtype)
    return torch.maximum(near, near.transpose(1, 2))


def ppmi(adjacency: Tensor) -> Tensor:
    """Positive pointwise mutual information of how often short random walks from one node visit another."""
    visits = reached = step = adjacency / adjacency.sum(2, keepdim=True)
    for _ in range(_WALK_STEPS - 1):
        reached = reached @ step
        visits = visits + reached
    visits = visits + visits.transpose(1, 2)
    by_chance = visits.sum(2, keepdim=True) * visits.sum(1, keepdim=True) / visits.sum((1, 2), keepdim=True)
    return (visits / by_chance).clamp(min=1).log()


def normalised(graph: Tensor) -> Tensor:
    """The matrix of equation 9: the graph, with the inverse root of its degrees on each side."""
    scale = graph.sum(2, keepdim=True).clamp(min=1e-3).rsqrt()
    return scale * graph * scale.transpose(1, 2)


class DualGraph(nn.Module):
    """From nodes (n, node, features) to both branches' outputs side by side. The branches share their weights."""

    def __init__(self, features: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.layers = nn.ModuleList(nn.Linear(features, features, bias=False) for _ in range(2))

    def convolve(self, graph: Tensor, nodes: Tensor) -> Tensor:
        matrix = normalised(graph)
        for layer in self.layers:
            nodes = functional.relu(matrix @ layer(nodes))  # equation 9
        return nodes

    def forward(self, nodes: Tensor) -> Tensor:
        local = neighbour_graph(nodes.detach(), self.neighbours)
        return torch.cat([self.convolve(local, nodes), self.convolve(ppmi(local), nodes)], 2)
