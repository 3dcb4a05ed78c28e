"""What one hydrophone of a scene records."""

import numpy as np

from stenella.simulation.echoes import convolve, diffuse_tail, waveguide_echoes, with_echoes
from stenella.simulation.noise import background_density, endless, gain_over
from stenella.simulation.scene import Scene
from stenella.simulation.voice import fade, make_voice, mix_in, random_voice, wander
from stenella.site.images import Boundaries

_INAUDIBLE_DB = -20  # in one bin; even a matched filter finds nothing here
_SHALLOW_M = 50  # in deeper water, paths with several bounces are left to the reverberation
_DECAY_FRAMES = 4  # of the reverberation


class Recorder:
    """Samples by the hydrophone's own clock, the same however they are asked for. `noise` is a clip to carry on."""

    def __init__(self, scene: Scene, hydrophone: int, rate_hz: float, noise: np.ndarray) -> None:
        self.scene, self.hydrophone, self.rate_hz, self.noise = scene, hydrophone, rate_hz, noise
        self._density = background_density(noise, 2 * round(scene.frame_s * rate_hz / 2))
        ends_s = [scene.arrival_s(each.source, hydrophone, each.contour.time_s[[0, -1]]) for each in scene.emissions]
        ringing_s = scene.site.latest_echo_s + 5 * _DECAY_FRAMES * scene.frame_s
        self._reach = rate_hz * scene.recorder_s(hydrophone, np.add(np.reshape(ends_s, (-1, 2)), [0, ringing_s]))

    def read(self, first: int, count: int) -> np.ndarray:
        samples = endless(self.noise, self.scene.seed * 4096 + self.hydrophone, first, count)
        for number in np.flatnonzero((self._reach[:, 0] < first + count) & (self._reach[:, 1] > first)).tolist():
            emission = self.scene.emissions[number]
            if (heard_db := self.scene.heard_db(emission, self.hydrophone)) > _INAUDIBLE_DB:
                begins, sound = self._sound(number)
                gain = gain_over(self._density, self.rate_hz, emission.contour.freq_hz, heard_db)
                mix_in(samples, begins - first, sound, gain)
        return samples

    def _sound(self, number: int) -> tuple[int, np.ndarray]:
        """Return one call's first sample, and its paths. The direct, surface and bottom ones have their own Doppler."""
        scene, sea, emission = self.scene, self.scene.propagation, self.scene.emissions[number]
        speak = make_voice if emission.contour.kind == "machine" else random_voice
        voice = speak(emission.contour, np.random.default_rng([scene.seed, number]))
        rng = np.random.default_rng([scene.seed, number, 1 + self.hydrophone])
        voice = wander(fade(voice, rng, sea.fading_db), rng, sea.wander_rad)

        emitted_s = np.linspace(emission.contour.start_s, emission.contour.end_s, 33)
        begins, ends = np.ceil(self._reach[number]).astype(int)
        sound = np.zeros(ends - begins, np.float32)
        reflected = rng.uniform(*sea.surface_gain), rng.uniform(*sea.bottom_gain)
        boundaries, depth_m = (
            Boundaries(*reflected, sea.critical_deg, sea.wave_height_m),
            scene.site.water_depth_m or 0.0,
        )
        ends = scene.sources[emission.source], scene.site.hydrophones[self.hydrophone].route
        source_m, hydrophone_m = (route.at(emission.middle_s) for route in ends)
        waves = np.random.default_rng([scene.seed, number, 1 + self.hydrophone, 0])
        lags_s, gains = waveguide_echoes(
            waves, source_m, hydrophone_m, depth_m, boundaries, scene.site.medium.speed_m_s
        )
        later = (np.arange(len(gains)) > 2) & (lags_s < _DECAY_FRAMES * scene.frame_s) & (depth_m < _SHALLOW_M)
        for mirror_z, gain in zip((None, 0.0, -depth_m), gains.tolist(), strict=False):
            arrival_s = scene.arrival_s(emission.source, self.hydrophone, emitted_s, mirror_z)
            arrival = self.rate_hz * scene.recorder_s(self.hydrophone, arrival_s)
            at = np.arange(np.ceil(arrival[0]), arrival[-1] + 1)
            wave = voice.at(np.interp(at, arrival, emitted_s), self.rate_hz)
            if mirror_z is None and later.any():
                wave = convolve(wave, with_echoes(np.ones(1), self.rate_hz, lags_s[later], gains[later]))
            mix_in(sound, int(at[0]) - begins, wave, gain)
        level_db = rng.uniform(*sea.reverberation_db)
        tail = diffuse_tail(rng, self.rate_hz, level_db=level_db, decay_s=_DECAY_FRAMES * scene.frame_s)
        return begins, convolve(sound, tail)[: len(sound)]
