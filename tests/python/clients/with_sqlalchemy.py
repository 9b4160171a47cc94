"""Uses the table `orders` through SQLAlchemy's ORM, migrates it with Alembic, and prints all that comes back."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from sqlalchemy.orm.exc import StaleDataError

engine = sa.create_engine("postgresql+psycopg2://")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(sa.BigInteger, sa.Identity(start=1000), primary_key=True)
    placed: Mapped[datetime] = mapped_column(sa.DateTime(timezone=True), primary_key=True)
    customer: Mapped[UUID] = mapped_column(index=True)
    total: Mapped[Decimal | None] = mapped_column(sa.Numeric(10, 2))
    tags: Mapped[list[str] | None] = mapped_column(ARRAY(sa.Text))
    detail: Mapped[dict[str, Any] | None] = mapped_column(JSONB)
    receipt: Mapped[bytes | None]
    wait: Mapped[timedelta | None]
    revision: Mapped[int] = mapped_column()

    __mapper_args__ = {"version_id_col": revision}


def is_the_applications(name: str | None, kind: str, _parents: object) -> bool:
    """Alembic must be told to pass over any table's partitions, and over an extension's own tables."""
    if kind == "schema":
        return name != "coldfront"
    return not (kind == "table" and name is not None and name.startswith("orders_p"))


def migrate(label: str, model: sa.MetaData) -> None:
    """Generates the migration that leads to the model, and runs it."""
    options = {"include_name": is_the_applications, "include_schemas": True, "compare_server_default": True}
    with engine.begin() as connection:
        context = MigrationContext.configure(connection, opts=options)
        upgrade = produce_migrations(context, model).upgrade_ops
        assert upgrade is not None
        changes = [change[0] if isinstance(change, list) else change for change in upgrade.as_diffs()]
        print(f"proposed {label}:", [change[0] for change in changes])
        script = "def upgrade():\n    " + render_python_code(upgrade, migration_context=context) + "\nupgrade()"
        exec(script, {"op": Operations(context), "sa": sa})


def find(session: Session, number: int) -> Order:
    return session.scalars(sa.select(Order).where(Order.id == number)).one()


migrate("before", Base.metadata)

with Session(engine) as session:
    order = find(session, 5)
    print(order.placed, order.customer, order.total, order.tags, order.detail, order.receipt, order.wait)
    order.total = Decimal("9.99")
    session.delete(find(session, 6))
    added = Order(placed=datetime(2021, 2, 1, tzinfo=UTC), customer=order.customer)
    session.add(added)
    session.commit()
    print(added.id, order.revision)
    kind = Order.detail["kind"].astext
    print(session.execute(sa.select(kind, sa.func.sum(Order.total)).group_by(kind).order_by(kind)).all())
    print(session.scalars(sa.select(Order.id).where(Order.id < 4).order_by(Order.id).with_for_update()).all())

# Optimistic locking rests on the count of updated rows.
with Session(engine) as first, Session(engine) as second:
    mine, theirs = find(first, 8), find(second, 8)
    mine.total, theirs.total = Decimal(1), Decimal(2)
    second.commit()
    try:
        first.commit()
    except StaleDataError as error:
        print(type(error).__name__)

model = sa.MetaData()
orders = Base.metadata.tables["orders"].to_metadata(model)
orders.append_column(sa.Column("due", sa.Date, server_default=sa.text("'2021-12-24'::date"), nullable=False))
orders.c.total.type = sa.Numeric(14, 3)
sa.Index("ix_orders_total", orders.c.total)
migrate("for the new model", model)
migrate("after", model)

with engine.connect() as connection:
    due = sa.select(sa.func.count(), sa.func.sum(orders.c.total)).where(orders.c.due == date(2021, 12, 24))
    print(connection.execute(due).all())
