"""The command line that peers.py and compare share."""

import argparse
import os
from dataclasses import dataclass

from .forms import CPU_WORKLOADS, GROUPS, LAYOUTS, Form, forms_of


@dataclass(frozen=True)
class Options:
    device: str
    models: list[str]
    forms: list[Form]
    jobs: int
    patience: float


def parse_options(description: str | None) -> Options:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join([*LAYOUTS, *GROUPS])}")
    parser.add_argument("--best", action="store_true", help="only the forms known to win or come close")
    parser.add_argument("--only", default="*", metavar="FORMS", help="patterns with commas between: 'jax-*,*-graph'")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="forms that compile at once")
    parser.add_argument("--patience", type=float, default=300, metavar="SECONDS", help="for a form to compile or run")
    given = parser.parse_intermixed_args()
    names = given.models or (CPU_WORKLOADS if given.device == "cpu" else ["workloads"])
    models = list(dict.fromkeys(model for name in names for model in GROUPS.get(name, [name])))
    for model in models:
        if model not in LAYOUTS:
            parser.error(f"unknown model '{model}'")
    patterns = given.only.split(",")
    forms = [form for model in models for form in forms_of(model, given.device, given.best) if form.matches(patterns)]
    if not forms:
        parser.error(f"no form matches '{given.only}'")
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    return Options(given.device, models, forms, given.jobs, given.patience)
