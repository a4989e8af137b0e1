"""The layered models in JAX. One compiled call scans over an epoch."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .forms import Form
from .turns import Run
from .workloads import WORKLOADS, Array, Layer, Workload, make_data, make_layers

Tree = Any  # nested lists and tuples of arrays

RATE, FIRST_DECAY, SECOND_DECAY, EPSILON = 1e-3, 0.9, 0.999, 1e-8


def lay_out(layer: Layer, layout: str) -> tuple[Tree, Array | None]:
    """A layer's weights and bias, and its mask or sources."""
    bias = np.zeros(layer.units, np.float32)
    if layout == "gather":
        assert layer.sources is not None
        return (layer.weights.reshape(layer.units, -1), bias), layer.sources.reshape(layer.units, -1)
    mask = layer.spread(np.ones_like(layer.weights)) if layout == "masked" else None
    return (layer.spread(layer.weights), bias), mask


def loss_of(workload: Workload, layout: str, parameters: Tree, wiring: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
    by_feature = layout == "gather"
    h = x.T if by_feature else x.astype(jnp.bfloat16 if workload.bf16 else jnp.float32)
    kinds = np.arange(workload.widths[1]).reshape((-1, 1) if by_feature else -1) % 3
    for (weights, bias), wires in zip(parameters, wiring, strict=True):
        if by_feature:
            z = (weights[..., None] * h[wires]).sum(1) + bias[:, None]
        else:
            z = h @ (weights * wires if layout == "masked" else weights).astype(h.dtype).T + bias.astype(h.dtype)
        if workload.wiring == "skips":
            mixed = jnp.where(kinds == 0, jax.nn.relu(z), jnp.where(kinds == 1, jnp.tanh(z), jax.nn.sigmoid(z)))
            h = jnp.concatenate([h, mixed], 0 if by_feature else 1)
        else:
            h = jax.nn.relu(z)
    z = z.T if by_feature else z.astype(jnp.float32)
    if workload.loss == "cross_entropy":
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1))
    return jnp.mean(jax.nn.softplus(z) - y * z if workload.loss == "bce" else jnp.square(z - y))


def adam(state: Tree, gradients: Tree) -> Tree:
    parameters, first, second, count = state
    count += 1
    first = jax.tree.map(lambda old, g: FIRST_DECAY * old + (1 - FIRST_DECAY) * g, first, gradients)
    second = jax.tree.map(lambda old, g: SECOND_DECAY * old + (1 - SECOND_DECAY) * g * g, second, gradients)
    rate, correction = RATE / (1 - FIRST_DECAY**count), 1 / (1 - SECOND_DECAY**count)
    parameters = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + EPSILON), parameters, first, second
    )
    return parameters, first, second, count


def prepare(form: Form, device: str) -> Run:
    workload = WORKLOADS[form.model]
    jax.config.update("jax_default_matmul_precision", "default" if workload.bf16 else "highest")
    parameters, wiring = zip(*(lay_out(layer, form.layout) for layer in make_layers(workload)), strict=True)
    zeros = jax.tree.map(np.zeros_like, parameters)
    # Every epoch starts from here, so that a model which has learnt its data does not slow down on denormals.
    arguments = jax.device_put(((parameters, zeros, zeros, np.float32(0)), wiring, *make_data(workload)))
    loss_and_gradients = jax.value_and_grad(partial(loss_of, workload, form.layout))
    unroll = 4 if device == "cuda" and workload.wiring != "skips" else 1

    @jax.jit
    def epoch(start: Tree, wiring: Tree, x: jax.Array, y: jax.Array, batches: jax.Array) -> Tree:
        def step(state: Tree, rows: jax.Array) -> tuple[Tree, jax.Array]:
            loss, gradients = loss_and_gradients(state[0], wiring, x[rows], y[rows])
            return adam(state, gradients), loss

        return jax.lax.scan(step, start, batches, unroll=unroll)

    def run() -> int:
        jax.block_until_ready(epoch(*arguments))
        return workload.batches

    return run
