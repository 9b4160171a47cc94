"""Reads the demo's archive as another engine does. The database is the catalog; libpq's variables say where it is."""

from pyiceberg.catalog.sql import SqlCatalog

catalog = SqlCatalog(
    "postgres",
    uri="postgresql+psycopg2:///postgres?options=-csearch_path%3Dcoldfront",
    init_catalog_tables="false",
)
events = catalog.load_table("public.events")
december = events.scan(row_filter="ts >= '2024-12-01T00:00:00+00:00'", selected_fields=("id",))

print(
    f"pyiceberg finds {events.scan().count()} cold rows, and reads {len(list(december.plan_files()))} of "
    f"{len(list(events.scan().plan_files()))} files for December's {december.to_arrow().num_rows}."
)
