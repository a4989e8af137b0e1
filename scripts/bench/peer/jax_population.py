"""The populations of populations.lua in JAX: one member's step under vmap, with genomes padded to one size."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from .forms import Form
from .jax_step import Tree, adam
from .turns import Run
from .workloads import ENSEMBLE, WORKLOADS, Array, lehmer_draws, make_data

INPUTS, MOST_UNITS, LEVEL, FAN_IN = 8, 63, 3, 4  # a genome's units read none of the two before them
GENOMES, STEPS = 1000, 32

Loss = Callable[[Tree, Tree, jax.Array, jax.Array], jax.Array]


def genome_sources() -> tuple[Array, Array]:
    """The sources of each genome's units, and the number of those units."""
    sources, draws = np.zeros((GENOMES, MOST_UNITS, FAN_IN), np.int32), lehmer_draws()
    counts = 7 + np.arange(GENOMES) % 56
    for genome, count in enumerate(counts):
        for unit in range(count):
            chosen = {INPUTS + unit - LEVEL}
            while len(chosen) < FAN_IN:
                chosen.add(next(draws) % (INPUTS + unit - LEVEL + 1))
            sources[genome, unit] = sorted(chosen)
    return sources, counts


def genomes(layout: str, random: np.random.Generator) -> tuple[Loss, Tree, Tree]:
    def loss(parameters: Tree, wiring: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
        (weights, bias), (sources, count) = parameters, wiring
        values, totals = x.T, []
        matrix = jnp.einsum("uk,uks->us", weights, jax.nn.one_hot(sources, INPUTS + MOST_UNITS))
        for first in range(0, MOST_UNITS, LEVEL):
            units = slice(first, first + LEVEL)
            if layout == "masked":
                total = matrix[units, : len(values)] @ values
            else:
                total = (weights[units, :, None] * values[sources[units]]).sum(1)
            totals.append(total + bias[units, None])
            values = jnp.concatenate([values, jnp.tanh(totals[-1])])
        return jnp.mean(jnp.square(jnp.concatenate(totals)[count - 2 + jnp.arange(2)] - y.T))

    weights = random.random((GENOMES, MOST_UNITS, FAN_IN), np.float32) - np.float32(0.5)
    return loss, (weights, np.zeros((GENOMES, MOST_UNITS), np.float32)), genome_sources()


def ensemble(random: np.random.Generator) -> tuple[Loss, Tree, Tree]:
    def loss(parameters: Tree, _wiring: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
        for weights, bias in parameters:
            logits = x @ weights + bias
            x = jax.nn.relu(logits)
        return jnp.mean(jax.nn.softplus(logits) - y * logits)

    def layer(inputs: int, units: int) -> Tree:
        weights = random.standard_normal((ENSEMBLE, inputs, units), np.float32) * np.float32(inputs**-0.5)
        return weights, np.zeros((ENSEMBLE, units), np.float32)

    widths = WORKLOADS["ensemble"].widths
    return loss, list(map(layer, widths[:-1], widths[1:])), None


def prepare(form: Form, _device: str) -> Run:
    jax.config.update("jax_default_matmul_precision", "highest")
    random = np.random.default_rng(1)
    loss, parameters, wiring = ensemble(random) if form.model == "ensemble" else genomes(form.layout, random)
    x, y, batches = make_data(WORKLOADS[form.model])
    zeros = jax.tree.map(np.zeros_like, parameters)
    arguments = jax.device_put(((parameters, zeros, zeros, np.float32(0)), wiring, x, y, batches[:STEPS]))
    losses_and_gradients = jax.vmap(jax.value_and_grad(loss), (0, 0, None, None))

    @jax.jit
    def steps(start: Tree, wiring: Tree, x: jax.Array, y: jax.Array, batches: jax.Array) -> Tree:
        def step(state: Tree, rows: jax.Array) -> tuple[Tree, jax.Array]:
            losses, gradients = losses_and_gradients(state[0], wiring, x[rows], y[rows])
            return adam(state, gradients), losses

        return jax.lax.scan(step, start, batches)

    def run() -> int:
        jax.block_until_ready(steps(*arguments))
        return STEPS

    return run
