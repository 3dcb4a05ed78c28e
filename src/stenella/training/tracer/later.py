"""Train the four networks that follow the ridge network, in the order in which they run."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stenella.records import Channel, Contour
from stenella.settings.tracing import Scale
from stenella.training.tracer import classifiers
from stenella.training.tracer.annotations import Block, lies_on
from stenella.training.tracer.grouping import GraphExample, graph_example, imported_example, train_grouping
from stenella.training.tracer.refining import refine_examples, train_refiner
from stenella.training.tracer.stage import TracerScene
from stenella.weights import session
from stenella.whistles import grouping, joining, judging, learned, paths, pieces, ridges
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import relate

_IMPORTED_EVERY = 12  # scenes; from each such scene the grouping network also learns to link imported contours
_VERDICT_SHARE = 0.2  # of the examples, however few or many verdicts there are


class Plan(NamedTuple):
    """How long and how hard each network is trained."""

    ridge_steps: int
    scenes: int
    learning_rate: float
    epochs: tuple[float, float, float, float]  # of the joins, the second look, the judge and the groups


FROM_SCRATCH = Plan(126_000, 6000, 4e-3, (12, 8, 25, 40))
# Small steps from the shipped weights keep what was learned from real sonar, which the package does not hold.
FINE_TUNING = Plan(600, 300, 1.5e-4, (2, 2, 15, 25))
# Verdicts teach only the last two networks. With no other material the rest have nothing to learn, and are kept.
FROM_VERDICTS = FINE_TUNING._replace(ridge_steps=0, epochs=(0, 0, *FINE_TUNING.epochs[2:]))


def keep_network(start: Path, name: str, output: Path) -> None:
    """Copy a network, with its recipe, from the model that training starts from."""
    output.mkdir(parents=True, exist_ok=True)
    for suffix in (".onnx", ".json"):
        if (path := learned.network_path(start, name).with_suffix(suffix)).parent.resolve() != output.resolve():
            shutil.copy(path, output)
    session.cache_clear()


def train_later_networks(
    output: Path,
    scenes: Callable[[], Iterator[TracerScene]],
    judged: list[Block],
    scale: Scale,
    start: Path | None,
    plan: Plan,
    recipe: dict[str, Any],
    seed: int,
) -> None:
    """`scenes` gives the same scenes at every call. Verdicts, in the `judged` blocks, teach the last two networks."""

    def train(trainer: Callable[..., object], examples: list[Any], name: str) -> None:
        epochs = plan.epochs[learned.NETWORKS.index(name) - 1]
        if start and not epochs:
            keep_network(start, name, output)
            return
        trainer(
            examples,
            output=output / name,
            recipe=recipe,
            start_from=start and learned.network_path(start, name),
            epochs=epochs,
            learning_rate=plan.learning_rate,
            seed=seed,
        )

    def followed(channel: Channel) -> Pieces:
        return pieces.follow(ridges.find_peaks(channel, output / learned.RIDGES, output / learned.SCREEN))

    def filled(tracked: Pieces, channel: Channel) -> Pieces:
        return paths.fill(joining.join(tracked, channel.snr, output / learned.JOINS))

    def refined(tracked: Pieces, channel: Channel) -> Pieces:
        return paths.refine(filled(tracked, channel), channel, output / learned.REFINE)

    rng, found, examples = np.random.default_rng(seed), [], []
    for scene in scenes():
        found.append(followed(scene.channel))
        examples.append(classifiers.join_examples(scene, found[-1], rng))
    train(partial(classifiers.train_classifier, outputs=1), examples, learned.JOINS)

    chains = ((scene, filled(tracked, scene.channel)) for scene, tracked in zip(scenes(), found, strict=True))
    train(train_refiner, [refine_examples(scene, each, rng) for scene, each in chains if len(each)], learned.REFINE)

    examples, answered, reviewed = [], [], []
    for number, scene in enumerate(scenes()):
        found[number] = refined(found[number], scene.channel)
        examples += [classifiers.judge_examples(scene, found[number])] if len(found[number]) else []
    for block in judged:
        channel = block.read(scale)
        traced = refined(followed(channel), channel)
        if len(traced) and (known := (classes := _answered_classes(traced, channel, block)) >= 0).any():
            reviewed.append((block, traced, classes))
            features = judging.describe(traced, relate(traced), channel, scale)
            answered.append((features[known], classifiers.judge_classes(classes[known])))
    repeats = _repeats(*(sum(len(classes) for _, classes in each) for each in (answered, examples)))
    train(
        partial(classifiers.train_classifier, outputs=len(judging.CLASSES)),
        examples + repeats * answered,
        learned.JUDGE,
    )

    graphs, verdicts, judge = [], [], output / learned.JUDGE
    for number, (scene, traced) in enumerate(zip(scenes(), found, strict=True)):
        if chosen := learned.candidates(traced, scene.channel, scene.scale, judge):
            graphs.append(graph_example(scene, chosen))
        if number % _IMPORTED_EVERY == 0 and (imported := imported_example(scene, judge, rng)):
            graphs.append(imported)
    for block, traced, classes in reviewed:
        if chosen := learned.candidates(traced, block.read(scale), scale, judge, keep_all=True):
            untaught = np.zeros(len(chosen.graph.edges), np.float32)
            verdicts.append(
                GraphExample(chosen.graph, classes.clip(0), (classes >= 0).astype("f4"), untaught, untaught)
            )
    train(train_grouping, graphs + _repeats(len(verdicts), len(graphs)) * verdicts, learned.GROUPS)


def _repeats(verdicts: int, simulated: int) -> int:
    return max(round(_VERDICT_SHARE * simulated / max(verdicts, 1)), 1)


def _answered_classes(traced: Pieces, channel: Channel, block: Block) -> np.ndarray:
    """The class that a person gave to the sound under each path, or -1. An answer holds for the harmonics too."""
    time_s = channel.start_s + ridges.FRAMES_A_ROW * channel.hop_s * traced.peaks.row
    classes = np.full(len(traced), -1)
    for path, part in enumerate(map(slice, traced.first, traced.last + 1)):
        line = Contour(time_s[part], traced.peaks.bin[part] * channel.bin_hz)
        for contour, is_call in block.answers:
            if lies_on(line, contour, channel):
                classes[path] = grouping.CLASSES.index(contour.kind) if is_call or contour.kind == "machine" else 0
    return classes
