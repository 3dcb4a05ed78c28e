"""Teach the tracer: first the ridge network, then each of the other four on what those before it find."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stenella.settings.run import checked
from stenella.settings.tracing import Preset, Scale, Tracing
from stenella.training.export import load_weights
from stenella.training.loop import Progress
from stenella.training.tracer.annotations import Block, Reviewed
from stenella.training.tracer.later import FINE_TUNING, FROM_SCRATCH, FROM_VERDICTS, keep_network, train_later_networks
from stenella.training.tracer.material import read_material
from stenella.training.tracer.ridges import RidgeNetwork, train_ridges
from stenella.training.tracer.scenes import make_scene
from stenella.training.tracer.screening import ScreenNetwork, train_screen
from stenella.training.tracer.stage import TracerScene
from stenella.whistles import learned

_REAL_SHARE = 0.25  # of scenes, when there are fully annotated recordings
_HELD_SCENES = 300  # this many are kept in memory between the later networks' passes, in about 500 MB


def train_tracer(
    output: Path,
    *,
    noise: Sequence[Path] = (),
    machines: Sequence[Path] = (),
    contours: Sequence[Path] = (),
    annotations: Sequence[Path] = (),
    audio: Sequence[Path] = (),
    preset: Preset | None = None,
    start_from: Path | str = "tracer",
    steps: int | None = None,
    examples: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    credit: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the tracer's networks to the folder `output`, for `run --model`, and return the recipe.

    `start_from` is such a folder, `tracer` for the shipped one, or `scratch`, which takes hours. The ridge network
    takes `steps` batches at `learning_rate`, and the others learn from `examples` scenes. A quarter of what was
    annotated is held back, and the recipe's `scores` compare the two models on it.
    """
    scale = checked(Tracing, preset=preset).scale
    material, reviewed = read_material(noise, machines, contours, scale), Reviewed.read(annotations, audio, scale)
    annotated = [block for block in reviewed.taught if block.contours is not None]
    start = {"tracer": learned.SHIPPED, "scratch": None}.get(str(start_from), Path(start_from))
    if start:
        learned.check_model(start)
    only_verdicts = annotations and not (noise or machines or contours or annotated or preset)
    plan = (FROM_VERDICTS if only_verdicts else FINE_TUNING) if start else FROM_SCRATCH
    steps, examples = steps or plan.ridge_steps, examples or plan.scenes
    before = _right_answers(reviewed.held_back, scale, start or learned.SHIPPED)

    def scene(number: int, later: bool) -> TracerScene:
        rng = np.random.default_rng([seed + later, number])
        if annotated and rng.random() < _REAL_SHARE:
            return annotated[rng.integers(len(annotated))].scene(scale)
        rate_hz = rng.choice([48_000] * 6 + [32_000, 96_000, 96_000]) if later else 48_000
        return make_scene(material, rng, rate_hz, 6 if later else 4, clipping=later)

    given = {"noise": noise, "machines": machines, "contours": contours, "annotations": annotations}
    recipe: dict[str, Any] = {"model": "tracer", "seed": seed, "preset": preset, "credits": list(credit)}
    recipe |= {name: [Path(path).name for path in each] for name, each in given.items()}
    recipe["start_from"] = Path(start_from).name
    total = steps + 4 * examples
    # This checkpoint holds no weights. It says that the later networks, which are quick, are still to be trained.
    unfinished = output / "unfinished.checkpoint"
    if resume and unfinished.exists():
        recipe = json.loads(unfinished.read_text(encoding="utf-8"))
    elif start and not steps:
        keep_network(start, learned.RIDGES, output)
        unfinished.write_text(json.dumps(recipe), encoding="utf-8")
    else:
        unfinished.unlink(missing_ok=True)
        torch.manual_seed(seed)
        network = RidgeNetwork()
        if start:
            load_weights(network, start / learned.RIDGES)
        recipe = train_ridges(
            network,
            lambda number: scene(number, later=False),
            output / learned.RIDGES,
            recipe,
            progress and (lambda done, _, loss: progress(done, total, loss)),
            steps=steps,
            learning_rate=learning_rate or plan.learning_rate,
            seed=seed,
            device=device,
            resume=resume,
        )
        unfinished.write_text(json.dumps(recipe), encoding="utf-8")

    if start:
        keep_network(start, learned.SCREEN, output)
    else:
        scenes = (scene(number, later=True) for number in range(-(-examples // 2)))
        options = {"steps": -(-steps // 5), "learning_rate": plan.learning_rate, "seed": seed}
        train_screen(ScreenNetwork(), scenes, output / learned.SCREEN, recipe, **options)

    drawn = itertools.count(steps + 1)
    held: Callable[[int, bool], TracerScene] = lru_cache(_HELD_SCENES)(scene)

    def later_scenes() -> Iterator[TracerScene]:
        for number in range(examples):
            if progress:
                progress(next(drawn), total, recipe.get("loss", np.nan))
            yield held(number, True)

    judged = [block for block in reviewed.taught if block.contours is None]
    train_later_networks(output, later_scenes, judged, scale, start, plan, recipe, seed)
    unfinished.unlink()
    if before:
        after = _right_answers(reviewed.held_back, scale, output)
        recipe["scores"] = {"held-back answers": len(before), "right before": sum(before), "right after": sum(after)}
    return recipe


def _right_answers(blocks: list[Block], scale: Scale, model: Path) -> list[bool]:
    return [right for block in blocks for right in block.answered_rightly(scale, model)]
