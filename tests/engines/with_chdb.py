"""Runs queries on one table with ClickHouse's own Iceberg reader. A line of dashes ends each answer."""

import sys

from chdb.session import Session

metadata, table, *queries = sys.argv[1:]
directory, file = metadata.removeprefix("file://").rsplit("/metadata/", 1)

session = Session()
session.query("SET format_custom_field_delimiter = '|', format_custom_escaping_rule = 'Raw'")
session.query("SET format_tsv_null_representation = 'NULL', output_format_decimal_trailing_zeros = 1")
source = f"icebergLocal('{directory}', 'Parquet', SETTINGS iceberg_metadata_file_path = 'metadata/{file}')"
for query in queries:
    print(session.query(f"WITH {table} AS (SELECT * FROM {source}) {query}", "CustomSeparated").data() + "--")
