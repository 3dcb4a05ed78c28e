"""`dataset`, `train` and `evaluate`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.options import Overwrite, Workers
from stenella.cli.progress import compiling_announced, progress_shown
from stenella.errors import install_hint

_MATERIAL, _RECIPE, _NETWORK, _PERCEPTRON = "Material", "Changes to a recipe", "CNNs", "Perceptrons"


def _option(panel: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


Contours = Annotated[list[Path] | None, _option(_MATERIAL, "Silbido or CSV contours: a file or folder. Repeatable.")]
Audio = Annotated[list[Path] | None, _option(_MATERIAL, "The recordings on which they were traced. Repeatable.")]
Noise = Annotated[list[Path] | None, _option(_MATERIAL, "Recordings without whistles: a file or folder. Repeatable.")]
Synthetic = Annotated[int | None, _option(_MATERIAL, "Simulated whistles to add; 1500 if there are no --contours.")]
SnrDb = Annotated[tuple[float, float] | None, _option(_RECIPE, "The range of whole-band SNR.", metavar="LOW HIGH")]
Species = Annotated[str | None, _option(_RECIPE, "Use only the contour files in folders of this name.")]
LimitCases = Annotated[bool, _option(_RECIPE, "Let whistles be long and leave the segment.", "--limit-cases")]
Channels = Annotated[int | None, _option(_RECIPE, "2, or 4 for the star.")]
Delays = Annotated[str | None, _option(_RECIPE, "How delays are drawn: uniform or positions.")]
Propagation = Annotated[str | None, _option(_RECIPE, "free-field, multipath, reverberant or mixed.")]
Waveform = Annotated[str | None, _option(_RECIPE, "griffin-lim, direct or varied.")]
Bins = Annotated[int | None, _option(_RECIPE, "Lags in a label: 251, 126 or 51.")]
MaxDelay = Annotated[
    float | None, _option(_RECIPE, "The greatest delay; 0.625 in recipes.", "--max-delay", "--max-delay-s")
]
Seed = Annotated[int | None, _option(None, "The same seed gives the same result.", min=0)]


@app.command()
def dataset(
    source: Annotated[str, typer.Argument(metavar="RECIPE", help="1 to 5, as in Cuesta's thesis, or varied.")],
    output: Annotated[Path, _option(None, "The folder to write.", "--output", "-o")],
    examples: Annotated[
        int | None, _option(None, "Clips in all, split 70:15:15; by default the thesis's.", min=1)
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    contours: Contours = None,
    audio: Audio = None,
    noise: Noise = None,
    synthetic: Synthetic = None,
    snr_db: SnrDb = None,
    species: Species = None,
    limit_cases: LimitCases = False,
    channels: Channels = None,
    delays: Delays = None,
    propagation: Propagation = None,
    waveform: Waveform = None,
    bins: Bins = None,
    max_delay_s: MaxDelay = None,
) -> None:
    """Write 2 s clips of a whistle in noise, with their delays and labels."""
    options = _given(locals())
    with _progress("Writing clips") as progress:
        written = stenella.dataset(**options, progress=progress)
    counts = ", ".join(f"{len(written.split(name))} {name}" for name in ("train", "validation", "test"))
    print(f"{output}: {counts} clips, from {written.describe()['whistles']} whistles.")


@app.command()
def train(
    model: Annotated[
        str,
        typer.Argument(
            help="tracer, species, delay, cnn1, cnn2, siamese, mlp-regression, mlp-impulse or mlp-gaussian."
        ),
    ],
    output: Annotated[Path, _option(None, "Where the model goes.", "--output", "-o")],
    steps: Annotated[int | None, _option(None, "Batches to learn from.", min=1)] = None,
    examples: Annotated[int | None, _option(None, "Different examples to learn from.", min=1)] = None,
    learning_rate: Annotated[float | None, _option(None, "The highest of the schedule.")] = None,
    device: Annotated[str | None, _option(None, "cpu, cuda, cuda:1, mps; by default a GPU if there is one.")] = None,
    resume: Annotated[bool, _option(None, "Carry on from the checkpoint of a stopped run.", "--resume")] = False,
    start_from: Annotated[
        Path | None, _option(None, "A model to fine-tune; cnn2, tracer or default is the shipped one. Or scratch.")
    ] = None,
    seed: Seed = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    contours: Contours = None,
    annotations: Annotated[list[Path] | None, _option(_MATERIAL, "Labelled contours or reviews. Repeatable.")] = None,
    audio: Audio = None,
    noise: Noise = None,
    machines: Annotated[list[Path] | None, _option(_MATERIAL, "Recordings of machines' tones. Repeatable.")] = None,
    preset: Annotated[str | None, _option(_MATERIAL, "The tracer's time scale: dolphin, orca or baleen.")] = None,
    synthetic: Synthetic = None,
    credit: Annotated[list[str] | None, _option(_MATERIAL, "A credit for the model's recipe. Repeatable.")] = None,
    dataset: Annotated[str | None, _option(_NETWORK, "A recipe (1 to 5, varied) or a stored data set.")] = None,
    lag_ms: Annotated[int | None, _option(_NETWORK, "The print's step: 4, 2, or the thesis's 1.")] = None,
    bands: Annotated[int | None, _option(_NETWORK, "The print's sub-bands: 24, or the thesis's 100.")] = None,
    flips: Annotated[bool, _option(_NETWORK, "Reflect prints at random.", "--flips")] = False,
    snr_db: SnrDb = None,
    species: Species = None,
    limit_cases: LimitCases = False,
    channels: Channels = None,
    delays: Delays = None,
    propagation: Propagation = None,
    waveform: Waveform = None,
    bins: Bins = None,
    max_delay_s: MaxDelay = None,
    input_form: Annotated[str | None, _option(_PERCEPTRON, "parallel, difference, single or dct.")] = None,
    snr: Annotated[float | None, _option(_PERCEPTRON, "A ratio of amplitudes, or inf; by default 1 to 5.")] = None,
    label_sigma: Annotated[float | None, _option(_PERCEPTRON, "The label's width in samples.")] = None,
) -> None:
    """Train a model. All but `species` need the `train` extra."""
    options = _on_all_cores(_given(locals()))
    with _progress(f"Training {model}") as progress:
        recipe = stenella.train(**options, progress=progress)
    print(f"Wrote {output}.")
    for name, value in recipe.get("scores", {}).items():
        print(f"  {name}: {value}")
    if model.lower() == "tracer" and annotations:
        print(_advice(recipe.get("scores", {}), output))


def _advice(scores: dict[str, int], output: Path) -> str:
    """What to do with a tracer that has been adapted to a review."""
    if not scores:
        return "Too little was reviewed to hold any back, so the new tracer is untested. Review more of the audio."
    if scores["right after"] < scores["right before"]:
        return "The new tracer does worse on your held-back answers. Keep the old one, or review more and train again."
    return f'To use it, add to `stenella run`: --model "{output}"'


@app.command()
def evaluate(
    datasets: Annotated[list[str], typer.Argument(help="Recipes, stored data sets, or tables of file and delay_s.")],
    methods: Annotated[
        list[str] | None, _option(None, "A method's name or model file. Repeatable.", "--method")
    ] = None,
    output: Annotated[Path | None, _option(None, "A folder for the tables and box plots.", "--output", "-o")] = None,
    examples: Annotated[int, _option(None, "The most to take from each data set.", min=1)] = 1000,
    split: Annotated[str, _option(None, "test, validation, train or all.")] = "test",
    seed: Seed = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    contours: Contours = None,
    audio: Audio = None,
    noise: Noise = None,
    synthetic: Synthetic = None,
    snr_db: SnrDb = None,
    species: Species = None,
    limit_cases: LimitCases = False,
    channels: Channels = None,
    delays: Delays = None,
    propagation: Propagation = None,
    waveform: Waveform = None,
    max_delay_s: MaxDelay = None,
) -> None:
    """Compare delay estimators on the same clips: errors, share within 5 ms, and time."""
    options = _on_all_cores(_given(locals()))
    with _progress("Evaluating") as progress:
        summary = stenella.evaluate(**options, progress=progress)
    print(summary.to_string(index=False, float_format="{:.2f}".format, formatters={"within_5_ms": "{:.1%}".format}))
    if output and not (output / "errors.png").exists():
        print(f"For box plots too, install matplotlib: {install_hint('plot')}.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that the others keep the function's own defaults."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _on_all_cores(options: dict[str, Any]) -> dict[str, Any]:
    """By default, use those that this job may: on a cluster, fewer than the node has."""
    import loky

    return {"workers": loky.cpu_count(), **options}


@contextmanager
def _progress(title: str) -> Iterator[Callable[..., None]]:
    stage = title

    def show(done: int, total: int, loss: float = math.nan) -> None:
        nonlocal stage
        if math.isfinite(loss) and (done % (1 + total // 50) == 0 or stage == title):  # a new stage restarts the bar
            stage = f"{title}, loss {loss:.3f}"
        move(stage, done, total)

    with compiling_announced(), progress_shown() as move:
        yield show
