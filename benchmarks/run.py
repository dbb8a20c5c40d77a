"""Runs the benchmarks: `python benchmarks/run.py [NAME ...]`. Each ratio is that time over Ordinate's."""

import compileall
import json
import os
import platform
import sys
import warnings
from importlib.metadata import version
from pathlib import Path


def main():
    # Settings that hold OpenBLAS to an older processor would slow the peers.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    import categories
    import cliffs
    import common
    import latency
    import levels
    import losses
    import panels
    import prediction
    import quality
    import quantiles
    import scaling
    import speed

    from ordinate.kernels import dispatch

    compileall.compile_dir(Path(dispatch.__file__).parent.parent, quiet=1)  # as installing does for the peers
    benchmarks = [speed.dense, speed.tiny, speed.files, speed.tuning, speed.sgd, speed.startup, speed.predict]
    known = {
        b.__name__: b
        for b in (
            *benchmarks,
            speed.growth,
            speed.explain,
            speed.groups,
            speed.errors,
            levels.levels,
            panels.panels,
            losses.huber,
            quantiles.quantiles,
            latency.latency,
            categories.categories,
            cliffs.cliffs,
            scaling.scaling,
            quality.nist,
            prediction.auto,
            prediction.cases,
            prediction.ebm,
        )
    }
    if unknown := set(sys.argv[1:]) - set(known):
        raise SystemExit(f"No benchmark is named {', '.join(unknown)}. Choose from: {', '.join(known)}")
    packages = ("numpy", "scipy", "polars", "scikit-learn", "statsmodels", "glum", "polars-ds", "pyfixest")
    print(f"{os.cpu_count()} cores, {dispatch.name()} kernel, Python {platform.python_version()}")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or [name for name in known if name != "ebm"]:
        known[name]()
    common.DATA.mkdir(exist_ok=True)
    path = common.DATA / "results.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | common.RESULTS, indent=1))


if __name__ == "__main__":
    main()
