//! Iceberg fields for stored types, and what becomes of them when a column's type changes.
//!
//! A field keeps its id exactly when Iceberg allows the change. Otherwise it is a new field, and files written before
//! have no values for it until they are rewritten.

use coldfront_archiver::{Field, FieldId, Kind};

use super::mapping::{Form, StoredType};

const INTERVAL_FIELDS: [(&str, Kind); 3] = [("months", Kind::Int), ("days", Kind::Int), ("microseconds", Kind::Long)];

/// Parquet has no struct without fields, so a composite without attributes gets this one, which is always NULL.
const PLACEHOLDER: &str = "empty";

impl StoredType {
    /// The field for a column of this type. `last_id` is the highest id that the table has used.
    pub fn field(&self, name: &str, previous: Option<(&StoredType, &Field)>, last_id: &mut FieldId) -> Field {
        let previous = previous.filter(|(stored, _)| stored.evolves_into(self));
        let id = previous.map_or_else(|| take_id(last_id), |(_, field)| field.id);
        let kind = match (&self.form, previous.map(|(stored, field)| (&stored.form, &field.kind))) {
            (Form::Array(element), previous) => {
                let previous = match previous {
                    Some((Form::Array(stored), Kind::List(field))) => Some((&**stored, &**field)),
                    _ => None,
                };
                Kind::List(Box::new(element.field("element", previous, last_id)))
            }
            (Form::Composite(attributes), previous) if !attributes.is_empty() => {
                let before = |number| match previous {
                    Some((Form::Composite(old), Kind::Struct(fields))) => {
                        old.iter().zip(fields).find(|(old, _)| old.number == number).map(|(old, f)| (&old.stored, f))
                    }
                    _ => None,
                };
                let fields = attributes.iter().map(|new| new.stored.field(&new.name, before(new.number), last_id));
                Kind::Struct(fields.collect())
            }
            (form, _) if let Some(kind) = form.primitive() => kind,
            (_, Some((_, unchanged))) if previous.is_some_and(|(stored, _)| stored.form == self.form) => {
                unchanged.clone()
            }
            (Form::Interval, _) => {
                Kind::Struct(INTERVAL_FIELDS.map(|(name, kind)| Field::new(take_id(last_id), name, kind)).into())
            }
            (Form::Composite(_), _) => Kind::Struct(vec![Field::new(take_id(last_id), PLACEHOLDER, Kind::Boolean)]),
            _ => Kind::List(Box::new(Field::new(take_id(last_id), "element", Kind::Float))),
        };
        Field::new(id, name, kind)
    }

    /// Whether Iceberg lets a field of this type become one of `new`.
    fn evolves_into(&self, new: &Self) -> bool {
        match (&self.form, &new.form) {
            (Form::Array(old), Form::Array(new)) => old.evolves_into(new),
            (Form::Composite(_), Form::Composite(_)) => self.type_oid() == new.type_oid(),
            (old, new) => match (old.primitive(), new.primitive()) {
                (Some(old), Some(new)) => is_promotion(&old, &new),
                _ => old == new,
            },
        }
    }

    /// Whether other engines, reading a file of this type under the schema of `current`, see the values that we do.
    pub fn reads_same_as(&self, current: &Self) -> bool {
        match (&self.form, &current.form) {
            (Form::Text | Form::Verbatim, Form::Text | Form::Verbatim) => true,
            (Form::Enum(old), Form::Enum(new)) => old.iter().all(|(value, label)| new.get(value) == Some(label)),
            (Form::Array(old), Form::Array(new)) => old.reads_same_as(new),
            (Form::Composite(old), Form::Composite(new)) => {
                let pairs = new.iter().filter_map(|new| Some((old.iter().find(|old| old.number == new.number)?, new)));
                self.evolves_into(current) && { pairs }.all(|(old, new)| old.stored.reads_same_as(&new.stored))
            }
            (Form::Printed | Form::PrintedByExtension, _) => self == current,
            (old, new) => old == new || self.widens_to(current),
        }
    }

    /// Whether every value of this type is the same number in `wider`, and Iceberg allows the change.
    pub fn widens_to(&self, wider: &Self) -> bool {
        use Form::*;
        let is_family = matches!(
            (&self.form, &wider.form),
            (Smallint, Smallint | Integer | Bigint)
                | (Integer, Integer | Bigint)
                | (Bigint, Bigint)
                | (Real | Double, Real | Double)
                | (Decimal { .. }, Decimal { .. })
        );
        is_family && self.evolves_into(wider)
    }
}

fn is_promotion(old: &Kind, new: &Kind) -> bool {
    match (old, new) {
        (Kind::Int, Kind::Long) | (Kind::Float, Kind::Double) => true,
        (Kind::Decimal { precision, scale }, Kind::Decimal { precision: new_precision, scale: new_scale }) => {
            scale == new_scale && precision <= new_precision
        }
        _ => old == new,
    }
}

fn take_id(last_id: &mut FieldId) -> FieldId {
    *last_id += 1;
    *last_id
}
