//! Remembers which id each pushed row got, in bounded memory.
//!
//! Rows arrive in the order of their ids, and are asked for by ordinal. That inverse is a table with one word per row,
//! built in two steps so that no write is random: entries are appended to the section of the table that their ordinal
//! falls in, and then each section is put in order in memory. Rows that were pushed in order need no entries.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::ExportOptions;
use crate::error::{Error, Result};
use crate::schema::RowId;
use crate::threads::check_interrupt;

/// An entry is a row's position in the output, shifted by this, and its index within its section.
const INDEX_BITS: u32 = 20;

type Word = [u8; 8];

#[derive(Debug)]
pub struct Placement {
    first_row_id: RowId,
    rows: u64,
    /// This many rows at the start kept their place. The table begins after them.
    unmoved: u64,
    positions: Positions,
}

#[derive(Debug)]
enum Positions {
    InMemory(Vec<Word>),
    OnDisk(File),
}

impl Placement {
    /// The id of the row that was pushed after `pushed_ordinal` others.
    pub fn row_id(&self, pushed_ordinal: u64) -> Result<RowId> {
        if pushed_ordinal >= self.rows {
            return Err(Error::Internal(format!("asked for row {pushed_ordinal} of an export of {}", self.rows)));
        }
        let Some(index) = pushed_ordinal.checked_sub(self.unmoved) else {
            return Ok(self.first_row_id + pushed_ordinal);
        };
        let mut word = Word::default();
        match &self.positions {
            Positions::InMemory(words) => word = words[index as usize],
            Positions::OnDisk(file) => file.read_exact_at(&mut word, index * 8)?,
        }
        Ok(self.first_row_id + u64::from_ne_bytes(word))
    }
}

pub(super) struct PlacementRecorder {
    first_row_id: RowId,
    rows: u64,
    unmoved: u64,
    /// Also the number of entries that may be buffered.
    section_rows: u64,
    sections: Vec<Section>,
    buffered: u64,
    directory: PathBuf,
    file: Option<File>,
}

#[derive(Default)]
struct Section {
    written: u64,
    buffer: Vec<Word>,
}

impl PlacementRecorder {
    pub fn new(options: &ExportOptions) -> Self {
        Self {
            first_row_id: options.first_row_id,
            rows: 0,
            unmoved: 0,
            section_rows: (options.memory_share() / 16).min(1 << INDEX_BITS),
            sections: Vec::new(),
            buffered: 0,
            directory: options.spill_directory.clone(),
            file: None,
        }
    }

    /// Gives the next ids to the rows with these ordinals, and returns the first of them.
    pub fn assign(&mut self, ordinals: &[u64]) -> Result<RowId> {
        let first = self.first_row_id + self.rows;
        for &ordinal in ordinals {
            if self.unmoved == self.rows && ordinal == self.rows {
                self.unmoved += 1;
            } else {
                let index = ordinal - self.unmoved;
                let section = (index / self.section_rows) as usize;
                if section >= self.sections.len() {
                    self.sections.resize_with(section + 1, Section::default);
                }
                self.sections[section]
                    .buffer
                    .push((self.rows << INDEX_BITS | (index % self.section_rows)).to_ne_bytes());
                self.buffered += 1;
            }
            self.rows += 1;
        }
        if self.buffered > self.section_rows {
            self.flush()?;
        }
        Ok(first)
    }

    pub fn finish(mut self) -> Result<Placement> {
        if self.file.is_some() {
            self.flush()?;
        }
        let positions = match self.file {
            None => Positions::InMemory(self.sections.iter().flat_map(|section| arrange(&section.buffer)).collect()),
            Some(file) => {
                for (number, section) in (0..).zip(&self.sections) {
                    check_interrupt()?;
                    let offset = number * self.section_rows * 8;
                    let mut entries = vec![Word::default(); section.written as usize];
                    file.read_exact_at(entries.as_flattened_mut(), offset)?;
                    file.write_all_at(arrange(&entries).as_flattened(), offset)?;
                }
                Positions::OnDisk(file)
            }
        };
        Ok(Placement { first_row_id: self.first_row_id, rows: self.rows, unmoved: self.unmoved, positions })
    }

    fn flush(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(tempfile::tempfile_in(&self.directory)?),
        };
        for (number, section) in (0..).zip(&mut self.sections) {
            let entries = std::mem::take(&mut section.buffer);
            file.write_all_at(entries.as_flattened(), (number * self.section_rows + section.written) * 8)?;
            section.written += entries.len() as u64;
        }
        self.buffered = 0;
        Ok(())
    }
}

/// Turns all the entries of a section into its positions by index.
fn arrange(entries: &[Word]) -> Vec<Word> {
    let mut positions = vec![Word::default(); entries.len()];
    for entry in entries.iter().copied().map(u64::from_ne_bytes) {
        positions[(entry % (1 << INDEX_BITS)) as usize] = (entry >> INDEX_BITS).to_ne_bytes();
    }
    positions
}
