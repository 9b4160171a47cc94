"""Loads every Parquet, ORC and Avro file below a directory, and compares the rows with what other readers find.

Takes the directory and a connection string. Prints a line for each file: its path, then "ok" or what went wrong.
The other readers are pyarrow and fastavro; a Variant is compared with the `.variant.bin` files beside it.
"""

import datetime as dt
import json
import struct
import sys
import uuid
from decimal import ROUND_DOWN, Decimal
from pathlib import Path
from typing import Any

import fastavro
import psycopg
import pyarrow as pa
from psycopg import sql
from pyarrow import orc, parquet

EPOCH = dt.datetime(1970, 1, 1)
MICROSECOND = dt.timedelta(microseconds=1)
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
MANY_ROWS = 100_000

# pyarrow overflows on the last of these. The values are those that the file's authors give.
INT96_FROM_SPARK = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000]


class Instant(int):
    """Microseconds since 1970, which unlike a datetime may lie in any year."""

    @staticmethod
    def parse(text: str) -> int:
        year, rest = text.split("-", 1)
        cycles, year_within = divmod(int(year) - 2000, 400)
        within = dt.datetime.fromisoformat(f"{2000 + year_within}-{rest}").replace(tzinfo=None)
        return (within - EPOCH + dt.timedelta(days=146_097 * cycles)) // MICROSECOND


def plain(value: Any) -> Any:
    """An Arrow scalar as Python's values."""
    if not value.is_valid:
        return None
    if isinstance(value, pa.TimestampScalar):
        return Instant((value.value * NANOSECONDS[value.type.unit] + 500) // 1000)
    if isinstance(value, pa.MapScalar):
        return {plain(entry[0]): plain(entry[1]) for entry in value.values}
    if isinstance(value, pa.ListScalar):
        return [plain(element) for element in value.values]
    if isinstance(value, pa.StructScalar):
        return {name: plain(field) for name, field in value.items()}
    return plain(value.value) if isinstance(value, pa.UnionScalar) else value.as_py()


def number(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")


def variant(data: bytes) -> Any:
    """A Variant's metadata followed by its value."""
    size = (data[0] >> 6) + 1
    count = number(data, 1, size)
    ends = [1 + size * (count + 2) + number(data, 1 + size * (n + 1), size) for n in range(count + 1)]
    return variant_value(data[ends[-1] :], [data[ends[n] : ends[n + 1]].decode() for n in range(count)])


def variant_value(data: bytes, keys: list[str]) -> Any:
    basic, header, body = data[0] & 3, data[0] >> 2, data[1:]
    if basic == 1:
        return body[:header].decode()
    if basic > 1:
        size, id_size = (header & 3) + 1, (header >> 2 & 3) + 1 if basic == 2 else 0
        count_size = 4 if header & (16 if basic == 2 else 4) else 1
        count = number(body, 0, count_size)
        offsets = count_size + count * id_size
        start = offsets + (count + 1) * size
        values = [variant_value(body[start + number(body, offsets + n * size, size) :], keys) for n in range(count)]
        names = (keys[number(body, count_size + n * id_size, id_size)] for n in range(count))
        return dict(zip(names, values, strict=True)) if basic == 2 else values
    formats = {3: "<b", 4: "<h", 5: "<i", 6: "<q", 7: "<d", 14: "<f"}
    if header in formats:
        return struct.unpack_from(formats[header], body)[0]
    if header in (8, 9, 10):
        return Decimal(int.from_bytes(body[1 : 1 + (4 << header - 8)], "little", signed=True)).scaleb(-body[0])
    if header == 11:
        return EPOCH.date() + dt.timedelta(days=struct.unpack_from("<i", body)[0])
    if header == 16:
        return body[4 : 4 + number(body, 0, 4)].decode()
    return uuid.UUID(bytes=body[:16]) if header == 20 else {0: None, 1: True, 2: False}[header]


def same(expected: Any, found: Any) -> bool:
    """Whether `found`, which is PostgreSQL's JSON for a value, says what `expected` is."""
    if expected is None or found is None or isinstance(expected, bool | str):
        return bool(expected == found and type(expected) is type(found))
    if isinstance(expected, dt.datetime):
        expected = Instant((expected.replace(tzinfo=None) - EPOCH) // MICROSECOND)
    if isinstance(expected, Instant):
        return expected == Instant.parse(found)
    if isinstance(expected, float):
        single = struct.unpack("f", struct.pack("f", float(found)))[0] if abs(float(found)) < 3e38 else None
        return repr(expected + 0.0) in (repr(float(found) + 0.0), repr(single))
    if isinstance(expected, dict):
        keys = [key if isinstance(key, str) else json.dumps(key) for key in expected]
        pairs = zip(keys, expected.values(), strict=True)
        return sorted(keys) == sorted(found) and all(same(value, found[key]) for key, value in pairs)
    if isinstance(expected, list):
        return len(expected) == len(found) and all(map(same, expected, found))
    if isinstance(expected, bytes):
        return bool(found == "\\x" + expected.hex())
    if isinstance(expected, dt.date | dt.time):
        return bool(expected == type(expected).fromisoformat(found))
    return bool(found == (str(expected) if isinstance(expected, uuid.UUID) else expected))


def avro_rows(path: Path) -> list[dict[str, Any]]:
    """fastavro leaves the newer logical types as they are stored."""
    readers: Any = fastavro.read.LOGICAL_READERS
    readers["fixed-duration"] = lambda data, *_: "P{}M{}DT{}S".format(*struct.unpack("<III", data))
    for name in ("long-timestamp-nanos", "long-local-timestamp-nanos"):
        readers[name] = lambda count, *_: Instant((count + 500) // 1000)
    with path.open("rb") as file:
        rows: list[Any] = list(fastavro.reader(file))
    return rows


def compare(path: Path, db: psycopg.Connection[Any]) -> str:
    db.execute("DROP TABLE IF EXISTS loaded")
    db.execute(sql.SQL("CREATE TABLE loaded () WITH (load_from = {})").format(f"file://{path}"))
    if path.suffix == ".avro":
        expected = avro_rows(path)
    elif path.name == "int96_from_spark.parquet":
        expected = [{"a": value and Instant(value)} for value in INT96_FROM_SPARK]
    else:
        table = orc.read_table(path) if path.suffix == ".orc" else parquet.ParquetFile(path).read()
        if table.num_rows > MANY_ROWS:
            db.execute(sql.SQL("COPY loaded TO {}").format(f"file://{path}.out") + sql.SQL(" (format parquet)"))
            return "ok" if parquet.read_table(f"{path}.out").cast(table.schema).equals(table) else "the rows differ"
        columns = {name: [plain(value) for value in table[name]] for name in table.column_names}
        expected = [{name: values[n] for name, values in columns.items()} for n in range(table.num_rows)]
    if path.parent.name == "variant":
        for n, row in enumerate(expected):
            beside = path.with_name(f"{path.stem}_row-{n}.variant.bin")
            row["var"] = variant(beside.read_bytes()) if beside.exists() else None

    spans = db.execute("SELECT attname FROM pg_attribute WHERE attrelid = 'loaded'::regclass AND atttypid = 1186")
    for (name,) in spans.fetchall():
        for row in expected:
            months, days, milliseconds = map(int, row[name][1:-1].replace("DT", "M").split("M"))
            parts = (months, days, milliseconds / 1000)
            span = db.execute("SELECT make_interval(months => %s, days => %s, secs => %s)::text", parts).fetchone()
            row[name] = span and span[0]
    rows = db.execute("SELECT to_json(loaded.*)::text FROM loaded ORDER BY ctid")
    found = [json.loads(text, parse_float=Decimal) for (text,) in rows]
    if path.name == "orc-file-11-format.orc":
        # Its decimals declare no scale. ColdFront keeps their seventh place, and pyarrow cuts it off.
        for row in found:
            row["decimal1"] = row["decimal1"].quantize(Decimal("1e-6"), ROUND_DOWN)
    for n, (one, other) in enumerate(zip(expected, found, strict=False)):
        if not same(one, other):
            return f"row {n + 1} should be {one}, not {other}"
    return "ok" if len(expected) == len(found) else f"{len(found)} rows instead of {len(expected)}"


def main() -> None:
    directory = Path(sys.argv[1])
    with psycopg.connect(sys.argv[2], autocommit=True, options="-c TimeZone=UTC") as db:
        for path in sorted(path for path in directory.rglob("*") if path.suffix in (".parquet", ".orc", ".avro")):
            try:
                outcome = compare(path, db)
            except psycopg.Error as error:
                outcome = str(error).splitlines()[0].replace(f"file://{directory}/", "")
            print(f"{path.relative_to(directory)}: {outcome}")


if __name__ == "__main__":
    main()
