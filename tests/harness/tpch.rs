//! The tables and queries of TPC-H.

use std::fmt::{Display, Write};

use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

use super::{Client, Database, Twin, named_queries};

pub const TIERED: [&str; 2] = ["orders", "lineitem"];
pub const PLAIN: [&str; 6] = ["region", "nation", "part", "supplier", "partsupp", "customer"];

/// Without the last two, the plain tables would take hours over some correlated subqueries.
const KEYS: &str = "
    ALTER TABLE region ADD PRIMARY KEY (r_regionkey);
    ALTER TABLE nation ADD PRIMARY KEY (n_nationkey);
    ALTER TABLE part ADD PRIMARY KEY (p_partkey);
    ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey);
    ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);
    ALTER TABLE customer ADD PRIMARY KEY (c_custkey);
    ALTER TABLE orders ADD PRIMARY KEY (o_orderkey, o_orderdate);
    ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber, l_shipdate);
    CREATE INDEX ON orders (o_custkey);
    CREATE INDEX ON lineitem (l_partkey, l_suppkey)";

pub fn queries() -> impl Iterator<Item = (&'static str, &'static str)> {
    named_queries(include_str!("../workload/tpch-queries.sql"))
}

/// Fills a database that lacks the extension, and gives it a twin in which all orders and their lines are cold.
pub fn twin(plain: Database, scale: f64) -> Twin {
    plain.run(include_str!("../workload/tpch.sql"));
    copy(&plain, "region", RegionGenerator::new(scale, 1, 1).iter());
    copy(&plain, "nation", NationGenerator::new(scale, 1, 1).iter());
    copy(&plain, "part", PartGenerator::new(scale, 1, 1).iter());
    copy(&plain, "supplier", SupplierGenerator::new(scale, 1, 1).iter());
    copy(&plain, "partsupp", PartSuppGenerator::new(scale, 1, 1).iter());
    copy(&plain, "customer", CustomerGenerator::new(scale, 1, 1).iter());
    copy(&plain, "orders", OrderGenerator::new(scale, 1, 1).iter());
    copy(&plain, "lineitem", LineItemGenerator::new(scale, 1, 1).iter());
    plain.run(&format!("{KEYS}; VACUUM (ANALYZE, FREEZE)"));
    let twin = Twin::copied_from(plain);
    TIERED.iter().for_each(|table| twin.tiered.tier(table));
    twin
}

fn copy(db: &Client, table: &str, rows: impl Iterator<Item = impl Display>) {
    let (statement, mut rows) = (format!("COPY {table} FROM STDIN (DELIMITER '|')"), rows.peekable());
    while rows.peek().is_some() {
        let mut lines = String::new();
        for row in rows.by_ref().take(100_000) {
            // The generator ends every field with the delimiter, the last one too.
            write!(lines, "{row}").unwrap();
            lines.replace_range(lines.len() - 1.., "\n");
        }
        db.copy_in(&statement, lines).expect_success(&statement);
    }
}
