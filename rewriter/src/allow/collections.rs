//! `jsonb`, `json` and arrays.

use super::{List, composed, custom, swapped};
use crate::engine::kernel;
use crate::translate::array;
use crate::tree::Type::*;

/// Functions of a `jsonb` and one more argument that never fail, and give NULL for a NULL document. So they can be
/// computed early, for rows that a join or a `CASE` would have spared them.
const JSONB_ACCESSORS: &[&str] = &[
    "jsonb_object_field",
    "jsonb_object_field_text",
    "jsonb_array_element",
    "jsonb_array_element_text",
    "jsonb_extract_path",
    "jsonb_extract_path_text",
    "jsonb_exists",
    "jsonb_exists_any",
    "jsonb_exists_all",
    "jsonb_contains",
    "jsonb_typeof",
];

/// Whether a function looks into the `jsonb` that is its first argument, never fails, and gives NULL for NULL.
pub fn is_jsonb_accessor(function: &str) -> bool {
    JSONB_ACCESSORS.contains(&function)
}

pub(super) fn add(list: &mut List) {
    jsonb(list);
    json(list);
    arrays(list);
}

fn jsonb(list: &mut List) {
    let (key, index, keys) = ([Jsonb, Text], [Jsonb, Int4], [Jsonb, Text.array()]);
    list.comparisons("jsonb_{}", [Jsonb, Jsonb], 2);
    list.kernel("jsonb_object_field", &key, Jsonb, kernel!(jsonb::field));
    list.kernel("jsonb_object_field_text", &key, Text, kernel!(jsonb::field_text));
    list.kernel("jsonb_array_element", &index, Jsonb, kernel!(jsonb::element));
    list.add("jsonb_array_element_text", &index, Text, composed(kernel!(json::text), kernel!(jsonb::element)));
    list.kernel("jsonb_extract_path", &keys, Jsonb, kernel!(jsonb::path));
    list.kernel("jsonb_extract_path_text", &keys, Text, kernel!(jsonb::path_text));
    list.kernel("jsonb_exists", &key, Bool, kernel!(jsonb::exists));
    list.kernel("jsonb_exists_any", &keys, Bool, kernel!(jsonb::exists_any));
    list.kernel("jsonb_exists_all", &keys, Bool, kernel!(jsonb::exists_all));
    list.kernel("jsonb_contains", &[Jsonb, Jsonb], Bool, kernel!(jsonb::contains));
    list.add("jsonb_contained", &[Jsonb, Jsonb], Bool, swapped(kernel!(jsonb::contains)));
    list.kernel("jsonb_array_length", &[Jsonb], Int4, kernel!(json::array_length));
    list.kernel("jsonb_typeof", &[Jsonb], Text, kernel!(json::type_name));
    list.kernel("bool", &[Jsonb], Bool, kernel!(jsonb::to_boolean));
    list.kernel("numeric", &[Jsonb], Numeric, kernel!(jsonb::to_numeric));
    for (name, ty, convert) in [
        ("int2", Int2, kernel!(numeric::to_integer)),
        ("int4", Int4, kernel!(numeric::to_integer)),
        ("int8", Int8, kernel!(numeric::to_integer)),
        ("float4", Float4, kernel!(input::float::<f32>)),
        ("float8", Float8, kernel!(input::float::<f64>)),
    ] {
        list.add(name, &[Jsonb], ty, composed(convert, kernel!(jsonb::to_numeric)));
    }
}

fn json(list: &mut List) {
    for (name, selector, find) in [
        ("json_object_field", Text, kernel!(json::field)),
        ("json_array_element", Int4, kernel!(json::element)),
        ("json_extract_path", Text.array(), kernel!(json::path)),
    ] {
        let arguments = [Json, selector];
        list.kernel(name, &arguments, Json, find);
        list.add(format!("{name}_text"), &arguments, Text, composed(kernel!(json::text), find));
    }
    list.kernel("json_array_length", &[Json], Int4, kernel!(json::array_length));
    list.kernel("json_typeof", &[Json], Text, kernel!(json::type_name));
}

fn arrays(list: &mut List) {
    for element in [Bool, Int2, Int4, Int8, Text, Date, TimestampTz] {
        let arrays = [element.clone().array(), element.array()];
        list.add("arraycontains", &arrays, Bool, custom(array::contains));
        list.add("arraycontained", &arrays, Bool, custom(array::contained));
        list.add("arrayoverlap", &arrays, Bool, custom(array::overlaps));
        list.add("array_eq", &arrays, Bool, custom(array::equal));
        list.add("array_ne", &arrays, Bool, custom(array::unequal));
    }
    list.add("cardinality", &[Opaque.array()], Int4, custom(array::cardinality));
    list.add("array_length", &[Opaque.array(), Int4], Int4, custom(array::length));
    list.add("array_upper", &[Opaque.array(), Int4], Int4, custom(array::length));
}
