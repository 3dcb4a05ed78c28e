"""Teach the tracer: first the ridge network, then, on what it finds, the joiner, the second look and the judge."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stenella.results.verdicts import Verdict
from stenella.settings.run import checked
from stenella.settings.tracing import Preset, Scale, Tracing
from stenella.training.export import load_weights
from stenella.training.loop import Progress
from stenella.training.tracer import tidying
from stenella.training.tracer.material import read_annotations, read_material, real_scene
from stenella.training.tracer.refining import refine_examples, train_refiner
from stenella.training.tracer.ridges import RidgeNetwork, train_ridges
from stenella.training.tracer.scenes import TracerScene, make_scene
from stenella.whistles import joining, judging, learned, paths, pieces, ridges

_REAL_SHARE = 0.25  # of scenes, when there are annotated recordings
_VERDICT_REPEATS = 20  # a person's verdict counts for this many simulated paths


def train_tracer(
    output: Path,
    *,
    noise: Sequence[Path] = (),
    machines: Sequence[Path] = (),
    contours: Sequence[Path] = (),
    annotations: Sequence[Path] = (),
    audio: Sequence[Path] = (),
    preset: Preset | None = None,
    start_from: Path | None = None,
    steps: int | None = None,
    examples: int = 4500,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    credit: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the tracer's four networks to the folder `output`, for `run --model`.

    `start_from` is such a folder, or `tracer` for the shipped one, to fine-tune. The ridge network takes `steps`
    batches, and the other three learn from `examples` scenes of 8 s.
    """
    scale = checked(Tracing, preset=preset).scale
    material = read_material(noise, machines, contours, scale)
    annotated, verdicts = read_annotations(annotations, audio)

    def scene(series: int, number: int, rates_hz: list[int], duration_s: float) -> TracerScene:
        rng = np.random.default_rng([seed + series, number])
        if annotated and rng.random() < _REAL_SHARE:
            return annotated[rng.integers(len(annotated))].scene(scale, rng)
        return make_scene(material, rng, rng.choice(rates_hz), duration_s)

    given = {"noise": noise, "machines": machines, "contours": contours, "annotations": annotations}
    recipe: dict[str, Any] = {"model": "tracer", "seed": seed, "preset": preset, "credits": list(credit)}
    recipe |= {name: [Path(path).name for path in each] for name, each in given.items()}
    torch.manual_seed(seed)
    network = RidgeNetwork()
    if start_from:
        load_weights(network, (learned.SHIPPED if str(start_from) == "tracer" else Path(start_from)) / learned.RIDGES)
    steps = steps or (3000 if start_from else 126_000)
    total = steps + 3 * examples
    # This checkpoint holds no weights. It says that the later networks, which are quick, are still to be trained.
    unfinished = output / "unfinished.checkpoint"
    if resume and unfinished.exists():
        recipe = json.loads(unfinished.read_text(encoding="utf-8"))
    else:
        unfinished.unlink(missing_ok=True)
        recipe = train_ridges(
            network,
            lambda number: scene(0, number, [48_000], 4),
            output / learned.RIDGES,
            recipe | {"start_from": start_from and Path(start_from).name},
            progress and (lambda done, _, loss: progress(done, total, loss)),
            steps=steps,
            learning_rate=learning_rate or (5e-4 if start_from else 4e-3),
            seed=seed,
            device=device,
            resume=resume,
        )
        unfinished.write_text(json.dumps(recipe), encoding="utf-8")

    drawn = itertools.count(steps + 1)

    def later_scenes() -> Iterator[TracerScene]:
        for number in range(examples):
            if progress:
                progress(next(drawn), total, recipe["loss"])
            yield scene(1, number, [48_000] * 6 + [32_000, 96_000], 8)

    _train_the_rest(output, later_scenes, verdicts, scale, recipe, seed)
    unfinished.unlink()
    return recipe


def _train_the_rest(
    output: Path,
    scenes: Callable[[], Iterator[TracerScene]],
    verdicts: list[Verdict],
    scale: Scale,
    recipe: dict[str, Any],
    seed: int,
) -> None:
    """Each network learns from what those before it make of the scenes, which are made anew so as not to be held."""

    def followed(scene: TracerScene) -> pieces.Pieces:
        return pieces.follow(ridges.find_peaks(scene.channel, output / learned.RIDGES))

    def filled(scene: TracerScene) -> pieces.Pieces:
        return paths.fill(joining.join(followed(scene), scene.channel.snr, output / learned.JOINS))

    def judged(scene: TracerScene) -> tidying.Examples:
        return tidying.judge_examples(scene, paths.refine(filled(scene), scene.channel, output / learned.REFINE))

    rng = np.random.default_rng(seed)
    examples = [tidying.join_examples(scene, followed(scene), rng) for scene in scenes()]
    tidying.train_classifier(examples, 1, output / learned.JOINS, recipe, epochs=12, seed=seed)

    examples = [refine_examples(scene, found) for scene in scenes() if len(found := filled(scene))]
    train_refiner(examples, output / learned.REFINE, recipe, epochs=8, seed=seed)

    examples = list(map(judged, scenes()))
    for verdict in verdicts:
        contour = verdict.contour
        features, classes = judged(real_scene(verdict.path, verdict.channel, contour.start_s, [contour], scale))
        on_contour = features[classes == judging.CLASSES.index("whistle")]
        answer = 0 if verdict.answer == "noise" else judging.CLASSES.index(verdict.answer)
        examples += [(on_contour, np.full(len(on_contour), answer))] * _VERDICT_REPEATS
    tidying.train_classifier(examples, len(judging.CLASSES), output / learned.JUDGE, recipe, epochs=25, seed=seed)
