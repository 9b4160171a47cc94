//! Schema versions: how a table's columns were laid out when a file was written.
//!
//! A version never changes. Each new one takes its field ids from the directory's latest.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use coldfront_archiver::{Field, FieldId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::policy::Policy;
use crate::pg::error::Result;
use crate::pg::record::{self, record};
use crate::pg::{names, spi};
use crate::types::StoredType;

record! {
    pub struct SchemaVersion in c"schema_version" by c"schema_version_key" {
        pub directory: Uuid,
        pub number: i64,
        /// A `Layout` as JSON.
        pub definition: String,
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<StoredColumn>,
    /// Ids are never reused, so this counts dropped columns too.
    pub last_field_id: FieldId,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredColumn {
    /// In the managed table. A leaf may number its columns differently.
    pub number: i16,
    pub stored: StoredType,
    pub field: Field,
}

impl Layout {
    pub fn of_version(directory: Uuid, number: i64) -> Rc<Self> {
        thread_local! {
            static VERSIONS: RefCell<HashMap<i64, Rc<Layout>>> = RefCell::default();
        }
        VERSIONS.with_borrow(|versions| versions.get(&number).cloned()).unwrap_or_else(|| {
            let version = record::find_one::<SchemaVersion>(&[&directory, &number]).expect("a file's schema version");
            let layout = Rc::new(serde_json::from_str(&version.definition).expect("a layout that we wrote"));
            VERSIONS.with_borrow_mut(|versions| Rc::clone(versions.entry(number).or_insert(layout)))
        })
    }

    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    /// What a file holds: the columns and then the sketches of vectors, each with the position of its column.
    pub fn file_fields(&self) -> impl Iterator<Item = (usize, Field)> {
        let columns = || self.columns.iter().enumerate();
        let sketches = columns().filter_map(|(position, column)| {
            let mut sketch = column.stored.sketch_field(&column.field)?;
            while self.columns.iter().any(|column| column.field.name.eq_ignore_ascii_case(&sketch.name)) {
                sketch.name.push('_');
            }
            Some((position, sketch))
        });
        columns().map(|(position, column)| (position, column.field.clone())).chain(sketches)
    }

    /// The fields of these columns of the managed table, leaving out any that are gone.
    pub fn field_ids(&self, numbers: &[i16]) -> Vec<FieldId> {
        let id = |&number| self.columns.iter().find(|column| column.number == number).map(|column| column.field.id);
        numbers.iter().filter_map(id).collect()
    }

    /// The number that each column has in a leaf, by name; 0 if it has none.
    pub fn numbers_in(&self, leaf: pgrx::pg_sys::Oid) -> Vec<i16> {
        self.columns.iter().map(|column| names::column_number(leaf, &column.field.name).unwrap_or(0)).collect()
    }
}

/// The layout of a table as it is now, which may not have been recorded yet.
pub struct CurrentLayout {
    pub layout: Layout,
    directory: Uuid,
    version: Option<i64>,
}

impl CurrentLayout {
    /// Takes no lock, and writes nothing. A lock on any leaf keeps the result true, since column changes reach every leaf.
    pub fn of(policy: &Policy) -> Result<Self> {
        let latest = record::find::<SchemaVersion>(&[&policy.directory]).pop().map(|version| version.number);
        let previous = latest.map(|number| Layout::of_version(policy.directory, number)).unwrap_or_default();
        let attributes = spi::select(
            "SELECT attnum, attname::text, atttypid, atttypmod FROM pg_attribute
             WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v' ORDER BY attnum",
            &[&policy.table],
            |row| (row.get(0), row.get::<String>(1), row.get(2), row.get(3)),
        );
        let mut layout = Layout { columns: Vec::new(), last_field_id: previous.last_field_id };
        for (number, name, type_oid, typmod) in attributes {
            let stored = StoredType::of(type_oid, typmod, &policy.type_options())?;
            let before = previous.columns.iter().find(|column| column.number == number);
            let field = stored.field(&name, before.map(|it| (&it.stored, &it.field)), &mut layout.last_field_id);
            layout.columns.push(StoredColumn { number, stored, field });
        }
        Ok(Self { version: latest.filter(|_| *previous == layout), layout, directory: policy.directory })
    }

    /// The version's number, recording it first if it is new.
    pub fn record(&self) -> i64 {
        self.version.unwrap_or_else(|| {
            let (number, definition) =
                (super::next_serial_number(), serde_json::to_string(&self.layout).expect("JSON"));
            record::insert(&SchemaVersion { directory: self.directory, number, definition });
            number
        })
    }
}
