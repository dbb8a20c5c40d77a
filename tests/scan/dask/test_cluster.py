"""Passes on a real Dask scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates, exact_fit, run

import ordinate as od
from ordinate.scan.backends import scanning
from ordinate.tables.sources.text import delimited
from ordinate.tables.sources.typed import formats
from ordinate.tables.table import Table

distributed = pytest.importorskip("distributed")
link = pytest.importorskip("ordinate.scan.dask.link")
pytestmark = pytest.mark.xdist_group("cluster")

FORMULA = "y ~ x + z + town"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, role, *options):
        file = ["--scheduler-file", self.folder / "scheduler.json"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *file, *options]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def staff(self):
        for _ in range(3 - sum(process.poll() is None for process in self.processes)):
            self.start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", self.folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start("scheduler", "--port", "0")
        cluster.staff()
        file = str(cluster.folder / "scheduler.json")
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as cluster.client:
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 5000)
    monkeypatch.setattr(formats, "PART_ROWS", 150)
    cluster.staff()
    cluster.client.wait_for_workers(2, timeout=120)
    return cluster.client


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 700
    x, z = 1e6 + rng.normal(size=n), rng.normal(size=n)
    town = np.where(np.arange(n) < 500, rng.choice(["m", "n"], n), rng.choice(["a", "m"], n))
    y = x - z + (town == "m") + rng.normal(size=n)
    z[::53] = np.nan
    return pl.DataFrame({"y": y, "x": x, "z": z, "town": town, "shop": rng.integers(0, 30, n)}).fill_nan(None)


@pytest.fixture
def csv(data, tmp_path):
    data.write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def assert_same(model, local):
    assert (model.n, model.n_dropped, list(model.estimates)) == (
        local.n,
        local.n_dropped,
        list(local.estimates),
    )
    np.testing.assert_allclose(estimates(model), estimates(local), rtol=1e-13)
    np.testing.assert_allclose(errors(model), errors(local), rtol=1e-13)


@pytest.mark.parametrize("layout", ["csv", "parquet", "folders"])
def test_files_are_read_in_parts(client, data, csv, layout, tmp_path):
    source = {"csv": csv, "parquet": tmp_path / "data.parquet", "folders": tmp_path / "folders"}[layout]
    data.write_parquet(tmp_path / "data.parquet", row_group_size=100)
    for (town,), rows in data.partition_by("town", as_dict=True, include_key=False).items():
        (tmp_path / "folders" / f"town={town}").mkdir(parents=True)
        rows.write_csv(tmp_path / "folders" / f"town={town}" / "0.csv")
    assert_same(od.fit(source, FORMULA, scheduler=client), od.fit(data, FORMULA))


def test_lags_are_computed_locally_with_a_warning(client, tmp_path):
    y = np.random.default_rng(0).normal(size=50)
    pl.DataFrame({"t": np.arange(50), "y": y}).reverse().write_csv(tmp_path / "series.csv")
    with pytest.warns(od.OrdinateWarning, match="local threads"):
        model = od.fit(tmp_path / "series.csv", "y ~ lag(y)", time="t", scheduler=client)
    assert model.estimates["lag(y)"] == pytest.approx(np.polyfit(y[:-1], y[1:], 1)[0])


def test_sampling_weights(client, data, csv):
    found = od.fit(csv, FORMULA, sampling_weights="shop + 1", scheduler=client)
    local = od.fit(data, FORMULA, sampling_weights="shop + 1")
    assert [found.sigma, *errors(found)] == pytest.approx([local.sigma, *errors(local)], rel=1e-8)


def test_a_family_and_its_update(client, data, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 30_000)  # each part costs a task in every pass
    counts = np.random.default_rng(1).poisson(np.exp((data["y"] - data["x"]).to_numpy() / 3))
    counts[data["shop"] == 3] = 0  # an absorbed level that is separated
    table, formula = data.with_columns(count=counts), "count ~ x + z + town | shop"
    table.write_csv(path := tmp_path / "counts.csv")
    there = od.fit(path, formula, family="poisson", cluster="shop", scheduler=client)
    here = od.fit(table, formula, family="poisson", cluster="shop")
    updates = od.update(there, path, se="classical", scheduler=client), od.update(here, table, se="classical")
    for found, expected in [(there, here), updates]:
        assert found.n == expected.n and found.details["separated_rows"] > 0
        assert estimates(found) == pytest.approx(estimates(expected), rel=1e-8)
        assert errors(found) == pytest.approx(errors(expected), rel=1e-8)
        assert found.details == pytest.approx(expected.details, rel=1e-8)


def test_a_family_is_evaluated_with_its_own_distribution(client, data, csv):
    options = {"formula": "shop ~ z + town", "family": "poisson", "split": "70/30"}
    found, local = od.evaluate(csv, **options, scheduler=client).test, od.evaluate(data, **options).test
    for name in ("deviance", "total_ratio", "log_loss", "crps", "coverage"):
        assert getattr(found, name) == pytest.approx(getattr(local, name), rel=1e-9)


def test_copies_are_found_across_files(client, data, tmp_path):
    for name in "ab":
        data.write_csv(tmp_path / f"{name}.csv")
    model = od.fit(tmp_path / "*.csv", FORMULA, penalty=od.Bayes(), scheduler=client)
    np.testing.assert_allclose(errors(model), errors(od.fit(data, FORMULA, penalty=od.Bayes())), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, df=3) + z", {"missing": "impute", "se": "HC3"}),
        ("y ~ x + z | shop", {"cluster": "shop"}),
        ("y ~ x | shop[z] + town", {"se": "HC1"}),
        ("y ~ x + z", {"se": "HAC", "lags": 3}),  # depends on the order of the rows
        ("y ~ x | shop", {"se": "HAC", "time": "z"}),
    ],
)
def test_further_passes(client, csv, formula, options):
    local = od.fit(csv, formula, **options)
    assert_same(od.fit(csv, formula, **options, like=local, scheduler=client), local)


@pytest.mark.parametrize("formula", ["y ~ x + z + (1 | shop) + (1 | town)", "y ~ x + z + (z | shop)"])
def test_random_effects(client, csv, formula):
    there, here = (od.fit(csv, formula, cluster="shop", scheduler=where) for where in (client, None))
    # The search for the spreads stops at about nine digits.
    np.testing.assert_allclose(
        there.coefficients["conf_low"], here.coefficients["conf_low"], rtol=1e-7, atol=1e-9
    )
    assert there.details == pytest.approx(here.details, rel=1e-7, nan_ok=True)
    slopes = (
        here.diagnose(csv, scheduler=where).checks.filter(check="common slopes") for where in (client, None)
    )
    assert next(slopes)["statistic"][0] == pytest.approx(next(slopes)["statistic"][0])


def test_learning_groups_and_updates(client, csv, data):
    assert_same(od.fit(csv, "y ~ bs(z, df=4)", scheduler=client), od.fit(csv, "y ~ bs(z, df=4)"))
    groups = od.fit(csv, "y ~ x + z", by="town", scheduler=client)
    assert_same(groups["a"], od.fit(data.filter(town="a"), "y ~ x + z"))
    crossed = od.fit(csv, "y ~ z", by=["town", "shop"], scheduler=client)
    assert_same(crossed["m", 3], od.fit(data.filter(town="m", shop=3), "y ~ z"))
    assert_same(od.update(od.fit(csv, FORMULA), csv, scheduler=client), od.fit([csv, csv], FORMULA))


def test_learned_noise_is_the_same_after_a_fit_and_an_update(client, csv, data):
    models = (
        od.update(od.fit(csv, "y ~ z + town", noise="auto", scheduler=where), csv, scheduler=where)
        for where in (client, None)
    )
    there, here = (model.distribution(data.drop_nulls()[:20]).std for model in models)
    assert there == pytest.approx(here, rel=1e-6)


def test_a_target_holds_out_the_same_rows(client, data, tmp_path):
    data.select("z", y=pl.col("y") - 999_990, copy=2 * pl.col("y")).write_csv(tmp_path / "target.csv")
    there, here = (od.fit(tmp_path / "target.csv", target="y", scheduler=where) for where in (client, None))
    assert there.notes[0] == here.notes[0] and there.notes[0].startswith("'copy' restates the target")
    for name in ("held_out_rows", "held_out_baseline_rmse"):
        assert there.details[name] == pytest.approx(here.details[name], rel=1e-12)


def test_evaluation_deals_the_same_rows(client, csv):
    source = od.Source([csv, csv], last_row="drop")
    there, here = (od.evaluate(source, FORMULA, folds=3, scheduler=where).cv for where in (client, None))
    assert (there.n, there.rmse, there.mae) == pytest.approx((here.n, here.rmse, here.mae), rel=1e-12)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_predictions_keep_their_rows_and_order(client, csv, tmp_path):
    model = od.fit(csv, FORMULA)
    csv.write_text(csv.read_text().replace("\n", "\n,,,,\n,,,,\n", 690))  # empty rows, at the cuts too
    local = model.predict(csv, keep="shop")
    model.predict(csv, keep="shop", output=tmp_path / "out.parquet", scheduler=client)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(local)
    assert model.predict(csv, keep="shop", scheduler=client).equals(local)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_workers_write_no_formula_into_a_csv(client, data, csv, tmp_path):
    data.with_columns(pl.Series("=who", ["=1+1", "-5"] * 350)).write_csv(csv)
    model = od.fit(csv, FORMULA)
    for name, scheduler in (("here.tsv", None), ("there.tsv", client)):
        with pytest.warns(od.OrdinateWarning, match="^351 cells"):
            model.predict(csv, keep="=who", output=tmp_path / name, scheduler=scheduler)
    written = (tmp_path / "there.tsv").read_text()
    assert written == (tmp_path / "here.tsv").read_text() and written.startswith("'=who\tprediction")


@pytest.mark.parametrize("stray", [False, True])
def test_a_cut_inside_a_quoted_cell_is_mended(client, data, csv, stray):
    looks_like_rows = "\n1,2,3,m,4,text" * 400 + "\n"  # longer than a part
    data.with_columns(
        text=pl.when(pl.int_range(700) % 211 == 100).then(pl.lit(looks_like_rows)).otherwise(pl.lit("plain"))
    ).write_csv(csv)
    if stray:  # a bare quote upsets the count of quotes
        lines = csv.read_text().split("\n")
        lines[100] = lines[100].replace("plain", '5" pipe')
        csv.write_text("\n".join(lines))
    assert_same(od.fit(csv, FORMULA, scheduler=client), od.fit(data, FORMULA))


@pytest.mark.parametrize("fault", ["1,2", "inf,1,1,m,1", '1,1,1,"m,1'])
def test_errors_name_the_row_in_the_file(client, csv, fault, monkeypatch):
    monkeypatch.setattr(
        "ordinate.tables.sources.text.lines.FIRST_CHUNK_BYTES", 4000
    )  # so that a worker meets it first
    lines = csv.read_text().split("\n")
    csv.write_text("\n".join([*lines[:600], fault, *lines[600:]]))
    with pytest.raises(od.DataError, match=r"data\.csv, data row 600:"):
        od.fit(csv, FORMULA, scheduler=client)


def test_a_row_of_totals_is_noticed_across_parts(client, data, csv):
    pl.concat([data.select("y", "x"), data.select("y", "x").sum()]).write_csv(csv)
    with pytest.raises(od.DataError, match="data row 701: this last row is the total"):
        od.fit(csv, "y ~ x", scheduler=client)


def test_late_cells_start_the_work_again(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 30_000)
    rows = [f"{i % 7},{i % 3 + 1}" for i in range(12_000)] + ["5,other"] * 3
    (tmp_path / "late.csv").write_text("\n".join(["y,g", *rows]))
    there, here = (od.fit(tmp_path / "late.csv", "y ~ C(g)", scheduler=where) for where in (client, None))
    assert len(there.estimates) == 4
    assert_same(there, here)


def test_late_twins_offsets_and_bare_nas(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 150_000)
    rows = [f'{i % 7},"1.1","{"ab"[i % 2]}",2024-01-01 0{i % 3}:00Z' for i in range(10_200)]
    rows += ['5,"1.10","a",2024-01-01 07:00+05:30', '6,"1.1",NA,2024-01-01 00:00Z'] * 3
    (path := tmp_path / "late.csv").write_text("\n".join(['"y","k","g","t"', *rows]))
    there, here = (od.fit(path, "y ~ C(k) + g + hour(t)", scheduler=where) for where in (client, None))
    assert (there.rank, there.n_dropped) == (4, 3)
    assert_same(there, here)


def test_twins_that_no_one_part_holds(client, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 50_000)
    labels = ["1.1"] * 10_200 + ["2.50"] * 10_000 + ["1.10"] * 3
    (path := tmp_path / "a.csv").write_text("y,k\n" + "".join(f"{i % 7},{k}\n" for i, k in enumerate(labels)))
    assert od.fit(path, "y ~ C(k)", scheduler=client).rank == 3


def test_a_dask_frame_is_computed_on_the_workers(client, data):
    dd, home = pytest.importorskip("dask.dataframe"), os.getpid()

    def away(partition):
        assert os.getpid() != home or partition.index[0] == 0  # the first rows settle the columns' types
        return partition

    frame = dd.from_pandas(data.to_pandas(), npartitions=4)
    frame = frame.map_partitions(away, meta=frame._meta)
    with distributed.Client(client.scheduler.address):  # the default one is found
        assert_same(od.fit(frame, FORMULA), od.fit(data, FORMULA))
    assert_same(od.fit(frame, FORMULA, scheduler=client), od.fit(data, FORMULA))


def test_ill_conditioned_dask_arrays_match_rational_arithmetic(client):
    da, home = pytest.importorskip("dask.array"), os.getpid()
    x = np.vander(np.linspace(1, 2, 70), 6, increasing=True)
    y, w = x.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-6, 70), np.arange(1.0, 71)
    theta, chunked = exact_fit(x, y, w)[0].astype(float), da.from_array(x[:, 1:], chunks=(7, 2))
    away = chunked.map_blocks(lambda block: block * (os.getpid() != home), dtype=float)
    model = od.fit_arrays(away, da.from_array(y, chunks=30), weights=w, scheduler=client)
    np.testing.assert_allclose(estimates(model), theta, rtol=1e-14)
    np.testing.assert_allclose(model.predict(away, scheduler=client), x @ theta, rtol=1e-13)
    unknown_length = chunked[da.ones(70, chunks=7, dtype=bool)]
    np.testing.assert_allclose(estimates(od.fit_arrays(unknown_length, y, weights=w)), theta, rtol=1e-14)


def test_what_only_this_process_holds_is_fitted_here(client, data):
    with pytest.warns(od.OrdinateWarning, match="local threads"):
        assert_same(od.fit(data, FORMULA, scheduler=client), od.fit(data, FORMULA))


def test_the_command_takes_an_address(client, csv, data):
    found = run("fit", csv, FORMULA, "--json", "--scheduler", client.scheduler.address).json()
    assert [c["estimate"] for c in found["coefficients"]] == pytest.approx(
        estimates(od.fit(data, FORMULA)), rel=1e-13
    )


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs between processes")
@pytest.mark.parametrize("options", [{}, {"cluster": "shop"}, {"cluster": "shop", "se": "HC2"}])
def test_panels_with_instruments(client, data, tmp_path, options):
    data.with_columns(near=pl.col("z") + pl.col("x").sin()).write_parquet(path := tmp_path / "panel.parquet")
    formula = "y ~ x | shop + town | z ~ near"
    there, here = (od.fit(path, formula, scheduler=each, **options) for each in (client, None))
    assert [*estimates(there), *errors(there)] == pytest.approx([*estimates(here), *errors(here)], rel=1e-10)
    assert there.details == pytest.approx(here.details, rel=1e-9)


@pytest.mark.parametrize("loss", [od.Huber(), od.Quantile(0.8)])
def test_losses(client, csv, loss):
    there, here = (od.fit(csv, FORMULA, loss=loss, scheduler=each) for each in (client, None))
    assert [*estimates(there), *errors(there)] == pytest.approx([*estimates(here), *errors(here)], rel=1e-7)


def test_a_formula_for_the_noise(client, csv):
    there, here = (od.fit(csv, FORMULA, noise="x + town", scheduler=each) for each in (client, None))
    assert [*estimates(there), *errors(there)] == pytest.approx([*estimates(here), *errors(here)], rel=1e-7)
    np.testing.assert_allclose(
        there.noise["estimate", "std_error"], here.noise["estimate", "std_error"], atol=1e-7
    )


def test_a_quantile_is_found_through_bands(client, data, csv, monkeypatch):
    monkeypatch.setattr("ordinate.estimators.quantile.estimator._LEAST_ROWS", 100)
    model = od.fit(csv, FORMULA, loss=od.Quantile(0.5), scheduler=client)
    local = od.fit(data, FORMULA, loss=od.Quantile(0.5))
    np.testing.assert_allclose(estimates(model), estimates(local), rtol=1e-10)
    np.testing.assert_allclose(errors(model), errors(local), rtol=1e-8)


def test_a_worker_that_lacks_the_file(client, csv, monkeypatch):
    monkeypatch.chdir(csv.parent)
    with pytest.raises(od.DataError, match=r"data\.csv is not there.*every worker"):
        od.fit("/proc/self/cwd/data.csv", FORMULA, scheduler=client)


def test_a_worker_that_lacks_the_package(client, csv):
    def swap(hidden):
        held = sys.modules.pop("ordinate", None) if hidden else sys.modules.pop("held")
        sys.modules.update({"ordinate": None, "held": held} if hidden else {"ordinate": held})

    worker = min(client.nthreads())
    od.fit(csv, FORMULA, scheduler=client)
    client.run(swap, True, workers=[worker])
    try:
        with pytest.raises(od.OptionError, match=f"{worker} cannot import it.*pip install"):
            od.fit(csv, FORMULA, scheduler=client)
    finally:
        client.run(swap, False, workers=[worker])


def test_an_unreachable_scheduler(csv, monkeypatch):
    monkeypatch.setattr(link, "CONNECT_SECONDS", 0.5)
    with socket.socket() as held:  # bound but not listening, so the port is ours and closed
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        result = run("fit", csv, FORMULA, "--scheduler", address)
    assert result.code == 2 and address in result.err and "Cannot reach" in result.err


def test_a_worker_killed_in_mid_fit_loses_no_row_and_repeats_none(
    cluster, client, csv, data, tmp_path, monkeypatch
):
    from ordinate.scan.dask.scanner import ClusterScanner

    marker, total, seen = tmp_path / "killed", ClusterScanner.total, []

    def fatal(scanner, job):
        def counted(batch):
            if batch.first_row > 350 and not marker.exists():
                marker.touch()
                os._exit(9)  # with the sums of its earlier parts
            return job(batch), batch.rows.tolist()

        result, seen[:] = total(scanner, counted)
        return result

    monkeypatch.setattr(ClusterScanner, "total", fatal)
    assert_same(od.fit(csv, FORMULA, scheduler=client), od.fit(data, FORMULA))
    assert seen == list(range(700))
    assert len(client.nthreads()) < 2


def test_a_cluster_that_loses_every_worker_and_then_has_none(cluster, csv, monkeypatch):
    monkeypatch.setattr(link, "NO_WORKER_SECONDS", 0.5)
    table = Table(csv, ["y"])
    table.select({"y": "numeric"})
    cluster.client.wait_for_workers(1, timeout=120)
    with (
        scanning(table, scheduler=cluster.client) as scanner,
        pytest.raises(od.OptionError, match="have gone"),
    ):
        scanner.total(lambda batch: os._exit(9))
    monkeypatch.setattr(link, "FIRST_WORKER_SECONDS", 0.2)
    with pytest.raises(od.OptionError, match=r"no workers.*dask worker tcp://"):
        od.fit(csv, FORMULA, scheduler=cluster.client)


def test_a_scheduler_that_dies_in_mid_pass(cluster):
    """This must stay the last test, since the cluster is gone after it."""
    address = cluster.client.scheduler.address
    cluster.client.close()
    with distributed.Client(address, timeout=1, set_as_default=False) as client:
        connection, future = link.Link(client), client.submit(abs, -1, resources={"never met": 1})
        cluster.processes[0].kill()
        with pytest.raises(od.OptionError, match="Lost the Dask scheduler"):
            connection.result(future)
