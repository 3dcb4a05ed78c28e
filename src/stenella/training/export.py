"""Networks to ONNX files with their recipes, and back again for fine-tuning."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

import stenella
from stenella.errors import StenellaError
from stenella.results.folder import replacing
from stenella.training.loop import checkpoint_path
from stenella.weights import MODEL_FORMAT, session


def export(
    model: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    output: Path,
    recipe: Mapping[str, Any],
    *,
    outputs: Sequence[str] = ("output",),
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, Any]:
    """Write the model to `output` and its recipe to the JSON file beside it, and drop the run's checkpoint.

    `inputs` are examples, in the order of `forward`'s arguments. `free_axes` lists each input's axes that may have
    any length; the example's must be longer than 1. The model's metadata holds the recipe too, under `recipe`.
    """
    free = [dict.fromkeys((free_axes or {}).get(name, ()), torch.export.Dim.DYNAMIC) for name in inputs]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=free if free_axes else None,
            optimize=False,  # keeps the weights' names for `load_weights`; onnxruntime fuses layers as it loads them
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        del part.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    text = json.dumps({"format": MODEL_FORMAT, "stenella": stenella.__version__, **recipe}, indent=2, default=str)
    onnx.helper.set_model_props(proto, {"recipe": text})
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as weights, replacing(output.with_suffix(".json")) as beside:
        weights.write(proto.SerializeToString())
        beside.write(f"{text}\n".encode())
    checkpoint_path(output).unlink(missing_ok=True)
    session.cache_clear()  # this process may have opened an earlier model at the same path
    return json.loads(text)


def load_weights(model: torch.nn.Module, path: Path) -> None:
    """Give `model` the weights of an exported model of the same architecture."""
    stored = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_model_from_string(path.read_bytes()).graph.initializer
    }
    if any(name not in stored or stored[name].shape != weight.shape for name, weight in model.named_parameters()):
        raise StenellaError(f"{path} has another architecture, so training cannot start from it.")
    model.load_state_dict(stored, strict=False)
