"""CNN1, CNN2, the siamese network and their loss (chapter 4). Each maps its features to logits over lags."""

from collections.abc import Sequence

import torch
from torch import nn

_PRINT_FLOOR = 10.0  # a few times the peak that noise alone makes in a sub-band, so that an empty print stays faint


class Standardise(nn.Module):
    """Bring (example, lag, sub-band) prints to one level, as images of one channel."""

    def forward(self, prints: torch.Tensor) -> torch.Tensor:
        prints = prints - prints.mean(dim=1, keepdim=True)
        return (prints / (prints.amax(dim=(1, 2), keepdim=True) + _PRINT_FLOOR))[:, None]


def cnn1(lags: int, bands: int, bins: int) -> nn.Module:
    """The AlexNet-like network of section 4.2.3: four convolutions, then layers of 1024 and 512 with dropout."""
    layers = [(8, 16, (2, 1)), (6, 32, (2, 2)), (4, 16, (2, 2)), (4, 8, (2, 2))]
    stack, features = _convolutions(1, (lags, bands), layers, smallest=(78, 12))
    return nn.Sequential(Standardise(), stack, _dense(features, 1024), _dense(1024, 512), _output(512, bins))


def cnn2(lags: int, bands: int, bins: int) -> nn.Module:
    """The fully convolutional network of section 4.2.4: six convolutions, straight into the output layer."""
    layers = [(4, 16, (2, 1)), (4, 32, (2, 2)), (2, 16, (2, 2)), (2, 8, (2, 2)), (2, 4, (2, 2)), (2, 1, (1, 1))]
    stack, features = _convolutions(1, (lags, bands), layers, smallest=(39, 6))
    return nn.Sequential(Standardise(), stack, _output(features, bins))


class Siamese(nn.Module):
    """Section 4.1: both hydrophones' spectrograms pass the same four convolutions, and two dense layers compare them.

    The thesis gives the input's size but not the layers', so the convolutions are as deep as CNN1's. They pool any
    input down to no fewer than 62 frames.
    """

    def __init__(self, frames: int, bands: int, bins: int) -> None:
        super().__init__()
        layers = [(3, 16, (2, 2)), (3, 32, (2, 2)), (3, 16, (2, 2)), (3, 8, (2, 2))]
        self.twin, features = _convolutions(2, (frames, bands), layers, smallest=(62, 1))
        self.compare = nn.Sequential(_dense(2 * features, 256), _output(256, bins))

    def forward(self, spectrograms: torch.Tensor) -> torch.Tensor:
        both = self.twin(spectrograms.flatten(0, 1))
        return self.compare(both.reshape(spectrograms.shape[0], -1))


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Equation 4.6: -(l log p + (1 - l) log(1 - p)) for the softmax p, summed over lags and averaged over examples."""
    log_p = logits.float().log_softmax(dim=1)
    log_not_p = torch.log1p(-log_p.exp().clamp(max=1 - 1e-6))
    return -(labels * log_p + (1 - labels) * log_not_p).sum(dim=1).mean()


def _convolutions(
    depth: int, shape: tuple[int, int], layers: Sequence[tuple[int, int, tuple[int, int]]], smallest: tuple[int, int]
) -> tuple[nn.Module, int]:
    """Stack (kernel, depth, pooling) layers that keep their input's size, and count the features that come out.

    `smallest` is the last map's size on the thesis's print. A coarser print skips the poolings that would go under it.
    """
    stack = nn.Sequential()
    for kernel, filters, wanted in layers:
        rows, columns = (
            by if size // by >= least else 1 for size, by, least in zip(shape, wanted, smallest, strict=True)
        )
        stack.append(nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2) * 2))
        stack.extend([_xavier(nn.Conv2d(depth, filters, kernel), bias=0), nn.BatchNorm2d(filters)])
        if rows * columns > 1:
            stack.append(nn.MaxPool2d((rows, columns)))  # the same before the ReLU as after it, and cheaper
        stack.append(nn.ReLU(inplace=True))
        depth, shape = filters, (shape[0] // rows, shape[1] // columns)
    return stack.append(nn.Flatten()), depth * shape[0] * shape[1]


def _dense(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(_xavier(nn.Linear(inputs, units), bias=0.1), nn.BatchNorm1d(units), nn.ReLU(), nn.Dropout(0.3))


def _output(inputs: int, bins: int) -> nn.Module:
    return _xavier(nn.Linear(inputs, bins), bias=0.004)


def _xavier(layer: nn.Conv2d | nn.Linear, bias: float) -> nn.Module:
    assert layer.bias is not None
    nn.init.xavier_uniform_(layer.weight)
    nn.init.constant_(layer.bias, bias)
    return layer
