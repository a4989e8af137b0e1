#!/usr/bin/env python3
"""Times a step of all members of a population, in PyTorch and JAX. Prints `model form microseconds`."""

import sys

from peer.command import time_forms
from peer.forms import Form

FORMS = [
    Form("ensemble", "torch", "stacked", "compiled"),
    Form("ensemble", "jax", "stacked", "scan"),
    Form("population", "jax", "masked", "scan"),
    Form("population", "jax", "gather", "scan"),
]

if __name__ == "__main__":
    sys.exit(time_forms(__doc__, FORMS))
