//! Fills the columns of a document's stored members, in one walk over each document.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use arrow_array::{Array, ArrayRef, StringViewArray};
use coldfront_json::Json;

use super::{LONGEST_VALUE, OBJECT, StoredMember, TOO_LONG};

/// The members that are wanted of a value: perhaps itself, and some within it.
#[derive(Default)]
struct Node {
    column: Option<usize>,
    within: Vec<(String, Node)>,
}

pub(crate) struct Extractor {
    root: Node,
    columns: usize,
}

impl Extractor {
    /// For members of one column of documents.
    pub fn new(members: &[StoredMember]) -> Self {
        let mut root = Node::default();
        for (column, member) in members.iter().enumerate() {
            let node = member.keys.iter().fold(&mut root, |node, key| {
                let index = node.within.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
                    node.within.push((key.clone(), Node::default()));
                    node.within.len() - 1
                });
                &mut node.within[index].1
            });
            node.column = Some(column);
        }
        Self { root, columns: members.len() }
    }

    /// An array for each member.
    pub fn extract(&self, documents: &StringViewArray) -> Vec<ArrayRef> {
        let mut columns: Vec<_> =
            (0..self.columns).map(|_| StringViewBuilder::with_capacity(documents.len())).collect();
        for (row, document) in documents.iter().enumerate() {
            if let Some(document) = document {
                let outline = if Json::new(document).is_object() { OBJECT } else { document };
                self.root.put(outline, row, &mut columns);
                self.root.descend(document, row, &mut columns);
            }
        }
        let finish = |mut column: StringViewBuilder| {
            pad(&mut column, documents.len());
            Arc::new(column.finish()) as ArrayRef
        };
        columns.into_iter().map(finish).collect()
    }
}

/// Adds NULLs for the rows that lacked the member.
fn pad(column: &mut StringViewBuilder, rows: usize) {
    (column.len()..rows).for_each(|_| column.append_null());
}

impl Node {
    #[inline]
    fn put(&self, value: &str, row: usize, columns: &mut [StringViewBuilder]) {
        if let Some(column) = self.column {
            pad(&mut columns[column], row);
            columns[column].append_value(if value.len() > LONGEST_VALUE { TOO_LONG } else { value });
        }
    }

    fn descend(&self, value: &str, row: usize, columns: &mut [StringViewBuilder]) {
        Json::new(value).for_each_member(|key, value| {
            if let Some((_, node)) = self.within.iter().find(|(wanted, _)| wanted == key) {
                node.put(value, row, columns);
                if !node.within.is_empty() {
                    node.descend(value, row, columns);
                }
            }
        });
    }
}
