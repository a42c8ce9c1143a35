"""The reviewer: the first ten blocks of DINOv2-small, with low-rank adapters on the last few and a linear head."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.networks.blocks import planar

WIDTH = 384
PATCH = 14
_HEADS = 6
_BLOCKS = 10
_RANK = 16
_BASE_GRID = 37
# Our names for a block's parts, and theirs in the base's weight file.
_BASE_NAMES = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "output": "attention.output.dense",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    "scale1": "layer_scale1.lambda1",
    "scale2": "layer_scale2.lambda1",
    "blocks": "encoder.layer",
    "patches": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
}


def base_name(name: str) -> str:
    return ".".join(_BASE_NAMES.get(part, part) for part in name.split("."))


class _Adapted(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.down = nn.Parameter(torch.randn(_RANK, inputs) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(outputs, _RANK))

    def forward(self, input: Tensor) -> Tensor:
        if self.training and not input.is_cuda:  # spares the whole matrix's gradient, at the cost of more passes
            return super().forward(input) + functional.linear(functional.linear(input, self.down), self.up)
        return functional.linear(input, self.weight + self.up @ self.down, self.bias)  # a runtime folds the sum


class _Block(nn.Module):
    def __init__(self, linear: type[nn.Linear]) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.query, self.key, self.value, self.output = (linear(WIDTH, WIDTH) for _ in range(4))
        self.expand, self.contract = linear(WIDTH, 4 * WIDTH), linear(4 * WIDTH, WIDTH)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            layer(normed).unflatten(2, (_HEADS, WIDTH // _HEADS)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        if tokens.is_cuda:
            attended = functional.scaled_dot_product_attention(query, key, value)
        else:  # the fused operator's backward pass is four times slower on a CPU in bfloat16
            attended = (query @ key.transpose(2, 3) / (WIDTH // _HEADS) ** 0.5).softmax(3) @ value
        tokens = tokens + self.scale1 * self.output(attended.transpose(1, 2).flatten(2))
        mixed: Tensor = tokens + self.scale2 * self.contract(functional.gelu(self.expand(self.norm2(tokens))))
        return mixed


class Reviewer(nn.Module):
    """Takes uint8 crops (n, size, size, 3). Gives the log-odds of a fake. Call `load_base` before use."""

    centre: Tensor
    deviation: Tensor
    regrid: Tensor

    def __init__(self, size: int, adapted_blocks: int) -> None:
        super().__init__()
        first_adapted = _BLOCKS - adapted_blocks
        if size % PATCH:
            raise ValueError(f"the reviewer takes a multiple of {PATCH} pixels, not {size}")
        self.grid = size // PATCH
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, 1 + _BASE_GRID**2, WIDTH))
        self.blocks = nn.Sequential(*(_Block(_Adapted if i >= first_adapted else nn.Linear) for i in range(_BLOCKS)))
        self.head = nn.Sequential(nn.BatchNorm1d(2 * WIDTH), nn.Linear(2 * WIDTH, 1))
        for name, parameter in self.named_parameters():
            adapted_norm = ".norm" in name and int(name.split(".")[1]) >= first_adapted
            parameter.requires_grad = adapted_norm or name.startswith("head") or name.endswith((".up", ".down"))
        # Bicubic interpolation along one side of the position grid, as a matrix that a runtime can fold.
        identity = torch.eye(_BASE_GRID)[None, None]
        regrid = functional.interpolate(identity, (self.grid, _BASE_GRID), mode="bicubic")[0, 0]
        self.register_buffer("regrid", regrid, persistent=False)
        self.register_buffer("centre", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def load_base(self, weights: Mapping[str, Tensor]) -> None:
        ours = {name: weights[base_name(name)] for name in self.state_dict() if base_name(name) in weights}
        self.load_state_dict(ours, strict=False)

    def tokens(self, crops: Tensor) -> Tensor:
        """The class token, then the patches row by row, after the last block."""
        grid = self.regrid @ self.positions[0, 1:].reshape(_BASE_GRID, -1)
        grid = self.regrid @ grid.reshape(self.grid, _BASE_GRID, WIDTH)
        patches = self.patches((planar(crops) - self.centre) / self.deviation).flatten(2).transpose(1, 2)
        first = (self.class_token + self.positions[:, :1]).expand(crops.shape[0], 1, WIDTH)
        tokens: Tensor = self.blocks(torch.cat([first, patches + grid.reshape(1, -1, WIDTH)], 1))
        return tokens

    def classify(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
        return logits[:, 0].float()

    def forward(self, crops: Tensor) -> Tensor:
        return self.classify(self.tokens(crops))
