"""Uses the table `orders` through psycopg's binary protocol, and prints all that comes back."""

import hashlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, LiteralString
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

CUSTOMER = UUID(hashlib.md5(b"3").hexdigest())
SPRING = datetime(2021, 4, 1, tzinfo=UTC)

connection = psycopg.connect(autocommit=True)
cursor = connection.cursor(binary=True)


def show(query: LiteralString, *parameters: Any) -> None:
    cursor.execute(query, parameters)
    columns = [(column.name, column.type_display) for column in cursor.description or []]
    print(cursor.statusmessage, columns, cursor.fetchall() if columns else None)


# psycopg prepares a statement on its sixth use, and the server plans it generically five uses later.
for number in range(195, 208):
    show("SELECT * FROM orders WHERE id = %b", number)
    show(
        "SELECT detail->>%b, count(*), sum(total), avg(total), max(wait) FROM orders"
        " WHERE placed > %b AND total < %b GROUP BY 1 ORDER BY 1",
        "kind",
        SPRING,
        Decimal(number),
    )
show("SELECT count(*) FROM orders WHERE customer = %b AND id = ANY(%b)", CUSTOMER, list(range(0, 300, 3)))
show("SELECT id FROM orders WHERE detail @> %b AND wait < %b ORDER BY id", Jsonb({"kind": "k1"}), timedelta(days=1))
show("UPDATE orders SET receipt = %b, tags = %b WHERE id = %b RETURNING *", b"\0\xff", ["é", None], 7)

with connection.pipeline():
    cursor.executemany("DELETE FROM orders WHERE id = %b", [(10,), (11,), (250,), (999,)])
print(cursor.rowcount)

INSERT = "INSERT INTO orders (id, placed, customer, revision) VALUES (%b, %b, %b, 1)"
try:
    show(INSERT, 90, SPRING, CUSTOMER)
except psycopg.errors.UniqueViolation as error:
    print(type(error).__name__, error.diag.constraint_name)
show(
    INSERT + " ON CONFLICT (id, placed) DO UPDATE SET revision = orders.revision + 1 RETURNING *", 90, SPRING, CUSTOMER
)

with cursor.copy("COPY orders (id, placed, customer, revision) FROM STDIN (FORMAT binary)") as copy:
    copy.set_types(["int8", "timestamptz", "uuid", "int4"])
    copy.write_row((500, SPRING, CUSTOMER, 1))
with cursor.copy("COPY (SELECT * FROM orders ORDER BY id) TO STDOUT (FORMAT binary)") as copy:
    print(hashlib.md5(b"".join(copy)).hexdigest())

with connection.transaction(), connection.cursor("paging", binary=True, scrollable=True) as paging:
    paging.execute("SELECT customer, sum(total) FROM orders WHERE id > %b GROUP BY 1 ORDER BY 1", (5,))
    print(paging.fetchmany(4))
    paging.scroll(-2)
    print(paging.fetchall())
