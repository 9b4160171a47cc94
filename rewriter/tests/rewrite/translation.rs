//! Translations where DuckDB's own function would give another answer, and what is refused.

use std::sync::Arc;

use arrow_array::{Decimal64Array, Int32Array, StringViewArray, TimestampMicrosecondArray};
use arrow_schema::{DataType, TimeUnit};
use coldfront_rewriter::engine::Error;
use coldfront_rewriter::tree::Type::*;
use coldfront_rewriter::tree::{Call, Collation, Expr};
use coldfront_rewriter::{Value, check, translate};

use crate::fixtures::*;

fn text(value: &str) -> Value {
    Value::Text(value.into())
}

#[test]
fn jsonb_keeps_the_spelling_of_numbers_and_compares_their_values() {
    let documents =
        batch([Arc::new(StringViewArray::from(vec![Some(r#"{"p": 1.50}"#), Some(r#"{"a": {"p": 1.5}}"#), None]))]);
    let field = call("jsonb_object_field_text", [column(0, Jsonb), constant(0, Text)], Text);
    let contains = call("jsonb_contains", [column(0, Jsonb), constant(1, Jsonb)], Bool);
    let (query, values) = (select([field, contains], scan([Jsonb])), vec![text("p"), text(r#"{"p": 1.5}"#)]);
    let rows = Session::new().rows(&query, values, source(documents), &[DataType::Utf8View, DataType::Boolean]);
    assert_eq!(rows.unwrap(), ["1.50|true", "NULL|NULL", "NULL|false"]);
}

#[test]
fn sums_and_averages_have_postgresqls_scale() {
    let amounts = || {
        source(batch([Arc::new(
            Decimal64Array::from(vec![Some(100), Some(1), None]).with_precision_and_scale(10, 2).unwrap(),
        )]))
    };
    let amount = Decimal { precision: 10, scale: 2 };
    let (session, values) = (Session::new(), || vec![text("0")]);
    let result = |function, value| {
        let query = aggregated(applied(function, [value], Numeric), Vec::new(), scan([amount.clone()]));
        session.rows(&query, values(), amounts(), &[DataType::Utf8View]).unwrap()
    };
    let choice = |test| Expr::Case {
        arms: vec![(Expr::Boolean(test), column(0, amount.clone()))],
        otherwise: Box::new(constant(0, Numeric)),
    };
    assert_eq!(result("avg", column(0, amount.clone())), ["0.50500000000000000000"]);
    assert_eq!(result("sum", choice(true)), ["1.01"]);
    assert_eq!(result("sum", choice(false)), ["0"]);
}

#[test]
fn days_begin_in_the_sessions_zone() {
    let (hour, instant) = (3_600_000_000, DataType::Timestamp(TimeUnit::Microsecond, None));
    let times = batch([Arc::new(TimestampMicrosecondArray::from(vec![22 * hour, 23 * hour]))]);
    let query =
        select([call("date_trunc", [constant(0, Text), column(0, TimestampTz)], TimestampTz)], scan([TimestampTz]));
    let rows = Session::new().rows(&query, vec![text("day")], source(times), &[instant]);
    assert_eq!(rows.unwrap(), ["1969-12-31T23:00:00", "1970-01-01T23:00:00"]);
}

#[test]
fn an_overflow_is_not_optimised_away() {
    let doubled = call("int4mul", [column(0, Int4), constant(0, Int4)], Int4);
    let query = select([call("int4gt", [doubled, constant(0, Int4)], Bool)], scan([Int4]));
    let largest = source(batch([Arc::new(Int32Array::from(vec![i32::MAX]))]));
    let outcome = Session::new().rows(&query, vec![Value::Integer(2)], largest, &[DataType::Boolean]);
    assert!(matches!(outcome, Err(Error::Declined)), "{outcome:?}");
}

#[test]
fn no_value_appears_in_the_sql() {
    let query = select([call("textcat", [column(0, Text), constant(0, Text)], Text)], scan([Text]));
    let statement = translate(&query, 1, &Slots(vec![text("'; DROP")]), &[]).unwrap();
    assert_eq!(statement.sql, "SELECT (f0 || CAST($2 AS VARCHAR)) AS r0 FROM cf_scan($1)");
}

#[test]
fn text_is_ordered_only_by_bytes_and_compared_only_if_that_is_by_bytes() {
    let refusal = |function, collation| {
        let comparison = Call { collation, ..applied(function, [column(0, Text), column(1, Text)], Bool) };
        check(&Expr::Call(comparison), &Slots(Vec::new())).err().map(|refusal| refusal.0)
    };
    let linguistic = Collation { byte_order: false, ..C };
    assert_eq!(refusal("text_lt", C), None);
    assert_eq!(refusal("texteq", linguistic), None);
    assert_eq!(refusal("text_lt", linguistic).unwrap(), "ordering text under a linguistic collation");
    assert_eq!(refusal("texteq", Collation::default()).unwrap(), "comparing text under a nondeterministic collation");
    assert_eq!(refusal("textregexeq", C).unwrap(), "function textregexeq(text, text)");
}
