"""Fits every pair of options that go together. The tests fit only a share of them."""

import os
import subprocess
import sys
from pathlib import Path


def option_pairs():
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "tests/training/test_option_invariants.py"]
    subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | {"ORDINATE_ALL_PAIRS": "1"}, check=True
    )
