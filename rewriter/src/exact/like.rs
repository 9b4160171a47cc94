//! `LIKE`, with the backslash as its escape character.

use std::rc::Rc;

use memchr::memmem::Finder;

use super::{Declined, Exact, Prepared};

/// A stretch of the pattern between two `%`, of a fixed number of characters.
#[derive(Default)]
struct Run {
    /// Literal text, with a `_` between each piece and the next.
    pieces: Vec<String>,
    characters: usize,
}

/// An empty string points nowhere, which makes the C library's vector comparison very slow.
#[inline]
fn strip_piece<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    if piece.is_empty() { Some(text) } else { text.strip_prefix(piece) }
}

impl Run {
    /// What follows, if the text starts with this run.
    #[inline]
    fn strip<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut rest = strip_piece(text, &self.pieces[0])?;
        for piece in &self.pieces[1..] {
            let mut characters = rest.chars();
            characters.next()?;
            rest = strip_piece(characters.as_str(), piece)?;
        }
        Some(rest)
    }

    /// What follows the first match. `finder` looks for the run's first piece.
    #[inline]
    fn find<'a>(&self, finder: &Finder, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[finder.find(text.as_bytes())?..];
            if let Some(rest) = self.strip(text) {
                return Some(rest);
            }
            text = &text[text.chars().next()?.len_utf8()..];
        }
    }

    fn ends(&self, text: &str) -> bool {
        let Some(last) = self.characters.checked_sub(1) else { return true };
        text.char_indices().nth_back(last).is_some_and(|(at, _)| self.strip(&text[at..]).is_some())
    }
}

pub struct Pattern {
    first: Run,
    middle: Vec<(Run, Finder<'static>)>,
    /// Absent if the pattern has no `%`.
    last: Option<Run>,
}

impl<'a> Prepared<'a> for Pattern {
    type Raw = &'a str;

    fn prepare(text: &str) -> Exact<Self> {
        let (mut runs, mut run, mut piece) = (Vec::new(), Run::default(), String::new());
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '%' | '_' => run.pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(characters.next().ok_or(Declined)?),
                _ => piece.push(character),
            }
            if character == '%' {
                runs.push(std::mem::take(&mut run));
            } else {
                run.characters += 1;
            }
        }
        run.pieces.push(piece);
        let mut runs = runs.into_iter();
        let Some(first) = runs.next() else { return Ok(Self { first: run, middle: Vec::new(), last: None }) };
        let with_finder = |run: Run| {
            let finder = Finder::new(&run.pieces[0]).into_owned();
            (run, finder)
        };
        Ok(Self { first, middle: runs.map(with_finder).collect(), last: Some(run) })
    }
}

pub fn matches(text: &str, pattern: Rc<Pattern>) -> Exact<bool> {
    let after_first = pattern.first.strip(text);
    let rest = after_first.and_then(|rest| pattern.middle.iter().try_fold(rest, |rest, (run, by)| run.find(by, rest)));
    Ok(rest.is_some_and(|rest| pattern.last.as_ref().map_or(rest.is_empty(), |last| last.ends(rest))))
}
