//! Brings decoded columns into the form that a reader returns.
//!
//! Strings that a chunk stores in a dictionary are decoded as one, so that filters test each different string once and
//! drop rows while they are only small numbers. They become strings again here.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, ListArray, StringViewArray};
use arrow_schema::DataType;

use super::footer::Footer;
use crate::error::Result;
use crate::members::{Member, is_complete};
use crate::schema::FieldId;

/// A column to read.
#[derive(Debug, Clone)]
pub enum Wanted {
    Field(FieldId),
    /// Of a field that holds `jsonb`.
    Member(FieldId, Member),
}

enum Form {
    AsStored,
    /// The field holds this member.
    Member(Member),
    /// The field holds the documents that this member is in.
    WithinDocuments(Member),
}

pub(super) struct Output {
    pub field: FieldId,
    form: Form,
    /// The last dictionary's values, as decoded and in the wanted form.
    dictionary: Option<(ArrayRef, ArrayRef)>,
}

impl Output {
    pub fn new(wanted: &Wanted, footer: &Footer, row_group: usize) -> Self {
        let (field, form) = match wanted {
            Wanted::Field(field) => (*field, Form::AsStored),
            Wanted::Member(document, member) => {
                let stored = footer.members.find(*document, &member.keys);
                match stored.filter(|field| footer.statistics(*field, row_group).is_some_and(is_complete)) {
                    Some(field) => (field, Form::Member(member.clone())),
                    None => (*document, Form::WithinDocuments(member.clone())),
                }
            }
        };
        Self { field, form, dictionary: None }
    }

    pub fn finish(&mut self, decoded: ArrayRef) -> Result<ArrayRef> {
        if let Some(dictionary) = decoded.as_dictionary_opt() {
            return self.expand(dictionary);
        }
        let Some(lists) = decoded.as_list_opt::<i32>().filter(|lists| lists.values().as_any_dictionary_opt().is_some())
        else {
            return self.form.of(decoded);
        };
        let (element, offsets, elements, nulls) = lists.clone().into_parts();
        let element = Arc::new(element.as_ref().clone().with_data_type(DataType::Utf8View));
        Ok(Arc::new(ListArray::try_new(element, offsets, self.expand(elements.as_dictionary())?, nulls)?))
    }

    fn expand(&mut self, dictionary: &DictionaryArray<Int32Type>) -> Result<ArrayRef> {
        let values = dictionary.values();
        let known = self.dictionary.take().filter(|(decoded, _)| decoded.to_data().ptr_eq(&values.to_data()));
        let (_, finished) = self.dictionary.insert(match known {
            Some(known) => known,
            None => {
                (Arc::clone(values), self.form.of(Arc::new(without_unused_buffers(values.as_string::<i32>().into())))?)
            }
        });
        Ok(arrow_select::take::take(finished, dictionary.keys(), None)?)
    }
}

/// Short strings lie in their views, and readers can tell that all do if there is no other buffer.
fn without_unused_buffers(strings: StringViewArray) -> StringViewArray {
    if strings.total_buffer_bytes_used() == 0 { strings.gc() } else { strings }
}

impl Form {
    fn of(&self, values: ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::AsStored => Ok(values),
            Self::Member(member) => member.of_stored(values),
            Self::WithinDocuments(member) => member.of(&values),
        }
    }
}
