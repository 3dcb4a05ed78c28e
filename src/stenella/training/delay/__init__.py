"""Teach the default delay estimator to choose among its candidates, and how far to trust them."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from stenella.delays.chooser import FEATURES, SHIPPED_MODEL, Candidate, table
from stenella.delays.default import Clip, Proposal
from stenella.delays.registry import chooser_of, estimator, is_default
from stenella.delays.sliding import peaks, slide
from stenella.delays.template import Template
from stenella.dsp import prepare
from stenella.errors import StenellaError
from stenella.exchange import read_contours
from stenella.recordings import find_audio
from stenella.records import Contour
from stenella.simulation import smooth_noise
from stenella.training.delay.boxes import BoxScene, random_box_scene
from stenella.training.delay.network import Chooser, inherit, negative_log_likelihood
from stenella.training.delay.scenes import DelayScene, random_scene
from stenella.training.export import export
from stenella.training.loop import Progress, fit
from stenella.training.noise import read_noises
from stenella.weights import session
from stenella.whistles.boxes import Box

_NEAR_HOPS = 3  # a set with no candidate this near the truth has not found the sound
_FAR_HOPS, _NEAR_HZ = 1000, 400
_TRACEABLE_NATS, _PLAIN_NATS = 25, 250
_BATCH_SETS = 192
_HELD_OUT = 0.05
_PRIOR_SIGMA = 0.015  # by which fine-tuning is expected to move a weight (L2-SP; Li, Grandvalet and Davoine 2018)


class ChooserExample(NamedTuple):
    """One set of candidates' features, and each one's error in hops; NaN if none of them should be believed."""

    readings: np.ndarray
    errors: np.ndarray


def train_delay(
    output: Path,
    *,
    noise: Sequence[Path] = (),
    contours: Sequence[Path] = (),
    examples: int = 96_000,
    steps: int = 12_000,
    seed: int = 0,
    learning_rate: float = 4e-3,
    start_from: str | Path | None = None,
    device: str = "cpu",
    resume: bool = False,
    credit: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Simulate `examples` scenes, from these noise recordings and contour files too, and fit the chooser to them.

    `start_from` is a chooser to fine-tune, or `default` for the shipped one. That needs far fewer scenes and steps.
    """
    start = None
    if start_from and not (
        is_default(method := estimator(start_from)) and (start := chooser_of(method) or SHIPPED_MODEL)
    ):
        raise StenellaError(
            f"{start_from} is not a model from `stenella train delay`, so training cannot start from it."
        )
    began_s = time.process_time()
    noise = find_audio(noise) if noise else []
    contours = [file for path in map(Path, contours) for file in (sorted(path.rglob("[!.]*.*")) or [path])]
    shapes = [each for path in contours for each in read_contours(path) if each.duration_s >= 0.09]
    noises = [each.samples for each in read_noises(noise)] if noise else []
    scenes = []
    for number in range(examples):
        scenes.append(simulated_examples(seed, number, shapes, noises))
        if progress:
            progress(number + 1, examples + steps, np.nan)
    recipe = {
        "examples": examples,
        "contours": [path.name for path in contours],
        "noise": [path.name for path in noise],
        "credits": list(credit),
        "simulation_cpu_s": round(time.process_time() - began_s),
    }
    fitting: Progress | None = progress and (lambda done, _, loss: progress(examples + done, examples + steps, loss))
    settings = {"steps": steps, "seed": seed, "learning_rate": learning_rate}
    return fit_chooser(
        scenes, output.with_suffix(".onnx"), recipe, settings, start, device=device, resume=resume, progress=fitting
    )


def simulated_examples(
    seed: int, number: int, contours: Sequence[Contour], noises: Sequence[np.ndarray]
) -> list[ChooserExample]:
    """Those of one scene. Two in three are of a marked box, which costs a tenth as much as a clip."""
    rng = np.random.default_rng([seed, number])
    if number % 3:
        return _of_box(random_box_scene(rng, noises))
    return _of_clip(random_scene(rng, contours, noises), rng)


def _of_box(scene: BoxScene) -> list[ChooserExample]:
    own, other = (prepare(each, scene.rate_hz, scene.scale) for each in scene.audio)
    template = Template(own, box=scene.box)
    found = template.candidates(other, (-scene.max_delay_s, scene.max_delay_s))
    return [_example(found, True, scene.delays_s(template.middle_s), own.hop_s)] if found else []


def _of_clip(scene: DelayScene, rng: np.random.Generator) -> list[ChooserExample]:
    """A quick look's set, one as `stenella run` would have it, and the deep search's."""
    clip, made = Clip(scene.audio, scene.rate_hz), []
    hop_s = clip.scale.hop_s
    if proposals := clip.quick(0, 1, scene.max_delay_s):
        found = [each for proposal in proposals for each in proposal.candidates]
        made.append(_example(found, _on_calls(proposals, scene), scene.delays_s, hop_s))
    if found := _as_in_a_run(scene, clip, rng):
        made.append(_example(found, True, scene.delays_s[:1], hop_s))
    if min(each.best_nats for each in clip.evidence) > _PLAIN_NATS and scene.ship_s is None and rng.random() < 0.6:
        return made  # the deep search costs three times the rest, and such clips seldom need it
    proposals = clip.deep(0, 1, scene.max_delay_s)
    if found := [each for proposal in proposals for each in proposal.candidates]:
        on_call = _on_calls(proposals, scene)
        # A ship's delay is the answer for a clip whose call is not found, but never the answer for a call.
        if scene.ship_s is not None and not (on_call.any() if scene.calls else scene.delays_s):
            made.append(_example(found, True, [*scene.delays_s, scene.ship_s], hop_s))
        else:
            ridges = np.array(["tonal" in each.features for each in found])
            made.append(_example(found, on_call | ~ridges | (not scene.calls), scene.delays_s, hop_s))
    return made


def _as_in_a_run(scene: DelayScene, clip: Clip, rng: np.random.Generator) -> list[Candidate]:
    """From a contour traced on one channel alone, a little wrongly and perhaps in part, and perhaps with a box."""
    own, other = (each.channel for each in clip.evidence)
    if not (traced := scene.traced):
        return []
    ends_s = np.array([traced.start_s, traced.end_s]) + traced.duration_s * rng.random(2) ** 4 * [0.4, -0.4]
    start_s, end_s = np.clip(ends_s, 0, len(own.snr) * own.hop_s)
    time_s = np.arange(start_s, end_s, own.hop_s)
    if len(time_s) < 10:
        return []
    freq_hz = np.mean([np.interp(time_s + hops * own.hop_s, traced.time_s, traced.freq_hz) for hops in (-1, 0, 1)], 0)
    contour = Contour(time_s, freq_hz + rng.uniform(5, 35) * smooth_noise(rng, time_s, 0.025))
    if slide(contour, own, 0, 0).score[0] < _TRACEABLE_NATS:
        return []
    bounds_s, pulsed = (
        (-scene.max_delay_s, scene.max_delay_s),
        bool(scene.calls) and scene.calls[0][0].freq_hz[0] < 2700,
    )
    if pulsed or rng.random() < 0.2:
        below_hz, above_hz = rng.uniform(100, 1000, 2) * (8 if pulsed else 1)
        box = Box(start_s, end_s, max(freq_hz.min() - below_hz, 500), freq_hz.max() + above_hz)
        return Template(own, contour, box).candidates(other, bounds_s)
    template, (lag_s, score) = Template(own, contour), slide(contour, other, *bounds_s)
    best = peaks(score, 1 + (rng.random() < 0.25))
    return [each for index in best for each in template.candidates(other, bounds_s, lag_s[index])]


def _on_calls(proposals: list[Proposal], scene: DelayScene) -> np.ndarray:
    """Whether each candidate is of a call. One from another ridge earns nothing by chancing on the call's delay."""
    return np.repeat([_on_a_call(each, scene) for each in proposals], [len(each.candidates) for each in proposals])


def _on_a_call(proposal: Proposal, scene: DelayScene) -> bool:
    """Whether a good part of a ridge follows one of a call's harmonics, or a box gives a call's delay."""
    if not proposal.template:
        return False
    if not (contour := proposal.template.contour):
        return any(abs(each.delay_s - delay_s) < 3e-4 for each in proposal.candidates for delay_s in scene.delays_s)
    time_s, freq_hz = contour.time_s, contour.freq_hz
    for call in (pair[proposal.side] for pair in scene.calls):
        pitch_hz = np.interp(time_s, call.time_s, call.freq_hz)
        near = np.abs(freq_hz - pitch_hz * np.maximum(np.round(freq_hz / pitch_hz), 1)) < _NEAR_HZ
        if np.count_nonzero(near & (time_s > call.start_s) & (time_s < call.end_s + 0.03)) > min(len(time_s) / 3, 20):
            return True
    return False


def _example(found: list[Candidate], worthy: np.ndarray | bool, truths_s: list[float], hop_s: float) -> ChooserExample:
    apart = np.abs(np.array([each.delay_s for each in found])[:, None] - truths_s).min(axis=1, initial=np.inf) / hop_s
    errors = np.where(worthy, np.minimum(apart, _FAR_HOPS), _FAR_HOPS).astype(np.float32)
    return ChooserExample(table(found, hop_s), errors if errors.min() < _NEAR_HOPS else errors * np.nan)


def fit_chooser(
    scenes: list[list[ChooserExample]],
    output: Path,
    recipe: dict[str, Any],
    settings: dict[str, Any],
    start: Path | None = None,
    **running: Any,
) -> dict[str, Any]:
    """Fit a chooser to all but the first few scenes, from nothing or from the model `start`, and export it."""
    held = int(_HELD_OUT * len(scenes)) + 1
    train, test = ([each for scene in part for each in scene] for part in (scenes[held:] or scenes, scenes[:held]))
    train.sort(key=lambda each: len(each.errors))
    inputs, errors = _padded(train)
    torch.manual_seed(settings["seed"])
    model = Chooser(inputs[:: len(inputs) // 5000 + 1])
    inherited = inherit(model, start) if start else {}
    jitter = torch.randn(1024, inputs.shape[1], len(model.mean))  # drawing them anew would cost more than the step

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        parts = []
        for part in np.array_split(np.sort(rng.integers(len(train), size=_BATCH_SETS)), 4):  # by size, for less padding
            width, at = len(train[part[-1]].errors), rng.integers(len(jitter) - len(part))
            batch = (inputs[part, :width], errors[part, :width], jitter[at : at + len(part), :width])
            parts.append(negative_log_likelihood(model, *(each.to(device) for each in batch)))
        moved = sum(
            (weight - inherited[name].to(device)).square().sum()
            for name, weight in model.named_parameters()
            if name in inherited
        )
        return torch.cat(parts).mean() + moved / (2 * _PRIOR_SIGMA**2 * len(train))

    def optimizer(parameters: Any, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr=lr, weight_decay=0.03 if start else 0.1, fused=True)

    budget = fit(model, loss, output, optimizer=optimizer, settings={"scenes": len(scenes)}, **settings, **running)
    with torch.no_grad():
        scores = {"held_out_loss": round(float(negative_log_likelihood(model, *_padded(test or train)).mean()), 3)}
    if start:
        earlier = json.loads(session(start).get_modelmeta().custom_metadata_map["recipe"])
        credits = list(dict.fromkeys([*earlier["credits"], *recipe["credits"]]))
        recipe = recipe | {
            "credits": credits,
            "start_from": {key: earlier[key] for key in earlier if key != "features"},
        }
    recipe = {"model": "delay", **recipe, **settings, "budget": budget, "scores": scores, "features": FEATURES}
    example = {"readings": torch.zeros(1, 3, len(FEATURES))}
    return export(
        model, example, output, recipe, outputs=("log_mass", "log_scale", "nothing"), free_axes={"readings": [1]}
    )


def _padded(examples: list[ChooserExample]) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, errors = ([torch.tensor(each) for each in column] for column in zip(*examples, strict=True))
    pad = torch.nn.utils.rnn.pad_sequence
    return pad(inputs, batch_first=True), pad(errors, batch_first=True)
