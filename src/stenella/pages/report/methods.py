"""A methods paragraph for a paper, which says only what was done to these results, and its references."""

from collections.abc import Iterator, Sequence

from stenella.ecology.daylight import LocalClock
from stenella.ecology.levels import MICROPASCAL
from stenella.ecology.summary_settings import SummarySettings
from stenella.ecology.survey import Survey
from stenella.pages.report.shapes import Json
from stenella.pages.report.words import band
from stenella.phrases import counted, length, listed
from stenella.results.loading import StoredResults

# Each is listed if the paragraph holds its key.
_REFERENCES = {
    "Ahmed 2012": "Ahmed I (2012) Dolphin whistle frequency estimation using Gaussian mixture probability hypothesis "
    "density filter. International Journal of Computer Vision and Signal Processing.",
    "Bishop 1994": "Bishop CM (1994) Mixture density networks. Technical report NCRG/94/004, Aston University.",
    "Gruden and White 2016": "Gruden P, White PR (2016) Automated tracking of dolphin whistles using Gaussian mixture "
    "probability hypothesis density filters. Journal of the Acoustical Society of America 140:1981–1991.",
    "Knapp and Carter 1976": "Knapp CH, Carter GC (1976) The generalized correlation method for estimation of time "
    "delay. IEEE Transactions on Acoustics, Speech, and Signal Processing 24:320–327.",
    "Nardone et al. 1984": "Nardone SC, Lindgren AG, Gong KF (1984) Fundamental properties and performance of "
    "conventional bearings-only target motion analysis. IEEE Transactions on Automatic Control 29:775–787.",
    "Rauch et al. 1965": "Rauch HE, Tung F, Striebel CT (1965) Maximum likelihood estimates of linear dynamic systems. "
    "AIAA Journal 3:1445–1450.",
    "Triggs et al. 2000": "Triggs B, McLauchlan PF, Hartley RI, Fitzgibbon AW (2000) Bundle adjustment: a modern "
    "synthesis. In: Vision Algorithms: Theory and Practice. Lecture Notes in Computer Science 1883:298–372.",
    "Vo and Ma 2006": "Vo B-N, Ma W-K (2006) The Gaussian mixture probability hypothesis density filter. IEEE "
    "Transactions on Signal Processing 54:4091–4104.",
}
_GM_PHD = "Gaussian-mixture probability hypothesis density (GM-PHD) filter"


def methods(
    folders: Sequence[StoredResults],
    survey: Survey,
    totals: Json,
    *,
    summary: SummarySettings | None,
    clock: LocalClock,
    recall_fitted: bool,
) -> Json:
    """The settings are those of the first folder. `summary` is None unless the results have been summarized."""
    results = folders[0]
    run, product = results.run, f"stenella {results.run['stenella']}"
    sentences = ["The recordings were simulated."] * bool(run.get("simulated"))
    if run.get("command") == "convert":
        sentences.append(f"{totals['calls']:,} calls were imported from another tool and measured with {product}.")
    elif totals["effort_s"]:
        sentences += [*_audio(folders, totals, product), *_tracing(results), _calls(results, totals)]
        sentences += _levels(survey, recall_fitted)
        sentences += _delays(run["settings"].get("method")) if len(results.hydrophones) else []
    elif len(results.hydrophones):
        sentences.append(f"Time differences of arrival (TDOAs) measured elsewhere were analysed with {product}.")
    sentences += _positions(results, totals) if totals.get("calls_placed") or len(results.groups) else []
    sentences += _presence(summary, clock) if summary else []
    paragraph = " ".join(sentences) or f"{product} analysed nothing."
    return {"paragraph": paragraph, "references": [text for key, text in _REFERENCES.items() if key in paragraph]}


def _audio(folders: Sequence[StoredResults], totals: Json, product: str) -> Iterator[str]:
    rates_hz = sorted({rate_hz for each in folders for rate_hz in each.timeline["rate_hz"].round().unique()})
    rates = listed(f"{rate_hz / 1000:g}" for rate_hz in rates_hz)
    yield (
        f"We analysed {length(totals['effort_s'])} of audio from {counted(totals['hydrophones'], 'hydrophone')}"
        f"{f', sampled at {rates} kHz,' * bool(rates)} with {product}."
    )
    frame_ms = 1000 * folders[0].scale.frame_s
    yield f"Spectrograms covered {band(folders[0])}, in Hann frames of {frame_ms:g} ms with 50% overlap."


def _tracing(results: StoredResults) -> Iterator[str]:
    settings = results.run["settings"]
    if settings.get("contours"):
        yield "The calls were marked with another tool, and imported."
        return
    if settings.get("tracer") == "ahmed":
        yield f"Peaks of the de-clicked, normalised spectrogram were tracked by a {_GM_PHD} (Ahmed 2012)."
    else:
        yield "Each was divided by its background, and a convolutional network marked tonal ridges."
        yield (
            f"A {_GM_PHD} (Vo and Ma 2006; Ahmed 2012; Gruden and White 2016) followed them into contours, which "
            "further networks joined, refined, classified and grouped into calls."
        )
        yield (
            "The networks had weights that we trained ourselves."
            if settings.get("model")
            else "The networks had been trained on simulated calls in recorded sea noise."
        )
    if least := settings.get("min_confidence"):
        yield f"We kept calls with a confidence of {least:g} or more."


def _calls(results: StoredResults, totals: Json) -> str:
    kinds = {"whistle_calls": "whistle", "pulsed_calls": "pulsed call", "other_calls": "other sound"}
    found = listed(counted(totals[name], noun) for name, noun in kinds.items() if totals[name]) or "no calls"
    rejected = f", as were {counted(totals['rejected'], 'call')} rejected on review" * bool(totals["rejected"])
    across = ", on all the hydrophones that heard it" * bool(len(results.hydrophones))
    return (
        f"A call was counted once, with its harmonics{across}. This gave {found}. "
        f"Sonar and other machine sounds were left out{rejected}."
    )


def _levels(survey: Survey, recall_fitted: bool) -> Iterator[str]:
    if survey.noise.empty:
        return
    calibrated = survey.noise["db_re"] == MICROPASCAL
    reference = "1 µPa, for a flat frequency response" if calibrated.all() else "full scale"
    reference = "1 µPa where a hydrophone was calibrated" if calibrated.any() and not calibrated.all() else reference
    yield (
        f"Levels are in dB re {reference}. Received levels are rms over each call, and noise levels come from the "
        "median spectrum of each minute."
    )
    if recall_fitted:
        yield (
            f"To measure recall, {len(survey.probes):,} simulated whistles of known level were added to a sample of "
            "the audio, which was traced again; the probability of detection was fitted to level and noise by "
            "logistic regression, with random effects for hydrophone, day and hour."
        )


def _delays(method: str | None) -> Iterator[str]:
    if method not in (None, "default"):
        yield f"Time differences of arrival (TDOAs) were measured by the estimator named {method}."
        return
    yield (
        "Time differences of arrival (TDOAs) were estimated by demodulating each call along its contour and searching "
        "the cross-ambiguity function over lag and Doppler, and for broadband sounds by generalised cross-correlation "
        "(Knapp and Carter 1976)."
    )
    yield (
        "A mixture density network (Bishop 1994), trained on simulated scenes, gave each TDOA its standard error and "
        "probability, and lags were chosen jointly across hydrophones for their fit to one source."
    )


def _positions(results: StoredResults, totals: Json) -> Iterator[str]:
    run, settings = results.run, results.run["settings"]
    speed_m_s, sigma_m_s = run.get("sound_speed_m_s"), run.get("sound_speed_sigma_m_s")
    if settings.get("profile"):
        yield "Travel times followed rays refracted by a sound speed profile."
    elif speed_m_s:
        yield f"Rays were straight, at {speed_m_s:.1f}{f' ± {sigma_m_s:.2g}' if sigma_m_s else ''} m/s."
    if len(results.groups):
        yield (
            "The towed array's TDOAs gave bearings, which a GM-PHD filter (Vo and Ma 2006) linked into tracks. Each "
            "group's perpendicular distance came from target motion analysis (Nardone et al. 1984): its bearings "
            "were fitted as the ship "
            f"passed, allowing for an unknown depth and for swimming at about {settings.get('animal_speed', 1):g} m/s."
        )
        yield f"This gave {counted(results.groups['track'].nunique(), 'group')}."
        return
    yield "Each call was located from its TDOAs by multilateration, within bounds on its depth."
    if "moved_m" in results.hydrophones:  # results in format 1 had no such fit
        if results.run.get("command") != "locate":
            yield "Where echoes blurred a whistle or could give its depth, they were fitted by the method of images."
        yield (
            "The hydrophones' positions, the sound speed and any separate clocks were fitted together with the calls "
            "by bundle adjustment (Triggs et al. 2000), with Student's t residuals and the declared values as priors."
        )
    yield (
        "Each position's covariance includes the uncertainty of the array. Positions were linked into tracks by a "
        "GM-PHD filter (Vo and Ma 2006), and smoothed (Rauch et al. 1965)."
    )
    yield (
        f"Of {counted(totals['calls'], 'call')}, {totals['calls_placed']:,} could be located, "
        f"in {counted(totals['tracks'], 'track')}."
    )
    if "source_level_db" in results.read("positions", ("source_level_db",)):
        yield "Source levels assume spherical spreading, 20 log10(range), and no absorption."


def _presence(summary: SummarySettings, clock: LocalClock) -> Iterator[str]:
    time = f"local time ({clock.zone})" if clock.has_zone else "the recorder's time"
    yield (
        f"Calls and detection-positive minutes were counted for each {summary.bin} of {time}. An encounter ended after "
        f"{summary.gap_minutes:g} minutes without a call, not counting one pause of any duty cycle."
    )
    if clock.has_light and clock.site:
        yield (
            f"Day ran from sunrise to sunset at latitude {clock.site[0]:.3f}°, longitude {clock.site[1]:.3f}°, and "
            "night was when the sun was over 12° below the horizon."
        )
