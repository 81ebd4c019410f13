"""Exporting a network as ONNX."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fedtrail.edge.networks import Network, load_network
from fedtrail.errors import InputError
from fedtrail.support.files import write_file

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18  # The oldest that PyTorch exports to, for the sake of older runtimes.


def export_onnx(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Write the network in a model file as ONNX. `out` must be new, or hold this very export."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError('ONNX export is an extra. Install it with: pip install ".[onnx]"')
    content, out = _convert(load_network(Path(model))).SerializeToString(), Path(out)
    if not (out.is_file() and out.stat().st_size == len(content) and out.read_bytes() == content):
        write_file(out, content, overwrite=False)


def _convert(network: Network) -> "ModelProto":
    import onnx

    with _quiet():
        program = torch.onnx.export(
            network.module,
            (network.example,),
            input_names=["features"],
            output_names=[network.output],
            dynamic_shapes=(network.free_axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    exported: ModelProto = program.model_proto
    graph = exported.graph
    # The exporter's notes hold stack traces, and with them the paths of this machine.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    # It also takes the example's length for an LSTM's, so the shapes are declared afresh.
    graph.ClearField("value_info")
    ends = (graph.input[0], network.input_shape), (graph.output[0], network.output_shape)
    for end, shape in ends:
        end.type.CopyFrom(onnx.helper.make_tensor_type_proto(end.type.tensor_type.elem_type, shape))
    onnx.helper.set_model_props(exported, {"fedtrail": json.dumps(network.facts)})
    onnx.checker.check_model(exported, full_check=True)
    return exported


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own deprecations, and of packages that no network here uses."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)
