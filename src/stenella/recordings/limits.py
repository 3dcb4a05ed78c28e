"""Input past these limits is refused at once. Each lies well above what recorders write."""

CHANNELS = 256
RATE_HZ = (100, 2_000_000)
CHUNKS = 1000  # in one WAV file
METADATA_BYTES = 8 << 20  # in one chunk or log file; a HARP table of the greatest length, 65,535 segments, fits
SEGMENTS = 1_000_000  # in one triggered file
YEARS = (1970, 2099)
