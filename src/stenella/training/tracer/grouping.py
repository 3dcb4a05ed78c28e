"""The graph network that groups paths into calls, and its examples."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.simulation import roughen_contour
from stenella.training.export import export, load_weights
from stenella.training.loop import fit
from stenella.training.tracer.labels import path_calls, path_classes
from stenella.training.tracer.stage import TracerScene
from stenella.whistles.graph import Graph
from stenella.whistles.grouping import CLASSES
from stenella.whistles.harmonics import as_paths
from stenella.whistles.learned import Candidates, candidates

_WIDTH, _EDGE_WIDTH, _ROUNDS = 64, 40, 3
_BATCH_EDGES = 3000
_NOISE_WEIGHT = 2.5  # of a path that lies on noise alone, since calls are far rarer at sea than in the scenes
_FEATURE_NOISE = 0.1  # in standard deviations; real sound is never quite like the simulator's


class GraphExample(NamedTuple):
    graph: Graph
    classes: np.ndarray
    class_weights: np.ndarray
    links: np.ndarray
    link_weights: np.ndarray


class Standardise(nn.Module):
    def __init__(self, features: np.ndarray) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.tensor(features.mean(axis=0)), requires_grad=False)
        self.spread = nn.Parameter(torch.tensor(features.std(axis=0) + 1e-2), requires_grad=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        standard = ((features - self.centre) / self.spread).clamp(-5, 5)
        return standard + _FEATURE_NOISE * torch.randn_like(standard) if self.training else standard


class _Round(nn.Module):
    """Update each edge from its two paths, then each path from the edges that seem to link it to its own call."""

    def __init__(self) -> None:
        super().__init__()
        self.from_stronger, self.from_weaker = (nn.Linear(_WIDTH, _EDGE_WIDTH) for _ in range(2))
        self.edge, self.gates = nn.Linear(_EDGE_WIDTH, _EDGE_WIDTH), nn.Linear(_EDGE_WIDTH, 2)
        self.node = nn.Sequential(nn.Linear(_WIDTH + 2 * _EDGE_WIDTH + 2, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))

    def forward(
        self, nodes: torch.Tensor, edges: torch.Tensor, stronger: torch.Tensor, weaker: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        ends = self.from_stronger(nodes).index_select(0, stronger) + self.from_weaker(nodes).index_select(0, weaker)
        edges = edges + self.edge((edges + ends).relu())
        messages, gates, heard = edges.relu(), self.gates(edges).sigmoid(), [nodes]
        for end, gate in ((stronger, gates[:, :1]), (weaker, gates[:, 1:])):
            sent = torch.cat([gate * messages, gate], dim=1)
            total = sent.new_zeros(nodes.shape[0], _EDGE_WIDTH + 1).scatter_add(0, end[:, None].expand_as(sent), sent)
            heard += [total[:, :-1] / (0.5 + total[:, -1:]), total[:, -1:].log1p()]
        return nodes + self.node(torch.cat(heard, dim=1)), edges


class GroupingNetwork(nn.Module):
    """Message passing (Gilmer et al. 2017) that corrects the judge's logits and gives one for each edge."""

    def __init__(self, nodes: np.ndarray, edges: np.ndarray) -> None:
        super().__init__()
        self.nodes = nn.Sequential(Standardise(nodes), nn.Linear(nodes.shape[1], _WIDTH), nn.ReLU())
        self.edges = nn.Sequential(
            Standardise(edges), nn.Linear(edges.shape[1], _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _EDGE_WIDTH)
        )
        self.rounds = nn.ModuleList(_Round() for _ in range(_ROUNDS))
        self.classes, self.links = nn.Linear(_WIDTH, len(CLASSES)), nn.Linear(_EDGE_WIDTH, 1)

    def forward(
        self, nodes: torch.Tensor, edges: torch.Tensor, stronger: torch.Tensor, weaker: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        judged = torch.cat([nodes[:, :3], nodes[:, 1:2]], dim=1)  # The judge takes a pulsed call's band for a whistle.
        nodes, edges = self.nodes(nodes), self.edges(edges)
        for layer in self.rounds:
            nodes, edges = layer(nodes, edges, stronger, weaker)
        return judged + self.classes(nodes), self.links(edges)[:, 0]


def graph_example(scene: TracerScene, chosen: Candidates) -> GraphExample:
    """Every call weighs about the same, however many lines it has. Links between two stray paths are not taught."""
    classes, call, graph = path_classes(chosen.paths, scene), path_calls(chosen.paths, scene), chosen.graph
    lines = np.where(call < 0, 1, np.bincount(call + 1)[call + 1])
    one, other = call[graph.stronger], call[graph.weaker]
    taught = (graph.stronger != graph.weaker) & (np.maximum(one, other) >= 0)
    taught &= (np.minimum(one, other) >= 0) | (not scene.unlabelled_machines)
    trust = np.where(classes > 0, 1, 0.5) / lines**0.25
    link_weights = taught * trust[graph.stronger] * trust[graph.weaker]
    class_weights = np.where((call < 0) & (classes == 0), _NOISE_WEIGHT, lines**-0.5)
    class_weights[(call >= 0) & (classes == 0) & scene.clipped] = 0
    return GraphExample(graph, classes, *(each.astype("f4") for each in (class_weights, one == other, link_weights)))


def imported_example(scene: TracerScene, judge: Path, rng: np.random.Generator) -> GraphExample | None:
    """The scene's own ridges, as an analyst or another program would trace them. Only their links are taught.

    Half of the time there is no sound under them, as when the audio is fainter than what the analyst saw.
    """
    kept = [each for each in scene.truth if each.duration_s > 0.04 and rng.random() < 0.8]
    traced = [
        roughen_contour(each, rng, 0.02, rng.uniform(1, 50)) for each in sorted(kept, key=lambda one: one.start_s)
    ]
    channel = scene.channel
    if rng.random() < 0.5:
        channel = replace(channel, snr=rng.standard_exponential(channel.snr.shape, np.float32))
    if not (chosen := candidates(as_paths(traced, channel), channel, scene.scale, judge, keep_all=True)):
        return None
    example = graph_example(scene, chosen)
    return example._replace(class_weights=0 * example.class_weights)


def _merged(examples: list[GraphExample]) -> GraphExample:
    firsts = np.cumsum([0] + [len(each.classes) for each in examples])
    graphs = [
        each.graph._replace(stronger=each.graph.stronger + first, weaker=each.graph.weaker + first)
        for each, first in zip(examples, firsts, strict=False)
    ]
    labels = (np.concatenate(column) for column in list(zip(*examples, strict=True))[1:])
    return GraphExample(Graph(*map(np.concatenate, zip(*graphs, strict=True))), *labels)


def train_grouping(
    examples: list[GraphExample],
    output: Path,
    recipe: dict[str, Any],
    *,
    start_from: Path | None,
    epochs: float,
    learning_rate: float,
    seed: int,
) -> dict[str, Any]:
    """Fit both outputs by cross-entropy, and export."""
    torch.manual_seed(seed)
    sample = _merged(examples[:1000]).graph
    model = GroupingNetwork(sample.nodes, sample.edges)
    if start_from:
        load_weights(model, start_from)
    # A large graph is drawn less often, since it costs more and would otherwise outweigh many lone calls.
    sizes = np.array([len(each.links) for each in examples])
    often = 1 / np.sqrt(np.maximum(sizes / 150, 1))
    graphs = max(round(_BATCH_EDGES / np.average(sizes, weights=often)), 1)

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        batch = _merged([examples[index] for index in rng.choice(len(examples), graphs, p=often / often.sum())])
        classes, links = model(*map(torch.from_numpy, batch.graph))
        wanted, class_weights, linked, link_weights = map(torch.from_numpy, batch[1:])
        class_loss = functional.cross_entropy(classes, wanted, reduction="none") @ class_weights
        link_loss = functional.binary_cross_entropy_with_logits(links, linked, link_weights, reduction="sum")
        return (class_loss + 0.5 * link_loss) / graphs

    def optimizer(parameters: Any, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr, weight_decay=0.15, fused=True)

    steps = max(round(epochs * len(examples) / graphs), 20)
    cost = fit(
        model, loss, output, steps=steps, learning_rate=learning_rate, optimizer=optimizer, seed=seed, device="cpu"
    )
    inputs = dict(
        zip(Graph._fields, map(torch.from_numpy, _merged(examples[:1] * 2 + examples[:8]).graph), strict=True)
    )
    recipe = recipe | cost | {"examples": len(examples)}
    return export(model, inputs, output, recipe, outputs=["classes", "links"], free_axes=dict.fromkeys(inputs, (0,)))
