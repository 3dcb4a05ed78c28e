"""Teach the tracer: first the ridge network, then, on what it finds, the joiner and the judge."""

from collections.abc import Callable, Sequence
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
from stenella.training.tracer.ridges import RidgeNetwork, train_ridges
from stenella.training.tracer.scenes import Scene, make_scene
from stenella.whistles import joining, judging, learned, pieces, ridges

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
    examples: int = 3000,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    credit: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the tracer's three networks to the folder `output`, for `run --model`.

    `start_from` is such a folder, or `tracer` for the shipped one, to fine-tune. The ridge network takes `steps`
    batches, and the other two learn from `examples` scenes of 8 s.
    """
    scale = checked(Tracing, preset=preset).scale
    material = read_material(noise, machines, contours, scale)
    annotated, verdicts = read_annotations(annotations, audio)

    def scene(series: int, number: int, rates_hz: list[int], duration_s: float) -> Scene:
        rng = np.random.default_rng([seed + series, number])
        if annotated and rng.random() < _REAL_SHARE:
            return annotated[rng.integers(len(annotated))].scene(scale, rng)
        return make_scene(material, rng, rng.choice(rates_hz), duration_s)

    given = {"noise": noise, "machines": machines, "contours": contours, "annotations": annotations}
    recipe: dict[str, Any] = {"model": "tracer", "seed": seed, "preset": preset, "credits": list(credit)}
    recipe |= {name: [Path(path).name for path in paths] for name, paths in given.items()}
    torch.manual_seed(seed)
    network = RidgeNetwork()
    if start_from:
        load_weights(network, (learned.SHIPPED if str(start_from) == "tracer" else Path(start_from)) / learned.RIDGES)
    steps = steps or (3000 if start_from else 48_000)
    total = steps + examples // 2 + examples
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

    def later_scene(number: int, done: int) -> Scene:
        if progress:
            progress(steps + done + 1, total, recipe["loss"])
        return scene(1, number, [48_000] * 6 + [32_000, 96_000], 8)

    _train_tidying(output, later_scene, examples, verdicts, scale, recipe, seed)
    return recipe


def _train_tidying(
    output: Path,
    scene: Callable[[int, int], Scene],
    count: int,
    verdicts: list[Verdict],
    scale: Scale,
    recipe: dict[str, Any],
    seed: int,
) -> None:
    def followed(made: Scene) -> pieces.Pieces:
        return pieces.follow(ridges.find_peaks(made.channel, output / learned.RIDGES))

    def chains(made: Scene) -> pieces.Pieces:
        return joining.join(followed(made), made.channel.snr, output / learned.JOINS)

    rng = np.random.default_rng(seed)
    for_joins = (scene(number, number) for number in range(count // 2))
    examples = [tidying.join_examples(made, followed(made), rng) for made in for_joins]
    tidying.train_classifier(examples, 1, output / learned.JOINS, recipe, epochs=12, seed=seed)

    for_judge = (scene(number, count // 2 + number) for number in range(count))
    examples = [tidying.judge_examples(made, chains(made)) for made in for_judge]
    for verdict in verdicts:
        made = real_scene(verdict.path, verdict.channel, verdict.contour.start_s, [verdict.contour], scale)
        features, classes = tidying.judge_examples(made, chains(made))
        judged = features[classes == judging.CLASSES.index("whistle")]  # the paths that lie on the judged contour
        answer = 0 if verdict.answer == "noise" else judging.CLASSES.index(verdict.answer)
        examples += [(judged, np.full(len(judged), answer))] * _VERDICT_REPEATS
    tidying.train_classifier(examples, len(judging.CLASSES), output / learned.JUDGE, recipe, epochs=25, seed=seed)
