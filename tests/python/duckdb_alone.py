"""Times queries in DuckDB alone over the archive's files: the ceiling for anything that hands DuckDB a query.

Reads {"files", "tenants", "queries", "runs"} as JSON, and prints each query's best time in seconds on a line.
"""

import json
import sys
import timeit

import duckdb


def main() -> None:
    request = json.load(sys.stdin)
    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    engine.execute("SET TimeZone = 'UTC'")
    engine.read_parquet(request["files"]).create_view("events")
    engine.execute("CREATE TABLE tenants (tenant_id integer, name text, plan text)")
    engine.executemany("INSERT INTO tenants VALUES (?, ?, ?)", request["tenants"])

    def best_time(query: str) -> float:
        return min(timeit.repeat(lambda: engine.execute(query).to_arrow_table(), number=1, repeat=request["runs"]))

    for query in request["queries"]:
        print(best_time(query))


if __name__ == "__main__":
    main()
