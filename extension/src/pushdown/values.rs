//! PostgreSQL's types, collations, values and time zones in the rewriter's terms.

use std::cell::RefCell;
use std::collections::HashMap;

use coldfront_archiver::{Field, Kind};
use coldfront_rewriter::tree::{Casing, Collation, Type};
use coldfront_rewriter::{Bindings, Refusal, Value, Zone};
use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::error::Result;
use crate::pg::expression::{Expression, equates_bytes, orders_bytes};
use crate::pg::locale::{self, TimeZone};
use crate::pg::syntax::is_pseudo_type;
use crate::pg::type_info::{Class, TypeInfo};
use crate::types::{Decoder, Encoder, StoredType, TypeOptions};

const TYPES: &[(Oid, Type)] = &[
    (pg_sys::BOOLOID, Type::Bool),
    (pg_sys::INT2OID, Type::Int2),
    (pg_sys::INT4OID, Type::Int4),
    (pg_sys::INT8OID, Type::Int8),
    (pg_sys::FLOAT4OID, Type::Float4),
    (pg_sys::FLOAT8OID, Type::Float8),
    (pg_sys::NUMERICOID, Type::Numeric),
    (pg_sys::TEXTOID, Type::Text),
    (pg_sys::VARCHAROID, Type::Text),
    (pg_sys::BPCHAROID, Type::Char),
    (pg_sys::BYTEAOID, Type::Bytea),
    (pg_sys::UUIDOID, Type::Uuid),
    (pg_sys::DATEOID, Type::Date),
    (pg_sys::TIMEOID, Type::Time),
    (pg_sys::TIMESTAMPOID, Type::Timestamp),
    (pg_sys::TIMESTAMPTZOID, Type::TimestampTz),
    (pg_sys::INTERVALOID, Type::Interval),
    (pg_sys::JSONOID, Type::Json),
    (pg_sys::JSONBOID, Type::Jsonb),
];

/// 1 January 2200. A zone that changes its offset for ever is read up to here, and later times are left to PostgreSQL.
const ZONE_HORIZON: i64 = 7_258_118_400;
/// An instant before every timestamp.
const BEGINNING_OF_TIME: i64 = -(1 << 40);

/// The type of a computed value.
pub fn computed_type(type_oid: Oid) -> Type {
    let Some(info) = TypeInfo::of(type_oid, -1) else { return Type::Opaque };
    let listed = TYPES.iter().find(|(listed, _)| *listed == info.oid).map_or(Type::Opaque, |(_, ty)| ty.clone());
    match (info.class, listed) {
        (Class::Array(element), _) => computed_type(element).array(),
        (Class::Enum, _) => Type::Enum,
        (_, listed) => listed,
    }
}

/// How the values of one type pass between PostgreSQL and the engine.
pub struct Carrier {
    type_oid: Oid,
    modifier: i32,
    stored: StoredType,
    pub field: Field,
}

impl Carrier {
    /// For rows on their way in, which have the form that they have in files.
    pub fn of_input(type_oid: Oid, modifier: i32) -> Result<Self> {
        let stored = StoredType::of(type_oid, modifier, &TypeOptions::default())?;
        Ok(Self { type_oid, modifier, field: stored.field("value", None, &mut 0), stored })
    }

    /// For constants and results, where every `numeric` is text.
    pub fn of_value(type_oid: Oid, modifier: i32) -> Result<Self> {
        let is_numeric = computed_type(type_oid) == Type::Numeric;
        if is_numeric { Self::of_input(pg_sys::NUMERICOID, -1) } else { Self::of_input(type_oid, modifier) }
    }

    pub fn encoder(&self) -> Result<Encoder> {
        Encoder::new(&self.stored, &self.field)
    }

    pub fn decoder(&self) -> Result<Decoder> {
        Decoder::new(&self.stored, self.type_oid, self.modifier)
    }
}

/// The type that an expression's values have when they come from a source.
pub fn input_type(value: Expression) -> Result<Type, Refusal> {
    fn refined(ty: Type, kind: &Kind) -> Type {
        match (ty, kind) {
            (Type::Numeric, &Kind::Decimal { precision, scale }) => Type::Decimal { precision, scale },
            (Type::Array(element), Kind::List(field)) => refined(*element, &field.kind).array(),
            (ty, _) => ty,
        }
    }

    let carrier = Carrier::of_input(value.type_oid(), value.type_modifier()).ok();
    let carrier =
        carrier.filter(|_| !is_pseudo_type(value.type_oid())).ok_or_else(|| Refusal::new("an anonymous record"))?;
    Ok(refined(computed_type(value.type_oid()), &carrier.field.kind))
}

/// A constant's value, unless the engine has no form for it.
pub fn value(datum: Option<Datum>, type_oid: Oid) -> Option<Value> {
    let Some(datum) = datum else { return Some(Value::Null) };
    let mut encoder = Carrier::of_value(type_oid, -1).and_then(|carrier| carrier.encoder()).ok()?;
    if encoder.can_store(datum) {
        encoder.push(Some(datum)).ok()?;
        return Value::from_arrow(&encoder.finish(), 0);
    }
    match (computed_type(type_oid), datum.value() as i32, datum.value() as i64) {
        (Type::Date, date @ (i32::MIN | i32::MAX), _) => Some(Value::Infinite { positive: date > 0 }),
        (Type::Timestamp | Type::TimestampTz, _, time @ (i64::MIN | i64::MAX)) => {
            Some(Value::Infinite { positive: time > 0 })
        }
        _ => None,
    }
}

pub fn collation(oid: Oid) -> Collation {
    // With no collation PostgreSQL refuses to compare text, and has no use for one otherwise.
    if oid == Oid::INVALID {
        return Collation::default();
    }
    let converts_like_ascii = |text: &str| {
        locale::in_both_cases(text, oid) == [Some(text.to_ascii_lowercase()), Some(text.to_ascii_uppercase())]
    };
    // Turkish and its kin differ in the letter I, and only the C locale leaves these other letters alone.
    let casing = match (converts_like_ascii("AaIiJjZz"), converts_like_ascii("ÄäΣσЖж")) {
        (true, true) => Casing::Ascii,
        (true, false) => Casing::BeyondAscii,
        (false, _) => Casing::Unknown,
    };
    Collation {
        deterministic: equates_bytes(oid),
        byte_order: orders_bytes(oid) || locale::orders_code_points(oid),
        casing,
    }
}

fn read_zone(zone: TimeZone) -> Option<Zone> {
    if zone.counts_leap_seconds() {
        return None;
    }
    let (first_offset, mut next) = zone.offsets_from(BEGINNING_OF_TIME)?;
    let mut changes = Vec::new();
    while let Some(change @ (..ZONE_HORIZON, _)) = next {
        changes.push(change);
        next = zone.offsets_from(change.0)?.1;
    }
    // A zone that is only a rule repeats it into the far past, so its table would be mostly of no use.
    (changes.len() < 20_000).then(|| Zone::new(first_offset, changes, next.map_or(i64::MAX, |(instant, _)| instant)))
}

/// The values of a query's slots.
#[derive(Default)]
pub struct Values(pub Vec<Option<Value>>);

impl Bindings for Values {
    fn value(&self, slot: usize) -> Option<&Value> {
        self.0[slot].as_ref()
    }

    fn zone(&self, name: Option<&str>) -> Option<Zone> {
        thread_local! {
            static ZONES: RefCell<HashMap<TimeZone, Option<Zone>>> = RefCell::default();
        }
        let zone = match name {
            None => TimeZone::of_session(),
            // PostgreSQL takes a bare word for an abbreviation first, and a setting says what those mean.
            Some(word) if !word.contains(['/', '+', '-']) && !word.eq_ignore_ascii_case("UTC") => return None,
            // So do the session's own rules: under `UTC+3`, the abbreviation UTC is three hours behind.
            Some(name)
                if TimeZone::of_session()
                    .offset_called(name)
                    .is_some_and(|offset| offset != 0 || !name.eq_ignore_ascii_case("UTC")) =>
            {
                return None;
            }
            Some(name) if name.starts_with(['+', '-']) && !name.contains(':') => return None,
            Some(name) => TimeZone::named(name)?,
        };
        ZONES.with_borrow_mut(|zones| zones.entry(zone).or_insert_with(|| read_zone(zone)).clone())
    }
}
