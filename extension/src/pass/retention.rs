//! Drops the partitions whose whole range is older than the retention period.
//!
//! Where PostgreSQL allows it, a partition is detached concurrently: one transaction hides it from new queries, and a
//! later one, which waits for older queries, detaches and drops it. Neither locks the parent against clients. A crash
//! in between leaves a record by which the next pass finishes. Elsewhere both happen at once, under a short lock.
//! Nothing is dropped with CASCADE.

use pgrx::pg_sys::Oid;

use super::tree::{Tree, time_ago};
use crate::catalog::policy::{ExpiringPartition, Policy};
use crate::pg::error::{Error, Result};
use crate::pg::names::{self, qualified};
use crate::pg::relation::LockMode;
use crate::pg::value::Timestamp;
use crate::pg::{class, lock, record, spi, transaction};

/// PostgreSQL's own conditions, and one of ours: if something would stop the DROP, the rows must not vanish first.
const MAY_DETACH_CONCURRENTLY: &str = "
    WITH RECURSIVE member (relid) AS (SELECT $2 UNION ALL SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = relid)
    SELECT (SELECT partdefid = 0 FROM pg_partitioned_table WHERE partrelid = $1)
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1 AND inhdetachpending)
       AND NOT EXISTS (SELECT FROM member JOIN pg_constraint ON confrelid = relid)
       AND NOT EXISTS (
           SELECT FROM member JOIN pg_class c ON c.oid = relid, pg_depend
           WHERE deptype = 'n'
             AND (refclassid = c.tableoid AND refobjid = c.oid
                      AND classid NOT IN ('pg_constraint'::regclass, 'pg_attrdef'::regclass, 'pg_trigger'::regclass, 'pg_class'::regclass)
                  OR refclassid = 'pg_type'::regclass AND refobjid = reltype))";

pub struct Expired {
    pub partition: Oid,
    /// Every row is earlier.
    pub end: Timestamp,
}

/// The oldest first. Of a partition that has expired whole, the parts are not listed.
pub fn expired(tree: &Tree, policy: &Policy) -> Vec<Expired> {
    let Some(cutoff) = policy.retention_period.map(time_ago) else { return Vec::new() };
    let spans = tree.timelines.iter().flat_map(|timeline| &timeline.partitions);
    let mut expired: Vec<Expired> = Vec::new();
    for span in spans.filter(|span| span.end <= cutoff && !span.is_outside) {
        let mut ancestors =
            std::iter::successors(class::partition_parent(span.oid), |&table| class::partition_parent(table));
        if !ancestors.any(|ancestor| expired.iter().any(|whole| whole.partition == ancestor)) {
            expired.push(Expired { partition: span.oid, end: span.end });
        }
    }
    expired.sort_by_key(|it| it.end);
    expired
}

/// Refuses a policy that would at once drop rows which the one before it would have kept.
pub fn refuse_to_drop_rows(tree: &Tree, policy: &Policy, previous: Option<&Policy>) -> Result<()> {
    let in_force = |policy: &Policy| if policy.enabled { expired(tree, policy) } else { Vec::new() };
    let agreed_until = previous.and_then(|previous| in_force(previous).pop()).map_or(Timestamp::MIN, |it| it.end);
    let doomed = in_force(policy).into_iter().filter(|it| it.end > agreed_until && Tree::of(it.partition).bytes() > 0);
    let doomed: Vec<Oid> = doomed.map(|it| it.partition).collect();
    let Some(&newest) = doomed.last() else { return Ok(()) };
    Err(Error::invalid_parameter(format!(
        "this retention_period would drop rows of \"{}\" at once",
        names::relation(policy.table)
    ))
    .detail(format!(
        "Partitions with rows that are older: {}, of which the newest is \"{}\".",
        doomed.len(),
        names::relation(newest)
    ))
    .hint("Check the period and its unit. If those rows are to go, pass confirm_drop => true."))
}

/// Drops the partition, and returns true; or only hides it, for [`finish_drop`] in a later transaction.
pub fn begin_drop(policy: &Policy, expired: &Expired) -> Result<bool> {
    let (partition, Some(parent)) = (expired.partition, class::partition_parent(expired.partition)) else {
        return Ok(false);
    };
    // These keep the policy and the bounds as they are, and both may have changed since the partition was chosen.
    [policy.table, parent, partition]
        .into_iter()
        .for_each(|table| lock::lock_relation(table, LockMode::ShareUpdateExclusive));
    let still_expired =
        |policy: &Policy| self::expired(&Tree::of(policy.table), policy).iter().any(|it| it.partition == partition);
    let is_unchanged =
        |now: &Policy| now.enabled == policy.enabled && class::partition_parent(partition) == Some(parent);
    if !Policy::find(policy.table).is_some_and(|now| is_unchanged(&now) && still_expired(&now)) {
        return Ok(false);
    }
    if spi::value(MAY_DETACH_CONCURRENTLY, &[&parent, &partition]) != Some(true) {
        return detach_and_drop(parent, partition, "").map(|()| true);
    }
    // DETACH CONCURRENTLY commits by itself, so no function or procedure may run it. This is its first half.
    transaction::as_superuser(|| {
        spi::execute("UPDATE pg_inherits SET inhdetachpending = true WHERE inhrelid = $1", &[&partition])
    });
    [parent, partition].into_iter().for_each(class::announce_change);
    record::insert(&ExpiringPartition { table: policy.table, partition });
    Ok(false)
}

/// The partitions that [`begin_drop`] has hidden.
pub fn unfinished(table: Oid) -> Vec<Oid> {
    record::find::<ExpiringPartition>(&[&table]).iter().map(|it| it.partition).collect()
}

/// Returns false if someone else has meanwhile dropped the partition, or finished detaching it in order to keep it.
pub fn finish_drop(table: Oid, partition: Oid) -> Result<bool> {
    record::find::<ExpiringPartition>(&[&table, &partition]).into_iter().for_each(|it| _ = it.delete());
    let parent =
        spi::value("SELECT inhparent FROM pg_inherits WHERE inhrelid = $1 AND inhdetachpending", &[&partition]);
    Ok(parent.map(|parent| detach_and_drop(parent, partition, "FINALIZE")).transpose()?.is_some())
}

fn detach_and_drop(parent: Oid, partition: Oid, manner: &str) -> Result<()> {
    let (parent, name) = (qualified(parent), qualified(partition));
    let outcome = transaction::attempt(|| {
        spi::execute(&format!("ALTER TABLE {parent} DETACH PARTITION {name} {manner}"), &[]);
        spi::execute(&format!("DROP TABLE {name} RESTRICT"), &[]);
        Ok(())
    });
    outcome.map_err(|error| {
        error.hint(format!("Partition {name} is past its retention_period, and stays until nothing depends on it."))
    })
}
