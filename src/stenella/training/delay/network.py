"""The chooser's network and its loss."""

import math

import torch
from torch import nn

from stenella.delays.chooser import FEATURES

_WIDTH = 96
_JITTER = 0.05  # of each feature's deviation: keeps the network from leaning on the simulator's fine detail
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


def _present(readings: torch.Tensor) -> torch.Tensor:
    return _column(readings, "tonal") + _column(readings, "broadband")


class Chooser(nn.Module):
    """Reads each reading alone, then again beside the set's maximum, so their order and number do not matter.

    Takes (set, reading, feature), padded with rows of zeros. Gives each reading two logistic components, a narrow and
    a wide one, as log masses and log scales in hops, and each set the log mass of no delay at all.
    """

    def __init__(self, examples: torch.Tensor) -> None:
        super().__init__()
        rows = _with_differences(examples)[_present(examples)[..., 0] > 0]
        self.mean, self.deviation = nn.Buffer(rows.mean(dim=0)), nn.Buffer(rows.std(dim=0).clamp(min=0.25))
        self.alone = nn.Sequential(nn.Linear(rows.shape[1], _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU())
        self.context = nn.Sequential(nn.Dropout(0.1), nn.Linear(_WIDTH, _WIDTH))
        self.own = nn.Linear(_WIDTH, _WIDTH)
        self.components = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 4))
        self.nothing = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 1))

    def forward(
        self, readings: torch.Tensor, shakes: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        absent = 1e4 * (_present(readings) - 1)
        scaled = ((_with_differences(readings) - self.mean) / self.deviation).clamp(-6, 6)
        alone = self.alone(scaled if shakes is None else scaled + _JITTER * shakes)
        context = self.context((alone + absent).amax(dim=1, keepdim=True))
        logits, scales = self.components(self.own(alone) + context).split(2, dim=-1)
        logits, nothing = 3 * logits + absent, 3 * self.nothing(context).flatten(1)
        total = torch.cat([logits.flatten(1), nothing], dim=1).logsumexp(dim=1, keepdim=True)
        scales = scales + _column(readings, "sigma") + torch.arange(2, device=readings.device) - 0.5
        return logits - total[..., None], _WIDEST - nn.functional.softplus(_WIDEST - scales), nothing - total


def surprise(
    model: Chooser, readings: torch.Tensor, errors: torch.Tensor, shakes: torch.Tensor | None = None
) -> torch.Tensor:
    """Minus the log likelihood of each set's truth. `errors` is (set, reading) in hops, and NaN if nothing is true."""
    log_mass, log_scale, nothing = model(readings, shakes)
    size = errors.nan_to_num().abs()[..., None] / log_scale.exp()
    found = (log_mass - log_scale - size - 2 * nn.functional.softplus(-size)).flatten(1).logsumexp(dim=1)
    missed = (
        nothing[:, 0] - _column(readings, "reach")[:, 0, 0] - math.log(2) - 3
    )  # a true delay that no reading is near
    return -torch.where(errors[:, 0].isnan(), nothing[:, 0], torch.logaddexp(found, missed))
