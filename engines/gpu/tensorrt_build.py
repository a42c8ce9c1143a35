"""Building TensorRT engines."""

from pathlib import Path
from typing import Any

from facesieve.engines.bundle import ModelError, Network
from facesieve.engines.gpu.runtime import LARGEST_BATCH
from facesieve.engines.yolo_grid import LONGEST_SIDE, SHORTEST_SIDE

_USUAL_PICTURE = (288, 512, 3)


def build_engine(tensorrt: Any, logger: Any, folder: Path, network: Network, target: Any = None) -> bytes:
    """A serialised engine, for any batch up to the largest.

    `tensorrt` is that module, or `tensorrt_rtx`, which builds without a GPU for the compute capability `target`.
    """
    from facesieve.engines.gpu.half_graph import half_graph

    builder = tensorrt.Builder(logger)
    definition = builder.create_network(0)
    parser = tensorrt.OnnxParser(definition, logger)
    if not parser.parse(half_graph(folder, network).SerializeToString()):
        raise ModelError(f"TensorRT cannot read {network.graph.name}: {parser.get_error(0)}")
    profile, largest = builder.create_optimization_profile(), LARGEST_BATCH[network.architecture]
    for tensor in map(definition.get_input, range(definition.num_inputs)):
        least = usual = most = tuple(tensor.shape)[1:]
        if -1 in usual:
            least, usual, most = (SHORTEST_SIDE, SHORTEST_SIDE, 3), _USUAL_PICTURE, (LONGEST_SIDE, LONGEST_SIDE, 3)
        profile.set_shape(tensor.name, (1, *least), (largest // 2, *usual), (largest, *most))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if target is not None:
        config.num_compute_capabilities = 1
        config.set_compute_capability(target, 0)
    if (engine := builder.build_serialized_network(definition, config)) is None:
        raise ModelError(f"TensorRT could not build an engine from {network.graph.name}; its own messages say why")
    return bytes(engine)
