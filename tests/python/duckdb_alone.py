"""Times queries in DuckDB alone.

Reads {"setup", "queries", "runs", "threads"} as JSON, and prints each query's best time in seconds on a line.
"""

import json
import sys
import timeit

import duckdb


def main() -> None:
    request = json.load(sys.stdin)
    engine = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": request["threads"]})
    for statement in ["SET TimeZone = 'UTC'", "SET enable_progress_bar = false", *request["setup"]]:
        engine.execute(statement)

    def best_time(query: str) -> float:
        return min(timeit.repeat(lambda: engine.execute(query).to_arrow_table(), number=1, repeat=request["runs"]))

    for query in request["queries"]:
        print(best_time(query))


if __name__ == "__main__":
    main()
