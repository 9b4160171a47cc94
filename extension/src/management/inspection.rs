//! `coldfront.plan()` and `coldfront.verify()`, which change nothing.

use coldfront_archiver::inspect_publication;
use pgrx::iter::TableIterator;
use pgrx::pg_sys::Oid;
use pgrx::{name, pg_extern};

use super::procedures::owned_table;
use super::storage::verify_file;
use crate::catalog::directory::{Directory, Publication};
use crate::catalog::policy::Policy;
use crate::pass::tree::Tree;
use crate::pass::{self, is_cancellation};
use crate::pg::error::{OrRaise, Result};
use crate::pg::record;
use crate::pg::snapshot::{ActiveSnapshot, Snapshot};

#[pg_extern]
fn plan(
    table: Option<Oid>,
) -> TableIterator<'static, (name!(action, &'static str), name!(partition_name, Option<String>), name!(detail, String))>
{
    let steps = owned_table(table).and_then(|table| pass::preview(&*Policy::get(table)?)).or_raise();
    TableIterator::new(steps.into_iter().map(|step| (step.action, step.partition, step.detail)))
}

#[pg_extern]
fn verify(
    table: Option<Oid>,
) -> TableIterator<'static, (name!(partition_name, Option<Oid>), name!(path, Option<String>), name!(problem, String))> {
    let mut findings = Findings::default();
    // Holding it also keeps the files that it sees from being deleted.
    let snapshot = ActiveSnapshot::latest();
    let check = |policy: &Policy| {
        findings.check_leaves(policy, snapshot.get())?;
        findings.check_publication(policy, snapshot.get())
    };
    owned_table(table)
        .and_then(Policy::get)
        .map(|policy| policy.record)
        .and_then(|policy| { check }(&policy))
        .or_raise();
    TableIterator::new(findings.0)
}

/// For each problem, the leaf and the URL that it concerns.
#[derive(Default)]
struct Findings(Vec<(Option<Oid>, Option<String>, String)>);

impl Findings {
    /// Records a failure, unless it is a cancel.
    fn note<T>(&mut self, leaf: Option<Oid>, url: String, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if !is_cancellation(&error) => self.0.push((leaf, Some(url), error.to_string())),
            outcome => return outcome.map(Some),
        }
        Ok(None)
    }

    fn check_leaves(&mut self, policy: &Policy, snapshot: Snapshot) -> Result<()> {
        for leaf in Tree::as_of(policy.table, snapshot).leaves {
            let Some(list) = pass::files_of(&leaf, snapshot)? else { continue };
            for file in &list.files {
                let store = Directory::get(file.entry.directory).open()?;
                self.note(Some(leaf.oid), store.url_of(&file.data.path), verify_file(&store, &file.entry))?;
            }
            let rows: u64 = list.files.iter().map(|file| file.data.rows - file.entry.void_count).sum();
            if rows != list.storage.file_rows {
                let problem = format!("its files hold {rows} rows, but the catalog counts {}", list.storage.file_rows);
                self.0.push((Some(leaf.oid), None, problem));
            }
        }
        Ok(())
    }

    fn check_publication(&mut self, policy: &Policy, snapshot: Snapshot) -> Result<()> {
        let Some(publication) = record::find_as_of::<Publication>(Some(snapshot), &[&policy.directory]).pop() else {
            return Ok(());
        };
        let store = Directory::get(policy.directory).open()?;
        let url = store.url_of(&publication.metadata_path);
        let inspected = inspect_publication(&store, &publication.metadata_path).map_err(Into::into);
        let Some(mut contents) = self.note(None, url.clone(), inspected)? else { return Ok(()) };
        if contents.rows != publication.rows {
            let problem = format!("it shows other engines {} rows instead of {}", contents.rows, publication.rows);
            self.0.push((None, Some(url), problem));
        }
        store.list("")?.iter().for_each(|object| _ = contents.referenced.remove(&object.path));
        for url in contents.referenced.iter().map(|path| store.url_of(path)) {
            if self.0.iter().all(|(_, reported, _)| reported.as_ref() != Some(&url)) {
                self.0.push((
                    None,
                    Some(url.clone()),
                    format!("file \"{url}\", which the Iceberg metadata lists, is missing"),
                ));
            }
        }
        Ok(())
    }
}
