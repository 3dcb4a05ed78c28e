"""From the paths that a user gives to recordings, with or without an array."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stenella.errors import StenellaError
from stenella.phrases import counted
from stenella.recordings.dating import date_files
from stenella.recordings.files import AudioFile, printable, read_header
from stenella.recordings.names import compiled_pattern
from stenella.recordings.recorders import sort_files
from stenella.recordings.search import Paths, find_audio
from stenella.recordings.separate import check_together, matching_audio, one_recorder, shared_audio
from stenella.recordings.timeline import Recording, Source, Stretch, lay_out
from stenella.settings.run import RunSettings
from stenella.times import zone_named

if TYPE_CHECKING:
    from stenella.site.array import Wiring
    from stenella.site.geometry import Site

Progress = Callable[[str, float, float], None]  # what is being done, how much is done, and how much there is
RateCheck = Callable[[float], str]  # why audio at a rate cannot be analysed, or nothing


class Earlier(NamedTuple):
    """What an earlier run into the same folder fixed."""

    names: Mapping[str, str] = {}  # of recordings, by the identity of their files
    origins: Mapping[str, datetime | None] = {}


@dataclass(slots=True)
class Inputs:
    recordings: list[Recording] = field(default_factory=list)
    files: dict[str, list[AudioFile]] = field(default_factory=dict)  # by recording
    spare: list[AudioFile] = field(default_factory=list)  # unusable, empty or repeated
    sites: dict[str, "Site"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def listed(self) -> list[tuple[str, AudioFile]]:
        return [(name, file) for name, files in [*self.files.items(), ("", self.spare)] for file in files]


def no_progress(stage: str, done: float, total: float) -> None:
    pass


class Catalogue:
    """Reads headers only, and the few samples that tell copies apart."""

    def __init__(
        self,
        settings: RunSettings,
        earlier: Earlier | None = None,
        rate_check: RateCheck = lambda _: "",
        progress: Progress = no_progress,
    ) -> None:
        self._settings, self._earlier, self._rate_check, self._progress = (
            settings,
            earlier or Earlier(),
            rate_check,
            progress,
        )
        self._zone = zone_named(settings.timezone) if settings.timezone else None
        self._sites: dict[datetime | None, Site] = {}
        self.wiring: Sequence[Wiring] = ()
        if settings.array:
            from stenella.site.array import read_array

            array = read_array(settings.array)
            self.wiring, self._channels_are_named = array.wiring(), "channel" in array.table
        if settings.name_pattern:
            compiled_pattern(settings.name_pattern)

    def of(self, audio: Paths | None) -> Inputs:
        wiring = self.wiring
        if any(wire.files for wire in wiring):
            return self._separate_recorders(wiring, audio)
        if not audio:
            raise StenellaError("Name the audio files or folders, or give an --array file with a `files` column.")
        paths = find_audio(audio)
        self._check_pattern_fits(paths)
        files = self._probed(paths)
        recorders, spare = sort_files([self.fitted(file) for file in files] if wiring else files)
        inputs = Inputs(spare=sorted(spare, key=lambda file: file.path))
        for name, files in sorted(self._named(recorders).items()):
            origin = self._origin(name, files[:1])
            inputs.recordings.append(self.recording(name, origin, lay_out(files, origin), files[0].channels))
            inputs.files[name] = files
            inputs.sites |= {name: self.site(origin)} if wiring else {}
        return inputs

    def recording(self, name: str, origin: datetime | None, stretches: list[Stretch], channels: int) -> Recording:
        """The recording of one recorder, which holds all the hydrophones."""
        if self._settings.array:
            return self._on_array(name, origin, {None: stretches})
        numbers = tuple(str(channel + 1) for channel in range(channels))
        return Recording(name, origin, numbers, (Source(stretches, {at: at for at in range(channels)}),))

    def site(self, origin: datetime | None) -> "Site":
        from stenella.site.reading import read_site

        if origin not in self._sites:
            self._sites[origin] = read_site(self._settings, origin, self._zone)
        return self._sites[origin]

    def fitted(self, file: AudioFile) -> AudioFile:
        """Mark a file whose channels are not those of the array."""
        array, wiring = self._settings.array, self.wiring
        needed = max(wire.channel for wire in wiring)
        if not file.channels or file.channels == needed or (file.channels > needed and self._channels_are_named):
            return file
        has = f"it has {counted(file.channels, 'channel')}"
        if self._channels_are_named:
            return file.unusable(f"{has}, but {array} names channel {needed}")
        return file.unusable(
            f"{has}, but {array} has {needed} hydrophones: give one row for each channel, "
            "or add a `channel` column, or a `files` column for separate recorders"
        )

    def _probed(self, paths: Sequence[Path]) -> list[AudioFile]:
        files = []
        for path in paths:
            file = read_header(path)
            problem = self._rate_check(file.rate_hz) if file.segments else ""
            files.append(file.unusable(problem) if problem else file)
            self._progress("Reading headers", len(files), len(paths))
        return date_files(files, self._zone, self._settings.name_pattern)

    def _check_pattern_fits(self, paths: Sequence[Path]) -> None:
        pattern = self._settings.name_pattern
        if pattern and not any(compiled_pattern(pattern).search(path.name) for path in paths):
            raise StenellaError(
                f'--name-pattern "{pattern}" fits none of the names, such as {printable(paths[0].name)}. It must hold '
                "every character between its first field and its last. In a Windows batch file, write each % as %%."
            )

    def _origin(self, name: str, firsts: Iterable[AudioFile]) -> datetime | None:
        origin, fixed = (
            min((file.stamp.time for file in firsts if file.stamp), default=None),
            self._earlier.origins.get(name),
        )
        return fixed if fixed and origin and (fixed.tzinfo is None) == (origin.tzinfo is None) else origin

    def _named(self, recorders: list[list[AudioFile]]) -> dict[str, list[AudioFile]]:
        """Name each by its files, adding the folder or a number where names clash. Names once given are kept."""
        named: dict[str, list[AudioFile]] = {}
        new = []
        for files in recorders:
            known = (self._earlier.names.get(file.identity) for file in files)
            if name := next((name for name in known if name and name not in named), None):
                named[name] = files
            else:
                new.append(files)
        plain = Counter([*map(_plain_name, new), *named])
        taken: Counter[str] = Counter()
        for files in new:
            stem, folder = _plain_name(files), printable(files[0].path.parent.name)
            name = stem = f"{folder}/{stem}" if plain[stem] > 1 and folder else stem
            while name in named:
                taken[stem] += 1
                name = f"{stem} ({taken[stem] + 1})"
            named[name] = files
        return named

    def _separate_recorders(self, wiring: Sequence["Wiring"], audio: Paths | None) -> Inputs:
        only = {path.resolve() for path in find_audio(audio)} if audio else None
        inputs, recorders = Inputs(), {}
        wires = {wire.files: [each for each in wiring if each.files == wire.files] for wire in wiring}
        paths = {pattern: matching_audio(own[0], only) for pattern, own in wires.items()}
        self._check_pattern_fits([path for own in paths.values() for path in own])
        for pattern, own in wires.items():
            recorders[pattern] = one_recorder(self._probed(paths[pattern]), own, inputs.spare)
        inputs.notes += shared_audio({own[0].name: recorders[pattern] for pattern, own in wires.items()})
        check_together({wire: recorders[wire.files] for wire in wiring})
        if any(recorders.values()):
            origin = self._origin("array", (files[0] for files in recorders.values() if files))
            stretches = {pattern: lay_out(files, origin) for pattern, files in recorders.items() if files}
            inputs.recordings.append(self._on_array("array", origin, stretches))
            inputs.files["array"] = list({file.path: file for files in recorders.values() for file in files}.values())
            inputs.sites["array"] = self.site(origin)
            restarts = (stretch.pieces[0].file.stamp for each in stretches.values() for stretch in each[1:])
            if len(stretches) > 1 and any(stamp and not stamp.fine for stamp in restarts):
                inputs.notes.append(
                    "After each gap, a recorder is taken to start exactly on the second that it states."
                )
        return inputs

    def _on_array(self, name: str, origin: datetime | None, stretches: Mapping[str | None, list[Stretch]]) -> Recording:
        site = self.site(origin)
        sources: dict[object, Source] = {}
        for index, hydrophone in enumerate(site.hydrophones):
            if hydrophone.files in stretches:
                clock = hydrophone.clock
                error_s = clock.error_s if clock.drift or clock.offset_s.any() else None
                shared = (hydrophone.files, clock.time_s.tobytes(), clock.offset_s.tobytes(), clock.drift)
                source = sources.setdefault(shared, Source(stretches[hydrophone.files], {}, error_s))
                source.channels[index] = hydrophone.channel - 1
        return Recording(name, origin, site.names, tuple(sources.values()))


def _plain_name(files: list[AudioFile]) -> str:
    first = files[0]
    if not first.stamp or (len(files) == 1 and first.label is None):
        return printable(first.path.stem)
    return printable("_".join(dict.fromkeys(filter(None, (first.family, first.stamp.recorder))))) or "recording"
