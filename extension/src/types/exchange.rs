//! What import and export need to know of a type, from the same table as everything else.
//!
//! A user's file is not trusted as our own are: only forms in which every value is valid, or can be checked at once,
//! are decoded directly. The rest go through the type's input function.

use coldfront_archiver::formats::{Native, Shape, Spelling};
use pgrx::pg_sys::{self, Oid};

use super::mapping::{Attribute, Form, StoredType, TypeOptions, declared_digits, type_info};
use super::time;
use crate::pg::error::Result;
use crate::pg::type_info::{array_delimiter, is_domain};

/// A time's modifier that rounds nothing.
const ALL_DIGITS: i32 = 6;

impl StoredType {
    /// As it is stored, except that text stands in for a form that only this server can read back.
    pub fn for_export(type_oid: Oid, typmod: i32) -> Result<Self> {
        Self::of(type_oid, typmod, &TypeOptions::default()).map(Self::without_internals)
    }

    fn without_internals(mut self) -> Self {
        let attribute = |it: Attribute| Attribute { stored: it.stored.without_internals(), ..it };
        self.form = match self.form {
            Form::Internal => Form::Printed,
            Form::Array(element) => Form::Array(Box::new(element.without_internals())),
            Form::Composite(attributes) => Form::Composite(attributes.into_iter().map(attribute).collect()),
            other => other,
        };
        self
    }
}

/// How a whole column can become values of the type, if it can.
pub fn native(type_oid: Oid, typmod: i32) -> Result<Option<Native>> {
    let stored = StoredType::of(type_oid, typmod, &TypeOptions::default())?;
    let keeps_microseconds = !(0..ALL_DIGITS).contains(&typmod);
    let mut spelling = match &stored.form {
        Form::Text if typmod >= 0 => Spelling::AtMost(typmod as usize - pg_sys::VARHDRSZ),
        Form::Numeric if typmod < 0 => Spelling::Numeric,
        Form::Verbatim if type_oid == pg_sys::JSONOID => Spelling::Json,
        Form::Jsonb => Spelling::Jsonb,
        _ => Spelling::Any,
    };
    let range = match &stored.form {
        _ if is_domain(type_oid) => return Ok(None),
        Form::Boolean | Form::Integer | Form::Bigint | Form::Real | Form::Double | Form::Bytea | Form::Uuid => None,
        form if *form == Form::Text || spelling != Spelling::Any => None,
        &Form::Decimal { precision: precision @ 2.., scale }
            if declared_digits(typmod) == Some((precision.into(), scale.into())) =>
        {
            None
        }
        Form::Smallint => Some(i16::MIN.into()..=i16::MAX.into()),
        Form::Date => Some(time::VALID_DATES),
        Form::Time if keeps_microseconds => Some(time::VALID_TIMES),
        Form::Timestamp | Form::Timestamptz if keeps_microseconds => Some(time::VALID_TIMESTAMPS),
        Form::Array(_) => match native(stored.info()?.element().expect("an array has elements"), typmod)? {
            Some(element) if !matches!(element.spelling, Spelling::Json | Spelling::Jsonb) => {
                spelling = element.spelling;
                element.range
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(Native { kind: stored.field("value", None, &mut 0).kind, range, spelling }))
}

pub fn shape(type_oid: Oid, typmod: i32) -> Result<Shape> {
    let info = type_info(type_oid, typmod)?;
    Ok(match StoredType::of(type_oid, typmod, &TypeOptions::default())?.form {
        Form::Smallint | Form::Integer | Form::Bigint => Shape::Integer,
        Form::Boolean => Shape::Boolean,
        Form::Real | Form::Double => Shape::Number(None),
        Form::Decimal { .. } | Form::Numeric => Shape::Number(declared_digits(info.typmod).map(|(_, scale)| scale)),
        Form::Time | Form::Timestamp | Form::Timestamptz => {
            Shape::Time((0..ALL_DIGITS).find(|&kept| kept == info.typmod))
        }
        Form::Date => Shape::Date,
        Form::Interval => Shape::Interval,
        Form::Jsonb => Shape::Json,
        Form::Verbatim if info.oid == pg_sys::JSONOID => Shape::Json,
        Form::Bytea => Shape::Bytes,
        Form::Uuid | Form::Wire => Shape::Hex,
        Form::Vector | Form::HalfVector => Shape::Vector,
        Form::Array(_) => {
            let element = info.element().expect("an array has elements");
            Shape::Array(Box::new(shape(element, info.typmod)?), array_delimiter(element))
        }
        Form::Composite(_) => {
            let attributes = info.attributes().into_iter().map(|it| Ok((it.name, shape(it.type_oid, it.typmod)?)));
            Shape::Record(attributes.collect::<Result<_>>()?)
        }
        _ => Shape::Text,
    })
}
