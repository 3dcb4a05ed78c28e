"""Every delay estimator by name. A new method is one function and one entry."""

from functools import partial
from pathlib import Path
from typing import NoReturn, Protocol

import numpy as np

from stenella.delays.default import estimate_delay
from stenella.delays.gcc import WEIGHTINGS, gcc
from stenella.errors import StenellaError
from stenella.records import Delay
from stenella.thesis.estimators.aed import aed
from stenella.thesis.estimators.coherence import print_peak
from stenella.thesis.estimators.learned import NETWORKS, Network
from stenella.weights import SHIPPED


class Estimator(Protocol):
    """Channel 2's arrival minus channel 1's in (2, sample) audio; with `curve`, also the score at every lag."""

    def __call__(self, audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False) -> Delay: ...


def _untrained_cnn1(*_: object, **__: object) -> NoReturn:
    raise StenellaError(
        "CNN1 is too large to ship. Train it with `stenella train cnn1 -o cnn1.onnx`, then use --method cnn1.onnx."
    )


ESTIMATORS: dict[str, Estimator] = {
    "default": estimate_delay,
    **{weighting: partial(gcc, weighting=weighting) for weighting in WEIGHTINGS},
    "aed": aed,
    "print": print_peak,
    "cnn1": _untrained_cnn1,
    "cnn2": Network(SHIPPED / "cnn2.onnx"),
}


Method = str | Path | Estimator


def estimator(method: Method) -> Estimator:
    """The estimator of this name, one that runs this model file, or this function itself.

    One that cannot run is refused at once.
    """
    if callable(method):
        return method
    if found := ESTIMATORS.get(str(method).lower()):
        return _untrained_cnn1() if found is _untrained_cnn1 else found
    if not Path(method).is_file():
        raise StenellaError(
            f"There is no method or model file {str(method)!r}. Choose from {', '.join(ESTIMATORS)}, "
            "or give an ONNX file from `stenella train`."
        )
    network = Network(Path(method).resolve())
    kind = network.recipe().get("model")
    if kind == "delay":
        return partial(estimate_delay, model=network.path)
    if kind not in NETWORKS:
        raise StenellaError(
            f"{method} does not estimate the delay of a clip. Give a model from `stenella train` "
            f"{', '.join(NETWORKS)} or delay."
        )
    return network


def is_default(method: Estimator) -> bool:
    """Whether this is the default estimator, with the shipped chooser or with another."""
    return getattr(method, "func", method) is estimate_delay


def chooser_of(method: Estimator) -> Path | None:
    """The model file that the default estimator was given, if any."""
    return getattr(method, "keywords", {}).get("model")
