//! Chooses the members that a file stores as columns, from a sample of its first rows. No choice changes an answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow_array::{Array, StringViewArray};
use coldfront_json::Json;

use super::{LONGEST_VALUE, StoredMember, StoredMembers};
use crate::schema::{FieldId, MEMBER_FIELDS};

const SAMPLE_ROWS: usize = 2048;
/// A sample stops after this many members, so that documents with thousands of keys cost no more than others.
const SAMPLE_MEMBERS: usize = 200_000;
const DEEPEST: usize = 4;
const LONGEST_KEY: usize = 128;
/// A member must be in one of this many documents.
const RAREST: usize = 100;
/// Longer values are prose, which a column of its own would only store twice.
const LONGEST_ON_AVERAGE: usize = 64;

#[derive(Default)]
struct Seen {
    times: usize,
    bytes: usize,
    longest: usize,
}

#[derive(Default)]
struct Sample<'a> {
    paths: BTreeMap<Vec<&'a str>, Seen>,
    members: usize,
}

impl<'a> Sample<'a> {
    fn add(&mut self, object: Json<'a>, path: &mut Vec<&'a str>) {
        object.for_each_member(|key, value| {
            self.members += 1;
            if key.len() > LONGEST_KEY || self.members > SAMPLE_MEMBERS {
                return;
            }
            path.push(key);
            if !Json::new(value).is_object() {
                let seen = self.paths.entry(path.clone()).or_default();
                (seen.times, seen.bytes, seen.longest) =
                    (seen.times + 1, seen.bytes + value.len(), seen.longest.max(value.len()));
            } else if path.len() < DEEPEST {
                self.add(Json::new(value), path);
            }
            path.pop();
        });
    }
}

/// The frequent paths of a column, each with the thousandths of the documents that have it.
fn frequent_paths<'a>(batches: &[&'a StringViewArray]) -> Vec<(usize, Vec<&'a str>)> {
    let stride = batches.iter().map(|batch| batch.len()).sum::<usize>().div_ceil(SAMPLE_ROWS);
    let (mut sample, mut documents) = (Sample::default(), 0);
    // Runs of rows, so that keys which come in a cycle are not stepped over.
    let rows = batches.iter().flat_map(|batch| batch.iter()).enumerate().filter(|(row, _)| row / 16 % stride == 0);
    for document in rows.filter_map(|(_, document)| document) {
        if sample.members < SAMPLE_MEMBERS {
            sample.add(Json::new(document), &mut Vec::new());
            documents += 1;
        }
    }
    let is_worth = |seen: &Seen| {
        seen.times * RAREST >= documents
            && seen.bytes <= seen.times * LONGEST_ON_AVERAGE
            && seen.longest <= LONGEST_VALUE
    };
    sample
        .paths
        .into_iter()
        .filter(|(_, seen)| is_worth(seen))
        .map(|(path, seen)| (seen.times * 1000 / documents, path))
        .collect()
}

/// At most `most` members of these columns of documents, the most frequent first, and the outline of each column that
/// has any.
pub(crate) fn choose(columns: &[(FieldId, Vec<&StringViewArray>)], most: usize) -> StoredMembers {
    let mut candidates = Vec::new();
    for (document, batches) in columns {
        candidates.extend(
            frequent_paths(batches).into_iter().map(|(share, keys)| (Reverse(share), keys.len(), *document, keys)),
        );
    }
    candidates.sort_unstable();
    let mut chosen: Vec<_> = candidates.into_iter().take(most).map(|(.., document, keys)| (document, keys)).collect();
    chosen.extend(chosen.iter().map(|(document, _)| (*document, Vec::new())).collect::<Vec<_>>());
    chosen.sort_unstable();
    chosen.dedup();
    let stored = |(id, (document, keys)): (FieldId, (FieldId, Vec<&str>))| StoredMember {
        id,
        document,
        keys: keys.into_iter().map(String::from).collect(),
    };
    StoredMembers((MEMBER_FIELDS..).zip(chosen).map(stored).collect())
}
