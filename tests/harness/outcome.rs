//! Everything that a client can observe of one statement.

use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub columns: Vec<Column>,
    /// Values as the server printed them.
    pub values: Vec<Vec<Option<String>>>,
    /// Such as `UPDATE 1`. Empty after an error.
    pub tag: String,
    /// What `COPY ... TO STDOUT` sent.
    pub copied: Vec<u8>,
    pub notices: Vec<Report>,
    pub error: Option<Report>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub type_oid: u32,
    pub type_modifier: i32,
}

/// An error or a notice. Fields that the server left out are empty.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub severity: String,
    pub sqlstate: String,
    pub message: String,
    pub detail: String,
    pub hint: String,
    pub constraint: String,
}

impl Outcome {
    /// Each row as `1|north|NULL`.
    pub fn rows(&self) -> Vec<String> {
        let print = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.values.iter().map(print).collect()
    }

    /// The only row, printed as by [`Self::rows`].
    #[track_caller]
    pub fn value(&self) -> String {
        assert_eq!(self.values.len(), 1, "expected one row, got {self}");
        self.rows().remove(0)
    }

    pub fn sqlstate(&self) -> Option<&str> {
        self.error.as_ref().map(|error| error.sqlstate.as_str())
    }

    /// Asserts that `sql`, which gave this outcome, succeeded.
    #[track_caller]
    pub fn expect_success(self, sql: &str) -> Self {
        assert!(self.error.is_none(), "{self}\n  in: {sql:.2000}");
        self
    }

    /// Asserts that `sql`, which gave this outcome, failed with `sqlstate`.
    #[track_caller]
    pub fn expect_error(self, sql: &str, sqlstate: &str) -> Report {
        assert!(self.sqlstate() == Some(sqlstate), "expected error {sqlstate}, got {self}\n  in: {sql:.2000}");
        self.error.unwrap()
    }

    /// Whether rows, column types, command tag and SQLSTATE are equal.
    pub fn agrees_with(&self, other: &Self, in_order: bool) -> bool {
        if self.error.is_some() || other.error.is_some() {
            return self.sqlstate() == other.sqlstate();
        }
        self.tag == other.tag
            && self.portable_columns() == other.portable_columns()
            && same_items(self.values.iter(), other.values.iter(), in_order)
            && same_items(self.copied_lines(), other.copied_lines(), in_order)
    }

    fn copied_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.copied.split(|byte| *byte == b'\n')
    }

    /// User-defined types have different OIDs in different databases.
    fn portable_columns(&self) -> Vec<(&str, u32, i32)> {
        const FIRST_USER_OID: u32 = 16384;
        self.columns.iter().map(|c| (c.name.as_str(), c.type_oid.min(FIRST_USER_OID), c.type_modifier)).collect()
    }
}

fn same_items<T: Ord>(left: impl Iterator<Item = T>, right: impl Iterator<Item = T>, in_order: bool) -> bool {
    let mut sides = [left.collect::<Vec<_>>(), right.collect()];
    if !in_order {
        sides.iter_mut().for_each(|side| side.sort());
    }
    sides[0] == sides[1]
}

impl Report {
    /// Asserts that the message, detail or hint contains `text`.
    #[track_caller]
    pub fn mentions(&self, text: &str) -> &Self {
        assert!(self.to_string().contains(text), "\"{text}\" is missing from {self}");
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}: {}", self.severity, self.sqlstate, self.message)?;
        for (label, text) in [("DETAIL", &self.detail), ("HINT", &self.hint)] {
            if !text.is_empty() {
                write!(out, " {label}: {text}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.error {
            Some(error) => error.fmt(out),
            None => {
                let (rows, copied) = (format!("{:?}", self.rows()), String::from_utf8_lossy(&self.copied));
                write!(out, "{} {rows:.1000} {copied:.1000} {:?}", self.tag, self.portable_columns())
            }
        }
    }
}
