"""What a file's ending says it holds, and what to do about the formats that are not read."""

from pathlib import Path

PARQUET = (".parquet", ".pq", ".parq")
ARROW = (".arrow", ".feather", ".ipc", ".arrows")
WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = (".dta", ".sav", ".zsav", ".por")
JSON_LINES = (".jsonl", ".ndjson", ".json")
DELIMITED = (".csv", ".tsv", ".txt", ".dat", ".tab", ".psv")
BINARY = (*PARQUET, *ARROW, *WORKBOOK, *LABELLED)

_UNPACK = "Unpack it first; only gzipped text is read as it is."
_EXPORT = "Save its table as CSV or Parquet."
_QUERY = "Export the table as CSV, or in Python pass the cursor of a query."


def _through(function: str) -> str:
    return f"Save it as CSV or Parquet, or in Python pass the frame that {function} gives."


_UNREAD = {
    ".rds .rdata .rda .qs .fst": ("an R data file", "In R, load it and save the table with write.csv()."),
    ".sas7bdat .xpt": ("a SAS file", _through("pandas.read_sas")),
    ".orc": ("an ORC file", _through("pandas.read_orc")),
    ".avro": ("an Avro file", _through("polars.read_avro")),
    ".h5 .hdf5 .hdf": ("an HDF5 file", _through("pandas.read_hdf")),
    ".pkl .pickle .joblib": ("a Python pickle", "If you trust it, load it in Python and pass the frame."),
    ".npy .npz": ("a NumPy file", "Load it with numpy.load, and pass the arrays to fit_arrays."),
    ".mat": ("a MATLAB file", _EXPORT),
    ".nc": ("a NetCDF file", _EXPORT),
    ".dbf .shp": ("a dBase file or shapefile", _EXPORT),
    ".numbers": ("an Apple Numbers file", "Export it as .xlsx or CSV."),
    ".zip": ("a ZIP archive", _UNPACK),
    ".tar .tgz .7z .rar": ("an archive", _UNPACK),
    ".bz2": ("compressed with bzip2", _UNPACK),
    ".xz .lzma": ("compressed with xz", _UNPACK),
    ".zst .zstd": ("compressed with Zstandard", _UNPACK),
    ".lz4 .snappy .deflate": ("a compressed file", _UNPACK),
    ".sqlite .sqlite3": ("an SQLite database", _QUERY),
    ".duckdb": ("a DuckDB database", _QUERY),
    ".db": ("a database, such as SQLite's", _QUERY),
    ".mdb .accdb": ("an Access database", _QUERY),
    ".pdf": ("a PDF document", _EXPORT),
    ".doc .docx": ("a Word document", _EXPORT),
    ".html .htm": ("an HTML page", _through("pandas.read_html")),
    ".xml": ("an XML file", _through("pandas.read_xml")),
}
UNREAD = {ending: what for endings, what in _UNREAD.items() for ending in endings.split()}


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refusal(path: Path, name: str) -> str | None:
    """Why the file is not read, if its ending is that of a format that Ordinate knows and does not read."""
    if ending_of(path) not in UNREAD:
        return None
    what, advice = UNREAD[ending_of(path)]
    return f"{name} is {what}, which Ordinate does not read. {advice}"
