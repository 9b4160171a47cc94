"""Runs a query on a table's archived rows with Daft, spread over a Ray cluster, and prints the rows.

    python daft_on_ray.py postgresql+psycopg2://analyst@db/shop public.events \
        'SELECT kind, count(*) AS n FROM events GROUP BY kind'

PostgreSQL only says where the table is. The cluster is that of RAY_ADDRESS, and each of its nodes must reach the files.
"""

import os
import sys

import daft
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import make_url

database, name, query = sys.argv[1:]

url = make_url(database).update_query_dict({"options": "-csearch_path=coldfront"})
catalog = SqlCatalog(str(url.database), uri=url.render_as_string(hide_password=False), init_catalog_tables="false")
table = catalog.load_table(name)

daft.set_runner_ray(os.environ["RAY_ADDRESS"])
for row in daft.sql(query, **{table.name()[-1]: daft.read_iceberg(table)}).to_pylist():
    print("|".join("NULL" if value is None else str(value) for value in row.values()))
