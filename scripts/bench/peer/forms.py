"""The ways in which the peers can run each model.

A form is named library-layout-mode. The modes are `eager`; `graph`, replayed from a CUDA graph; `compiled`,
by torch.compile and on a GPU also in a CUDA graph; and `scan`, a whole epoch under jax.jit.
"""

from fnmatch import fnmatch
from typing import NamedTuple

GROUPS = {
    "workloads": ["tabular", "fashion", "field", "wide", "sparse", "irregular"],
    "wired": ["pruned", "power-law", "connectome", "convnet", "pinn"],
    "models": ["lstm", "gpt-small", "resnet", "burgers"],
}
CPU_WORKLOADS = ["tabular", "fashion", "sparse", "irregular"]

LAYOUTS = {
    "tabular": ["dense"],
    "fashion": ["dense"],
    "field": ["dense"],
    "wide": ["dense"],
    "sparse": ["masked", "gather", "csr"],
    "irregular": ["masked", "gather"],
    "pruned": ["masked", "csr"],
    "power-law": ["masked", "csr"],
    "connectome": ["masked", "scatter"],
    "convnet": ["nchw", "nhwc"],
    "pinn": ["autograd", "taylor"],
    "lstm": ["fused"],
    "gpt-small": ["dense"],
    "resnet": ["nchw", "nhwc"],
    "burgers": ["taylor"],
}
LOOP_MODES = ["step", "host", "predict"]  # of own_loop.py
POPULATIONS = ["ensemble", "population"]  # of populations.py
UNCOMPILABLE = {"csr", "autograd", "fused"}  # torch.compile has no sparse tensors, second derivatives or nn.LSTM

# The forms that win or come close, as patterns. Models that are not listed take the last entry.
BEST = {
    "cuda": {
        "sparse": ["torch-csr-graph"],
        "irregular": ["torch-gather-compiled"],
        "power-law": ["torch-csr-graph"],
        "pruned": ["torch-masked-compiled", "torch-csr-graph"],
        "convnet": ["*-compiled", "*-graph"],
        "lstm": ["*-graph"],
        "pinn": ["torch-taylor-compiled", "torch-autograd-graph"],
        "": ["*-compiled", "*-scan"],
    },
    "cpu": {
        "sparse": ["torch-csr-eager"],
        "power-law": ["torch-csr-eager"],
        "irregular": ["jax-gather-scan"],
        "": ["*-eager", "*-compiled", "*-scan"],
    },
}


class Form(NamedTuple):
    model: str
    library: str
    layout: str
    mode: str

    @property
    def name(self) -> str:
        return f"{self.library}-{self.layout}-{self.mode}"

    def matches(self, patterns: list[str]) -> bool:
        return any(fnmatch(self.name, pattern) for pattern in patterns)


def forms_of(model: str, device: str, only_best: bool) -> list[Form]:
    forms = []
    for layout in LAYOUTS[model]:
        forms.append(Form(model, "torch", layout, "eager"))
        if device == "cuda":
            forms.append(Form(model, "torch", layout, "graph"))
        if layout not in UNCOMPILABLE:
            forms.append(Form(model, "torch", layout, "compiled"))
        if model in GROUPS["workloads"] and layout != "csr":
            forms.append(Form(model, "jax", layout, "scan"))
    best = BEST[device].get(model, BEST[device][""])
    return [form for form in forms if not only_best or form.matches(best)]
