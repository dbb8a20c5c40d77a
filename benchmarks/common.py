"""Timing, checking and printing, shared by the benchmarks."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
DATA = HERE / "data"
RESULTS = {}


def race(work, contenders, rounds=5, tolerance=1e-6):
    """Time each contender in turn, and check that its answer agrees with that of the first, which is ours."""
    answers = {}
    times = {name: [] for name in contenders}
    for round_ in range(rounds + 1):
        for name, call in contenders.items():
            if round_ and sum(times[name]) > 5:  # one or two runs of a slow peer are enough
                continue
            start = time.perf_counter()
            answers[name] = call()
            elapsed = time.perf_counter() - start
            if round_ or elapsed > 2:  # the first run of a quick one only warms it up
                times[name].append(elapsed)
            time.sleep(0.15)  # lets the last one's threads stop spinning
    agree(work, answers, tolerance)
    return report(work, medians(times))


def medians(runs):
    return {name: statistics.median(each) for name, each in runs.items()}


def agree(work, answers, tolerance):
    ours = np.asarray(next(iter(answers.values())), dtype=float)
    for name, answer in answers.items():
        if answer is not None and not np.allclose(answer, ours, rtol=0, atol=tolerance * np.abs(ours).max()):
            raise SystemExit(f"{work}: {name} disagrees by {np.abs(np.asarray(answer) - ours).max():.2g}")


def report(work, seconds, megabytes=None):
    ours = next(iter(seconds.values()))
    print(f"\n{work}")
    for name, value in seconds.items():
        memory = f"{megabytes[name]:8,.0f} MB" if megabytes else ""
        print(f"  {name:38}{value:10.4g} s{value / ours:9.2f}×{memory}", flush=True)
    RESULTS[work] = {"seconds": seconds, "megabytes": megabytes}
    return seconds


def race_processes(work, commands, rounds=5, tolerance=1e-6, patience=15):
    """The same for whole processes, with their peak memory. Each is a call in `processes.py`."""
    answers = {}
    times = {name: [] for name in commands}
    peaks = {name: [] for name in commands}
    for _ in range(rounds):
        for name, arguments in commands.items():
            if name in times and sum(times[name]) < patience:
                start = time.perf_counter()
                command = [sys.executable, HERE / "processes.py", *map(str, arguments)]
                done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
                times[name].append(time.perf_counter() - start)
                answers[name], peak = json.loads(done.stdout.splitlines()[-1])
                peaks[name].append(peak)
                if peak is None:
                    del times[name], peaks[name]
    if tolerance:
        agree(work, answers, tolerance)
    report(work, medians(times), medians(peaks))
    for name in commands.keys() - times.keys():
        print(f"  {name:38}needs more than half of this machine's memory")


def realistic(rng, count, width):
    """Columns with means, unequal scales and a shared factor, which correlates each pair by a half."""
    x = rng.standard_normal((count, width))
    x += rng.standard_normal((count, 1))
    x += rng.uniform(-5, 20, width)
    x *= 10 ** rng.uniform(-1, 3, width)
    return x


def arrays(count, width, seed=0):
    rng = np.random.default_rng(seed)
    x = realistic(rng, count, width)
    coefficients = rng.standard_normal(width) / x[:1000].std(axis=0)
    coefficients[1::2] = 0
    return x, x @ coefficients + 3 * rng.standard_normal(count) + 1


def slopes(model):
    return list(model.estimates.values())[1:]
