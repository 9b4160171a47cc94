//! The columns that one file adds for the frequent members of its documents.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::ExportOptions;
use super::rows::Held;
use crate::members::{Extractor, StoredMembers, choose};

/// For all of a file's columns of documents together.
const MOST_MEMBERS: usize = 32;
/// What a row of a member's column takes in memory, if its value is short or absent.
const BYTES_PER_ROW: usize = 16;

pub(super) struct MemberColumns {
    pub stored: StoredMembers,
    /// Each with the position of its column of documents.
    extractors: Vec<(usize, Extractor)>,
}

impl MemberColumns {
    pub fn choose(options: &ExportOptions, first_rows: &Held) -> Self {
        let position = |document| options.fields.iter().position(|field| field.id == document).expect("a field");
        let arrays = |document| {
            first_rows.batches.iter().map(|batch| batch.arrays[position(document)].as_string_view()).collect()
        };
        let documents: Vec<_> = options.documents.iter().map(|&document| (document, arrays(document))).collect();
        let affordable = 2 * options.memory_share() as usize / (BYTES_PER_ROW * first_rows.rows);
        let stored = choose(&documents, MOST_MEMBERS.min(affordable));
        let by_document = stored.0.chunk_by(|one, other| one.document == other.document);
        Self {
            extractors: by_document.map(|members| (position(members[0].document), Extractor::new(members))).collect(),
            stored,
        }
    }

    /// The columns of a batch, followed by those of the members.
    pub fn append_to(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        let members = self
            .extractors
            .iter()
            .flat_map(|(position, extractor)| extractor.extract(columns[*position].as_string_view()));
        columns.iter().cloned().chain(members).collect()
    }
}
