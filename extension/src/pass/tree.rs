//! A table's partitions and their ages, read from the catalog without locking any table.

use std::collections::HashMap;
use std::ops::Range;

use pgrx::pg_sys::Oid;

use super::time_key::TimeKey;
use crate::catalog::policy::{EpochUnit, Policy, RestoredLeaf};
use crate::catalog::storage::Storage;
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};
use crate::pg::value::{Interval, Timestamp};
use crate::pg::{bounds, heap, record, spi};

/// A partition whose detaching has begun is no longer part of the table.
const MEMBERS: &str = "
    WITH RECURSIVE tree (relid, parent, depth, is_leaving) AS (
        SELECT $1, 0::oid, 0, false
        UNION ALL
        SELECT inhrelid, inhparent, depth + 1, inhdetachpending FROM tree JOIN pg_inherits ON inhparent = relid
        WHERE NOT is_leaving AND (SELECT relispartition FROM pg_class WHERE oid = inhrelid))
    SELECT relid, parent, is_leaving, relkind::text, relam, relfilenode, pg_relation_filepath(relid),
           relpartbound::text, attname::text, coalesce(nullif(typbasetype, 0), atttypid), partnatts
    FROM tree
    JOIN pg_class ON oid = relid
    LEFT JOIN pg_partitioned_table ON partrelid = relid AND partstrat = 'r'
    LEFT JOIN pg_attribute ON attrelid = relid AND attnum = partattrs[0]
    LEFT JOIN LATERAL (SELECT typbasetype FROM pg_type WHERE pg_type.oid = atttypid) type ON true
    ORDER BY depth, relid";

#[derive(Default)]
pub struct Tree {
    /// The column by whose ranges the table, or its highest level that does, is partitioned in time.
    pub time_key: Option<String>,
    /// The oldest first.
    pub leaves: Vec<Leaf>,
    /// The table, and all its partitions of every kind.
    pub members: Vec<Oid>,
    /// The members that are partitioned by the time key, the highest first.
    pub timelines: Vec<Timeline>,
}

pub struct Leaf {
    pub oid: Oid,
    pub filenode: Oid,
    pub is_cold: bool,
    /// Every row is earlier. `None` for a leaf with no such limit, which never ages.
    pub upper_bound: Option<Timestamp>,
    path: Option<String>,
}

pub struct Timeline {
    pub parent: Oid,
    pub key: TimeKey,
    pub key_columns: usize,
    /// The times that the levels above let through.
    pub times: Range<Timestamp>,
    /// The oldest first, without the default one.
    pub partitions: Vec<Span>,
    pub default_partition: Option<Oid>,
}

pub struct Span {
    pub oid: Oid,
    /// Of the key's first column.
    pub times: Range<Timestamp>,
    /// Every row is earlier.
    pub end: Timestamp,
    /// As `pg_class.relpartbound` has it.
    pub bound: String,
    /// A foreign table, or one that is being detached: it takes up its range, and is otherwise left alone.
    pub is_outside: bool,
}

/// What a partitioned member passes on to its partitions.
#[derive(Clone)]
struct Parent {
    times: Range<Timestamp>,
    end: Timestamp,
    timeline: Option<usize>,
}

impl Tree {
    pub fn of(table: Oid) -> Self {
        Self::with_epoch_unit(table, epoch_unit_of(table))
    }

    /// For a table whose policy is not recorded yet.
    pub fn with_epoch_unit(table: Oid, epoch_unit: Option<EpochUnit>) -> Self {
        crate::pg::transaction::make_changes_visible();
        Self::read(table, epoch_unit, ActiveSnapshot::latest().get())
    }

    pub fn as_of(table: Oid, snapshot: Snapshot) -> Self {
        Self::read(table, epoch_unit_of(table), snapshot)
    }

    fn read(table: Oid, epoch_unit: Option<EpochUnit>, snapshot: Snapshot) -> Self {
        let (mut tree, mut parents) = (Self::default(), HashMap::<Oid, Parent>::new());
        let cold_method = crate::cold::access_method();
        let unlimited = Parent { times: Timestamp::MIN..Timestamp::MAX, end: Timestamp::MAX, timeline: None };
        spi::select_as_of(snapshot, MEMBERS, &[&table], |row| {
            let (oid, is_leaving, kind) = (row.get(0), row.get::<bool>(2), row.get::<String>(3));
            let mut limits = parents.get(&row.get(1)).unwrap_or(&unlimited).clone();
            if let Some(timeline) = limits.timeline.take()
                && let Some(span) = tree.timelines[timeline].add(oid, row.get(7), is_leaving || kind == "f")
            {
                limits.times = limits.times.start.max(span.times.start)..limits.times.end.min(span.times.end);
                limits.end = limits.end.min(span.end);
            }
            if is_leaving {
                return;
            }
            tree.members.push(oid);
            if kind == "r" {
                let (is_cold, upper_bound) =
                    (row.get::<Oid>(4) == cold_method, Some(limits.end).filter(|&end| end < Timestamp::MAX));
                return tree.leaves.push(Leaf { oid, is_cold, filenode: row.get(5), path: row.get(6), upper_bound });
            }
            if let Some(key) = row.get::<Option<Oid>>(9).and_then(|key_type| TimeKey::of(key_type, epoch_unit))
                && *tree.time_key.get_or_insert_with(|| row.get(8)) == row.get::<String>(8)
            {
                limits.timeline = Some(tree.timelines.len());
                let (key_columns, times) = (row.get::<i16>(10) as usize, limits.times.clone());
                tree.timelines.push(Timeline {
                    parent: oid,
                    key,
                    key_columns,
                    times,
                    partitions: Vec::new(),
                    default_partition: None,
                });
            }
            parents.insert(oid, limits);
        });
        tree.leaves.sort_by_key(|leaf| (leaf.upper_bound.is_none(), leaf.upper_bound));
        for timeline in &mut tree.timelines {
            timeline.partitions.sort_by_key(|span| (span.times.start, span.times.end));
        }
        tree
    }

    /// The size of the leaves' heaps and files, which is zero only if they hold no row.
    pub fn bytes(&self) -> u64 {
        let files =
            |leaf: &Leaf| record::find_one::<Storage>(&[&leaf.oid, &leaf.filenode]).map(|storage| storage.files());
        let file_bytes = self.leaves.iter().filter_map(files).flatten().map(|file| file.bytes);
        self.leaves.iter().map(Leaf::heap_bytes).chain(file_bytes).sum()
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

impl Timeline {
    fn add(&mut self, oid: Oid, bound: String, is_outside: bool) -> Option<&Span> {
        let Some([lower, upper]) = bounds::range(&bound) else {
            self.default_partition = Some(oid);
            return None;
        };
        let (times, end) = (self.key.instant(lower)..self.key.instant(upper), self.key.end(upper));
        self.partitions.push(Span { oid, times, end, bound, is_outside });
        self.partitions.last()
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

fn epoch_unit_of(table: Oid) -> Option<EpochUnit> {
    Policy::find(table)?.epoch_unit
}

pub fn time_ago(age: Interval) -> Timestamp {
    spi::value("SELECT timezone('UTC', timezone('UTC', clock_timestamp()) - $1)", &[&age]).expect("one row")
}
