"""`plan`: where an array will place calls well, before it is deployed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.pages.plan import plan_page
from stenella.positions.calibration import Calibration, Outcome
from stenella.positions.multilateration import likeliest
from stenella.positions.planning import CALLS, Survey, without_clocks
from stenella.results.folder import check_file_free, replacing, write_csv
from stenella.results.position_tables import depth_status, position_columns
from stenella.settings.run import File, among
from stenella.settings.site import SiteSettings
from stenella.site.array import read_array
from stenella.site.geometry import Site
from stenella.site.reading import read_site

_CELLS = 41  # along each side of the map
_MOST_HYDROPHONES = 128


@dataclass(frozen=True)
class Plan:
    grid: pd.DataFrame  # a row for each cell of the map, as in plan.csv
    self_calibrates: bool  # whether the calls alone could find the clocks of separate recorders
    notes: list[str]


def plan(
    array: File,
    output: File | None = None,
    *,
    animal_depth: float | None = None,
    detection_range: float = 2000,
    timing_ms: float = 0.5,
    overwrite: bool = False,
    sound_speed: float | None = None,
    sound_speed_sigma: float | None = None,
    profile: File | None = None,
    water_depth: float | None = None,
    z_range: tuple[float, float] | None = None,
) -> Plan:
    """Map the errors to expect of a moored array, and write plan.csv and plan.html in any `output` folder.

    The arguments from `sound_speed` on describe the water, as they do for `stenella.run`.

    Args:
        animal_depth: The depth of the calls, in metres; by default the middle of the prior.
        detection_range: How far a call is heard, in metres.
        timing_ms: The sigma of a delay.
    """
    settings = among(SiteSettings, locals())
    site, survey = _site_and_survey(settings, animal_depth, detection_range, timing_ms)
    paths = [Path(output, name) for name in ("plan.csv", "plan.html")] if output is not None else []
    for path in paths:
        check_file_free(path, filter(None, [settings.array, settings.profile]), overwrite=overwrite)

    layout_m = site.layout_m()
    half_m = 1.25 * max(np.ptp(layout_m[:, :2], axis=0).max(), 10)
    x_m, y_m = (np.linspace(-half_m, half_m, _CELLS) + (axis.min() + axis.max()) / 2 for axis in layout_m.T[:2])
    source_m = np.stack(np.broadcast_arrays(x_m, y_m[:, None], survey.z_m), -1).reshape(-1, 3)
    fit, alone = (survey.calibration(without_clocks(site, unknown=unknown)) for unknown in (False, True))
    grid = _grid(survey, fit, source_m)
    calibrates = alone.outcome is Outcome.FITTED
    notes = [
        _coverage(grid, (x_m[1] - x_m[0]) ** 2),
        _self_calibration(alone, _grid(survey, alone, source_m) if calibrates else None),
        "Five hydrophones hear enough calls for a wrong position or clock to be noticed."
        if fit.checked
        else "Too few calls reach five hydrophones for a wrong position or clock to be noticed.",
        f"Calls are taken to be made at z = {survey.z_m:.0f} m, heard to {survey.range_m:g} m and timed to "
        f"{timing_ms:g} ms. The errors are those left once {CALLS} of them have refined the set-up.",
        *site.assumptions,
    ]
    if paths:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        write_csv(paths[0], grid)
        with replacing(paths[1]) as file:
            file.write(plan_page(grid, dict(zip(site.names, layout_m, strict=True)), notes).encode())
    return Plan(grid, calibrates, notes)


def _site_and_survey(
    settings: SiteSettings, depth_m: float | None, range_m: float, timing_ms: float
) -> tuple[Site, Survey]:
    assert settings.array
    table = read_array(settings.array).table
    if "astern_m" in table or not 3 <= len(table.cells) <= _MOST_HYDROPHONES or (site := read_site(settings)).moving:
        raise StenellaError(
            f"{settings.array} cannot be planned. Give from 3 to {_MOST_HYDROPHONES} moored hydrophones, one to a row."
        )
    low_m, high_m = site.z_range_m
    z_m = high_m - float(site.depth_quantiles_m(np.array(0.5))) if depth_m is None else -depth_m
    if not low_m <= z_m <= high_m:
        raise StenellaError(f"--animal-depth is {depth_m:g}. Give a depth from {0 - high_m:g} to {-low_m:g} m.")
    for option, value, most in (("--detection-range", range_m, 1e6), ("--timing-ms", timing_ms, 1000)):
        if not 0 < value <= most:
            raise StenellaError(f"{option} is {value:g}. Give a value above 0 and up to {most:,.0f}.")
    return site, Survey(z_m, range_m, timing_ms / 1000 / np.sqrt(2))


def _grid(survey: Survey, fit: Calibration, source_m: np.ndarray) -> pd.DataFrame:
    placed, heard = survey.placed(fit, source_m)
    positions, best = placed.positions, likeliest(placed.positions)
    call, covariance = positions.call[best], positions.covariance[best]
    found = {
        "sigma_m": np.sqrt(np.linalg.eigvalsh(covariance[:, :2, :2])[:, 1]),
        "sigma_z_m": np.sqrt(covariance[:, 2, 2]),
        "depth_status": depth_status(fit.site, np.sqrt(covariance[:, 2, 2])).to_numpy(),
        "weight": positions.weight[best],
    }
    return pd.DataFrame({**position_columns(fit.site, source_m), "hydrophones": heard}).join(pd.DataFrame(found, call))


def _coverage(grid: pd.DataFrame, cell_m2: float) -> str:
    placed = grid.dropna(subset="sigma_m")
    if placed.empty:
        return "No call on the map gets a position."
    return (
        f"Calls get a position over {len(placed) * cell_m2 / 1e6:.3g} km² of the map, with a sigma of "
        f"{placed['sigma_m'].min():.2g} m at best and {placed['sigma_m'].median():.2g} m at the median. Depth is "
        f"resolved over {(placed['depth_status'] == 'resolved').mean():.0%} of that, and "
        f"{(placed['weight'] < 0.9).mean():.0%} has a mirror solution."
    )


def _self_calibration(fit: Calibration, grid: pd.DataFrame | None) -> str:
    if grid is None:
        return "On unsynchronized recorders, this array could not find its clocks from the calls alone."
    sigma_ms = 1e3 * max(fit.clock_line(one)[1] for one in range(len(fit.site)))
    return (
        f"On unsynchronized recorders, this array could find its clocks from the calls alone, to {sigma_ms:.2g} ms. "
        f"The median sigma of a position would then be {grid['sigma_m'].median():.2g} m."
    )
