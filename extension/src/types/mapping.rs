//! The type table: the form in which each PostgreSQL type is stored.
//!
//! A [`StoredType`] is kept in the catalog for as long as a file uses it, so its serialised form is a file format.
//! It names types, enum values and attributes by the numbers that `pg_upgrade` preserves.

use std::collections::BTreeMap;
use std::ffi::CStr;

use coldfront_archiver::Kind;
use pgrx::pg_sys::{self, Oid};
use serde::{Deserialize, Serialize};

use crate::pg::error::{Error, Result, SqlState};
use crate::pg::type_info::{Class, TypeInfo};
use crate::pg::type_io::{Style, TypeIo};

/// The most digits that an Iceberg decimal holds.
const MAX_PRECISION: i32 = 38;

const BUILT_IN: &[(Oid, Form)] = &[
    (pg_sys::BOOLOID, Form::Boolean),
    (pg_sys::INT2OID, Form::Smallint),
    (pg_sys::INT4OID, Form::Integer),
    (pg_sys::INT8OID, Form::Bigint),
    (pg_sys::OIDOID, Form::Oid),
    (pg_sys::REGCLASSOID, Form::Oid),
    (pg_sys::REGCOLLATIONOID, Form::Oid),
    (pg_sys::REGCONFIGOID, Form::Oid),
    (pg_sys::REGDICTIONARYOID, Form::Oid),
    (pg_sys::REGNAMESPACEOID, Form::Oid),
    (pg_sys::REGOPERATOROID, Form::Oid),
    (pg_sys::REGOPEROID, Form::Oid),
    (pg_sys::REGPROCEDUREOID, Form::Oid),
    (pg_sys::REGPROCOID, Form::Oid),
    (pg_sys::REGROLEOID, Form::Oid),
    (pg_sys::REGTYPEOID, Form::Oid),
    (pg_sys::FLOAT4OID, Form::Real),
    (pg_sys::FLOAT8OID, Form::Double),
    (pg_sys::NUMERICOID, Form::Numeric), // Or `Decimal`, by its modifier.
    (pg_sys::MONEYOID, Form::Money),
    (pg_sys::TEXTOID, Form::Text),
    (pg_sys::VARCHAROID, Form::Text),
    (pg_sys::BPCHAROID, Form::Verbatim),
    (pg_sys::JSONOID, Form::Verbatim),
    (pg_sys::XMLOID, Form::Verbatim), // Its output function rewrites the declaration.
    (pg_sys::PG_NODE_TREEOID, Form::Verbatim), // It has no input function.
    (pg_sys::NAMEOID, Form::Name),
    (pg_sys::JSONBOID, Form::Jsonb),
    (pg_sys::BYTEAOID, Form::Bytea),
    (pg_sys::UUIDOID, Form::Uuid),
    (pg_sys::DATEOID, Form::Date),
    (pg_sys::TIMEOID, Form::Time),
    (pg_sys::TIMESTAMPOID, Form::Timestamp),
    (pg_sys::TIMESTAMPTZOID, Form::Timestamptz),
    (pg_sys::INTERVALOID, Form::Interval),
    (pg_sys::ACLITEMOID, Form::Internal), // Its text names roles, which can be renamed.
    (pg_sys::GTSVECTOROID, Form::Internal), // This and the rest have no input function.
    (pg_sys::PG_NDISTINCTOID, Form::Internal),
    (pg_sys::PG_DEPENDENCIESOID, Form::Internal),
    (pg_sys::PG_MCV_LISTOID, Form::Internal),
    (pg_sys::PG_BRIN_BLOOM_SUMMARYOID, Form::Internal),
    (pg_sys::PG_BRIN_MINMAX_MULTI_SUMMARYOID, Form::Internal),
];

/// Extension, type and form. Any other extension's type is [`Form::PrintedByExtension`].
const FROM_EXTENSIONS: &[(&CStr, &str, Form)] = &[
    (c"vector", "vector", Form::Vector),
    (c"vector", "halfvec", Form::HalfVector),
    (c"vector", "sparsevec", Form::Printed),
    (c"postgis", "geometry", Form::Wire),
    (c"postgis", "geography", Form::Wire),
    (c"citext", "citext", Form::Verbatim),
    (c"hstore", "hstore", Form::Printed),
    (c"ltree", "ltree", Form::Printed),
];

#[derive(Clone, Copy, Default)]
pub struct TypeOptions {
    /// Snowflake cannot read a uuid inside a list or struct.
    pub snowflake: bool,
}

/// How the values of a type were stored when a file was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredType {
    /// Never a domain.
    #[serde(rename = "type")]
    type_oid: u32,
    pub(super) form: Form,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    Boolean,
    Smallint,
    Integer,
    Bigint,
    Oid,
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A number as text, with its display scale.
    Numeric,
    Money,
    /// Text that compares as text.
    Text,
    /// Text inside PostgreSQL too, but compared in its own way or not at all.
    Verbatim,
    Name,
    Jsonb,
    Bytea,
    Uuid,
    UuidText,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Vector,
    HalfVector,
    /// The labels, by the OIDs that rows hold.
    Enum(BTreeMap<u32, String>),
    Array(Box<StoredType>),
    Composite(Vec<Attribute>),
    /// The type's own text form.
    Printed,
    /// The same for a type whose functions might consult any setting.
    PrintedByExtension,
    /// The type's own binary form. For PostGIS that is WKB with the SRID.
    Wire,
    /// The bytes that the heap holds, for a type whose text cannot be relied on to read back.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attribute {
    pub number: i16,
    pub name: String,
    pub stored: StoredType,
}

impl StoredType {
    pub fn of(type_oid: Oid, typmod: i32, options: &TypeOptions) -> Result<Self> {
        Self::at_depth(type_oid, typmod, options, false)
    }

    fn at_depth(type_oid: Oid, typmod: i32, options: &TypeOptions, nested: bool) -> Result<Self> {
        let info = type_info(type_oid, typmod)?;
        let inner = |type_oid, typmod| Self::at_depth(type_oid, typmod, options, true);
        let form = match info.class {
            Class::Array(element) => Form::Array(Box::new(inner(element, info.typmod)?)),
            Class::Enum => Form::Enum(info.labels().into_iter().collect()),
            Class::Composite => {
                let attributes = info.attributes().into_iter().map(|attribute| {
                    let stored = inner(attribute.type_oid, attribute.typmod)?;
                    Ok(Attribute { number: attribute.number, name: attribute.name, stored })
                });
                Form::Composite(attributes.collect::<Result<_>>()?)
            }
            Class::Range(subtype) => inner(subtype, -1)?.form_of_range(),
            Class::Base => match listed_form(&info) {
                Form::Numeric => numeric_form(info.typmod),
                Form::Uuid if nested && options.snowflake => Form::UuidText,
                form => form,
            },
        };
        Ok(Self { type_oid: info.oid.to_u32(), form })
    }

    /// A range prints its bounds with their own output function, so its text is only as lasting as theirs.
    fn form_of_range(&self) -> Form {
        match &self.form {
            Form::Enum(_) | Form::Composite(_) | Form::Oid | Form::Internal => Form::Internal,
            Form::Money | Form::PrintedByExtension => Form::PrintedByExtension,
            Form::Array(element) if element.form_of_range() == Form::Internal => Form::Internal,
            Form::Array(_) => Form::PrintedByExtension,
            _ => Form::Printed,
        }
    }

    pub fn type_oid(&self) -> Oid {
        self.type_oid.into()
    }

    pub(super) fn info(&self) -> Result<TypeInfo> {
        type_info(self.type_oid(), -1)
    }

    /// The functions of a type that is stored through its own. `None` for other forms, or once the type is dropped.
    pub(super) fn io(&self, type_oid: Oid) -> Option<TypeIo> {
        match self.form {
            Form::Printed | Form::UuidText => TypeIo::new(type_oid, Style::Text),
            Form::PrintedByExtension => TypeIo::new(type_oid, Style::UnknownText),
            Form::Wire => TypeIo::new(type_oid, Style::Wire),
            _ => None,
        }
    }
}

impl Form {
    /// The Iceberg type, unless it is a list or a struct.
    pub fn primitive(&self) -> Option<Kind> {
        Some(match *self {
            Self::Boolean => Kind::Boolean,
            Self::Smallint | Self::Integer => Kind::Int,
            Self::Bigint | Self::Oid => Kind::Long,
            Self::Real => Kind::Float,
            Self::Double => Kind::Double,
            // The `parquet` crate writes one digit in a physical type that Iceberg does not allow.
            Self::Decimal { precision, scale } => Kind::Decimal { precision: precision.max(2), scale },
            Self::Numeric | Self::Money | Self::Text | Self::Verbatim | Self::Name | Self::Jsonb => Kind::String,
            Self::UuidText | Self::Enum(_) | Self::Printed | Self::PrintedByExtension => Kind::String,
            Self::Bytea | Self::Wire | Self::Internal => Kind::Binary,
            Self::Uuid => Kind::Uuid,
            Self::Date => Kind::Date,
            Self::Time => Kind::Time,
            Self::Timestamp => Kind::Timestamp,
            Self::Timestamptz => Kind::Timestamptz,
            Self::Interval | Self::Vector | Self::HalfVector | Self::Array(_) | Self::Composite(_) => return None,
        })
    }

    /// Whether PostgreSQL's own code looks inside such values, which it only does at their proper alignment.
    pub fn needs_alignment(&self) -> bool {
        use Form::*;
        matches!(self, UuidText | Array(_) | Composite(_) | Printed | PrintedByExtension | Wire)
    }
}

pub(super) fn type_info(type_oid: Oid, typmod: i32) -> Result<TypeInfo> {
    TypeInfo::of(type_oid, typmod).ok_or_else(|| dropped_type(type_oid))
}

pub(super) fn dropped_type(type_oid: Oid) -> Error {
    Error::new(SqlState::ERRCODE_UNDEFINED_OBJECT, format!("type with OID {} does not exist", type_oid.to_u32()))
}

/// The form of a built-in type whatever its modifier, if the table lists it.
pub(super) fn built_in_form(type_oid: Oid) -> Option<&'static Form> {
    BUILT_IN.iter().find(|(listed, _)| *listed == type_oid).map(|(_, form)| form)
}

fn listed_form(info: &TypeInfo) -> Form {
    if info.is_built_in() {
        return built_in_form(info.oid).map_or(Form::Printed, Form::clone);
    }
    let mut rows = FROM_EXTENSIONS.iter();
    let row = rows.find(|(extension, name, _)| *name == info.name && info.is_from_extension(extension));
    row.map_or(Form::PrintedByExtension, |(_, _, form)| form.clone())
}

/// PostgreSQL's scale may be negative or exceed the precision. Iceberg's may not, so the decimal gets more digits.
fn numeric_form(typmod: i32) -> Form {
    let Some((declared_precision, declared_scale)) = declared_digits(typmod) else { return Form::Numeric };
    let scale = declared_scale.max(0);
    match (declared_precision - declared_scale).max(0) + scale {
        precision @ ..=MAX_PRECISION => Form::Decimal { precision: precision as u8, scale: scale as u8 },
        _ => Form::Numeric,
    }
}

/// The precision and scale in a `numeric`'s modifier.
pub(super) fn declared_digits(typmod: i32) -> Option<(i32, i32)> {
    let bits = u32::try_from(typmod - pg_sys::VARHDRSZ as i32).ok()?;
    Some(((bits >> 16) as i32, ((bits & 0x7ff) as i32 ^ 1024) - 1024))
}
