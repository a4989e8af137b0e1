#!/usr/bin/env python3
"""Microseconds a step of masked RigL in PyTorch, with a round every 100 steps, on the models of rewiring.lua.

Absent weights are kept at 0 and only their gradients are masked, so the forward pass is a plain dense one. On a GPU the
steps are replayed from a CUDA graph, and a round never waits for the device.
"""

import argparse
import math
import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from peer.torch_models import CRITERIA, Store
from peer.torch_step import replayed
from peer.workloads import WORKLOADS, make_data, make_layers

MODELS = {"fashion": "pruned", "sparse": "sparse"}
EVERY, STEPS_A_GRAPH, FRACTION = 100, 10, 0.3


class MaskedRigL:
    def __init__(self, model: str, device: str, compiles: bool) -> None:
        self.workload, store = replace(WORKLOADS[model], batches=STEPS_A_GRAPH), Store(device)
        self.x, self.y, self.batches = map(store.fixed, make_data(self.workload))
        layers = make_layers(self.workload)
        self.weights = [store.trained(layer.spread(layer.weights)) for layer in layers]
        self.biases = [store.trained(np.zeros(layer.units)) for layer in layers]
        self.masks = [store.fixed(layer.spread(np.ones_like(layer.weights))) for layer in layers]
        self.counts = [len(layer.weights) for layer in layers]
        self.adam = torch.optim.Adam(store.parameters, fused=True, capturable=device == "cuda")
        self.forward = torch.compile(self.loss, dynamic=False) if compiles else self.loss

    def loss(self, rows: Tensor) -> Tensor:
        h = functional.linear(self.x[rows], self.weights[0], self.biases[0])
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            h = functional.linear(h.relu(), weights, bias)
        return CRITERIA[self.workload.loss](h, self.y[rows])

    def train(self) -> int:
        for rows in self.batches:
            self.adam.zero_grad()
            self.forward(rows).backward()
            torch._foreach_mul_([weights.grad for weights in self.weights if weights.grad is not None], self.masks)
            self.adam.step()
        return STEPS_A_GRAPH

    def rewire(self, fraction: float) -> None:
        gradients = torch.autograd.grad(self.loss(self.batches[-1]), self.weights)
        for weights, gradient, mask, count in zip(self.weights, gradients, self.masks, self.counts, strict=True):
            moved, state, flat = round(fraction * count), self.adam.state[weights], mask.view(-1)
            sizes = torch.where(mask > 0, weights.detach().abs(), math.inf).view(-1)
            flat.index_fill_(0, sizes.topk(moved, largest=False, sorted=False).indices, 0)
            torch._foreach_mul_([weights.data, state["exp_avg"], state["exp_avg_sq"]], [mask] * 3)
            flat.index_fill_(0, torch.where(mask > 0, -1, gradient.abs()).view(-1).topk(moved, sorted=False).indices, 1)


def measure(model: str, device: str, compiles: bool, rounds: int) -> float:
    rigl, replays = MaskedRigL(model, device, compiles), EVERY // STEPS_A_GRAPH
    train = replayed(rigl.train, replays) if device == "cuda" else lambda: sum(rigl.train() for _ in range(replays))
    times = []
    for done in range(rounds + 2):
        train()
        times.append(time.perf_counter())
        rigl.rewire(FRACTION * (1 + math.cos(math.pi * done / (rounds + 2))) / 2)
    return 1e6 * (times[-1] - times[1]) / (rounds * EVERY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    step = measure(MODELS[options.model], options.device, options.compile, options.rounds)
    print(f"{options.model} masked rigl {step:.1f} us")


if __name__ == "__main__":
    main()
