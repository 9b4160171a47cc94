//! What a pass would do now. It asks the same functions as the pass, and touches no store.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;

use super::tree::{Tree, time_ago};
use super::{ahead, compact, publish, retention, sweep};
use crate::catalog::directory::Directory;
use crate::catalog::policy::Policy;
use crate::pg::error::Result;
use crate::pg::names;

pub struct Step {
    pub action: &'static str,
    /// By name, since it may not exist yet.
    pub partition: Option<String>,
    pub detail: String,
}

pub fn preview(policy: &Policy) -> Result<Vec<Step>> {
    let (tree, mut steps) = (Tree::of(policy.table), Vec::new());
    let on =
        |action, partition: Oid, detail: String| Step { action, partition: Some(names::relation(partition)), detail };
    for new in ahead::missing(&tree, policy) {
        steps.push(Step { action: "create", partition: Some(new.name()), detail: new.bound });
    }
    if !Directory::get(policy.directory).owner.is_this_server() {
        return Ok(steps);
    }

    let (mut dropped, mut changes_files) = (HashSet::new(), false);
    for partition in retention::unfinished(policy.table)
        .into_iter()
        .chain(retention::expired(&tree, policy).iter().map(|it| it.partition))
    {
        let doomed = Tree::of(partition);
        steps.push(on("drop", partition, format!("{} bytes, all older than retention_period", doomed.bytes())));
        changes_files |= doomed.leaves.iter().any(|leaf| leaf.is_cold);
        dropped.extend(doomed.members);
    }
    let before_files_change = steps.len();
    for leaf in tree.due(policy).filter(|leaf| !dropped.contains(&leaf.oid)) {
        steps.push(on(
            if leaf.is_cold { "flush" } else { "archive" },
            leaf.oid,
            format!("{} bytes of heap", leaf.heap_bytes()),
        ));
    }
    for (leaf, files) in compact::candidates(policy, time_ago(policy.compact_deletes_after))? {
        steps.extend((!dropped.contains(&leaf)).then(|| on("compact", leaf, format!("files to rewrite: {files}"))));
    }

    let for_table = |action, detail| Step { action, partition: None, detail };
    if changes_files || steps.len() > before_files_change || publish::is_outdated(policy)? {
        steps.push(for_table("publish", "new Iceberg metadata".to_owned()));
    }
    let overdue = sweep::overdue(policy.directory).len();
    if overdue > 0 && sweep::is_due(&Directory::get(policy.directory)) {
        steps.push(for_table("delete", format!("objects past coldfront.file_retention: {overdue}")));
    }
    Ok(steps)
}
