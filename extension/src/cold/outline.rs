//! What the planner knows of a leaf's files. It is kept with the relation, so planning reads none of our catalog.

use pgrx::pg_sys::Oid;

use super::LeafFiles;
use crate::catalog::policy::Policy;
use crate::catalog::storage::Storage;
use crate::pg::names;
use crate::pg::relation::Relation;

/// In stored bytes. The planner's own widths are no guide, since they count a value in TOAST as its pointer.
const LONG_VALUE: f64 = 32.0;

#[derive(Clone, Copy)]
pub struct Outline {
    pub file_rows: f64,
    /// How many of them a heap page would hold.
    pub rows_per_page: f64,
    /// The column that the newest files are ordered by first.
    pub sorted_by: Option<i16>,
    /// The columns with the longest values, if those are long, and their stored bytes for each row.
    pub long_columns: [Option<(i16, f64)>; 4],
}

impl Outline {
    /// `None` for a leaf that has never had files.
    pub fn of(leaf: Relation) -> Option<Self> {
        // SAFETY: our access method keeps nothing else there. Each change to the files invalidates the relation.
        super::is_cold(leaf).then(|| unsafe { leaf.cached(|| Self::read(leaf)) })?
    }

    fn read(leaf: Relation) -> Option<Self> {
        let storage = Storage::find(leaf)?;
        let (file_rows, rows_per_page) = (storage.file_rows as f64, storage.rows_per_page.into());
        let mut long = long_columns(&storage).into_iter().flatten();
        let long_columns = std::array::from_fn(|_| long.next());
        Some(Self { file_rows, rows_per_page, sorted_by: leading_sort_column(leaf.oid()), long_columns })
    }
}

fn leading_sort_column(leaf: Oid) -> Option<i16> {
    let policy = Policy::governing(leaf)?;
    names::column_number(leaf, &names::column(policy.table, *policy.sort_by.first()?)?)
}

/// As in the largest file, longest first.
fn long_columns(storage: &Storage) -> Option<Vec<(i16, f64)>> {
    let largest = storage.files().into_iter().max_by_key(|file| file.rows)?;
    let file = LeafFiles::new(storage.clone(), [largest.record]).ok()?.files.pop()?;
    let width = |&number: &i16| {
        let bytes = file.data.statistics.column(file.column(number)?.field.id)?.bytes;
        Some((number, bytes as f64 / file.data.rows as f64)).filter(|&(_, width)| width > LONG_VALUE)
    };
    let mut columns: Vec<_> = file.entry.column_numbers.iter().filter_map(width).collect();
    columns.sort_by(|left, right| right.1.total_cmp(&left.1));
    Some(columns)
}
