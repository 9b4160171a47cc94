//! Applies a filter to decoded rows.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BinaryViewArray, DictionaryArray, ListArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_ord::cmp;

use crate::arrays::{Values, elements};
use crate::filter::{Comparison, Filter, Scalar, compare_floats};
use crate::schema::FieldId;

impl Filter {
    /// Marks the rows that may match, or returns `None` if all do. A condition on a field for which `column` has no
    /// array rules nothing out.
    pub fn keep(&self, rows: usize, column: impl Fn(FieldId) -> Option<ArrayRef>) -> Option<BooleanBuffer> {
        Some(evaluate(self, &column, rows)).filter(|kept| kept.count_set_bits() < rows)
    }
}

fn evaluate(filter: &Filter, column: &dyn Fn(FieldId) -> Option<ArrayRef>, rows: usize) -> BooleanBuffer {
    let all = || BooleanBuffer::new_set(rows);
    let of_part = |part| evaluate(part, column, rows);
    let field = match filter {
        Filter::All(parts) => {
            return parts.iter().map(of_part).reduce(|left, right| &left & &right).unwrap_or_else(all);
        }
        Filter::Any(parts) => {
            return parts.iter().map(of_part).fold(BooleanBuffer::new_unset(rows), |left, right| &left | &right);
        }
        condition => condition.field(),
    };
    field.and_then(column).map_or_else(all, |array| test(filter, &array))
}

fn test(condition: &Filter, array: &dyn Array) -> BooleanBuffer {
    let rows = array.len();
    let present = array.nulls().map_or_else(|| BooleanBuffer::new_set(rows), |nulls| nulls.inner().clone());
    let matching = match (condition, array.as_dictionary_opt::<Int32Type>()) {
        (Filter::IsNull(_), _) => return !&present,
        (Filter::IsNotNull(_), _) => None,
        (_, Some(dictionary)) => Some(through_dictionary(condition, dictionary)),
        (Filter::Compare(_, comparison, value), _) => compare(&Values::of(array), *comparison, value),
        (Filter::In(_, values), _) => is_among(&Values::of(array), values, rows),
        (Filter::Among(_, keys), _) => match (Values::of(array), keys.tester()) {
            (Values::I32(values), test) => Some(mark(&values, |value| test(value.into()))),
            (Values::I64(values), test) => Some(mark(&values, test)),
            _ => None,
        },
        (Filter::Has(field, values), _) => {
            array.as_list_opt().map(|list| has_any(list, &Filter::In(*field, values.clone())))
        }
        _ => None,
    };
    matching.map_or_else(|| present.clone(), |matching| &matching & &present)
}

/// Tests each different value once.
fn through_dictionary(condition: &Filter, dictionary: &DictionaryArray<Int32Type>) -> BooleanBuffer {
    let passing = test(condition, dictionary.values());
    let keys = dictionary.keys().values();
    match passing.set_indices().take(2).collect::<Vec<_>>()[..] {
        [] => BooleanBuffer::new_unset(keys.len()),
        [only] => mark(keys, |key| key == only as i32),
        _ => {
            let passing: Vec<bool> = passing.iter().collect();
            mark(keys, |key| passing.get(key as usize) == Some(&true))
        }
    }
}

/// Marks the lists that have an element which satisfies the condition.
fn has_any(lists: &ListArray, condition: &Filter) -> BooleanBuffer {
    let (offsets, mut found) = (lists.value_offsets(), BooleanBufferBuilder::new(lists.len()));
    found.append_n(lists.len(), false);
    let mut row = 0;
    for element in test(condition, &elements(lists)).set_indices() {
        while (offsets[row + 1] - offsets[0]) as usize <= element {
            row += 1;
        }
        found.set_bit(row, true);
    }
    found.finish()
}

fn mark<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    // Whole words at a time, so that the compiler can compare many values with one instruction.
    let word = |values: &[T]| (0..).zip(values).fold(0u64, |word, (bit, value)| word | u64::from(test(*value)) << bit);
    let (whole, rest) = values.as_chunks::<64>();
    let words = whole.iter().map(|values| word(values)).chain([word(rest)]);
    BooleanBuffer::new(words.map(u64::to_le).collect::<Vec<_>>().into(), 0, values.len())
}

/// `None` if the value is not of the column's kind.
fn compare(values: &Values, comparison: Comparison, value: &Scalar) -> Option<BooleanBuffer> {
    Some(match (values, value) {
        (Values::Bool(values), Scalar::Bool(value)) => {
            BooleanBuffer::collect_bool(values.len(), |row| comparison.holds(values.value(row).cmp(value)))
        }
        (Values::I32(values), Scalar::Int(value)) => compare_integers(values, comparison, *value),
        (Values::I64(values), Scalar::Int(value)) => compare_integers(values, comparison, *value),
        (Values::I128(values), Scalar::Int(value)) => compare_integers(values, comparison, *value),
        (Values::F32(values), Scalar::Float(value)) => compare_with_float(values, comparison, *value),
        (Values::F64(values), Scalar::Float(value)) => compare_with_float(values, comparison, *value),
        (Values::Fixed(values), Scalar::Bytes(value)) => {
            BooleanBuffer::collect_bool(values.len(), |row| comparison.holds(values.value(row).cmp(value)))
        }
        (Values::Variable(values), Scalar::Bytes(value)) => {
            let kernel = match comparison {
                Comparison::Lt => cmp::lt,
                Comparison::Le => cmp::lt_eq,
                Comparison::Eq => cmp::eq,
                Comparison::Ge => cmp::gt_eq,
                Comparison::Gt => cmp::gt,
            };
            kernel(values, &BinaryViewArray::new_scalar(value)).ok()?.into_parts().0
        }
        _ => return None,
    })
}

fn compare_integers<T: Copy + Ord + TryFrom<i128>>(values: &[T], comparison: Comparison, value: i128) -> BooleanBuffer {
    let Ok(value) = T::try_from(value) else {
        // Beyond the type's range, every row compares as zero does.
        let holds = comparison.holds(0.cmp(&value));
        return mark(values, |_| holds);
    };
    match comparison {
        Comparison::Lt => mark(values, |x| x < value),
        Comparison::Le => mark(values, |x| x <= value),
        Comparison::Eq => mark(values, |x| x == value),
        Comparison::Ge => mark(values, |x| x >= value),
        Comparison::Gt => mark(values, |x| x > value),
    }
}

fn compare_with_float<T: Copy + Into<f64>>(values: &[T], comparison: Comparison, value: f64) -> BooleanBuffer {
    match comparison {
        _ if value.is_nan() => mark(values, |x| comparison.holds(compare_floats(x.into(), value))),
        Comparison::Lt => mark(values, |x| x.into() < value),
        Comparison::Le => mark(values, |x| x.into() <= value),
        Comparison::Eq => mark(values, |x| x.into() == value),
        // NaN is above every other value.
        Comparison::Ge => !&mark(values, |x| x.into() < value),
        Comparison::Gt => !&mark(values, |x| x.into() <= value),
    }
}

/// `None` if some wanted value is not of the column's kind.
fn is_among(values: &Values, wanted: &[Scalar], rows: usize) -> Option<BooleanBuffer> {
    let integer = |value: &Scalar| if let Scalar::Int(value) = value { Some(*value) } else { None };
    let float = |value: &Scalar| if let Scalar::Float(value) = value { Some(float_identity(*value)) } else { None };
    let boolean = |value: &Scalar| if let Scalar::Bool(value) = value { Some(*value) } else { None };
    fn bytes(value: &Scalar) -> Option<&[u8]> {
        if let Scalar::Bytes(value) = value { Some(value) } else { None }
    }
    let wanted = wanted.iter();
    match values {
        Values::Bool(values) => search(wanted.map(boolean), rows, |row| values.value(row)),
        Values::I32(values) => search(wanted.map(integer), rows, |row| values[row].into()),
        Values::I64(values) => search(wanted.map(integer), rows, |row| values[row].into()),
        Values::I128(values) => search(wanted.map(integer), rows, |row| values[row]),
        Values::F32(values) => search(wanted.map(float), rows, |row| float_identity(values[row].into())),
        Values::F64(values) => search(wanted.map(float), rows, |row| float_identity(values[row])),
        Values::Variable(values) => search(wanted.map(bytes), rows, |row| values.value(row)),
        Values::Fixed(values) => search(wanted.map(bytes), rows, |row| values.value(row)),
        Values::List(_) | Values::Struct(_) => None,
    }
}

fn search<T: Ord>(
    wanted: impl Iterator<Item = Option<T>>,
    rows: usize,
    value: impl Fn(usize) -> T,
) -> Option<BooleanBuffer> {
    let mut wanted: Vec<T> = wanted.collect::<Option<_>>()?;
    wanted.sort_unstable();
    Some(BooleanBuffer::collect_bool(rows, |row| wanted.binary_search(&value(row)).is_ok()))
}

/// Equal for floats that are equal in PostgreSQL: all NaNs, and both zeros.
fn float_identity(value: f64) -> u64 {
    if value.is_nan() { f64::NAN.to_bits() } else { (value + 0.0).to_bits() }
}
