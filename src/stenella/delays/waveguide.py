"""The direct paths of a whistle whose echoes blend with it, as dozens do in shallow water.

This is blind multichannel deconvolution, with the waveguide as the prior. Along the call's contour, block m of
hydrophone h holds

    y[h, m] = s[m] H[h](f[m]) exp(−2πi f[m] (lag[h] + stretch[h] t[m])) + noise,

where s is the unknown voice and H the water's response. Each path adds to H a complex Gaussian gain at its own lag, so
the paths' lags and mean powers need be known only roughly, and their phases not at all. No path comes before the direct
one, which fixes each lag. The fit alternates between the voice, from all hydrophones but one, and that one's lag.

Times are in hops, of 4 ms for dolphins, and frequencies in cycles a hop.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from stenella.delays.baseband import samples_from
from stenella.delays.phasors import phasors, power_of
from stenella.records import Channel, Contour

LATEST_HOPS = 2.5  # a later echo of a sweep falls outside the band of its block
_REACH_HOPS = 1.25  # to each side of the given arrival
_STRETCH_SIGMA = 1.2e-3  # a swimmer's Doppler on one hydrophone
# The rest were set on simulated bays 12 and 20 m deep.
_MOST_BLOCKS, _MOST_PIECES = 40, 5  # in a piece of the call, and in all of it; the cost is cubic in the first
_BLOCK_SWEEP = 0.3
_DIFFUSE, _LATE = 0.03, 0.3  # the shares of all the power, and of the later paths', that count as noise
_TEMPER, _DEPTH_TEMPER = 2.0, 4.0  # log likelihoods are divided by these, since the voice is taken as known
_OTHER_DEPTHS = 0.1  # the share that the final prior keeps for depths that the echoes seemed to rule out
_TAILS, _LEAST_DOUBT = 1.2, 0.015  # these widen a sigma, so that 95% of errors lie within two
_DOUBT = 3.2  # a fit is taken to be false with a probability of exp(−this × its gain in nats a block)


class Blocks(NamedTuple):
    """A call's complex amplitude in each hop, on each hydrophone."""

    amplitude: np.ndarray  # (hydrophone, hop), in which noise has unit power
    freq: np.ndarray
    time: np.ndarray  # from the moment at which the arrivals hold


class Profiles(NamedTuple):
    """The paths to expect, of shape (case, hydrophone, path), in each of some equally likely cases."""

    lag: np.ndarray
    sigma: np.ndarray
    power: np.ndarray


class DirectPaths(NamedTuple):
    shift: np.ndarray  # to add to each hydrophone's arrival
    sigma: np.ndarray
    weight: np.ndarray  # the posterior probability of each case


def blocks_along(contour: Contour, middle_s: float, arrivals: Sequence[tuple[Channel, float]]) -> Blocks:
    """Demodulate each channel along a contour, which is moved so that its `middle_s` falls on that channel's time."""
    hop_s = arrivals[0][0].hop_s
    time_s = contour.start_s + hop_s * np.arange(-2, round(contour.duration_s / hop_s) + 3)
    freq_hz = np.interp(time_s, contour.time_s, contour.freq_hz)
    fine_s = np.linspace(time_s[0], time_s[-1], 16 * len(time_s))
    cycles = np.cumsum(np.interp(fine_s, time_s, freq_hz)) * (fine_s[1] - fine_s[0])
    rows = []
    for channel, arrival_s in arrivals:
        hop, zero_s = round(hop_s * channel.rate_hz), channel.start_s - arrival_s + middle_s
        first = round((time_s[0] - zero_s) * channel.rate_hz)
        sample_s = zero_s + (first + np.arange((len(time_s) - 1) * hop)) / channel.rate_hz
        wave = samples_from(channel, first, len(sample_s)) * phasors(-np.interp(sample_s, fine_s, cycles))
        rising = np.sin(np.pi / 2 * np.arange(hop, dtype=np.float32) / hop) ** 2  # the first half of a Hann window
        noise = np.interp(freq_hz / channel.bin_hz, np.arange(len(channel.noise)), channel.noise).mean() + 1e-30
        rows.append((wave.reshape(-1, hop)[1:-2] @ rising + wave.reshape(-1, hop)[2:-1] @ (1 - rising)) / noise**0.5)
    return Blocks(np.array(rows), freq_hz[2:-2] * hop_s, (time_s[2:-2] - middle_s) / hop_s)


def direct_paths(blocks: Blocks, profiles: Profiles, sigma: np.ndarray) -> DirectPaths:
    """Refine arrivals that are good to about `sigma`, and weigh the cases. A poor fit leaves an arrival as it was."""
    fit, hydrophones = _Fit(blocks, sigma), range(len(sigma))
    density = fit.densities(profiles)
    vague = fit.whiteners(density.mean(0))
    for hydrophone in (*hydrophones, *hydrophones):
        fit.update(hydrophone, *vague)
    evidence = [fit.evidence(each, *fit.whiteners(density[:, each], each)) for each in hydrophones]
    weight = softmax(np.sum(evidence, axis=0) / _DEPTH_TEMPER)
    sharp = fit.whiteners(np.tensordot((1 - _OTHER_DEPTHS) * weight + _OTHER_DEPTHS / len(weight), density, 1))
    shift, spread, gain = np.transpose([fit.update(hydrophone, *sharp) for hydrophone in hydrophones])
    doubt = np.exp(-_DOUBT * gain.clip(0))
    refined = np.sqrt((_TAILS * spread) ** 2 + (doubt + _LEAST_DOUBT) * (sigma**2 + shift**2))
    weight += (1 / len(weight) - weight) * np.sort(doubt)[:2].prod() ** 2  # two hydrophones must fit
    return DirectPaths(shift * (doubt < 0.5), np.where(doubt < 0.5, refined, sigma), weight)


class _Fit:
    """Hops are pooled into blocks, and the blocks cut into pieces whose responses count as independent.

    `state` holds each hydrophone's best stretch and lag, as indices into their grids.
    """

    def __init__(self, blocks: Blocks, sigma: np.ndarray) -> None:
        y, freq, time = blocks
        snr = power_of(y).mean(1, keepdims=True) + 1e-9
        y = y / np.sqrt(snr) + 1e-6
        # The voice's own wobble about the contour is taken off, so that hops can be pooled.
        turn = np.angle(np.convolve((y[:, 1:] * y[:, :-1].conj()).sum(0), np.hanning(7))[3:-3]) / (2 * np.pi)
        y, slope = y * phasors(-np.r_[0, np.cumsum(turn)]), np.gradient(freq)
        pooled = int(np.clip(_BLOCK_SWEEP / (np.abs(slope).mean() + 1e-9), 1, 4))
        pooled = max(pooled, math.ceil(len(freq) / (_MOST_BLOCKS * _MOST_PIECES)))
        pieces = math.ceil(len(freq) // pooled / _MOST_BLOCKS)
        self.shape = pieces, len(freq) // pooled // pieces, pooled
        y, freq, time, slope = (each[..., : math.prod(self.shape)] for each in (y, freq, time, slope))

        # On a sweep, a stretch looks much like a lag. Only its `bend`, the part that does not, is searched apart.
        level = power_of(y).mean(0)
        self.freq = freq - np.average(freq, weights=level)
        coupling = np.sum(level * self.freq * freq * time) / (np.sum(level * self.freq**2) + 1e-9)
        self.bend = freq * time - coupling * self.freq
        self.lags, self.stretches = self._grid(self.freq, _REACH_HOPS, 16), self._grid(self.bend, 4 * _STRETCH_SIGMA, 8)
        self.shifts, self.step = self.lags - coupling * self.stretches[:, None], self.lags[1] - self.lags[0]
        self.prior = -2.5 * np.log1p((self.shifts / (1.5 * sigma[:, None, None])) ** 2 / 4)  # Student's t
        self.prior -= 0.5 * (self.stretches[:, None] / _STRETCH_SIGMA) ** 2

        self.y = (y / np.sqrt(np.repeat(self._pool(level), pooled))).astype(np.complex64)
        self.noise = _DIFFUSE + 1 / (snr[..., None] * self._pool(level) * pooled)
        self.by_lag = phasors(self._pool(self.freq)[..., None] * self.lags)
        self.echo_lags = self.step * np.arange(round(LATEST_HOPS / self.step))
        passed = np.exp(-2.6 * np.outer(self.echo_lags, slope) ** 2, dtype=np.float32)  # by the Hann window
        self.echoes = self._pool(phasors(-np.outer(self.echo_lags, self.freq)) * passed).transpose(1, 2, 0).copy()
        self.inverse_voices = np.ones((len(y), *self.shape[:2]), np.complex64)
        self.state = [self._first_guess(each, int(snr.argmax())) for each in range(len(y))]

    def _pool(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], *self.shape).mean(-1)

    def _grid(self, cycles: np.ndarray, reach: float, fewest: int) -> np.ndarray:
        """Return values within `reach`, whose steps times `cycles` slip by under a third of a cycle in any piece."""
        sweep = np.ptp(cycles.reshape(self.shape[0], -1), axis=1).max()
        count = int(np.clip(math.ceil(3 * reach * sweep), fewest, 60))
        return np.linspace(-reach, reach, 2 * count + 1)

    def _first_guess(self, hydrophone: int, loudest: int) -> tuple[int, int]:
        """Return a peak of the cross-ambiguity with the loudest hydrophone, at a stretch that sharpens all peaks."""
        cross = self.y[hydrophone] * self.y[loudest].conj()
        cross = self._pool(cross / np.sqrt(np.abs(cross)) * phasors(np.outer(self.stretches, self.bend)))
        match = power_of(cross.swapaxes(0, 1) @ self.by_lag).sum(0)
        score = 5 * np.log((match**2).sum(1, keepdims=True)) + 10 * match / match.max() + self.prior[hydrophone]
        return divmod(int(score.argmax()), len(self.lags))

    def densities(self, profiles: Profiles) -> np.ndarray:
        """Return the share of the power (case, hydrophone, lag) that arrives at each of `echo_lags`."""
        apart = (self.echo_lags - profiles.lag[..., None]) / np.hypot(profiles.sigma, self.step / 2)[..., None]
        density = np.exp(-0.5 * (apart.astype(np.float32) ** 2).clip(max=40))
        share = profiles.power / profiles.power.sum(-1, keepdims=True) * (profiles.lag < LATEST_HOPS)
        return np.einsum("chpl,chp->chl", density, share / density.sum(-1))

    def whiteners(self, density: np.ndarray, hydrophone: int | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return for each row of `density` its pieces' inverse Cholesky factors, and their log determinant."""
        covariance = (self.echoes * density[:, None, None].astype(np.float32)) @ self.echoes.conj().swapaxes(1, 2)
        diagonal = np.arange(self.shape[1])
        covariance[..., diagonal, diagonal] += self.noise[hydrophone] + _LATE * (1 - density.sum(1))[:, None, None]
        root = np.linalg.cholesky(covariance)
        return np.linalg.inv(root), 2 * np.log(root[..., diagonal, diagonal].real).sum((1, 2))

    def _responses(self, hydrophone: int, around: int) -> tuple[slice, np.ndarray]:
        """Return the stretches near the best one, and the response (stretch, piece, block, lag) that each implies."""
        near = slice(max(self.state[hydrophone][0] - around, 0), self.state[hydrophone][0] + around + 1)
        y = self._pool(self.y[hydrophone] * phasors(np.outer(self.stretches[near], self.bend)))
        return near, (y * self.inverse_voices[hydrophone])[..., None] * self.by_lag

    def _log_likelihood(self, whitened: np.ndarray) -> np.ndarray:
        """Each piece has a loudness of its own."""
        return -self.shape[1] * np.log(power_of(whitened).sum(-2) + 1e-20).sum(-2)

    def evidence(self, hydrophone: int, white: np.ndarray, log_determinant: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each case, at any lag."""
        near, response = self._responses(hydrophone, 0)
        fit = self._log_likelihood(white @ response) - log_determinant[:, None]
        return np.logaddexp.reduce(fit / _TEMPER + self.prior[hydrophone, near], axis=1)

    def update(self, hydrophone: int, white: np.ndarray, log_determinant: np.ndarray) -> tuple[float, float, float]:
        """Fit one hydrophone to the voice that the others imply.

        Return its shift, the sigma of that, and the gain in log likelihood over white noise, for each block.
        """
        stretch, lag = np.transpose(self.state)
        y = self._pool(
            self.y * phasors(np.outer(self.stretches[stretch], self.bend) + np.outer(self.lags[lag], self.freq))
        )
        rows = np.concatenate(np.delete(white * y[:, :, None], hydrophone, 0), axis=1)
        self.inverse_voices[hydrophone] = _inverse_voice(rows.conj().swapaxes(1, 2) @ rows / (len(y) - 1))
        near, response = self._responses(hydrophone, 3)
        fit = self._log_likelihood(white[hydrophone] @ response)
        posterior = softmax(fit / _TEMPER + self.prior[hydrophone, near])
        at, best = divmod(int(posterior.argmax()), len(self.lags))
        self.state[hydrophone] = near.start + at, best
        shift = np.sum(posterior * self.shifts[near])
        spread = np.sqrt(np.sum(posterior * (self.shifts[near] - shift) ** 2) + self.step**2 / 12)
        gain = fit[at, best] - log_determinant[hydrophone] - self._log_likelihood(response[at, ..., :1])[0]
        return shift, spread, gain / self.shape[0] / self.shape[1]


def _inverse_voice(normal: np.ndarray) -> np.ndarray:
    """Return for each piece the u = 1 / s that minimizes uᴴ normal u − Σ log |u|², by damped fixed-point iteration."""
    inverse = np.linalg.inv(normal + 1e-6 * np.eye(normal.shape[1]))
    u = np.take_along_axis(inverse, np.einsum("pii->pi", inverse).real.argmax(1)[:, None, None], 2)
    for _ in range(4):
        u = inverse @ np.exp(1j * np.angle(u))
    for _ in range(10):
        new = inverse @ (1 / u.conj())
        u = new * np.sqrt(np.abs(u / new))
    return u[..., 0]
