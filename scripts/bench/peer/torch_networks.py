"""The models of models.lua in PyTorch. Each function gives the loss on a batch."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .torch_models import Loss, Store
from .workloads import ENSEMBLE, SYMBOLS, Workload, make_layers


def placed(module: Any, store: Store) -> Any:
    store.parameters.extend(module.to(store.device).parameters())
    return module


def next_symbol_loss(logits: Tensor, y: Tensor) -> Tensor:
    return functional.cross_entropy(logits.reshape(-1, SYMBOLS), y.reshape(-1))


def lstm(_workload: Workload, _layout: str, store: Store) -> Loss:
    embed, head = placed(nn.Embedding(SYMBOLS, 64), store), placed(nn.Linear(128, SYMBOLS), store)
    cells = placed(nn.LSTM(64, 128, num_layers=2, batch_first=True), store)
    return lambda x, y: next_symbol_loss(head(cells(embed(x))[0]), y)


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width, bias=False), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width, bias=False),
            nn.Linear(width, 4 * width, bias=False), nn.GELU(), nn.Linear(4 * width, width, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2)]
        attended = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).reshape(x.shape))
        return x + self.perceptron(x)


def gpt(workload: Workload, _layout: str, store: Store) -> Loss:
    width = 128
    embed, positions = placed(nn.Embedding(SYMBOLS, width), store), store.trained(np.zeros((workload.widths[0], width)))
    blocks = [TransformerBlock(width, 4) for _ in range(4)]
    body = placed(nn.Sequential(*blocks, nn.LayerNorm(width, bias=False)), store)
    return lambda x, y: next_symbol_loss(body(embed(x) + positions) @ embed.weight.t(), y)


def normalized_conv(channels: int, filters: int, size: int, stride: int) -> Any:
    return nn.Sequential(nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        first, second = normalized_conv(channels, filters, 3, stride), normalized_conv(filters, filters, 3, 1)
        self.change = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.shortcut = nn.Identity() if stride == 1 else normalized_conv(channels, filters, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.change(x) + self.shortcut(x)).relu_()


def resnet(_workload: Workload, layout: str, store: Store) -> Loss:
    widths = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
    order = torch.channels_last if layout == "nhwc" else torch.contiguous_format
    net = nn.Sequential(
        normalized_conv(1, 16, 3, 1), nn.ReLU(inplace=True), *map(ResidualBlock, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10),
    )
    placed(net.to(memory_format=order), store)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(store.device, torch.bfloat16, enabled=store.device == "cuda", cache_enabled=False):
            return functional.cross_entropy(net(x.view(-1, 1, 28, 28).contiguous(memory_format=order)), y)

    return loss


def burgers(workload: Workload, _layout: str, store: Store) -> Loss:
    """Carries the derivatives by t, by x and twice by x forward, by hand."""
    weights = [store.trained(layer.spread(layer.weights)) for layer in make_layers(workload)]
    biases = [store.trained(np.zeros(units)) for units in workload.widths[1:]]

    def loss(points: Tensor, _y: Tensor) -> Tensor:
        u = functional.linear(points, weights[0], biases[0])
        u_t, u_x, u_xx = weights[0][:, 0], weights[0][:, 1], torch.zeros_like(u)
        for weight, bias in zip(weights[1:], biases[1:], strict=True):
            h = u.tanh()
            gain = 1 - h * h
            series = torch.stack([h, gain * u_t, gain * u_x, gain * (u_xx - 2 * h * u_x * u_x)])
            u, u_t, u_x, u_xx = functional.linear(series, weight).unbind()
            u = u + bias
        return (u_t + u * u_x - 0.01 / math.pi * u_xx).square().mean()

    return loss


def ensemble(workload: Workload, _layout: str, store: Store) -> Loss:
    random, sizes = np.random.default_rng(1), list(pairwise(workload.widths))
    weights = [store.trained(random.standard_normal((ENSEMBLE, *size)) / math.sqrt(size[0])) for size in sizes]
    biases = [store.trained(np.zeros((ENSEMBLE, 1, units))) for _, units in sizes]

    def loss(x: Tensor, y: Tensor) -> Tensor:
        for weight, bias in zip(weights, biases, strict=True):
            logits = x @ weight + bias
            x = logits.relu()
        return (functional.softplus(logits) - y * logits).mean((1, 2)).sum()

    return loss


NETWORKS = {"lstm": lstm, "gpt-small": gpt, "resnet": resnet, "burgers": burgers, "ensemble": ensemble}
