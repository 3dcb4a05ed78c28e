import struct

import numpy as np
import pytest
import soundfile


def chunk(name, body, *, size=None, pad=True):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2 * pad)


def riff(samples, rate_hz=8000, *, before=b"", after=b"", size=None):
    """A 16-bit WAV of (frame, channel) or mono samples, built by hand."""
    channels = samples.shape[1] if samples.ndim > 1 else 1
    form = struct.pack("<HHIIHH", 1, channels, rate_hz, rate_hz * 2 * channels, 2 * channels, 16)
    data = chunk(b"data", samples.astype("<i2").tobytes(), size=size)
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", form) + before + data + after, pad=False)


def harp(segments, rate_hz, *, channels=1, version=1):
    """An .x.wav of (start as seconds into 2008-08-01 20:33, samples), whose `fmt` chunk has the wrong rate."""
    extra = bytes(4 * channels * (version == 2))
    head = bytes([version]) + b"V2.02S    DL41SITECINMS03J\x01" + b"12345678" + struct.pack("<H", len(segments))
    head = head.ljust(56, b"\0") + extra
    offset, rows = 12 + 24 + 8 + len(head) + len(segments) * (32 + len(extra)) + 8, b""
    for start_s, samples in segments:
        when = (8, 8, 1, 20, 33, int(start_s), round(start_s % 1 * 1000))
        rows += struct.pack("<6BHIIIIB7x", *when, offset, 2 * samples.size, 0, rate_hz, 1) + extra
        offset += 2 * samples.size
    return riff(np.concatenate([samples for _, samples in segments]), 12_345, before=chunk(b"harp", head + rows))


@pytest.fixture(scope="session")
def build():
    """Builders of files' bytes."""
    return type("Build", (), {name: staticmethod(globals()[name]) for name in ("chunk", "riff", "harp")})


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.integers(-9000, 9000, shape, dtype=np.int16)


@pytest.fixture
def save(tmp_path):
    """Write bytes, or samples at 1 kHz, under a name."""

    def save(name, content, rate_hz=1000, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            soundfile.write(path, content, rate_hz, **options)
        return path

    return save
