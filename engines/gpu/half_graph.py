"""A bundle's graph as TensorRT takes it: whole, and in float16, since TensorRT reads precision from the graph."""

from pathlib import Path

import onnx
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxscript import optimizer

from facesieve.engines.base_weights import BASE_PREFIX, base_tensors
from facesieve.engines.bundle import Network, verified


def half_graph(folder: Path, network: Network) -> onnx.ModelProto:
    """Its inputs and its float32 output are those of the stored graph."""
    model = onnx.load(verified(folder / network.graph.name, network.graph))
    _unshadow(model.graph)
    if network.base is not None:
        weights = base_tensors(network.base)
        for stand_in in [value for value in model.graph.input if value.name.startswith(BASE_PREFIX)]:
            tensor = weights[stand_in.name.removeprefix(BASE_PREFIX)]
            model.graph.initializer.append(numpy_helper.from_array(tensor, stand_in.name))
            model.graph.input.remove(stand_in)
    # Batch norms and adapters are folded into their weights while those are still exact.
    folded = optimizer.optimize(model, input_size_limit=2**24, output_size_limit=2**24)
    half = OnnxModel(convert_float_to_float16(folded, keep_io_types=True))
    half.topological_sort()
    result: onnx.ModelProto = half.model
    return result


def _unshadow(graph: onnx.GraphProto) -> None:
    """Reviewers exported by version 0.1.0 give one result the name of a weight, which only OpenVINO accepts."""
    weights, renamed = {tensor.name for tensor in graph.initializer}, dict[str, str]()
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        renamed |= {name: f"{name}.result" for name in node.output if name in weights}
        node.output[:] = [renamed.get(name, name) for name in node.output]
