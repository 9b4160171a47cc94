//! The frequent members of `jsonb` documents, stored a second time as columns of their own.
//!
//! Such a column holds, for every row, the canonical text of the value under its keys, or NULL where there is none. So
//! it tells exactly what the document would, whatever the value's type or spelling, and the document stays the truth:
//! where a file or a row group has no usable column for a member, it is read from the documents.

mod choose;
mod extract;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use coldfront_json::{Json, escape};
use serde::{Deserialize, Serialize};

pub(crate) use choose::choose;
pub(crate) use extract::Extractor;

use crate::error::{Error, Result};
use crate::filter::{Comparison, Filter, Scalar};
use crate::schema::FieldId;
use crate::statistics::ColumnStatistics;

/// The key in a file's footer under which its [`StoredMembers`] are listed, as JSON.
pub(crate) const MEMBERS_KEY: &str = "coldfront.members";

/// Stands for any object in the outline of a document.
const OBJECT: &str = "{}";
/// Stands for a value that is too long to store twice. It sorts after all JSON, so a chunk's upper bound reveals it.
const TOO_LONG: &str = "|";
const LONGEST_VALUE: usize = 1024;

/// A part of each document of a column.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The keys of objects, each within the one before. Without any, this is the document's outline: the document
    /// itself, but `{}` for any object.
    pub keys: Vec<String>,
    /// As `->>` gives it, rather than as `->` does.
    pub as_text: bool,
}

impl Member {
    /// Finds it in whole documents.
    pub fn of(&self, documents: &dyn Array) -> Result<ArrayRef> {
        let keys: Vec<_> = self.keys.iter().map(|key| escape(key)).collect();
        self.collect(documents.as_string_view().iter().map(|document| {
            let value = keys.iter().try_fold(Json::new(document?), |object, key| object.member(key))?;
            Some(if keys.is_empty() && value.is_object() { Json::new(OBJECT) } else { value })
        }))
    }

    /// Brings the values of its own column into the wanted form.
    pub(crate) fn of_stored(&self, values: ArrayRef) -> Result<ArrayRef> {
        if self.as_text {
            self.collect(values.as_string_view().iter().map(|value| value.map(Json::new)))
        } else {
            Ok(values)
        }
    }

    fn collect<'a>(&self, values: impl ExactSizeIterator<Item = Option<Json<'a>>>) -> Result<ArrayRef> {
        let mut column = StringViewBuilder::with_capacity(values.len());
        for value in values {
            column.append_option(match value {
                Some(value) if self.as_text => {
                    value.text().map_err(|_| Error::Internal("a jsonb holds a string that is not text".into()))?
                }
                other => other.map(|value| Cow::from(value.source())),
            });
        }
        Ok(Arc::new(column.finish()))
    }
}

/// A column that holds a member.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredMember {
    pub id: FieldId,
    pub document: FieldId,
    /// As documents spell them.
    pub keys: Vec<String>,
}

/// Those of one file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredMembers(pub Vec<StoredMember>);

impl StoredMembers {
    pub fn find(&self, document: FieldId, keys: &[String]) -> Option<FieldId> {
        let is_wanted = |stored: &&StoredMember| {
            stored.document == document && stored.keys.iter().cloned().eq(keys.iter().map(|key| escape(key)))
        };
        self.0.iter().find(is_wanted).map(|stored| stored.id)
    }

    /// The filter with its conditions on documents put in terms of these columns, or else dropped.
    pub fn resolve(&self, filter: &Filter) -> Filter {
        let text = |text: &str| Scalar::Bytes(text.into());
        filter.replace(&|condition| match condition {
            Filter::Member(document, keys, among) => match (self.find(*document, keys), among) {
                (None, _) => Filter::TRUE,
                (Some(id), None) => Filter::IsNotNull(id),
                (Some(id), Some(values)) => {
                    let stored = |value: &String| text(if value.len() > LONGEST_VALUE { TOO_LONG } else { value });
                    Filter::In(id, values.iter().map(stored).collect())
                }
            },
            Filter::IsNoObject(document) => self.find(*document, &[]).map_or(Filter::TRUE, |outline| {
                Filter::Any(
                    [Comparison::Lt, Comparison::Gt].map(|by| Filter::Compare(outline, by, text(OBJECT))).into(),
                )
            }),
            other => other.clone(),
        })
    }
}

/// Whether the part of a member's column that these statistics describe holds all of its values.
pub(crate) fn is_complete(statistics: &ColumnStatistics) -> bool {
    let too_long = Scalar::Bytes(TOO_LONG.into());
    statistics.ordinary == 0 || statistics.upper.as_ref().is_some_and(|upper| *upper < too_long)
}
