"""Complex exponentials and powers in single precision, many times faster than NumPy's general functions."""

import numpy as np

from stenella.compiled import kernel


def phasors(cycles: np.ndarray) -> np.ndarray:
    """exp(2πi cycles)."""
    cycles = np.asarray(cycles, float)
    out = np.empty(cycles.shape, np.complex64)
    _phasors(cycles.ravel(), out.ravel())
    return out


def power_of(values: np.ndarray) -> np.ndarray:
    """The squared magnitudes of complex values."""
    values = np.asarray(values, np.complex64)
    out = np.empty(values.shape, np.float32)
    _powers(values.ravel(), out.ravel())
    return out


@kernel
def phasor(cycles: float) -> complex:
    """exp(2πi cycles) within 2e-7, from the Taylor series at half the angle. Unlike a library's, it vectorises."""
    x = np.pi * (cycles - np.floor(cycles + 0.5))
    y = x * x
    sine = x * (1 - y / 6 * (1 - y / 20 * (1 - y / 42 * (1 - y / 72 * (1 - y / 110)))))
    cosine = 1 - y / 2 * (1 - y / 12 * (1 - y / 30 * (1 - y / 56 * (1 - y / 90 * (1 - y / 132)))))
    return complex(1 - 2 * sine * sine, 2 * sine * cosine)


@kernel
def power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def _phasors(cycles: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = phasor(cycles[at])


@kernel
def _powers(values: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = power(values[at])
