"""The chooser's network and its loss."""

import math

import torch
from torch import nn

from stenella.delays.chooser import FEATURES

_WIDTH = 64
_SIGMA, _REACH, _TONAL, _BROADBAND = map(FEATURES.index, ("sigma", "reach", "tonal", "broadband"))
_WIDEST = math.log(2.5)  # hops: a vaguer answer is no answer


class Chooser(nn.Module):
    """Reads each reading alone, then again beside the set's maximum, so their order and number do not matter.

    Takes (set, reading, feature), padded with rows of zeros. Gives each reading two logistic components, a narrow and
    a wide one, as log masses and log scales in hops, and each set the log mass of no delay at all.
    """

    def __init__(self, mean: torch.Tensor, deviation: torch.Tensor) -> None:
        super().__init__()
        self.mean, self.deviation = nn.Buffer(mean), nn.Buffer(deviation)
        self.alone = nn.Sequential(nn.Linear(len(FEATURES), _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU())
        self.context = nn.Sequential(nn.Dropout(0.1), nn.Linear(_WIDTH, _WIDTH))
        self.own = nn.Linear(_WIDTH, _WIDTH)
        self.components = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 4))
        self.nothing = nn.Sequential(nn.SiLU(), nn.Linear(_WIDTH, 1))

    def forward(self, readings: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        absent = 1e4 * (readings[..., [_TONAL]] + readings[..., [_BROADBAND]] - 1)
        alone = self.alone(((readings - self.mean) / self.deviation).clamp(-6, 6))
        context = self.context((alone + absent).amax(dim=1, keepdim=True))
        logits, scales = self.components(self.own(alone) + context).split(2, dim=-1)
        logits, nothing = 3 * logits + absent, 3 * self.nothing(context).flatten(1)
        total = torch.cat([logits.flatten(1), nothing], dim=1).logsumexp(dim=1, keepdim=True)
        scales = scales + readings[..., [_SIGMA]] + torch.arange(2, device=readings.device) - 0.5
        return logits - total[..., None], _WIDEST - nn.functional.softplus(_WIDEST - scales), nothing - total


def surprise(model: Chooser, readings: torch.Tensor, errors: torch.Tensor) -> torch.Tensor:
    """Minus the log likelihood of each set's truth. `errors` is (set, reading) in hops, and NaN if nothing is true."""
    log_mass, log_scale, nothing = model(readings)
    size = errors.nan_to_num().abs()[..., None] / log_scale.exp()
    found = (log_mass - log_scale - size - 2 * nn.functional.softplus(-size)).flatten(1).logsumexp(dim=1)
    missed = nothing[:, 0] - readings[:, 0, _REACH] - math.log(2) - 3  # a true delay that no reading is near
    return -torch.where(errors[:, 0].isnan(), nothing[:, 0], torch.logaddexp(found, missed))
