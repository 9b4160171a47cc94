//! Fills the columns of a document's stored members, in one walk over each document.
//!
//! Documents are canonical text, so what lies between a key and its value, and between members, is known. Values are
//! not copied: a long one is a view of the document's own buffer.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use coldfront_json::{string_end, value_end};

use super::{LONGEST_VALUE, OBJECT, StoredMember, TOO_LONG};
use crate::arrays::{Place, view_of};

const AFTER_KEY: &str = ": ";
const BETWEEN_MEMBERS: &str = ", ";

/// The members that are wanted of a value: perhaps itself, and some within it.
#[derive(Default)]
struct Node {
    column: Option<usize>,
    /// In the order in which a `jsonb` has keys without escapes, so that the next one is usually known.
    within: Vec<(Label, Node)>,
}

/// A key with its quotes and what follows it.
struct Label {
    text: String,
    /// Its first 16 bytes, and which of those it has.
    start: u128,
    mask: u128,
}

pub(crate) struct Extractor {
    root: Node,
    columns: usize,
}

/// The row that is being walked. A member that it lacks keeps an empty view, which no JSON value has.
struct Walk<'a> {
    document: &'a [u8],
    place: Place<'a>,
    row: usize,
    columns: &'a mut [Vec<u128>],
}

impl Extractor {
    /// For members of one column of documents.
    pub fn new(members: &[StoredMember]) -> Self {
        let mut root = Node::default();
        for (column, member) in members.iter().enumerate() {
            let node = member.keys.iter().map(|key| Label::of(key)).fold(&mut root, |node, label| {
                let index = node.within.binary_search_by_key(&label.rank(), |(known, _)| known.rank());
                let index = index.unwrap_or_else(|index| {
                    node.within.insert(index, (label, Node::default()));
                    index
                });
                &mut node.within[index].1
            });
            node.column = Some(column);
        }
        Self { root, columns: members.len() }
    }

    /// An array for each member.
    pub fn extract(&self, documents: &StringViewArray) -> Vec<ArrayRef> {
        let mut columns = vec![vec![0; documents.len()]; self.columns];
        for row in (0..documents.len()).filter(|&row| documents.is_valid(row)) {
            let (document, place) = (documents.value(row).as_bytes(), Place::of(documents, row));
            let mut walk = Walk { document, place, row, columns: &mut columns };
            if document.first() == Some(&b'{') {
                walk.put_word(&self.root, OBJECT);
                walk.object(&self.root, 0);
            } else {
                walk.put(&self.root, 0, document.len());
            }
        }
        let buffers: Arc<[Buffer]> = documents.data_buffers().into();
        let finish = |views: Vec<u128>| {
            let nulls = NullBuffer::new(BooleanBuffer::collect_bool(views.len(), |row| views[row] != 0));
            let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
            // SAFETY: each view is of a part of a document in these buffers, cut next to ASCII characters.
            Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), Arc::clone(&buffers), nulls) }) as ArrayRef
        };
        columns.into_iter().map(finish).collect()
    }
}

impl Label {
    fn of(key: &str) -> Self {
        let (text, mut start) = (format!("\"{key}\"{AFTER_KEY}"), [0; 16]);
        let length = text.len().min(start.len());
        start[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self { text, start: u128::from_le_bytes(start), mask: u128::MAX >> (8 * (start.len() - length)) }
    }

    fn rank(&self) -> (usize, &str) {
        (self.text.len(), &self.text)
    }

    #[inline]
    fn begins(&self, rest: &[u8]) -> bool {
        match rest.first_chunk().map(|start| u128::from_le_bytes(*start) & self.mask == self.start) {
            Some(matches) if !matches || self.text.len() <= size_of::<u128>() => matches,
            _ => rest.starts_with(self.text.as_bytes()),
        }
    }
}

impl Walk<'_> {
    /// Walks the object that opens at `start`, and returns where it ends.
    fn object(&mut self, node: &Node, start: usize) -> usize {
        let (document, mut at, mut expected) = (self.document, start + 1, 0);
        while document.get(at) == Some(&b'"') {
            let mut candidates = (expected..node.within.len()).chain(0..expected);
            let end = match candidates.find(|&index| node.within[index].0.begins(&document[at..])) {
                Some(index) => {
                    let (label, inner) = &node.within[index];
                    expected = index + 1;
                    self.value(inner, at + label.text.len())
                }
                None => value_end(document, string_end(document, at) + AFTER_KEY.len()),
            };
            if document.get(end) != Some(&b',') {
                return end + 1;
            }
            at = end + BETWEEN_MEMBERS.len();
        }
        at + 1
    }

    #[inline(always)]
    fn value(&mut self, node: &Node, start: usize) -> usize {
        let descends = !node.within.is_empty() && self.document[start] == b'{';
        let end = if descends { self.object(node, start) } else { value_end(self.document, start) };
        self.put(node, start, end);
        end
    }

    #[inline(always)]
    fn put(&mut self, node: &Node, start: usize, end: usize) {
        if end - start > LONGEST_VALUE {
            self.put_word(node, TOO_LONG);
        } else if let Some(column) = node.column {
            let Place { bytes, buffer, offset } = self.place;
            self.columns[column][self.row] = view_of(bytes, buffer, offset + start..offset + end);
        }
    }

    /// For a word so short that its view holds it.
    #[inline(always)]
    fn put_word(&mut self, node: &Node, word: &str) {
        if let Some(column) = node.column {
            self.columns[column][self.row] = view_of(word.as_bytes(), 0, 0..word.len());
        }
    }
}
