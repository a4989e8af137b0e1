#!/usr/bin/env python3
"""Times one training step of each model in PyTorch and JAX. Prints `model form microseconds`."""

import sys

from peer.options import parse_options
from peer.turns import describe, measure


def main() -> int:
    failed = False
    for form, outcome in measure(parse_options(__doc__)):
        print(describe(form, outcome), flush=True)
        failed = failed or isinstance(outcome, str)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
