"""The command line of a script that times a fixed list of forms."""

import argparse

from .forms import Form
from .options import Options
from .turns import describe, measure

PATIENCE = 300


def time_forms(description: str, forms: list[Form]) -> int:
    """Prints a line for each, and gives the exit status."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", choices=["cpu", "cuda"])
    options = Options(parser.parse_args().device, sorted({form.model for form in forms}), forms, len(forms), PATIENCE)
    failed = False
    for form, outcome in measure(options):
        print(describe(form, outcome), flush=True)
        failed = failed or isinstance(outcome, str)
    return int(failed)
