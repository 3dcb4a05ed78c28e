"""What one hydrophone of a scene records."""

import numpy as np

from stenella.simulation.echoes import convolve, diffuse_tail
from stenella.simulation.noise import background_density, endless, gain_over
from stenella.simulation.scene import Scene
from stenella.simulation.voice import fade, make_voice, mix_in, random_voice, wander

_INAUDIBLE_DB = -20  # in one bin; even a matched filter finds nothing here
_DECAY_FRAMES = 4  # of the reverberation


class Recorder:
    """Samples by the hydrophone's own clock, the same however they are asked for. `noise` is a clip to carry on."""

    def __init__(self, scene: Scene, hydrophone: int, rate_hz: float, noise: np.ndarray) -> None:
        self.scene, self.hydrophone, self.rate_hz, self.noise = scene, hydrophone, rate_hz, noise
        self._density = background_density(noise, 2 * round(scene.frame_s * rate_hz / 2))
        ends_s = [scene.arrival_s(each.source, hydrophone, each.contour.time_s[[0, -1]]) for each in scene.emissions]
        ringing_s = 2 * scene.water.depth_m / scene.water.sound_speed_m_s + 5 * _DECAY_FRAMES * scene.frame_s
        self._reach = rate_hz * scene.hydrophones[hydrophone].clock(np.add(np.reshape(ends_s, (-1, 2)), [0, ringing_s]))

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
        """Return one call's first sample, and its direct, surface and bottom paths, each with its own Doppler."""
        scene, water, emission = self.scene, self.scene.water, self.scene.emissions[number]
        speak = make_voice if emission.contour.kind == "machine" else random_voice
        voice = speak(emission.contour, np.random.default_rng([scene.seed, number]))
        rng = np.random.default_rng([scene.seed, number, 1 + self.hydrophone])
        voice = wander(fade(voice, rng, water.fading_db), rng, water.wander_rad)

        emitted_s = np.linspace(emission.contour.start_s, emission.contour.end_s, 33)
        begins, ends = np.ceil(self._reach[number]).astype(int)
        sound, direct_s = np.zeros(ends - begins, np.float32), 0.0
        for mirror_z, gain in (
            (None, 1.0),
            (0.0, -rng.uniform(*water.surface_gain)),
            (-water.depth_m, rng.uniform(*water.bottom_gain)),
        ):
            arrival_s = scene.arrival_s(emission.source, self.hydrophone, emitted_s, mirror_z)
            travel_s = max(arrival_s[0] - emitted_s[0], 1e-6)
            direct_s = direct_s or travel_s
            arrival = self.rate_hz * scene.hydrophones[self.hydrophone].clock(arrival_s)
            at = np.arange(np.ceil(arrival[0]), arrival[-1] + 1)
            wave = voice.at(np.interp(at, arrival, emitted_s), self.rate_hz)
            mix_in(sound, int(at[0]) - begins, wave, gain * direct_s / travel_s)
        level_db = rng.uniform(*water.reverberation_db)
        tail = diffuse_tail(rng, self.rate_hz, level_db=level_db, decay_s=_DECAY_FRAMES * scene.frame_s)
        return begins, convolve(sound, tail)[: len(sound)]
