"""Where live samples come from: a pipe or a sound card."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from stenella.errors import StenellaError, install_hint
from stenella.recordings.wav import read_wav

# Sample formats as ffmpeg names them.
FORMATS = {"u8": "u1", "s16le": "i2", "s24le": "i3", "s32le": "i4", "f32le": "f4", "f64le": "f8"}
_READ_BYTES = 1 << 16
_CARD_BLOCK_S = 0.1
_CARD_BUFFER_S = 1.0
_RESAMPLING_APIS = ("MME", "Windows DirectSound")  # they accept any rate, and pass on only the band of Windows' mixer


class Stream(NamedTuple):
    rate_hz: int
    channels: int
    encoding: str
    blocks: Iterator[tuple[bytes, bool]]  # interleaved samples, and whether some were dropped before them


def piped(pipe: BinaryIO, rate_hz: int | None, channels: int, sample_format: str) -> Stream:
    """Raw samples, or a WAV stream, whose header then overrides the other arguments."""
    if sample_format.lower().replace("_", "") not in FORMATS:
        raise StenellaError(f"--format cannot be {sample_format}: choose from {', '.join(FORMATS)}.")
    encoding = FORMATS[sample_format.lower().replace("_", "")]
    read: Callable[[int], bytes] = getattr(pipe, "read1", pipe.read)  # whatever has come, without waiting for more
    chunks, head = iter(partial(read, _READ_BYTES), b""), b""
    for chunk in chunks:
        head += chunk
        is_wav = head[:4] in (b"RIFF", b"RF64")
        if len(head) >= 4 and (not is_wav or b"data" in head[:-4] or len(head) > _READ_BYTES):
            break
    if not head:
        raise StenellaError("No samples came on standard input. Pipe some in, or name a sound card with --device.")
    if head.startswith((b"fLaC", b"OggS", b"ID3", b"FORM")):
        raise StenellaError("The stream is not raw samples or WAV. Decode it first: ffmpeg -i SOURCE -f wav - | ...")
    if wav := read_wav(io.BytesIO(head), len(head)):
        if not wav.pcm:
            raise StenellaError("The WAV stream is compressed. Send plain samples, such as 16-bit PCM.")
        rate_hz, channels, encoding, head = wav.rate_hz, wav.channels, wav.pcm.encoding, head[wav.pcm.offset :]
    if rate_hz is None:
        raise StenellaError("Raw samples do not say their rate. Give --rate, and check --channels and --format.")
    return Stream(rate_hz, channels, encoding, ((chunk, False) for chunk in chain([head], chunks)))


def sound_card(device: str | int | None, rate_hz: int | None, channels: int) -> Stream:
    """Open an input by its number or part of its name; by default the system's, at its usual rate."""
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise StenellaError(
            f"A sound card needs sounddevice and PortAudio ({error}): {install_hint('live')}, "
            "and on Linux install libportaudio2."
        ) from None
    inputs = [
        each | {"api": sounddevice.query_hostapis(each["hostapi"])["name"]}
        for each in sounddevice.query_devices()
        if each["max_input_channels"]
    ]
    errors = []
    for number in _device_numbers(device, inputs):
        try:
            card = sounddevice.RawInputStream(
                rate_hz, device=number, channels=channels, dtype="int24", latency=_CARD_BUFFER_S
            )
            break
        except (sounddevice.PortAudioError, ValueError) as error:
            errors.append(error)
    else:
        raise StenellaError(f"The sound card did not open: {errors[0]}. Inputs here: {_listed(inputs)}.")

    def blocks() -> Iterator[tuple[bytes, bool]]:
        try:
            with card:
                while True:
                    samples, overflowed = card.read(round(_CARD_BLOCK_S * card.samplerate))
                    yield bytes(samples), overflowed
        except sounddevice.PortAudioError as error:
            raise OSError(f"the sound card stopped: {error}") from error

    return Stream(round(card.samplerate), channels, "i3", blocks())


def _device_numbers(device: str | int | None, inputs: list[dict[str, Any]]) -> list[int | None]:
    """The devices to try. Windows lists each card once for each host API, and those that do not resample serve."""
    if device in (None, "default"):
        return [None]
    if (name := str(device).casefold()).isdigit():
        return [int(name)]
    matches = [
        each for each in inputs if all(word in f"{each['name']} {each['api']}".casefold() for word in name.split())
    ]
    matches = [each for each in matches if each["api"] not in _RESAMPLING_APIS] or matches
    matches = [each for each in matches if each["name"].casefold() == name] or matches
    apis = [each["api"] for each in matches]
    if not (single := [each["index"] for each in matches if apis.count(each["api"]) == 1]) or apis.count(apis[0]) > 1:
        fits = f"fits several inputs, so give its number: {_listed(matches)}"
        raise StenellaError(
            f"--device {device} {fits if matches else f'fits no input. Inputs here: {_listed(inputs)}'}."
        )
    return single


def _listed(inputs: list[dict[str, Any]]) -> str:
    named = (
        f"{each['index']} ({each['name']}, {each['api']}, {each['max_input_channels']} channels)" for each in inputs
    )
    return "; ".join(named) or "none"
