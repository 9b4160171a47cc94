//! Carries a policy through `pg_dump`, as a security label on its table.
//!
//! The catalog stays the truth, and the label follows it. Only a label that someone sets by SQL, as
//! a restore does, goes the other way. The table is then paused, and the policy is checked in full
//! when its owner enables it: at this point a restored table has no partitions yet.

use pgrx::pg_sys::Oid;
use serde::{Deserialize, Serialize};

use super::{changes, check_manageable, insert, new_directory};
use crate::catalog::policy::Policy;
use crate::pass::tree::Tree;
use crate::pg::error::{Error, Result};
use crate::pg::relation::{LockMode, OpenRelation};
use crate::pg::value::Timestamp;
use crate::pg::{class, label, names, record};
use crate::{cold, worker};

#[derive(Serialize, Deserialize)]
struct Label {
    policy: Policy,
    /// By name, since a restore renumbers the columns.
    sort_by: Vec<String>,
}

pub fn install() {
    label::provide(restore_policy);
}

/// Call whenever a policy, or the name of one of its table's columns, has changed.
pub fn write_label(policy: &Policy) {
    let sort_by = policy.sort_by.iter().filter_map(|&number| names::column(policy.table, number)).collect();
    label::set(policy.table, Some(&serde_json::to_string(&Label { policy: policy.clone(), sort_by }).expect("JSON")));
}

fn restore_policy(table: Oid, label: Option<&str>) -> Result<()> {
    if record::find_relation(c"policy").is_none() {
        return Ok(());
    }
    let invalid = |problem: String| {
        Error::invalid_parameter(format!("invalid ColdFront label for \"{}\": {problem}", names::relation(table)))
            .hint("Such labels are for dumps. Change a policy with coldfront.alter_tiered_table().")
    };
    let existing = Policy::find(table);
    let Some(label) = label else { return existing.map_or(Ok(()), |_| Err(invalid("it cannot be removed".into()))) };
    let Label { mut policy, sort_by } = serde_json::from_str(label).map_err(|error| invalid(error.to_string()))?;
    policy.sort_by = sort_by.iter().filter_map(|name| names::column_number(table, name)).collect();
    (policy.table, policy.enabled, policy.changed_at) = (table, false, Timestamp::now());
    changes::validate(&policy)?;
    let is_partitioned = class::kind(table) == Some(pgrx::pg_sys::RELKIND_PARTITIONED_TABLE);
    if policy.hot_period.is_some() != is_partitioned {
        return Err(invalid("it is that of another kind of table".into()));
    }
    match existing {
        Some(mut existing) => {
            existing.record = Policy { directory: existing.directory, ..policy };
            existing.save();
            worker::note_schedule_change();
        }
        // The dump was restored without its access methods.
        None if !is_partitioned && !cold::is_cold_oid(table) => {}
        None => {
            check_manageable(OpenRelation::open(table, LockMode::None).get(), &Tree::of(table), false)?;
            let directory = new_directory(None)?;
            insert(Policy { directory: directory.id, ..policy }, &directory)?;
        }
    }
    Ok(())
}
