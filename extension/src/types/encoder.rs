//! From datums to Arrow arrays.
//!
//! An encoder holds nothing in PostgreSQL's memory. What it must allocate there, such as a detoasted copy, goes into
//! the current memory context and is not needed once the call returns.

use arrow_array::ArrayRef;
use coldfront_archiver::{Field, Kind};
use pgrx::pg_sys::Datum;

use super::array::Elements;
use super::limits::{self, Limits};
use super::mapping::{Form, StoredType};
use super::output::Output;
use super::unprinted::Printing;
use super::value::Cell;
use super::{INTERVAL_LENGTH, UUID_LENGTH, bytes_at, jsonb, money, name_text, numeric, sketch, time, vector};
use crate::pg::datum::{self, Layout};
use crate::pg::error::Result;
use crate::pg::type_io::TypeIo;

/// Collects the values of one column.
pub struct Encoder {
    limits: Option<Limits>,
    root: Node,
}

/// A column, an element or an attribute.
struct Node {
    form: Form,
    /// How values lie in an array, if these are elements.
    layout: Layout,
    io: Option<TypeIo>,
    output: Output,
    children: Vec<Node>,
    printer: jsonb::Printer,
}

impl Encoder {
    /// `field` must be what [`StoredType::field`] or [`StoredType::sketch_field`] gave for `stored`.
    pub fn new(stored: &StoredType, field: &Field) -> Result<Self> {
        Ok(Self { limits: Limits::for_encoding(stored)?, root: Node::new(stored, field)? })
    }

    /// Like [`Self::new`]. If it also gives a [`Printing`], the arrays are not finished until that has been done.
    pub fn deferring(stored: &StoredType, field: &Field) -> Result<(Self, Option<Printing>)> {
        let Some(printing) = Printing::of(&stored.form) else { return Ok((Self::new(stored, field)?, None)) };
        let root = Node::bare(Form::Bytea, stored.info()?.layout, &Field::new(field.id, &field.name, Kind::Binary));
        Ok((Self { limits: Limits::for_encoding(stored)?, root }, Some(printing)))
    }

    /// Whether [`Self::can_store`] is false for any value.
    pub fn may_refuse(&self) -> bool {
        self.limits.is_some()
    }

    #[inline]
    pub fn can_store(&self, value: Datum) -> bool {
        self.limits.as_ref().is_none_or(|limits| limits.allow(value))
    }

    /// Adds a value for which [`Self::can_store`] holds. After an error the encoder is of no further use.
    #[inline]
    pub fn push(&mut self, value: Option<Datum>) -> Result<()> {
        self.root.push(value)?;
        self.root.check_strings()
    }

    /// Like [`Self::push`] for each, and much quicker.
    pub fn push_all(&mut self, values: &[Option<Datum>]) -> Result<()> {
        self.root.push_all(values)?;
        self.root.check_strings()
    }

    /// About how much memory the values pushed since the last [`Self::finish`] take.
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }

    pub fn finish(&mut self) -> ArrayRef {
        self.root.finish()
    }
}

impl Node {
    fn new(stored: &StoredType, field: &Field) -> Result<Self> {
        let layout = stored.info()?.layout;
        let bare = |form, field| Self::bare(form, layout, field);
        let children = match (&stored.form, &field.kind) {
            (Form::Array(element), Kind::List(field)) => vec![Self::new(element, field)?],
            (Form::Composite(attributes), Kind::Struct(fields)) if !attributes.is_empty() => {
                let pairs = attributes.iter().zip(fields);
                pairs.map(|(attribute, field)| Self::new(&attribute.stored, field)).collect::<Result<_>>()?
            }
            // The parent fills these itself, so their form does not matter.
            (_, Kind::List(field)) => vec![bare(Form::Internal, field)],
            (_, Kind::Struct(fields)) => fields.iter().map(|field| bare(Form::Internal, field)).collect(),
            _ => Vec::new(),
        };
        Ok(Self { io: stored.io(stored.type_oid()), children, ..bare(stored.form.clone(), field) })
    }

    fn bare(form: Form, layout: Layout, field: &Field) -> Self {
        let (output, printer) = (Output::new(field), jsonb::Printer::default());
        Self { form, layout, io: None, output, children: Vec::new(), printer }
    }

    fn push(&mut self, value: Option<Datum>) -> Result<()> {
        let Some(value) = value else {
            self.push_null();
            return Ok(());
        };
        let (output, word) = (&mut self.output, value.value());
        let within = |range: std::ops::RangeInclusive<i64>, count: i64| range.contains(&count).then_some(count);
        match &self.form {
            Form::Boolean => output.add_bit(word as u8 != 0),
            Form::Smallint => output.add(i32::from(word as i16)),
            Form::Integer | Form::Real => output.add(word as u32),
            Form::Bigint | Form::Double | Form::Time => output.add(word as u64),
            Form::Oid => output.add(u64::from(word as u32)),
            Form::Date => {
                let day = output.required(within(time::STORABLE_DATES, (word as i32).into()))?;
                output.add((day + time::EPOCH_DAYS) as i32);
            }
            Form::Timestamp | Form::Timestamptz => {
                let instant = output.required(within(time::STORABLE_TIMESTAMPS, word as i64))?;
                output.add(instant + time::EPOCH_MICROSECONDS);
            }
            &Form::Decimal { precision, scale } => {
                let unscaled = output.required(limits::decimal(value, precision, scale))?;
                if output.has_width_of::<i64>() { output.add(unscaled as i64) } else { output.add(unscaled) }
            }
            Form::Uuid => output.add(i128::from_le_bytes(bytes_at(datum::fixed(value, UUID_LENGTH), 0))),
            Form::Text | Form::Verbatim | Form::Bytea => output.add_bytes(datum::payload(value)),
            Form::Name => output.add_bytes(name_text(value)),
            Form::Enum(labels) => output.add_bytes(output.required(labels.get(&(word as u32)))?.as_bytes()),
            Form::UuidText | Form::Printed | Form::PrintedByExtension | Form::Wire => {
                output.add_bytes(self.io.as_ref().expect("the type existed when the encoder was made").write(value));
            }
            Form::Numeric => output.add_written(|out| numeric::write_text(datum::payload(value), out)),
            Form::Money => output.add_written(|out| money::write_text(word as i64, out)),
            Form::Jsonb => output.add_written(|out| self.printer.write_text(datum::payload(value), out)),
            Form::Internal => output.add_written(|out| Cell::write_bytes(value, self.layout, out)),
            Form::Interval => {
                let bytes = datum::fixed(value, INTERVAL_LENGTH);
                self.children[0].output.add(i32::from_le_bytes(bytes_at(bytes, 12)));
                self.children[1].output.add(i32::from_le_bytes(bytes_at(bytes, 8)));
                self.children[2].output.add(i64::from_le_bytes(bytes_at(bytes, 0)));
                output.add_struct();
            }
            Form::Vector | Form::HalfVector => {
                let components = vector::to_floats(&self.form, datum::payload(value));
                if let Some(child) = self.children.first_mut() {
                    output.add_list(child.output.add_all(&components))?;
                } else {
                    output.add_written(|out| sketch::write(&components, out));
                }
            }
            Form::Array(_) => {
                let child = &mut self.children[0];
                let mut elements = output.required(Elements::of(value, child.layout, child.form.needs_alignment()))?;
                match child.form {
                    Form::Text if !elements.has_nulls => {
                        elements.flatten().for_each(|element| child.output.add_bytes(datum::payload(element)));
                    }
                    _ => elements.try_for_each(|element| child.push(element))?,
                }
                output.add_list(child.output.len())?;
            }
            Form::Composite(attributes) => {
                let values = datum::attributes(value);
                for (index, child) in self.children.iter_mut().enumerate() {
                    child.push(attributes.get(index).and_then(|attribute| values[attribute.number as usize - 1]))?;
                }
                output.add_struct();
            }
        }
        Ok(())
    }

    /// The commonest types need no decision for each value.
    fn push_all(&mut self, values: &[Option<Datum>]) -> Result<()> {
        let output = &mut self.output;
        match self.form {
            Form::Smallint => output.add_words(values, |word| i32::from(word as i16)),
            Form::Integer | Form::Real => output.add_words(values, |word| word as u32),
            Form::Bigint | Form::Double | Form::Time => output.add_words(values, |word| word as u64),
            Form::Timestamp | Form::Timestamptz => {
                output.add_words(values, |word| word as i64 + time::EPOCH_MICROSECONDS)
            }
            Form::Text | Form::Verbatim | Form::Bytea => output.add_payloads(values),
            _ => return values.iter().try_for_each(|&value| self.push(value)),
        }
        Ok(())
    }

    fn push_null(&mut self) {
        if self.output.add_null() {
            self.children.iter_mut().for_each(Self::push_null);
        }
    }

    #[inline]
    fn check_strings(&mut self) -> Result<()> {
        self.output.check_strings()?;
        self.children.iter_mut().try_for_each(Self::check_strings)
    }

    fn bytes(&self) -> usize {
        self.output.bytes() + self.children.iter().map(Self::bytes).sum::<usize>()
    }

    fn finish(&mut self) -> ArrayRef {
        self.output.finish(self.children.iter_mut().map(Self::finish).collect())
    }
}
