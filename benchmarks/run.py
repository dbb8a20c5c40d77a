"""Runs the benchmarks: `python benchmarks/run.py [--avx2] [NAME ...]`. A ratio is that time over Ordinate's.

On a processor with AVX-512, `--avx2` holds Ordinate, OpenBLAS and NumPy to the instructions of a laptop.
"""

import compileall
import json
import os
import platform
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

ONLY_AVX2 = {
    "ORDINATE_KERNEL": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def main(names, only_avx2):
    # Holding OpenBLAS to an older processor, or compiling at every import, would slow the peers.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    if only_avx2:
        os.environ.update(ONLY_AVX2)
    import common
    from accuracy import arena, claims, family_intervals, log_loss, prediction, quality, series, trends
    from simulations import (
        comparisons,
        formula_forecasts,
        mixed_tests,
        monotone,
        option_pairs,
        serial_errors,
        survey,
        varying_noise,
    )
    from timing import (
        categories,
        cliffs,
        deployment,
        families,
        latency,
        levels,
        losses,
        panels,
        quantiles,
        rolling,
        scaling,
        speed,
    )

    from ordinate.kernels import dispatch

    compileall.compile_dir(Path(dispatch.__file__).parent.parent, quiet=1)  # as installing does for the peers
    known = {
        b.__name__: b
        for b in (
            speed.dense,
            speed.tiny,
            speed.files,
            speed.tuning,
            speed.sgd,
            speed.startup,
            speed.predict,
            speed.growth,
            speed.explain,
            speed.groups,
            speed.errors,
            levels.levels,
            levels.random_effects,
            panels.panels,
            families.families,
            losses.huber,
            quantiles.quantiles,
            rolling.rolling,
            latency.latency,
            deployment.deployment,
            categories.categories,
            cliffs.cliffs,
            scaling.scaling,
            quality.nist,
            prediction.auto,
            prediction.untouched,
            prediction.cases,
            arena.tabarena,
            log_loss.uci,
            varying_noise.varying_noise,
            claims.claims,
            claims.small,
            family_intervals.intervals,
            formula_forecasts.formula_forecasts,
            comparisons.comparisons,
            survey.survey,
            mixed_tests.mixed_tests,
            serial_errors.serial_errors,
            monotone.monotone,
            option_pairs.option_pairs,
            trends.trends,
            series.series,
            prediction.ebm,
        )
    }
    if unknown := set(names) - set(known):
        raise SystemExit(f"No benchmark is named {', '.join(unknown)}. Choose from: {', '.join(known)}")
    packages = ("numpy", "scipy", "polars", "scikit-learn", "statsmodels", "glum", "polars-ds", "pyfixest")
    print(f"{os.cpu_count()} cores, {dispatch.name()} kernel, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    warnings.simplefilter("ignore")
    for name in names or [name for name in known if name != "ebm"]:
        known[name]()
    common.DATA.mkdir(exist_ok=True)
    path = common.DATA / ("results-avx2.json" if only_avx2 else "results.json")
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | common.RESULTS, indent=1))


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--avx2"], "--avx2" in sys.argv)
