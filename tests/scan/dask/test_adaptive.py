"""A cluster that has no workers until there is work, given a frame whose order changes."""

import pandas as pd
import pytest

import ordinate as od


def test_an_adaptive_cluster_computes_a_frame_once():
    distributed, dd = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"x": range(40), "y": [i * i % 7 for i in range(40)], "other": 0})
    frame = dd.from_pandas(data, npartitions=3).map_partitions(lambda part: part.sample(frac=1))
    with distributed.LocalCluster(n_workers=0, processes=False, dashboard_address=None) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        with distributed.Client(cluster, set_as_default=False) as client:
            source = od.Source(frame)
            model = od.fit(source, "y ~ x", scheduler=client)
            first, second = (model.predict(source, keep=["x"], scheduler=client) for _ in range(2))
            values = frame.to_dask_array(lengths=[14, 13, 13])
            assert od.fit_arrays(values[:, 0], 2 * values[:, 0], scheduler=client).r_squared == pytest.approx(
                1
            )
    assert first.equals(second)
    assert model.estimates == pytest.approx(od.fit(data, "y ~ x").estimates)
