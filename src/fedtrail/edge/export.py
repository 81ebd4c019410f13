"""Exporting a network as ONNX."""

import json
import logging
import os
import warnings
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fedtrail.edge.networks import EdgeNetwork, load_network
from fedtrail.errors import InputError
from fedtrail.support.files import write_file

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 18  # The oldest that PyTorch exports to, for the sake of older runtimes.


def export_onnx(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Write a detector or a trajectory encoder as ONNX, for a device without PyTorch.

    Args:
        model: The model.safetensors of a detection or clustering run.
        out: The ONNX file. It must be new, or already hold this very export.

    Raises:
        InputError: The `onnx` extra is not installed, `model` holds neither network, or `out`
            holds something else.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError('ONNX export is an extra. Install it with: pip install ".[onnx]"')
    content, out = _convert(load_network(Path(model))).SerializeToString(), Path(out)
    if not (out.is_file() and out.stat().st_size == len(content) and out.read_bytes() == content):
        write_file(out, content, overwrite=False)


def _convert(network: EdgeNetwork) -> "ModelProto":
    import onnx

    # The exporter warns of its own deprecations, and of packages that no network here uses.
    with warnings.catch_warnings(action="ignore"), ExitStack() as restore:
        log = logging.getLogger("torch.onnx")
        restore.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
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
