"""The training loop that every network shares: device, learning rate, progress, checkpoints and resuming."""

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stenella.errors import StenellaError
from stenella.results.folder import replacing

Progress = Callable[[int, int, float], None]  # steps done, steps in all, recent mean loss
Loss = Callable[[np.random.Generator, torch.device], torch.Tensor]

CHECKPOINT_FORMAT = 1
CHECKPOINT_EVERY_S = 60.0
WARM_UP_SHARE = 0.03


def checkpoint_path(output: Path) -> Path:
    """Where the run that will write the model `output` keeps its state."""
    return output.with_suffix(".checkpoint")


def pick_device(name: str = "auto") -> torch.device:
    """The named PyTorch device; `auto` is the GPU where there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu or torch.device("cpu")
    if name != "cpu" and (gpu is None or name.partition(":")[0] != gpu.type):
        choices = f"cpu or {gpu.type}" if gpu else "cpu"
        raise StenellaError(f"PyTorch finds no device {name!r} here. Use --device {choices}.")
    return torch.device(name)


def fit(
    model: torch.nn.Module,
    loss: Loss,
    output: Path,
    *,
    steps: int,
    learning_rate: float = 3e-3,
    optimizer: Callable[..., torch.optim.Optimizer] | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    progress: Progress | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Minimise `loss(rng, device)`, which draws one batch, and return what the training cost.

    The optimizer is Adam unless another is given. The learning rate rises briefly, then falls along a half cosine.
    Each step's random numbers come from the seed and the step alone, so a run that was stopped and resumed ends
    with the same weights as one that was not. `settings` is whatever else must not change on resuming. The model
    is left on the CPU in evaluation mode.
    """
    where = pick_device(device)
    model.to(where).train()
    if optimizer:
        stepper = optimizer(model.parameters(), lr=learning_rate)
    else:
        stepper = torch.optim.Adam(model.parameters(), lr=learning_rate, fused=True)
    path = checkpoint_path(output)
    run = json.dumps({"steps": steps, "learning_rate": learning_rate, "seed": seed, **(settings or {})}, default=str)
    state: dict[str, Any] = {"format": CHECKPOINT_FORMAT, "run": run, "step": 0, "cpu_s": 0.0, "loss": math.nan}
    if resume and path.exists():
        state = _read_checkpoint(path, run)
        model.load_state_dict(state["model"])
        stepper.load_state_dict(state["optimizer"])
    cpu_origin_s, saved_at = time.process_time() - state["cpu_s"], time.monotonic()

    def save() -> None:
        state.update(model=model.state_dict(), optimizer=stepper.state_dict(), cpu_s=time.process_time() - cpu_origin_s)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            torch.save(state, file)

    for step in range(state["step"], steps):
        rng = np.random.default_rng([seed, step])
        torch.default_generator.manual_seed(dropout_seed := int(rng.integers(2**62)))
        if where.type != "cpu":
            torch.manual_seed(dropout_seed)  # slower, for it visits every kind of device
        for group in stepper.param_groups:
            group["lr"] = learning_rate * _rate_share(step, steps)
        stepper.zero_grad()
        value = loss(rng, where)
        if not math.isfinite(latest := value.item()):
            raise StenellaError(f"Training diverged at step {step + 1}. Try a lower --learning-rate.")
        value.backward()
        stepper.step()
        recent = state["loss"] + (latest - state["loss"]) / min(step + 1, 50) if step else latest
        state.update(step=step + 1, loss=recent)
        if time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
            save()
            saved_at = time.monotonic()
        if progress:
            progress(step + 1, steps, recent)
    save()
    model.cpu().eval()
    return {"steps": steps, "device": where.type, "cpu_s": round(state["cpu_s"], 1), "loss": state["loss"]}


def _rate_share(step: int, steps: int) -> float:
    return min(1, (step + 1) / (WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def _read_checkpoint(path: Path, run: str) -> dict[str, Any]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        version, before, now = state["format"], json.loads(state["run"]), json.loads(run)
    except Exception as error:  # PyTorch's errors share no base class
        raise StenellaError(f"{path} is not a checkpoint. Train afresh with --overwrite.") from error
    if version > CHECKPOINT_FORMAT:
        raise StenellaError(f"{path} is from a newer stenella. Upgrade to resume it.")
    if changed := [name for name in before | now if before.get(name) != now.get(name)]:
        was = ", ".join(f"{name} = {before.get(name)}" for name in changed)
        raise StenellaError(f"{path} is from a run with {was}. Resume with the same options, or use --overwrite.")
    return state
