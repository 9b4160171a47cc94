//! An Arrow array in the making, without its children.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, MutableBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use coldfront_archiver::{Field, Kind};
use pgrx::pg_sys::Datum;

use super::UUID_LENGTH;
use super::strings::{Flaw, Strings};
use crate::pg::datum;
use crate::pg::error::{Error, Result, SqlState};

/// Room for more values than this is given up between arrays.
const MOST_KEPT: usize = 1 << 20;

pub struct Output {
    name: String,
    data_type: DataType,
    /// Packing these at the end is quicker than setting a bit for each.
    is_valid: Vec<bool>,
    values: Values,
}

enum Values {
    Bits(BooleanBufferBuilder),
    /// Values of this width.
    Fixed(MutableBuffer, usize),
    Strings(Strings),
    /// Where each list starts, and then where the last ends.
    Offsets(Vec<i32>),
    InChildren,
}

impl Output {
    pub fn new(field: &Field) -> Self {
        let data_type = field.kind.arrow();
        let values = match field.kind {
            Kind::Boolean => Values::Bits(BooleanBufferBuilder::new(0)),
            Kind::String | Kind::Binary => Values::Strings(Strings::new(field.kind == Kind::String)),
            Kind::List(_) => Values::Offsets(vec![0]),
            Kind::Struct(_) => Values::InChildren,
            _ => Values::Fixed(MutableBuffer::new(0), data_type.primitive_width().unwrap_or(UUID_LENGTH)),
        };
        Self { name: field.name.clone(), data_type, is_valid: Vec::new(), values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.is_valid.len()
    }

    #[inline]
    pub fn has_width_of<T>(&self) -> bool {
        matches!(self.values, Values::Fixed(_, width) if width == size_of::<T>())
    }

    /// Returns whether the children need a null too.
    #[inline]
    pub fn add_null(&mut self) -> bool {
        self.is_valid.push(false);
        match &mut self.values {
            Values::Bits(bits) => bits.append(false),
            Values::Fixed(buffer, width) => buffer.extend_zeros(*width),
            Values::Strings(strings) => strings.add(|_| {}),
            Values::Offsets(offsets) => offsets.push(offsets[offsets.len() - 1]),
            Values::InChildren => return true,
        }
        false
    }

    #[inline]
    pub fn add<T: ArrowNativeType>(&mut self, value: T) {
        self.fixed::<T>().push(value);
        self.is_valid.push(true);
    }

    /// Returns how many values there are now.
    pub fn add_all<T: ArrowNativeType>(&mut self, values: &[T]) -> usize {
        self.is_valid.resize(self.len() + values.len(), true);
        self.fixed::<T>().extend_from_slice(values);
        self.len()
    }

    /// Adds datums that are passed by value.
    #[inline]
    pub fn add_words<T: ArrowNativeType>(&mut self, values: &[Option<Datum>], convert: impl Fn(usize) -> T) {
        let (start, buffer) = (self.len(), self.fixed::<T>());
        buffer.extend_zeros(values.len() * size_of::<T>());
        for (word, value) in buffer.typed_data_mut()[start..].iter_mut().zip(values) {
            *word = convert(value.map_or(0, Datum::value));
        }
        self.is_valid.extend(values.iter().map(Option::is_some));
    }

    /// Adds datums of variable length, as they are.
    #[inline]
    pub fn add_payloads(&mut self, values: &[Option<Datum>]) {
        let strings = self.strings();
        values.iter().for_each(|value| strings.add(|out| out.extend_from_slice(value.map_or(&[], datum::payload))));
        self.is_valid.extend(values.iter().map(Option::is_some));
    }

    pub fn add_bit(&mut self, bit: bool) {
        let Values::Bits(bits) = &mut self.values else { mismatch(&self.name) };
        bits.append(bit);
        self.is_valid.push(true);
    }

    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.add_written(|out| out.extend_from_slice(bytes));
    }

    /// Adds the string that `write` appends.
    #[inline]
    pub fn add_written(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.strings().add(write);
        self.is_valid.push(true);
    }

    /// Adds the list that ends before the child's value number `end`.
    #[inline]
    pub fn add_list(&mut self, end: usize) -> Result<()> {
        let offset = self.required(i32::try_from(end).ok())?;
        let Values::Offsets(offsets) = &mut self.values else { mismatch(&self.name) };
        offsets.push(offset);
        self.is_valid.push(true);
        Ok(())
    }

    /// Adds the struct whose fields were last added to the children.
    pub fn add_struct(&mut self) {
        self.is_valid.push(true);
    }

    /// Strings must have passed this before [`Self::finish`].
    #[inline]
    pub fn check_strings(&mut self) -> Result<()> {
        let Values::Strings(strings) = &mut self.values else { return Ok(()) };
        strings.check().map_err(|flaw| match flaw {
            Flaw::NotUtf8 => self.refusal(SqlState::ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, flaw),
            Flaw::TooLong => self.refusal(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, flaw),
        })
    }

    #[inline]
    pub fn required<T>(&self, stored: Option<T>) -> Result<T> {
        stored.ok_or_else(|| self.refusal(SqlState::ERRCODE_DATA_EXCEPTION, "outside the range of its Iceberg type"))
    }

    pub fn bytes(&self) -> usize {
        match &self.values {
            Values::Fixed(buffer, _) => buffer.len(),
            Values::Strings(strings) => strings.memory(),
            Values::Offsets(offsets) => size_of_val(offsets.as_slice()),
            Values::Bits(_) | Values::InChildren => self.len(),
        }
    }

    /// Leaves room for as many values again.
    pub fn finish(&mut self, children: Vec<ArrayRef>) -> ArrayRef {
        // A fold with no early exit is compiled to vector instructions.
        let (length, has_nulls) = (self.len(), !self.is_valid.iter().fold(true, |all, &is_valid| all & is_valid));
        let nulls = has_nulls.then(|| BooleanBuffer::collect_bool(length, |index| self.is_valid[index]).into());
        self.is_valid.clear();
        self.is_valid.shrink_to(MOST_KEPT);
        let buffer = match &mut self.values {
            Values::Strings(strings) => {
                let (bytes, array) = (strings.length(), strings.finish(nulls));
                strings.reserve(bytes);
                return array;
            }
            Values::Bits(bits) => Some(bits.finish().into_inner()),
            Values::Fixed(buffer, _) => Some(std::mem::replace(buffer, MutableBuffer::new(buffer.len())).into()),
            Values::Offsets(offsets) => Some(std::mem::replace(offsets, vec![0]).into()),
            Values::InChildren => None,
        };
        let array = ArrayData::builder(self.data_type.clone()).len(length).nulls(nulls).add_buffers(buffer);
        let array = array.child_data(children.iter().map(|child| child.to_data()).collect());
        make_array(array.build().expect("each value has one null bit"))
    }

    #[inline]
    fn fixed<T>(&mut self) -> &mut MutableBuffer {
        match &mut self.values {
            Values::Fixed(buffer, width) if *width == size_of::<T>() => buffer,
            _ => mismatch(&self.name),
        }
    }

    #[inline]
    fn strings(&mut self) -> &mut Strings {
        let Values::Strings(strings) = &mut self.values else { mismatch(&self.name) };
        strings
    }

    #[cold]
    fn refusal(&self, code: SqlState, reason: impl std::fmt::Display) -> Error {
        Error::new(code, format!("cannot store a value of \"{}\" in a file", self.name))
            .detail(format!("The value is {reason}."))
            .hint("Correct the value, then try again.")
    }
}

#[cold]
fn mismatch(field: &str) -> ! {
    panic!("field {field} does not belong to its stored type")
}
