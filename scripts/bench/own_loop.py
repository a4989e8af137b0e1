#!/usr/bin/env python3
"""Times the calls of a loop that the script owns, in PyTorch and JAX. Prints `model form microseconds`."""

import sys

from peer.command import time_forms
from peer.forms import LOOP_MODES, Form

FORMS = [
    Form(model, library, "dense", mode)
    for model in ("tabular", "fashion")
    for mode in LOOP_MODES
    for library in ("torch", "jax")
]

if __name__ == "__main__":
    sys.exit(time_forms(__doc__, FORMS))
