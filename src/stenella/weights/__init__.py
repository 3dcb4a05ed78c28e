"""Trained models: each an ONNX file, with its recipe and data credits in the JSON file beside it."""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from stenella.errors import StenellaError

if TYPE_CHECKING:
    import onnxruntime

SHIPPED = Path(__file__).parent
MODEL_FORMAT = 1


@cache
def session(path: Path) -> "onnxruntime.InferenceSession":
    """Open a model on one thread: runs use more cores through workers."""
    try:
        import onnxruntime
    except Exception as error:  # a build for another NumPy, or a missing DLL, raises all sorts
        raise StenellaError(
            f"onnxruntime, which runs the networks, cannot be loaded ({error}). Reinstall it with: pip install "
            "--upgrade --force-reinstall onnxruntime. On Windows it also needs Microsoft's Visual C++ Redistributable."
        ) from error

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        opened = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise StenellaError(f"{path} is not a model from `stenella train`: {error}") from error
    if json.loads(opened.get_modelmeta().custom_metadata_map.get("recipe", "{}")).get("format", 0) > MODEL_FORMAT:
        raise StenellaError(f"{path} is from a newer stenella. Upgrade to use it.")
    return opened
