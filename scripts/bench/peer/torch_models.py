"""Each model in PyTorch: its parameters, and its loss on a batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .workloads import Array, Layer, Workload, make_layers, read_connectome

Loss = Callable[[Tensor, Tensor], Tensor]
Product = Callable[[Tensor], Tensor]

CRITERIA: dict[str, Loss] = {
    "mse": functional.mse_loss,
    "bce": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
}


class Store:
    """Puts arrays on the device, and lists those that are trained."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.parameters: list[Tensor] = []

    def fixed(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def trained(self, values: Array) -> Tensor:
        self.parameters.append(self.fixed(values.astype(np.float32)).requires_grad_())
        return self.parameters[-1]


def csr_multiplier(layer: Layer, store: Store) -> Callable[[Tensor, Tensor], Tensor]:
    """Autograd's own gradient of a CSR product is dense, so this gives it three sparse products (cuSPARSE on a GPU)."""
    assert layer.starts is not None and layer.sources is not None
    by_source = np.argsort(layer.sources, kind="stable")
    targets = np.repeat(np.arange(layer.units), np.diff(layer.starts))[by_source]
    source_starts = np.searchsorted(layer.sources[by_source], np.arange(layer.inputs + 1))
    ahead = [store.fixed(index.astype(np.int32)) for index in (layer.starts, layer.sources)]
    back = [store.fixed(index.astype(np.int32)) for index in (source_starts, targets)]
    back_order = store.fixed(by_source)

    def matrix(weights: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(ahead[0], ahead[1], weights, (layer.units, layer.inputs))

    class Multiply(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, weights: Tensor, h: Tensor) -> Tensor:
            context.save_for_backward(weights, h)
            return matrix(weights) @ h

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
            weights, h = context.saved_tensors
            gradient, h_gradient = gradient.contiguous(), None
            if context.needs_input_grad[1]:
                transposed = torch.sparse_csr_tensor(back[0], back[1], weights[back_order], (layer.inputs, layer.units))
                h_gradient = transposed @ gradient
            return torch.sparse.sampled_addmm(matrix(weights), gradient, h.t(), beta=0).values(), h_gradient

    return Multiply.apply


def make_product(layer: Layer, layout: str, store: Store) -> Product:
    """The layouts `gather` and `csr` take and give features x batch, the others batch x features."""
    if layout in ("dense", "masked"):
        weights, bias = store.trained(layer.spread(layer.weights)), store.trained(np.zeros(layer.units))
        if layout == "dense":
            return lambda h: functional.linear(h, weights, bias)
        mask = store.fixed(layer.spread(np.ones_like(layer.weights)))
        return lambda h: functional.linear(h, weights * mask, bias)
    bias = store.trained(np.zeros((layer.units, 1)))
    if layout == "csr":
        weights, multiply = store.trained(layer.weights), csr_multiplier(layer, store)
        return lambda h: multiply(weights, h) + bias
    assert layer.sources is not None
    weights = store.trained(layer.weights.reshape(layer.units, -1, 1))
    sources = store.fixed(layer.sources.reshape(layer.units, -1))
    return lambda h: (weights * h[sources]).sum(1) + bias


def layered(workload: Workload, layout: str, store: Store) -> Loss:
    products = [make_product(layer, layout, store) for layer in make_layers(workload)]
    by_feature, criterion = layout in ("gather", "csr"), CRITERIA[workload.loss]
    kinds = store.fixed(np.arange(workload.widths[1]).reshape((-1, 1) if by_feature else -1) % 3)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        h = x.t().contiguous() if by_feature else x
        with torch.autocast(store.device, torch.bfloat16, enabled=workload.bf16, cache_enabled=False):
            for product in products[:-1]:
                z = product(h)
                if workload.wiring == "skips":
                    mixed = torch.where(kinds == 0, z.relu(), torch.where(kinds == 1, z.tanh(), z.sigmoid()))
                    h = torch.cat([h, mixed], 0 if by_feature else 1)
                else:
                    h = z.relu()
            z = products[-1](h).float()
        return criterion(z.t() if by_feature else z, y)

    return loss


def connectome(workload: Workload, layout: str, store: Store) -> Loss:
    """`scatter` has a weight for each edge. `masked` has one for each pair of cells, so repeated edges share it."""
    (cells, edges), (inputs, outputs), steps = read_connectome(), workload.widths, 8
    units, edges = cells - inputs, edges[edges[:, 1] >= inputs]
    places = edges[:, 0] * units + edges[:, 1] - inputs
    start = np.random.default_rng(1).standard_normal(len(edges)) * (units / len(edges)) ** 0.5
    weights = store.trained(start if layout == "scatter" else np.bincount(places, start, cells * units))
    index, mask = store.fixed(places), store.fixed(np.isin(np.arange(cells * units), places).astype(np.float32))
    bias, is_hidden = store.trained(np.zeros(units)), store.fixed(np.arange(units) < units - outputs)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        flat = torch.zeros_like(mask).index_add(0, index, weights) if layout == "scatter" else weights * mask
        from_inputs, from_units = flat.view(cells, units).split([inputs, units])
        z = drive = torch.addmm(bias, x, from_inputs)
        for _ in range(steps - 1):
            z = torch.addmm(drive, torch.where(is_hidden, z.tanh(), z), from_units)
        return functional.cross_entropy(z[:, -outputs:], y)

    return loss


def convnet(workload: Workload, layout: str, store: Store) -> Loss:
    nn, order = torch.nn, torch.channels_last if layout == "nhwc" else torch.contiguous_format
    net = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, workload.widths[-1]),
    ).to(store.device).to(memory_format=order)
    store.parameters.extend(net.parameters())
    return lambda x, y: functional.cross_entropy(net(x.view(-1, 1, 28, 28).contiguous(memory_format=order)), y)


def pinn(workload: Workload, layout: str, store: Store) -> Loss:
    """`autograd` differentiates twice, as most people would. `taylor` carries both derivatives forward, by hand."""
    weights = [store.trained(layer.spread(layer.weights)) for layer in make_layers(workload)]
    biases = [store.trained(np.zeros(units)) for units in workload.widths[1:]]
    ends = store.fixed(np.array([[0], [math.pi]], np.float32))

    def by_autograd(points: Tensor) -> tuple[Tensor, Tensor]:
        u = functional.linear(points.requires_grad_() - math.pi / 2, weights[0], biases[0])
        for weight, bias in zip(weights[1:], biases[1:], strict=True):
            u = functional.linear(u.tanh(), weight, bias)
        (slope,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        return u, torch.autograd.grad(slope.sum(), points, create_graph=True)[0]

    def by_taylor(points: Tensor) -> tuple[Tensor, Tensor]:
        u = (points - math.pi / 2) * weights[0].t() + biases[0]
        slope, bend = weights[0].t().expand_as(u), torch.zeros_like(u)
        for weight, bias in zip(weights[1:], biases[1:], strict=True):
            h = u.tanh()
            gain = 1 - h * h
            series = torch.stack([h, gain * slope, gain * (bend - 2 * h * slope * slope)])
            u, slope, bend = functional.linear(series, weight).unbind()
            u = u + bias
        return u, bend

    def loss(x: Tensor, _y: Tensor) -> Tensor:
        u, bend = (by_taylor if layout == "taylor" else by_autograd)(torch.cat([ends, x]))
        return (bend[2:] + x.sin()).square().mean() + u[:2].square().sum()

    return loss


def make_loss(model: str, workload: Workload, layout: str, store: Store) -> Loss:
    return {"connectome": connectome, "convnet": convnet, "pinn": pinn}.get(model, layered)(workload, layout, store)
