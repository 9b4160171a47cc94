//! A table's leaves and their ages, read from the catalog without locking any table.

use std::collections::HashMap;

use pgrx::pg_sys::{self, Oid};

use crate::catalog::policy::{Policy, RestoredLeaf};
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::pg::value::{Interval, Timestamp};
use crate::pg::{bounds, heap, record, spi};

const MEMBERS: &str = "
    WITH RECURSIVE tree (relid, parent, depth) AS (
        SELECT $1, 0::oid, 0
        UNION ALL
        SELECT inhrelid, inhparent, depth + 1 FROM tree JOIN pg_inherits ON inhparent = relid
        WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid))
    SELECT relid, parent, relkind::text, relam, relfilenode, pg_relation_filepath(relid), relpartbound::text,
           attname::text, coalesce(nullif(typbasetype, 0), atttypid)
    FROM tree
    JOIN pg_class ON oid = relid
    LEFT JOIN pg_partitioned_table ON partrelid = relid AND partstrat = 'r'
    LEFT JOIN pg_attribute ON attrelid = relid AND attnum = partattrs[0]
    LEFT JOIN LATERAL (SELECT typbasetype FROM pg_type WHERE pg_type.oid = atttypid) type ON true
    ORDER BY depth, relid";

pub struct Tree {
    /// The column by whose ranges the table, or its highest level that does, is partitioned in time.
    pub time_key: Option<String>,
    /// The oldest first.
    pub leaves: Vec<Leaf>,
    /// The table, and all its partitions of every kind.
    pub members: Vec<Oid>,
}

pub struct Leaf {
    pub oid: Oid,
    pub filenode: Oid,
    pub is_cold: bool,
    /// No row can be later. `None` for a leaf with no such limit, which never ages.
    pub upper_bound: Option<Timestamp>,
    path: Option<String>,
}

/// What a partitioned member passes on to its partitions.
struct Parent {
    upper_bound: Option<Timestamp>,
    /// If it is partitioned by the time key.
    key_type: Option<Oid>,
}

impl Tree {
    pub fn of(table: Oid) -> Self {
        crate::pg::transaction::make_changes_visible();
        Self::as_of(table, ActiveSnapshot::latest().get())
    }

    pub fn as_of(table: Oid, snapshot: Snapshot) -> Self {
        let (mut tree, mut parents) =
            (Self { time_key: None, leaves: Vec::new(), members: Vec::new() }, HashMap::<Oid, Parent>::new());
        let cold_method = crate::cold::access_method();
        spi::select_as_of(snapshot, MEMBERS, &[&table], |row| {
            let (oid, parent) = (row.get(0), parents.get(&row.get(1)));
            let own_bound = || Some(instant(bounds::upper_limit(&row.get::<Option<String>>(6)?)?, parent?.key_type?));
            let upper_bound = own_bound().into_iter().chain(parent.and_then(|parent| parent.upper_bound)).min();
            tree.members.push(oid);
            if row.get::<String>(2) == "r" {
                tree.leaves.push(Leaf {
                    oid,
                    is_cold: row.get::<Oid>(3) == cold_method,
                    filenode: row.get(4),
                    path: row.get(5),
                    upper_bound,
                });
                return;
            }
            let key = row.get::<Option<String>>(7).zip(row.get::<Option<Oid>>(8));
            let key = key.filter(|(_, key_type)| {
                [pg_sys::TIMESTAMPTZOID, pg_sys::TIMESTAMPOID, pg_sys::DATEOID].contains(key_type)
            });
            let key = key.filter(|(name, _)| tree.time_key.get_or_insert_with(|| name.clone()) == name);
            parents.insert(oid, Parent { upper_bound, key_type: key.map(|(_, key_type)| key_type) });
        });
        tree.leaves.sort_by_key(|leaf| (leaf.upper_bound.is_none(), leaf.upper_bound));
        tree
    }

    /// The leaves whose heaps a pass would move to files now.
    pub fn due(&self, policy: &Policy) -> impl Iterator<Item = &Leaf> {
        let cutoff = policy.hot_period.map(time_ago);
        self.leaves.iter().filter(move |leaf| match leaf.is_cold {
            true => leaf.heap_bytes() > 0,
            false => {
                leaf.upper_bound.zip(cutoff).is_some_and(|(bound, cutoff)| bound <= cutoff) && !leaf.was_restored()
            }
        })
    }
}

impl Leaf {
    pub fn heap_bytes(&self) -> u64 {
        self.path.as_deref().map_or(0, heap::bytes_on_disk)
    }

    fn was_restored(&self) -> bool {
        record::find_one::<RestoredLeaf>(&[&self.oid]).is_some()
    }
}

pub fn time_ago(age: Interval) -> Timestamp {
    spi::value("SELECT timezone('UTC', timezone('UTC', clock_timestamp()) - $1)", &[&age]).expect("one row")
}

/// Keys without a time zone are taken to be in UTC, so that every session agrees on a leaf's age.
fn instant(bound: pg_sys::Datum, key_type: Oid) -> Timestamp {
    const DAY_MICROSECONDS: i64 = 86_400_000_000;
    let micros = if key_type == pg_sys::DATEOID {
        i64::from(bound.value() as i32).saturating_mul(DAY_MICROSECONDS)
    } else {
        bound.value() as i64
    };
    Timestamp(micros)
}
