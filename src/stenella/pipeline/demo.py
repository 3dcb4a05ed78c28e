"""`stenella demo`: the whole job on a simulated pod, with its errors against the truth."""

from collections.abc import Callable
from pathlib import Path

from stenella.evaluation.positions import PLACED_M, score_positions
from stenella.pages.notebook import Results
from stenella.pages.report import write_report
from stenella.pipeline.run import run
from stenella.results.folder import check_free, read_run, write_run
from stenella.simulation.simulate import simulate


def demo(
    output: str | Path = "stenella-demo", *, overwrite: bool = False, progress: Callable[[str], None] | None = None
) -> Results:
    """Simulate a pod, analyse it, and add its errors against the truth to the results as `run["errors"]`.

    The scene goes in the folder `scene` inside the results.
    """
    folder, say = Path(output), progress or (lambda _: None)
    check_free(folder, overwrite=overwrite)
    say("Simulating a minute of four dolphins around four hydrophones.")
    made = simulate(folder / "scene", duration_s=60, animals=4, seed=1, overwrite=overwrite)
    say("Tracing whistles, measuring delays and placing calls.")
    results = run(made.audio, folder, overwrite=overwrite, workers=1, **made.settings)
    errors = score_positions(results.positions, made.scene)
    notes = [
        "This is a simulation, and no real animal is in it. Its array and sound speed are known exactly.",
        f"Against the truth, {errors['placed']} of {errors['calls']} calls were placed within {PLACED_M} m. Their "
        f"median error is {errors['median_error_m']:.2f} m on the map and "
        f"{errors['median_depth_error_m']:.1f} m in depth.",
        f"The truth lies inside {errors['inside_ellipse']:.0%} of their 95% ellipses. Positions where no animal "
        f"called: {errors['phantoms']}.",
    ]
    record = read_run(folder)
    write_run(folder, record | {"simulated": True, "errors": errors, "notes": [*notes, *record["notes"]]})
    write_report(folder)
    for note in notes:
        say(note)
    return Results(folder)
