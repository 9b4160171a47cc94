"""Reads the archive as another engine would, for the end-to-end tests.

Importing pyiceberg takes seconds, so one process answers many requests: a JSON object per line on standard
input, naming a function below and its arguments, and one per line on standard output.
"""

import json
import sys
import traceback
from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import rest_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table
from pyiceberg.types import LongType

Json = dict[str, Any]


def value_text(value: object) -> str:
    """Prints scalars as PostgreSQL does, and lists and structs as JSON."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "t" if value else "f"
        case bytes():
            return "\\x" + value.hex()
        case list() | dict():
            return json.dumps(value, default=value_text, separators=(",", ":"))
        case _:
            return str(value)


def column_text(column: pa.ChunkedArray) -> list[str]:
    """Leaves dates and times to Arrow, since Python's own cover only the years 1 to 9999."""
    if not pa.types.is_temporal(column.type):
        return [value_text(value) for value in column.to_pylist()]
    zone = "+00" if getattr(column.type, "tz", None) else ""
    printed = (column.cast(pa.timestamp("us")) if zone else column).cast(pa.string()).to_pylist()
    return ["NULL" if text is None else without_trailing_zeros(text) + zone for text in printed]


def without_trailing_zeros(time: str) -> str:
    return time.rstrip("0").rstrip(".") if "." in time else time


def scan(database: str, properties: dict[str, str], table: list[str], columns: list[str], row_filter: str) -> Json:
    catalog = SqlCatalog(database, init_catalog_tables="false", **properties)
    try:
        loaded = catalog.load_table(tuple(table))
    finally:
        catalog.close()
    return scan_table(loaded, columns, row_filter)


def scan_rest(properties: dict[str, str], table: list[str]) -> Json | None:
    catalog = RestCatalog("rest", **properties)
    return scan_table(catalog.load_table(tuple(table)), ["*"], "true") if catalog.table_exists(tuple(table)) else None


def write_rest(properties: dict[str, str], table: list[str], change: str) -> None:
    """Does what another writer might."""
    catalog = RestCatalog("rest", **properties)
    if change == "create":
        catalog.create_namespace_if_not_exists(tuple(table[:-1]))
        catalog.create_table(tuple(table), pa.schema([("theirs", pa.int64())]))
        return
    loaded = catalog.load_table(tuple(table))
    if change == "append":
        loaded.append(loaded.scan(limit=1).to_arrow())
    elif change == "add column":
        loaded.update_schema().add_column("theirs", LongType()).commit()
    else:
        loaded.transaction().set_properties(comment=change).commit_transaction()


def scan_table(loaded: Table, columns: list[str], row_filter: str) -> Json:
    planned = loaded.scan(row_filter=row_filter, selected_fields=tuple(columns))
    tasks = list(planned.plan_files())
    rows = planned.to_arrow()
    snapshot = loaded.current_snapshot()
    manifests = (
        [snapshot.manifest_list, *(it.manifest_path for it in snapshot.manifests(loaded.io))] if snapshot else []
    )
    names = rows.column_names if columns == ["*"] else columns
    return {
        "rows": ["|".join(row) for row in zip(*(column_text(rows[name]) for name in names), strict=True)],
        "files": [task.file.file_path for task in tasks],
        "delete_files": list({delete.file_path for task in tasks for delete in task.delete_files}),
        "metadata_files": [loaded.metadata_location, *manifests],
        "column_bytes": {
            field.name: sum(task.file.column_sizes.get(field.field_id, 0) for task in tasks)
            for field in loaded.schema().fields
        },
        "metadata": json.loads(loaded.metadata.model_dump_json()),
    }


def describe_parquet(path: str) -> Json:
    file = pq.ParquetFile(path)
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    return {
        "rows": file.metadata.num_rows,
        "row_groups": len(groups),
        "field_ids": {field.name: int(field.metadata[b"PARQUET:field_id"]) for field in file.schema_arrow},
        "chunks": [
            {
                "column": chunk.path_in_schema,
                "compression": chunk.compression,
                "encodings": chunk.encodings,
                "has_bounds": chunk.is_stats_set and chunk.statistics.has_min_max,
                "has_page_index": chunk.has_column_index and chunk.has_offset_index,
                "has_bloom_filter": chunk.bloom_filter_offset is not None,
            }
            for chunk in chunks
        ],
    }


def read_parquet_column(path: str, column: str) -> list[str]:
    return column_text(pq.read_table(path, columns=[column])[column])


def ask_duckdb(query: str) -> object:
    """The one value that the query gives."""
    return duckdb.connect(config={"autoinstall_known_extensions": False}).execute(query).fetchall()[0][0]


FUNCTIONS: dict[str, Callable[..., object]] = {
    "ask_duckdb": ask_duckdb,
    "scan": scan,
    "scan_rest": scan_rest,
    "write_rest": write_rest,
    "start_catalog": rest_catalog.start,
    "describe_parquet": describe_parquet,
    "read_parquet_column": read_parquet_column,
}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = {"result": FUNCTIONS[request.pop("function")](**request)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
