"""The three databases that a query is written for, each thrown away after use."""

import contextlib
import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import psycopg
from helpers import lacking

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Duration: "INTERVAL",
    pl.Int64: "BIGINT",
    pl.String: "TEXT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


@contextlib.contextmanager
def postgres():
    """A throwaway server on loopback."""
    search = os.pathsep.join([os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"))])
    if not (initdb := shutil.which("initdb", path=search)):
        lacking("PostgreSQL's initdb is not installed (Debian's package is postgresql)")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=tester", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tester", dbname="postgres", autocommit=True
            ) as connection:
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def ticked(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, table):
        types = {
            n: "TIMESTAMPTZ" if getattr(t, "time_zone", None) else TYPES[t.base_type()]
            for n, t in frame.schema.items()
        }
        columns = ", ".join(f"{ticked(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {ticked(table)}")
        self.connection.execute(f"CREATE TABLE {ticked(table)} ({columns})")
        if self.dialect == "duckdb":
            self.connection.from_arrow(frame.to_arrow()).create_view("incoming")
            self.connection.execute(f"INSERT INTO {ticked(table)} SELECT * FROM incoming")
        elif self.dialect == "sqlite":
            rows = frame.with_columns(cs.temporal().cast(pl.String)).rows()
            marks = ", ".join("?" * frame.width)
            self.connection.executemany(f"INSERT INTO {ticked(table)} VALUES ({marks})", rows)
        else:
            with self.connection.cursor().copy(f"COPY {ticked(table)} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)

    def score(self, model, table, keep=()):
        cursor = self.connection.execute(model.to_sql(table, self.dialect, keep=keep))
        names = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)

    def check(self, model, frame, table="houses"):
        frame = frame.with_columns(row_id=pl.int_range(pl.len()))
        self.load(frame, table)
        found, wanted = self.score(model, table, ["row_id"]).sort("row_id"), model.predict(frame)
        assert found.columns == ["row_id", *wanted.columns[:-1]]
        for name in found.columns[1:]:
            assert found[name].is_null().to_list() == wanted[name].is_null().to_list()
            assert wanted[name].count() > 0
            np.testing.assert_allclose(found[name].drop_nulls(), wanted[name].drop_nulls(), rtol=1e-10)
        return found


OPENERS = {
    "duckdb": lambda: duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}),
    "sqlite": lambda: contextlib.closing(sqlite3.connect(":memory:")),
    "postgres": postgres,
}
