"""From PyTorch to ONNX. A graph keeps its weights under their own names, so training can resume from it."""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import nn

from facesieve.engines.base_weights import BASE_PREFIX
from facesieve.engines.networks.loading import HALF_SUFFIX
from facesieve.engines.networks.reviewer import Reviewer, base_name

Inputs = dict[str, NDArray[Any]]
_BETWEEN_CONVOLUTIONS = ("Add", "Concat", "MaxPool", "Relu", "Resize")


def trace(network: nn.Module, example: Inputs) -> onnx.ModelProto:
    """The graph of `network`, for any batch size, and any picture size where its input is named `pictures`."""
    batch = torch.export.Dim("batch")
    any_size = {1: 32 * torch.export.Dim("rows", min=2), 2: 32 * torch.export.Dim("columns", min=2)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(array) for array in example.values()),
            input_names=list(example),
            output_names=["output"],
            dynamic_shapes=[{0: batch, **(any_size if name == "pictures" else {})} for name in example],
            optimize=False,  # it would fold batch norms into nameless weights; a runtime does that anyway
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # These hold stack traces, with paths of the machine that exported.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    if isinstance(network, Reviewer):
        _leave_out(graph, [name for name, weight in network.named_parameters() if not weight.requires_grad])
    return model


def _leave_out(graph: onnx.GraphProto, frozen: list[str]) -> None:
    """Turn the base's weights into inputs, which the runtime fills from the base's own file."""
    renamed = {name: BASE_PREFIX + base_name(name) for name in frozen}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in renamed]:
        graph.input.append(helper.make_tensor_value_info(renamed[tensor.name], tensor.data_type, list(tensor.dims)))
        graph.initializer.remove(tensor)
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]


def store_as_half(model: onnx.ModelProto) -> None:
    """Keep large weights as float16, which halves the file. The graph widens them again."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) >= 1024:
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name + HALF_SUFFIX)
            )
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def quantise(model: onnx.ModelProto, samples: Iterable[Inputs], float_weights: list[str]) -> onnx.ModelProto:
    """An int8 form, with ranges measured on `samples`. Layers whose weights' names start as listed stay as they are."""
    os.environ["NNCF_CI"] = "1"  # NNCF's only switch for its usage reports that leaves the user's settings alone
    import nncf
    from onnxscript import optimizer

    nncf.set_log_level(logging.ERROR)
    folded = optimizer.optimize(model)
    keep = list(_float_nodes(folded.graph, tuple(float_weights)))
    quantised: onnx.ModelProto = nncf.quantize(
        folded, nncf.Dataset(list(samples)), ignored_scope=nncf.Scope(names=keep)
    )
    return quantised


def _float_nodes(graph: onnx.GraphProto, float_weights: tuple[str, ...]) -> Iterator[str]:
    """All but the convolutions and what joins them. The rest is little work, and rounding it moves scores far."""
    rounded = set[str]()
    for node in graph.node:
        if node.op_type == "Conv":
            rounds = not node.input[1].startswith(float_weights)
        else:
            maps = node.input[:1] if node.op_type == "Resize" else node.input
            rounds = node.op_type in _BETWEEN_CONVOLUTIONS and rounded.issuperset(maps)
        if rounds:
            rounded.update(node.output)
        else:
            yield node.name
