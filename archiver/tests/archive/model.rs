//! Plain values to compare the archive with: generated at random, and converted to and from Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use coldfront_archiver::{Field, Filter, Kind, Scalar};
use fastrand::Rng;

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Scalar(Scalar),
    Nested(Vec<Value>),
}

pub type Row = Vec<Value>;

/// Floats must come back bit for bit.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(Scalar::Float(left)), Self::Scalar(Scalar::Float(right))) => {
                left.to_bits() == right.to_bits()
            }
            (Self::Scalar(left), Self::Scalar(right)) => left == right,
            (Self::Nested(left), Self::Nested(right)) => left == right,
            (Self::Null, Self::Null) => true,
            _ => false,
        }
    }
}

impl Value {
    pub fn int(value: impl Into<i128>) -> Self {
        Self::Scalar(Scalar::Int(value.into()))
    }

    pub fn text(value: impl Into<Vec<u8>>) -> Self {
        Self::Scalar(Scalar::Bytes(value.into()))
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// Ascending with nulls last.
    pub fn order(&self, other: &Self) -> Ordering {
        match (self.scalar(), other.scalar()) {
            (Some(left), Some(right)) => left.partial_cmp(right).unwrap(),
            (left, right) => left.is_none().cmp(&right.is_none()),
        }
    }
}

/// A field of every kind, where the first has id 1, the second id 2, and so on.
pub fn every_kind() -> Vec<Field> {
    let list = |id, kind| Kind::List(Box::new(Field::new(id, "element", kind)));
    let decimal = |precision, scale| Kind::Decimal { precision, scale };
    let pair =
        |id| Kind::Struct(vec![Field::new(id, "a", decimal(1, 0)), Field::new(id + 1, "b", list(id + 2, Kind::Uuid))]);
    let kinds = [
        Kind::Boolean,
        Kind::Int,
        Kind::Long,
        Kind::Float,
        Kind::Double,
        decimal(1, 1),
        decimal(9, 2),
        decimal(18, 0),
        decimal(19, 4),
        decimal(38, 10),
        Kind::Date,
        Kind::Time,
        Kind::Timestamp,
        Kind::Timestamptz,
        Kind::String,
        Kind::Binary,
        Kind::Uuid,
        list(100, Kind::String),
        pair(110),
        list(120, pair(130)),
    ];
    (1..).zip(kinds).map(|(id, kind)| Field::new(id, format!("column {id}"), kind)).collect()
}

/// Gives each column its own share of nulls and its own pattern, so that every encoding and tight bounds occur.
pub fn random_rows(rng: &mut Rng, fields: &[Field], count: usize) -> Vec<Row> {
    let mut rows = vec![Row::new(); count];
    for field in fields {
        let nulls = [0.0, 0.0, 0.02, 0.5, 1.0][rng.usize(..5)];
        let extremes = [0.0, 0.001, 0.2][rng.usize(..3)];
        let distinct = [1, 5, 200, count + 1][rng.usize(..4)];
        let pool: Vec<Value> = (0..distinct).map(|_| random_value(rng, &field.kind, extremes)).collect();
        let mut column: Vec<Value> = (0..count)
            .map(|_| if rng.f64() < nulls { Value::Null } else { pool[rng.usize(..distinct)].clone() })
            .collect();
        if rng.bool() {
            column.sort_by(Value::order);
        }
        rows.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
    }
    rows
}

pub fn random_value(rng: &mut Rng, kind: &Kind, extremes: f64) -> Value {
    let extreme = rng.f64() < extremes;
    let mut integer = |low: i128, high: i128| {
        let value = if extreme { [low, high, rng.i128(low..=high)][rng.usize(..3)] } else { rng.i128(-50_000..50_000) };
        Scalar::Int(value.clamp(low, high))
    };
    Value::Scalar(match kind {
        Kind::Boolean => Scalar::Bool(rng.bool()),
        Kind::Int | Kind::Date => integer(i32::MIN.into(), i32::MAX.into()),
        Kind::Long | Kind::Timestamp | Kind::Timestamptz => integer(i64::MIN.into(), i64::MAX.into()),
        Kind::Time => integer(0, 86_400_000_000),
        Kind::Decimal { precision, .. } => {
            integer(1 - 10i128.pow((*precision).into()), 10i128.pow((*precision).into()) - 1)
        }
        Kind::Float | Kind::Double if extreme => {
            Scalar::Float([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0][rng.usize(..5)])
        }
        Kind::Float | Kind::Double => Scalar::Float(f64::from(rng.i16(..)) / 8.0),
        // Long runs of the highest character leave no room for a shortened upper bound.
        Kind::String => {
            let length = if extreme { rng.usize(10..90) } else { rng.usize(..14) };
            let alphabet = ['\u{10ffff}', '\u{d7ff}', '\u{7f}', 'é', 'a', 'b', '\0'];
            let variety = if extreme { rng.usize(1..4) } else { alphabet.len() };
            Scalar::Bytes((0..length).map(|_| alphabet[rng.usize(..variety)]).collect::<String>().into())
        }
        Kind::Binary if extreme => Scalar::Bytes([vec![0xff; rng.usize(60..70)], vec![rng.u8(..)]].concat()),
        Kind::Binary => Scalar::Bytes((0..rng.usize(..20)).map(|_| rng.u8(..)).collect()),
        Kind::Uuid => Scalar::Bytes(rng.u128(..).to_be_bytes().into()),
        Kind::List(element) => {
            return Value::Nested((0..rng.usize(..4)).map(|_| member(rng, element, extremes)).collect());
        }
        Kind::Struct(fields) => {
            return Value::Nested(fields.iter().map(|field| member(rng, field, extremes)).collect());
        }
    })
}

fn member(rng: &mut Rng, field: &Field, extremes: f64) -> Value {
    if rng.usize(..5) == 0 { Value::Null } else { random_value(rng, &field.kind, extremes) }
}

/// What SQL would say, for fields numbered as in [`every_kind`].
pub fn matches(filter: &Filter, row: &Row) -> bool {
    let value = |field: &i32| &row[*field as usize - 1];
    match filter {
        Filter::Among(..) | Filter::Has(..) | Filter::Member(..) | Filter::IsNoObject(_) => {
            unreachable!("the model draws no such filter")
        }
        Filter::Compare(field, comparison, wanted) => {
            value(field).scalar().is_some_and(|value| comparison.holds(value.partial_cmp(wanted).unwrap()))
        }
        Filter::In(field, wanted) => value(field).scalar().is_some_and(|value| wanted.contains(value)),
        Filter::IsNull(field) => *value(field) == Value::Null,
        Filter::IsNotNull(field) => *value(field) != Value::Null,
        Filter::All(parts) => parts.iter().all(|part| matches(part, row)),
        Filter::Any(parts) => parts.iter().any(|part| matches(part, row)),
    }
}

pub fn to_arrays(fields: &[Field], rows: &[Row]) -> Vec<ArrayRef> {
    let column = |index: usize| rows.iter().map(|row| &row[index]).collect::<Vec<_>>();
    fields.iter().enumerate().map(|(index, field)| to_array(&field.kind, &column(index))).collect()
}

fn to_array(kind: &Kind, values: &[&Value]) -> ArrayRef {
    macro_rules! each {
        ($variant:ident($inner:ident) => $converted:expr) => {
            values
                .iter()
                .map(|value| if let Value::Scalar(Scalar::$variant($inner)) = value { Some($converted) } else { None })
        };
    }
    let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| !matches!(value, Value::Null))));
    let members = || values.iter().map(|value| if let Value::Nested(members) = value { &members[..] } else { &[] });
    let array: ArrayRef = match kind {
        Kind::Boolean => Arc::new(BooleanArray::from_iter(each!(Bool(x) => *x))),
        Kind::Int | Kind::Date => Arc::new(Int32Array::from_iter(each!(Int(x) => *x as i32))),
        Kind::Decimal { precision: 19.., .. } => Arc::new(Decimal128Array::from_iter(each!(Int(x) => *x))),
        Kind::Float => Arc::new(Float32Array::from_iter(each!(Float(x) => *x as f32))),
        Kind::Double => Arc::new(Float64Array::from_iter(each!(Float(x) => *x))),
        Kind::String | Kind::Binary => Arc::new(BinaryViewArray::from_iter(each!(Bytes(x) => x))),
        Kind::Uuid => Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(each!(Bytes(x) => x), 16).unwrap()),
        Kind::List(element) => {
            let offsets = OffsetBuffer::from_lengths(members().map(<[Value]>::len));
            let elements = to_array(&element.kind, &members().flatten().collect::<Vec<_>>());
            return Arc::new(ListArray::new(Arc::new(element.arrow()), offsets, elements, nulls));
        }
        Kind::Struct(fields) => {
            let rows: Vec<Row> =
                members().map(|members| [members, &vec![Value::Null; fields.len()]].concat()).collect();
            return Arc::new(StructArray::new(
                fields.iter().map(Field::arrow).collect(),
                to_arrays(fields, &rows),
                nulls,
            ));
        }
        _ => Arc::new(Int64Array::from_iter(each!(Int(x) => *x as i64))),
    };
    retyped(&array, kind.arrow())
}

fn retyped(array: &ArrayRef, data_type: DataType) -> ArrayRef {
    make_array(array.to_data().into_builder().data_type(data_type).build().unwrap())
}

pub fn to_rows(columns: &[ArrayRef], count: usize) -> Vec<Row> {
    let mut columns: Vec<_> = columns.iter().map(|column| to_values(column).into_iter()).collect();
    (0..count).map(|_| columns.iter_mut().map(|column| column.next().unwrap()).collect()).collect()
}

fn to_values(array: &ArrayRef) -> Vec<Value> {
    let array = match array.data_type() {
        DataType::Date32 => retyped(array, DataType::Int32),
        DataType::Time64(_) | DataType::Timestamp(..) | DataType::Decimal64(..) => retyped(array, DataType::Int64),
        _ => Arc::clone(array),
    };
    let mut members = array.as_struct_opt().map(|fields| to_rows(fields.columns(), array.len()));
    let value = |row: usize| match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => Value::Scalar(Scalar::Bool(array.as_boolean().value(row))),
        DataType::Int32 => Value::int(array.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => Value::int(array.as_primitive::<Int64Type>().value(row)),
        DataType::Decimal128(..) => Value::int(array.as_primitive::<Decimal128Type>().value(row)),
        DataType::Float32 => Value::Scalar(Scalar::Float(array.as_primitive::<Float32Type>().value(row).into())),
        DataType::Float64 => Value::Scalar(Scalar::Float(array.as_primitive::<Float64Type>().value(row))),
        DataType::Utf8View => Value::text(array.as_string_view().value(row)),
        DataType::BinaryView => Value::text(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Value::text(array.as_fixed_size_binary().value(row)),
        DataType::List(_) => Value::Nested(to_values(&array.as_list::<i32>().value(row))),
        _ => Value::Nested(std::mem::take(&mut members.as_mut().unwrap()[row])),
    };
    (0..array.len()).map(value).collect()
}
