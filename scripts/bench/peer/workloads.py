"""The sizes, wiring and data of the models in workloads.lua, wired.lua and models.lua, as NumPy arrays."""

import csv
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    batch: int
    batches: int
    loss: str
    bf16: bool = False
    fan_in: int = 0  # 0 for a dense layer
    wiring: str = "even"  # or "skips", "power-law", "pruned"


LOOP_CALLS = 100  # as in own_loop.lua
ENSEMBLE = 1024  # members, as in populations.lua
SYMBOLS = 65  # as in models.lua
SPARSE = Workload((4096,) * 4, 1024, 8, "mse", fan_in=41)
FASHION = Workload((784, 256, 128, 10), 128, 468, "cross_entropy")
WORKLOADS = {
    "tabular": Workload((30, 64, 64, 1), 32, 512, "bce"),
    "fashion": FASHION,
    "field": Workload((32, 64, 64, 64, 3), 262144, 8, "mse", bf16=True),
    "wide": Workload((1024, 4096, 4096, 1024), 4096, 8, "mse", bf16=True),
    "sparse": SPARSE,
    "irregular": Workload((64,) * 34, 256, 64, "mse", fan_in=16, wiring="skips"),
    "pruned": replace(FASHION, wiring="pruned"),
    "power-law": replace(SPARSE, wiring="power-law"),
    "connectome": Workload((4, 4), 64, 128, "cross_entropy"),
    "convnet": Workload((784, 10), 128, 32, "cross_entropy"),
    "pinn": Workload((1, 32, 32, 1), 64, 256, "residual"),
    "lstm": Workload((50, 50), 50, 32, "symbols"),
    "gpt-small": Workload((64, 64), 12, 32, "symbols"),
    "resnet": Workload((784, 10), 128, 32, "cross_entropy"),
    "burgers": Workload((2, *[20] * 8, 1), 10000, 32, "mse"),
    "ensemble": Workload((30, 64, 64, 1), 32, 512, "bce"),
    "population": Workload((8, 2), 128, 32, "mse"),
}


@dataclass(frozen=True)
class Layer:
    """Unit j reads sources[starts[j]:starts[j + 1]], in ascending order. A dense layer has neither array."""

    units: int
    inputs: int
    weights: Array
    starts: Array | None = None
    sources: Array | None = None

    def spread(self, values: Array) -> Array:
        """One value a connection, as a matrix of units x inputs."""
        if self.starts is None:
            return values.reshape(self.units, self.inputs)
        matrix = np.zeros((self.units, self.inputs), np.float32)
        matrix[np.repeat(np.arange(self.units), np.diff(self.starts)), self.sources] = values
        return matrix


def lehmer_draws() -> Iterator[int]:
    state = 1
    while True:
        state = state * 48271 % 2147483647
        yield state


def sources_of(workload: Workload, unit: int, inputs: int, draws: Iterator[int]) -> list[int]:
    if workload.wiring == "pruned":
        # An even tenth stands in for what training would leave. The masked form's time does not depend on which.
        count = round(inputs / 10)
    elif workload.wiring == "power-law":
        count = min(2048, 12 + 16384 // (unit * 2671 % 4096 + 1))
    else:
        count = workload.fan_in
    chosen = {inputs - workload.widths[0] + unit} if workload.wiring == "skips" else set()
    while len(chosen) < count:
        chosen.add(next(draws) % inputs)
    return sorted(chosen)


def make_layers(workload: Workload) -> list[Layer]:
    random, draws, layers = np.random.default_rng(1), lehmer_draws(), []
    for k, units in enumerate(workload.widths[1:]):
        inputs = sum(workload.widths[: k + 1]) if workload.wiring == "skips" else workload.widths[k]
        count, starts, sources = units * inputs, None, None
        if workload.fan_in or workload.wiring == "pruned":
            rows = [sources_of(workload, unit, inputs, draws) for unit in range(units)]
            starts, sources = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
            count = len(sources)
        weights = random.standard_normal(count, np.float32) * np.float32((units / count) ** 0.5)
        layers.append(Layer(units, inputs, weights, starts, sources))
    return layers


def make_data(workload: Workload) -> tuple[Array, Array, Array]:
    """x, y, and the rows of each shuffled batch."""
    random, rows = np.random.default_rng(0), workload.batch * workload.batches
    x: Array = random.standard_normal((rows, workload.widths[0]), np.float32)
    y: Array = random.standard_normal((rows, workload.widths[-1]), np.float32)
    if workload.loss == "cross_entropy":
        y = y.argmax(1)
    elif workload.loss == "bce":
        y = (y > 0).astype(np.float32)
    elif workload.loss == "symbols":
        x, y = random.integers(SYMBOLS, size=x.shape), random.integers(SYMBOLS, size=y.shape)
    elif workload.loss == "residual":
        x = np.linspace(0, np.pi, rows, dtype=np.float32)[:, None]
    return x, y, random.permutation(rows).reshape(workload.batches, workload.batch)


def make_batches(workload: Workload) -> list[tuple[Array, Array]]:
    x, y, batches = make_data(replace(workload, batches=LOOP_CALLS))
    return [(x[rows], y[rows]) for rows in batches]


def read_connectome() -> tuple[int, Array]:
    """The number of cells, and an array of (source, target). Cells that mostly send come first."""
    roots = [os.environ.get("GTRAIN_SHARED", "../shared"), "../shared"]
    path = next((path for root in roots if (path := Path(root, "data/celegans.csv")).exists()), None)
    if path is None:
        raise FileNotFoundError("celegans.csv is in neither $GTRAIN_SHARED/data nor ../shared/data")
    edges = [(row[0].strip(), row[1].strip()) for row in csv.reader(path.read_text().splitlines()[1:])]
    lead = Counter(source for source, _ in edges)
    lead.subtract(target for _, target in edges)
    number = {name: i for i, name in enumerate(sorted(lead, key=lambda name: (-lead[name], name)))}
    return len(number), np.array([(number[source], number[target]) for source, target in edges])
