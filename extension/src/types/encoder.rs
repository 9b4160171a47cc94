//! From datums to Arrow arrays.
//!
//! An encoder holds nothing in PostgreSQL's memory. What it must allocate there, such as a detoasted copy, goes into
//! the current memory context and is not needed once the call returns.

use arrow_array::builder::{BinaryViewBuilder, StringViewBuilder};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBufferBuilder, MutableBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use coldfront_archiver::{Field, Kind};
use pgrx::pg_sys::Datum;

use super::array::Elements;
use super::limits::{self, Limits};
use super::mapping::{Form, StoredType};
use super::value::Cell;
use super::{INTERVAL_LENGTH, UUID_LENGTH, bytes_at, jsonb, money, name_text, numeric, sketch, time, vector};
use crate::pg::datum::{self, Layout};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::type_io::TypeIo;

/// What Arrow keeps for each string, beside the bytes of a long one.
const VIEW_LENGTH: usize = 16;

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
    scratch: Vec<u8>,
    printer: jsonb::Printer,
}

/// An Arrow array in the making, without its children.
struct Output {
    name: String,
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
    /// The bytes of strings, or the elements of lists, so far.
    total: usize,
}

enum Values {
    Bits(BooleanBufferBuilder),
    /// Values of this width.
    Fixed(MutableBuffer, usize),
    Strings(StringViewBuilder),
    Binaries(BinaryViewBuilder),
    /// Where each list ends.
    Offsets(Vec<i32>),
    InChildren,
}

impl Encoder {
    /// `field` must be what [`StoredType::field`] or [`StoredType::sketch_field`] gave for `stored`.
    pub fn new(stored: &StoredType, field: &Field) -> Result<Self> {
        Ok(Self { limits: Limits::for_encoding(stored)?, root: Node::new(stored, field)? })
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
        self.root.push(value)
    }

    /// About how much memory the values pushed since the last [`Self::finish`] take.
    pub fn bytes(&self) -> usize {
        self.root.bytes()
    }

    pub fn finish(&mut self) -> ArrayRef {
        make_array(self.root.finish())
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
        Self { form, layout, io: None, output, children: Vec::new(), scratch: Vec::new(), printer }
    }

    fn push(&mut self, value: Option<Datum>) -> Result<()> {
        let Some(value) = value else {
            self.push_null();
            return Ok(());
        };
        let (output, word) = (&mut self.output, value.value());
        let within = |range: std::ops::RangeInclusive<i64>, count: i64| range.contains(&count).then_some(count);
        self.scratch.clear();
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
                if matches!(output.data_type, DataType::Decimal64(..)) {
                    output.add(unscaled as i64)
                } else {
                    output.add(unscaled)
                }
            }
            Form::Uuid => output.add(i128::from_le_bytes(bytes_at(datum::fixed(value, UUID_LENGTH), 0))),
            Form::Text | Form::Verbatim | Form::Bytea => output.add_bytes(datum::payload(value))?,
            Form::Name => output.add_bytes(name_text(value))?,
            Form::Enum(labels) => output.add_bytes(output.required(labels.get(&(word as u32)))?.as_bytes())?,
            Form::UuidText | Form::Printed | Form::PrintedByExtension | Form::Wire => {
                output.add_bytes(self.io.as_ref().expect("the type existed when the encoder was made").write(value))?;
            }
            Form::Numeric | Form::Money | Form::Jsonb | Form::Internal => {
                match self.form {
                    Form::Numeric => numeric::write_text(datum::payload(value), &mut self.scratch),
                    Form::Money => money::write_text(word as i64, &mut self.scratch),
                    Form::Jsonb => self.printer.write_text(datum::payload(value), &mut self.scratch),
                    _ => Cell::write_bytes(value, self.layout, &mut self.scratch),
                }
                output.add_bytes(&self.scratch)?;
            }
            Form::Interval => {
                let bytes = datum::fixed(value, INTERVAL_LENGTH);
                self.children[0].output.add(i32::from_le_bytes(bytes_at(bytes, 12)));
                self.children[1].output.add(i32::from_le_bytes(bytes_at(bytes, 8)));
                self.children[2].output.add(i64::from_le_bytes(bytes_at(bytes, 0)));
                output.nulls.append_non_null();
            }
            Form::Vector | Form::HalfVector => {
                let components = vector::to_floats(&self.form, datum::payload(value));
                if let Some(child) = self.children.first_mut() {
                    output.add_list(child.output.add_all(&components))?;
                } else {
                    sketch::write(&components, &mut self.scratch);
                    output.add_bytes(&self.scratch)?;
                }
            }
            Form::Array(_) => {
                let child = &mut self.children[0];
                let mut elements = output.required(Elements::of(value, child.layout, child.form.needs_alignment()))?;
                elements.try_for_each(|element| child.push(element))?;
                output.add_list(child.output.nulls.len())?;
            }
            Form::Composite(attributes) => {
                let values = datum::attributes(value);
                for (index, child) in self.children.iter_mut().enumerate() {
                    child.push(attributes.get(index).and_then(|attribute| values[attribute.number as usize - 1]))?;
                }
                output.nulls.append_non_null();
            }
        }
        Ok(())
    }

    fn push_null(&mut self) {
        let output = &mut self.output;
        output.nulls.append_null();
        match &mut output.values {
            Values::Bits(bits) => bits.append(false),
            Values::Fixed(buffer, width) => buffer.extend_zeros(*width),
            Values::Strings(strings) => strings.append_null(),
            Values::Binaries(binaries) => binaries.append_null(),
            Values::Offsets(offsets) => offsets.push(output.total as i32),
            Values::InChildren => self.children.iter_mut().for_each(Self::push_null),
        }
    }

    fn bytes(&self) -> usize {
        let rows = self.output.nulls.len();
        let own = match &self.output.values {
            Values::Fixed(buffer, _) => buffer.len(),
            Values::Strings(_) | Values::Binaries(_) => self.output.total + rows * VIEW_LENGTH,
            Values::Offsets(_) => rows * size_of::<i32>(),
            Values::Bits(_) | Values::InChildren => rows / 8,
        };
        own + self.children.iter().map(Self::bytes).sum::<usize>()
    }

    fn finish(&mut self) -> ArrayData {
        let output = &mut self.output;
        let array = ArrayData::builder(output.data_type.clone()).len(output.nulls.len()).nulls(output.nulls.finish());
        let array = array.child_data(self.children.iter_mut().map(Self::finish).collect());
        output.total = 0;
        self.scratch = Vec::new();
        let array = match &mut output.values {
            Values::Strings(strings) => return strings.finish().into_data(),
            Values::Binaries(binaries) => return binaries.finish().into_data(),
            Values::Bits(bits) => array.add_buffer(bits.finish().into_inner()),
            Values::Fixed(buffer, _) => {
                array.add_buffer(std::mem::replace(buffer, MutableBuffer::new(buffer.len())).into())
            }
            Values::Offsets(offsets) => array.add_buffer(std::mem::replace(offsets, vec![0]).into()),
            Values::InChildren => array,
        };
        array.build().expect("each push adds one value and one null bit")
    }
}

impl Output {
    fn new(field: &Field) -> Self {
        let data_type = field.kind.arrow();
        let values = match field.kind {
            Kind::Boolean => Values::Bits(BooleanBufferBuilder::new(0)),
            Kind::String => Values::Strings(StringViewBuilder::new()),
            Kind::Binary => Values::Binaries(BinaryViewBuilder::new()),
            Kind::List(_) => Values::Offsets(vec![0]),
            Kind::Struct(_) => Values::InChildren,
            _ => Values::Fixed(MutableBuffer::new(0), data_type.primitive_width().unwrap_or(UUID_LENGTH)),
        };
        Self { name: field.name.clone(), data_type, nulls: NullBufferBuilder::new(0), values, total: 0 }
    }

    #[inline]
    fn add<T: ArrowNativeType>(&mut self, value: T) {
        self.fixed::<T>().push(value);
        self.nulls.append_non_null();
    }

    /// Returns how many values there are now.
    fn add_all<T: ArrowNativeType>(&mut self, values: &[T]) -> usize {
        self.nulls.append_n_non_nulls(values.len());
        self.fixed::<T>().extend_from_slice(values);
        self.nulls.len()
    }

    #[inline]
    fn fixed<T>(&mut self) -> &mut MutableBuffer {
        match &mut self.values {
            Values::Fixed(buffer, width) if *width == size_of::<T>() => buffer,
            _ => panic!("field {} does not belong to its stored type", self.name),
        }
    }

    fn add_bit(&mut self, bit: bool) {
        let Values::Bits(bits) = &mut self.values else { panic!("field {} is not a boolean", self.name) };
        bits.append(bit);
        self.nulls.append_non_null();
    }

    #[inline]
    fn add_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.values {
            // A string that is not UTF-8 would make its whole file unreadable.
            Values::Strings(strings) => match simdutf8::basic::from_utf8(bytes) {
                Ok(string) => strings.append_value(string),
                Err(_) => return Err(self.refusal(SqlState::ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "not valid UTF-8")),
            },
            Values::Binaries(binaries) => binaries.append_value(bytes),
            _ => panic!("field {} holds no strings", self.name),
        }
        self.total += bytes.len();
        self.nulls.append_non_null();
        Ok(())
    }

    /// Adds the list that ends before the child's value number `end`.
    fn add_list(&mut self, end: usize) -> Result<()> {
        let offset = self.required(i32::try_from(end).ok())?;
        let Values::Offsets(offsets) = &mut self.values else { panic!("field {} is not a list", self.name) };
        offsets.push(offset);
        self.total = end;
        self.nulls.append_non_null();
        Ok(())
    }

    #[inline]
    fn required<T>(&self, stored: Option<T>) -> Result<T> {
        stored.ok_or_else(|| self.refusal(SqlState::ERRCODE_DATA_EXCEPTION, "outside the range of its Iceberg type"))
    }

    #[cold]
    fn refusal(&self, code: SqlState, reason: &str) -> Error {
        Error::new(code, format!("cannot store a value of \"{}\" in a file", self.name))
            .detail(format!("The value is {reason}."))
            .hint("Correct the value, then try again.")
    }
}
