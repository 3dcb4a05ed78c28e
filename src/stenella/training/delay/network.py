"""The chooser's network and its loss."""

import json
import math
from pathlib import Path

import onnx
import torch
from torch import nn

from stenella.delays.chooser import FEATURES
from stenella.errors import StenellaError

_WIDTH, _MASKED_WIDTH = 96, 64
_LEAST = -0.28  # that a SiLU gives, which stands for a set with no candidate of a kind
_DIFFERENCES = ("nats_behind", "phase_behind", "loose_gap", "shape_gap", "shape_misfit")
_JITTER = 0.05  # of each feature's deviation: keeps the network from leaning on the simulator's fine detail
_OF_MASKED = [
    FEATURES.index(name)
    for name in (
        *("sigma", "reach", "deep", "agreeing", "doubled", "rise", "from_onset", "moving", "misfit", "stretch"),
        *("stretch_sigma", "inverted", "white_z", "plain_z", "gated_z", "voiced_z"),
        *FEATURES[FEATURES.index("print_z") :],
    )
]
_WIDEST = math.log(2.5)  # hops: a vaguer answer is no answer


def _column(readings: torch.Tensor, name: str) -> torch.Tensor:
    return readings[..., (at := FEATURES.index(name)) : at + 1]


def _with_differences(readings: torch.Tensor) -> torch.Tensor:
    """Add the small differences between large features that decide close cases, which a network is slow to find."""
    nats, phase = 10 * torch.sinh(_column(readings, "search_nats") + 1.5), torch.sinh(_column(readings, "phase_nats"))
    whole, loose, shape = (_column(readings, name) for name in ("whole", "loose_height", "shape_height"))
    differences = (
        torch.log1p(nats * (_column(readings, "behind").exp() - 1) / 3),
        torch.log1p(2 * (phase.amax(dim=1, keepdim=True) - phase)),
        *(torch.log(gap.clamp(min=0) + 0.01) for gap in (loose - whole, shape - loose, 1 - shape)),
    )
    return torch.cat([readings, torch.cat(differences, dim=-1) * _column(readings, "tonal")], dim=-1)


def _moments(rows: torch.Tensor, kept: torch.Tensor) -> tuple[nn.Buffer, nn.Buffer]:
    rows = rows[kept[..., 0] > 0] if kept.sum() > 1 else rows.flatten(0, 1)
    return nn.Buffer(rows.mean(dim=0)), nn.Buffer(rows.std(dim=0).clamp(min=0.25))


def _encoder(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


def _pooled(encoded: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
    return (encoded + 1e4 * (kept - 1)).amax(dim=1, keepdim=True).clamp(min=_LEAST)


class Chooser(nn.Module):
    """Encodes each candidate alone, then again beside the set's maximum, so their order and number do not matter.

    Takes (set, candidate, feature), padded with rows of zeros. Gives each candidate two logistic components, a narrow
    and a wide one, as log masses and log scales in hops, and each set the log mass of no delay at all. Masked
    candidates share few features with the others, so they have layers of their own.
    """

    def __init__(self, examples: torch.Tensor) -> None:
        super().__init__()
        rows, masked = _with_differences(examples), _column(examples, "masked")
        self.mean, self.deviation = _moments(rows, _column(examples, "tonal") + _column(examples, "broadband"))
        self.alone = _encoder(rows.shape[-1], _WIDTH)
        self.context = nn.Sequential(nn.Dropout(0.1), nn.Linear(_WIDTH, _WIDTH))
        self.own = nn.Linear(_WIDTH, _WIDTH)
        self.components = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 4))
        self.nothing = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 1))

        self.masked_mean, self.masked_deviation = _moments(examples[..., _OF_MASKED], masked)
        self.masked_alone = _encoder(len(_OF_MASKED), _MASKED_WIDTH)
        self.masked_context = nn.Sequential(nn.Dropout(0.1), nn.Linear(_WIDTH + _MASKED_WIDTH, _MASKED_WIDTH))
        self.masked_own = nn.Linear(_MASKED_WIDTH, _MASKED_WIDTH)
        self.masked_components = nn.Sequential(nn.SiLU(), nn.Linear(_MASKED_WIDTH, 4))
        self.from_masked = nn.Linear(_MASKED_WIDTH, _WIDTH, bias=False)
        nn.init.zeros_(self.from_masked.weight)

    def forward(
        self, readings: torch.Tensor, jitter: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        plain, masked = _column(readings, "tonal") + _column(readings, "broadband"), _column(readings, "masked")
        scaled = ((_with_differences(readings) - self.mean) / self.deviation).clamp(-6, 6)
        of_masked = readings.index_select(-1, torch.tensor(_OF_MASKED, device=readings.device))
        masked_scaled = ((of_masked - self.masked_mean) / self.masked_deviation).clamp(-6, 6)
        if jitter is not None:
            scaled, masked_scaled = scaled + _JITTER * jitter, masked_scaled + _JITTER * jitter[..., _OF_MASKED]
        alone, masked_alone = self.alone(scaled), self.masked_alone(masked_scaled)
        pooled, masked_pooled = _pooled(alone, plain), _pooled(masked_alone, masked)
        context = self.context(pooled) + self.from_masked(masked_pooled - _LEAST)
        masked_context = self.masked_context(torch.cat([pooled, masked_pooled], dim=-1))
        outputs = plain * self.components(self.own(alone) + context)
        outputs = outputs + masked * self.masked_components(self.masked_own(masked_alone) + masked_context)

        logits, scales = outputs[..., :2], outputs[..., 2:]
        logits, nothing = 3 * logits + 1e4 * (plain + masked - 1), 3 * self.nothing(context).flatten(1)
        total = torch.cat([logits.flatten(1), nothing], dim=1).logsumexp(dim=1, keepdim=True)
        scales = scales + _column(readings, "sigma") + torch.arange(2, device=readings.device) - 0.5
        return logits - total[..., None], _WIDEST - nn.functional.softplus(_WIDEST - scales), nothing - total


def inherit(model: Chooser, path: Path) -> dict[str, torch.Tensor]:
    """Give a chooser the weights of an exported one, matching their features by name, and return those weights.

    A feature that the exported one lacks starts with no weight, and one that is no longer measured is taken as 0.
    """
    exported = onnx.load_model_from_string(path.read_bytes())
    stored = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in exported.graph.initializer}
    recipe = json.loads({each.key: each.value for each in exported.metadata_props}.get("recipe", "{}"))
    if recipe.get("model") != "delay":
        raise StenellaError(f"{path} is not a model from `stenella train delay`, so training cannot start from it.")
    theirs, ours = [*recipe["features"], *_DIFFERENCES], [*FEATURES, *_DIFFERENCES]
    weight, gone = stored["alone.0.weight"], torch.tensor([name not in ours for name in theirs])
    stored["alone.0.bias"] -= weight[:, gone] @ (stored["mean"] / stored["deviation"])[gone]
    known = [at for at, name in enumerate(ours) if name in theirs]
    state = model.state_dict()
    for name, fresh in (("mean", state["mean"]), ("deviation", state["deviation"]), ("alone.0.weight", None)):
        columns = torch.zeros_like(state[name]) if fresh is None else fresh.clone()
        columns[..., known] = stored[name][..., [theirs.index(ours[at]) for at in known]]
        stored[name] = columns
    stored = {name: value for name, value in stored.items() if name in state}
    model.load_state_dict(stored, strict=False)
    return stored


def negative_log_likelihood(
    model: Chooser, readings: torch.Tensor, errors: torch.Tensor, jitter: torch.Tensor | None = None
) -> torch.Tensor:
    """Of each set's truth. `errors` is (set, candidate) in hops, and NaN if nothing is true."""
    log_mass, log_scale, nothing = model(readings, jitter)
    size = errors.nan_to_num().abs()[..., None] / log_scale.exp()
    found = (log_mass - log_scale - size - 2 * nn.functional.softplus(-size)).flatten(1).logsumexp(dim=1)
    # The density of a true delay that no candidate is near.
    missed = nothing[:, 0] - _column(readings, "reach")[:, 0, 0] - math.log(2) - 3
    return -torch.where(errors[:, 0].isnan(), nothing[:, 0], torch.logaddexp(found, missed))
