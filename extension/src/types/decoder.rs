//! From Arrow arrays to datums.
//!
//! A value is rebuilt as the type that it was stored as. That is also a value of the column's present type, because
//! any other change of type rewrites the files; only a `real` that has become `double precision` is converted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use pgrx::pg_sys::{self, Datum, Oid};

use super::array::ListWriter;
use super::mapping::{Form, StoredType, dropped_type, type_info};
use super::value::Cell;
use super::{UUID_LENGTH, bytes_at, jsonb, money, numeric, time, vector};
use crate::pg::datum::{self, Layout};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::type_info::TypeInfo;
use crate::pg::type_io::TypeIo;

/// Reads the values of one column, or of its elements or one of its attributes.
pub struct Decoder {
    reading: Reading,
    layout: Layout,
    input: Input,
    scratch: RefCell<Scratch>,
}

#[derive(Default)]
struct Scratch {
    bytes: Vec<u8>,
    parser: jsonb::Parser,
}

enum Reading {
    Boolean,
    /// 32 or 64 bits, less the difference between the epochs.
    Narrow(i32),
    Wide(i64),
    /// Its sign is extended as a heap scan does it, which matters once the column has become an integer.
    Oid,
    RealAsDouble,
    Decimal {
        scale: u8,
    },
    Numeric,
    Money,
    Payload,
    Name,
    Jsonb,
    Uuid,
    Interval,
    Vector(fn(&[f32], &mut Vec<u8>)),
    Enum(HashMap<Box<[u8]>, u32>),
    List {
        element_type: Oid,
        element: Box<Decoder>,
    },
    Composite {
        row_type: Oid,
        attributes: Vec<Attribute>,
    },
    Io(TypeIo),
    Internal,
}

/// An attribute that the file has and the type still has.
struct Attribute {
    number: i16,
    position: usize,
    decoder: Decoder,
}

/// The parts of the bound array. Which are in use depends on its type.
#[derive(Default)]
struct Input {
    nulls: Option<NullBuffer>,
    bits: Option<BooleanBuffer>,
    /// Values of fixed width.
    fixed: Buffer,
    width: usize,
    strings: Option<BinaryViewArray>,
    offsets: Option<OffsetBuffer<i32>>,
    /// The parts of an interval, or the components of a vector.
    parts: Vec<Input>,
}

impl Decoder {
    /// Reads what was stored as `stored` for a column whose type is now `type_oid`.
    pub fn new(stored: &StoredType, type_oid: Oid, typmod: i32) -> Result<Self> {
        let current = type_info(type_oid, typmod)?;
        let reading = match &stored.form {
            Form::Boolean => Reading::Boolean,
            Form::Real if current.oid == pg_sys::FLOAT8OID => Reading::RealAsDouble,
            Form::Smallint | Form::Integer | Form::Real => Reading::Narrow(0),
            Form::Date => Reading::Narrow(time::EPOCH_DAYS as i32),
            Form::Oid => Reading::Oid,
            Form::Bigint | Form::Double | Form::Time => Reading::Wide(0),
            Form::Timestamp | Form::Timestamptz => Reading::Wide(time::EPOCH_MICROSECONDS),
            &Form::Decimal { scale, .. } => Reading::Decimal { scale },
            Form::Numeric => Reading::Numeric,
            Form::Money => Reading::Money,
            Form::Text | Form::Verbatim | Form::Bytea => Reading::Payload,
            Form::Name => Reading::Name,
            Form::Jsonb => Reading::Jsonb,
            Form::Uuid => Reading::Uuid,
            Form::Interval => Reading::Interval,
            Form::Vector => Reading::Vector(vector::write),
            Form::HalfVector => Reading::Vector(vector::write_half),
            Form::Enum(labels) => {
                Reading::Enum(labels.iter().map(|(&oid, label)| (label.as_bytes().into(), oid)).collect())
            }
            Form::Array(element) => {
                let element_type = current.element().ok_or_else(unreadable)?;
                Reading::List { element_type, element: Box::new(Self::new(element, element_type, current.typmod)?) }
            }
            Form::Composite(_) => {
                Reading::Composite { row_type: current.oid, attributes: attributes(stored, &current)? }
            }
            // The stored type may have been dropped since the column changed to a binary-compatible one.
            Form::UuidText | Form::Printed | Form::PrintedByExtension | Form::Wire => {
                let io = stored.io(stored.type_oid()).or_else(|| stored.io(current.oid));
                Reading::Io(io.ok_or_else(|| dropped_type(current.oid))?)
            }
            Form::Internal => Reading::Internal,
        };
        Ok(Self { reading, layout: current.layout, input: Input::default(), scratch: RefCell::default() })
    }

    /// Makes `array`, which has the Arrow type of the stored field, the one that [`Self::get`] reads.
    pub fn bind(&mut self, array: &ArrayRef) {
        self.input = Input::of(array);
        match &mut self.reading {
            Reading::Interval => self.input.parts = array.as_struct().columns().iter().map(Input::of).collect(),
            Reading::Vector(_) => self.input.parts = vec![Input::of(array.as_list::<i32>().values())],
            Reading::List { element, .. } => element.bind(array.as_list::<i32>().values()),
            Reading::Composite { attributes, .. } => {
                attributes.iter_mut().for_each(|it| it.decoder.bind(array.as_struct().column(it.position)));
            }
            _ => {}
        }
    }

    /// One value, in the current memory context. Domain constraints are not checked, as in a heap scan.
    #[inline]
    pub fn get(&self, row: usize) -> Result<Option<Datum>> {
        let input = &self.input;
        Ok(Some(match self.reading {
            _ if input.is_null(row) => return Ok(None),
            // The commonest types need none of the machinery below.
            Reading::Narrow(epoch) => input.narrow(row).wrapping_sub(epoch).into(),
            Reading::Wide(epoch) => input.wide(row).wrapping_sub(epoch).into(),
            Reading::Payload => datum::from_payload(input.string(row)),
            _ => self.cell(row, &mut self.scratch.borrow_mut())?.into_datum(),
        }))
    }

    fn cell<'a>(&'a self, row: usize, scratch: &'a mut Scratch) -> Result<Cell<'a>> {
        let (input, bytes) = (&self.input, &mut scratch.bytes);
        let word = |word: i64| Ok(Cell::Datum(word.into()));
        bytes.clear();
        match &self.reading {
            Reading::Boolean => return word(input.bits.as_ref().is_some_and(|bits| bits.value(row)).into()),
            Reading::Narrow(epoch) => return word(input.narrow(row).wrapping_sub(*epoch).into()),
            Reading::Wide(epoch) => return word(input.wide(row).wrapping_sub(*epoch)),
            Reading::Oid => return word((input.wide(row) as i32).into()),
            Reading::RealAsDouble => return word(f64::from(f32::from_bits(input.narrow(row) as u32)).to_bits() as i64),
            Reading::Money => return word(money::from_text(input.string(row)).ok_or_else(unreadable)?),
            Reading::Enum(values) => return word((*values.get(input.string(row)).ok_or_else(unreadable)?).into()),
            Reading::Payload => return Ok(Cell::Payload(input.string(row))),
            Reading::Uuid => return Ok(Cell::Fixed(&input.fixed[row * UUID_LENGTH..][..UUID_LENGTH])),
            Reading::Internal => return Ok(Cell::from_bytes(input.string(row), self.layout)),
            Reading::Io(io) => return Ok(Cell::Datum(io.read(input.string(row)))),
            Reading::Composite { row_type, attributes } => {
                return composite(*row_type, attributes, row).map(Cell::Datum);
            }
            &Reading::Decimal { scale } => numeric::from_unscaled(input.decimal(row), scale, bytes),
            Reading::Numeric => numeric::from_text(input.string(row), bytes).ok_or_else(unreadable)?,
            Reading::Jsonb => scratch.parser.parse(input.string(row), bytes).ok_or_else(unreadable)?,
            Reading::Name => {
                bytes.extend_from_slice(input.string(row));
                bytes.resize(pg_sys::NAMEDATALEN as usize, 0);
            }
            Reading::Interval => {
                bytes.extend_from_slice(&input.parts[2].wide(row).to_le_bytes());
                bytes.extend_from_slice(&input.parts[1].narrow(row).to_le_bytes());
                bytes.extend_from_slice(&input.parts[0].narrow(row).to_le_bytes());
            }
            Reading::Vector(write) => write(&input.parts[0].fixed.typed_data()[input.list(row)], bytes),
            Reading::List { element_type, element } => element.write_list(*element_type, input.list(row), bytes)?,
        }
        Ok(Cell::from_bytes(bytes, self.layout))
    }

    /// Writes the array whose elements are these rows.
    fn write_list(&self, element_type: Oid, rows: Range<usize>, payload: &mut Vec<u8>) -> Result<()> {
        let has_nulls = self.input.nulls.is_some() && rows.clone().any(|row| self.input.is_null(row));
        let mut list = ListWriter::new(payload, element_type, self.layout, rows.len(), has_nulls);
        let mut scratch = self.scratch.borrow_mut();
        for (index, row) in rows.enumerate().filter(|&(_, row)| !self.input.is_null(row)) {
            list.add(index, self.cell(row, &mut scratch)?);
        }
        Ok(())
    }
}

/// Pairs attributes by number, which a rename keeps and a new attribute never shares with a dropped one.
fn attributes(stored: &StoredType, current: &TypeInfo) -> Result<Vec<Attribute>> {
    let Form::Composite(stored) = &stored.form else { return Err(unreadable()) };
    let mut attributes = Vec::new();
    for now in current.attributes() {
        if let Some(position) = stored.iter().position(|then| then.number == now.number) {
            let decoder = Decoder::new(&stored[position].stored, now.type_oid, now.typmod)?;
            attributes.push(Attribute { number: now.number, position, decoder });
        }
    }
    Ok(attributes)
}

fn composite(row_type: Oid, attributes: &[Attribute], row: usize) -> Result<Datum> {
    let mut values = Vec::with_capacity(attributes.len());
    for attribute in attributes {
        values.extend(attribute.decoder.get(row)?.map(|value| (attribute.number, value)));
    }
    Ok(datum::from_attributes(row_type, &values))
}

#[cold]
fn unreadable() -> Error {
    Error::new(SqlState::ERRCODE_DATA_CORRUPTED, "a cold value is not of the type that its file records")
}

impl Input {
    fn of(array: &ArrayRef) -> Self {
        let mut input =
            Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), ..Self::default() };
        match array.data_type() {
            DataType::Boolean => input.bits = Some(array.as_boolean().values().clone()),
            DataType::Utf8View => input.strings = Some(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => input.strings = Some(array.as_binary_view().clone()),
            DataType::List(_) => input.offsets = Some(array.as_list::<i32>().offsets().clone()),
            DataType::Struct(_) => {}
            fixed => {
                let data = array.to_data();
                input.width = fixed.primitive_width().unwrap_or(UUID_LENGTH);
                input.fixed = data.buffers()[0].slice(data.offset() * input.width);
            }
        }
        input
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    fn narrow(&self, row: usize) -> i32 {
        i32::from_le_bytes(bytes_at(&self.fixed, row * size_of::<i32>()))
    }

    #[inline]
    fn wide(&self, row: usize) -> i64 {
        i64::from_le_bytes(bytes_at(&self.fixed, row * size_of::<i64>()))
    }

    #[inline]
    fn decimal(&self, row: usize) -> i128 {
        match self.width {
            8 => self.wide(row).into(),
            width => i128::from_le_bytes(bytes_at(&self.fixed, row * width)),
        }
    }

    #[inline]
    fn string(&self, row: usize) -> &[u8] {
        self.strings.as_ref().expect("an array of strings is bound").value(row)
    }

    #[inline]
    fn list(&self, row: usize) -> Range<usize> {
        let offsets = self.offsets.as_ref().expect("an array of lists is bound");
        offsets[row] as usize..offsets[row + 1] as usize
    }
}
