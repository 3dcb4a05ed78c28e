"""Sounds with known truth, as plain functions over arrays. Every draw comes from the generator that is passed in.

contour = random_contour(rng)
samples = sea_noise(rng, 96_000, 48_000)
first, sound = sound_of(random_voice(contour, rng), 48_000, delay_s=0.2)
mix_in(samples, first, convolve(sound, random_echoes(rng, 48_000)), gain_for_snr(samples, 48_000, contour, 12))
"""

from stenella.simulation.draws import log_uniform, smooth_noise
from stenella.simulation.echoes import convolve, diffuse_tail, random_echoes
from stenella.simulation.noise import (
    background_density,
    click_train,
    coloured_noise,
    excerpt,
    gain_for_snr,
    sea_noise,
    ship_noise,
    shrimp,
    typical_level,
    whiten,
)
from stenella.simulation.shapes import (
    SHAPES,
    random_contour,
    repeat_contour,
    resample_contour,
    roughen_contour,
    scale_contour,
    vary_contour,
)
from stenella.simulation.voice import Voice, fade, make_voice, mix_in, random_voice, roughen, sound_of, wander

__all__ = [
    "SHAPES",
    "Voice",
    "background_density",
    "click_train",
    "coloured_noise",
    "convolve",
    "diffuse_tail",
    "excerpt",
    "fade",
    "gain_for_snr",
    "log_uniform",
    "make_voice",
    "mix_in",
    "random_contour",
    "random_echoes",
    "random_voice",
    "repeat_contour",
    "resample_contour",
    "roughen",
    "roughen_contour",
    "scale_contour",
    "sea_noise",
    "ship_noise",
    "shrimp",
    "smooth_noise",
    "sound_of",
    "typical_level",
    "vary_contour",
    "wander",
    "whiten",
]
