//! Arrow arrays seen by their physical form, whatever their logical type.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, FixedSizeBinaryArray, GenericByteViewArray, ListArray, StringViewArray,
    StructArray, make_array, new_null_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, MutableBuffer, NullBuffer, ScalarBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;

/// The values of an array of one of our kinds. What lies under a null is arbitrary.
pub(crate) enum Values {
    Bool(BooleanBuffer),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<i128>),
    F32(ScalarBuffer<f32>),
    F64(ScalarBuffer<f64>),
    Variable(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
    List(ListArray),
    Struct(StructArray),
}

impl Values {
    pub fn of(array: &dyn Array) -> Self {
        match array.data_type() {
            DataType::Boolean => Self::Bool(array.as_boolean().values().clone()),
            DataType::Int32 | DataType::Date32 => Self::I32(native(array)),
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) | DataType::Decimal64(..) => {
                Self::I64(native(array))
            }
            DataType::Decimal128(..) => Self::I128(native(array)),
            DataType::Float32 => Self::F32(native(array)),
            DataType::Float64 => Self::F64(native(array)),
            DataType::Utf8View => Self::Variable(array.as_string_view().clone().to_binary_view()),
            DataType::Utf8 => Self::Variable(StringViewArray::from(array.as_string::<i32>()).to_binary_view()),
            DataType::BinaryView => Self::Variable(array.as_binary_view().clone()),
            DataType::FixedSizeBinary(_) => Self::Fixed(array.as_fixed_size_binary().clone()),
            DataType::List(_) => Self::List(array.as_list().clone()),
            DataType::Struct(_) => Self::Struct(array.as_struct().clone()),
            other => unreachable!("no kind has the Arrow type {other}"),
        }
    }
}

/// The buffer of a primitive array, as any type of the same width.
pub(crate) fn native<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// An array of a type whose values are integers that fit it.
pub fn array_of_integers(data_type: &DataType, values: &[Option<i128>]) -> ArrayRef {
    let width = data_type.primitive_width().expect("a type of integers");
    let mut buffer = MutableBuffer::new(values.len() * width);
    values.iter().for_each(|value| buffer.extend_from_slice(&value.unwrap_or(0).to_le_bytes()[..width]));
    let nulls = values.iter().map(Option::is_some).collect::<NullBuffer>();
    let data = new_null_array(data_type, values.len()).into_data().into_builder().nulls(Some(nulls));
    make_array(data.buffers(vec![buffer.into()]).build().expect("the buffer has a value for each row"))
}

/// Where a value of an array of views lies. One that its view holds has those bytes for a buffer.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// All of the buffer, and its index.
    pub bytes: &'a [u8],
    pub buffer: u32,
    pub offset: usize,
}

impl<'a> Place<'a> {
    #[inline]
    pub fn of<T: ByteViewType>(array: &'a GenericByteViewArray<T>, row: usize) -> Self {
        match ByteView::from(array.views()[row]) {
            view if view.length <= MAX_INLINE_VIEW_LEN => {
                Self { bytes: array.value(row).as_ref(), buffer: 0, offset: 0 }
            }
            ByteView { buffer_index: buffer, offset, .. } => {
                Self { bytes: &array.data_buffers()[buffer as usize], buffer, offset: offset as usize }
            }
        }
    }
}

/// Arrow's view of some of the bytes of the buffer with this index: the length, and then either the value or its first
/// four bytes and its place. Arrow's own function branches on the length, which is rarely predictable.
#[inline(always)]
pub fn view_of(bytes: &[u8], buffer: u32, value: Range<usize>) -> u128 {
    let (length, offset) = (value.len() as u32, value.start as u32);
    let Some(&start) = bytes[value.start..].first_chunk() else { return make_view(&bytes[value], buffer, offset) };
    let place = u128::from(buffer) << 64 | u128::from(offset) << 96;
    let (kept, place) = if length <= MAX_INLINE_VIEW_LEN { (length, 0) } else { (4, place) };
    u128::from(length) | (u128::from_le_bytes(start) & ((1 << (8 * kept)) - 1)) << 32 | place
}

/// The elements that a list array, which may be a slice, refers to.
pub(crate) fn elements(list: &ListArray) -> ArrayRef {
    let offsets = list.value_offsets();
    list.values().slice(offsets[0] as usize, (offsets[list.len()] - offsets[0]) as usize)
}

/// The arrays that become Parquet columns, in the order of those columns.
pub(crate) fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => leaves(&elements(array.as_list())),
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(leaves).collect(),
        _ => vec![Arc::clone(array)],
    }
}

/// Adds to each row's total the memory that its value in this array needs.
pub(crate) fn add_row_bytes(array: &dyn Array, totals: &mut [u64]) {
    match Values::of(array) {
        Values::Variable(values) => {
            totals.iter_mut().zip(values.lengths()).for_each(|(total, length)| *total += 16 + u64::from(length));
        }
        Values::List(list) => {
            let elements = elements(&list);
            let mut element_bytes = vec![0; elements.len()];
            add_row_bytes(&elements, &mut element_bytes);
            let mut element_bytes = element_bytes.into_iter();
            for (total, length) in totals.iter_mut().zip(list.offsets().lengths()) {
                *total += 4 + element_bytes.by_ref().take(length).sum::<u64>();
            }
        }
        Values::Struct(fields) => fields.columns().iter().for_each(|field| add_row_bytes(field, totals)),
        Values::Fixed(values) => totals.iter_mut().for_each(|total| *total += values.value_length() as u64),
        _ => {
            let width = array.data_type().primitive_width().unwrap_or(1) as u64;
            totals.iter_mut().for_each(|total| *total += width);
        }
    }
}

/// Copies the bytes of strings, which would otherwise keep alive every buffer that they were picked from.
pub(crate) fn detach(array: &ArrayRef) -> ArrayRef {
    let holds_little_else = |strings: &BinaryViewArray| {
        let held: usize = strings.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
        held <= strings.lengths().map(|length| length as usize).sum::<usize>() / 8 * 9
    };
    match array.data_type() {
        _ if matches!(Values::of(array), Values::Variable(strings) if holds_little_else(&strings)) => Arc::clone(array),
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(field, offsets, detach(&values), nulls))
        }
        DataType::Struct(_) => {
            let (fields, columns, nulls) = array.as_struct().clone().into_parts();
            Arc::new(StructArray::new(fields, columns.iter().map(detach).collect(), nulls))
        }
        _ => Arc::clone(array),
    }
}

pub(crate) fn count_nans(array: &dyn Array) -> u64 {
    fn count<T: Copy>(array: &dyn Array, values: &[T], is_nan: impl Fn(T) -> bool) -> u64 {
        values.iter().enumerate().filter(|&(row, &value)| is_nan(value) && array.is_valid(row)).count() as u64
    }
    match Values::of(array) {
        Values::F32(values) => count(array, &values, f32::is_nan),
        Values::F64(values) => count(array, &values, f64::is_nan),
        _ => 0,
    }
}
