//! Dates, times and intervals.

use super::{Form, List, custom, swapped};
use crate::Value;
use crate::engine::{Kernel, kernel};
use crate::exact::Prepared;
use crate::exact::field::Field;
use crate::translate::aggregate::Reduction;
use crate::translate::decimal::NARROW;
use crate::translate::expression::{Site, exactly};
use crate::translate::sql::{self, Operator, Sql};
use crate::translate::{Operand, Refusal, Translated, Translator};
use crate::tree::Type::{self, *};

const MOMENTS: [(&str, Type); 3] = [("date", Date), ("timestamp", Timestamp), ("timestamptz", TimestampTz)];

/// One of our functions of a timestamp, whose first argument is a date or an instant that is cast to one.
fn on_clock(kernel: Kernel, in_zone: bool) -> Form {
    custom(move |translator, mut site| {
        let first = site.arguments.remove(0);
        let zone = Operand::new(translator.zone(None)?, Opaque);
        let clock = match first.ty {
            Date => translator.apply(kernel!(time::midnight), [first], &Timestamp),
            _ => translator.apply(kernel!(time::to_clock), [first, zone.clone()], &Timestamp),
        };
        let arguments = [clock].into_iter().chain(site.arguments).chain(in_zone.then_some(zone));
        Ok(translator.apply(kernel, arguments, site.result))
    })
}

/// One of our functions that takes a time zone last, where the call names it in the argument at `position`.
fn in_named_zone(kernel: Kernel, position: usize) -> Form {
    custom(move |translator, mut site| {
        let zone = translator.zone(Some(&site.arguments.remove(position)))?;
        Ok(translator.apply(kernel, site.arguments.into_iter().chain([Operand::new(zone, Opaque)]), site.result))
    })
}

/// The digits of a field.
fn digits(translator: &mut Translator, site: Site, kernel: Kernel) -> Translated<Sql> {
    let [field, value] = exactly(site.arguments)?;
    let zone = (value.ty == TimestampTz).then(|| translator.zone(None)).transpose()?;
    Ok(translator.invoke(kernel, [field.sql, value.sql].into_iter().chain(zone)))
}

/// The field decides the result's scale, so it has to be known.
fn extract(kernel: Kernel) -> Form {
    custom(move |translator, site| {
        let field = match &site.arguments[0].value {
            Some(Value::Text(name)) => Field::prepare(name).ok(),
            _ => None,
        };
        let field = field.ok_or_else(|| Refusal::new("extracting this field"))?;
        let scale = if site.arguments[1].ty == Date { 0 } else { field.scale() };
        let precision = if field == Field::Epoch { NARROW } else { 10 };
        Ok(Operand::new(digits(translator, site, kernel)?, Decimal { precision, scale }))
    })
}

fn date_part(kernel: Kernel) -> Form {
    custom(move |translator, site| {
        let field = site.arguments[0].sql.clone();
        let digits = digits(translator, site, kernel)?;
        Ok(Operand::new(translator.invoke(kernel!(field::to_float), [field, digits]), Float8))
    })
}

pub(super) fn add(list: &mut List) {
    for (name, ty) in MOMENTS {
        list.ordered(&format!("{name}_{{}}"), ty.clone());
        for (other_name, other) in MOMENTS.into_iter().filter(|(_, other)| *other != ty) {
            list.comparisons(&format!("{name}_{{}}_{other_name}"), [ty.clone(), other], 6);
        }
    }
    list.ordered("time_{}", Time);
    list.ordered("interval_{}", Interval);
    list.aggregate("sum", &[Interval], Interval, Reduction::Sum);
    list.aggregate("avg", &[Interval], Interval, Reduction::Average);
    fields(list);
    casts(list);
    arithmetic(list);
}

fn fields(list: &mut List) {
    for ty in [Timestamp, TimestampTz] {
        list.kernel("date_bin", &[Interval, ty.clone(), ty.clone()], ty, kernel!(time::bin));
    }
    let in_zone = kernel!(field::truncate_in_zone);
    list.kernel("date_trunc", &[Text, Timestamp], Timestamp, kernel!(field::truncate));
    list.add("date_trunc", &[Text, TimestampTz], TimestampTz, Form::KernelInZone(in_zone));
    list.add("date_trunc", &[Text, TimestampTz, Text], TimestampTz, in_named_zone(in_zone, 2));
    for (ty, kernel) in [
        (Time, kernel!(field::of_time)),
        (Timestamp, kernel!(field::of_timestamp)),
        (TimestampTz, kernel!(field::of_instant)),
    ] {
        list.add("extract", &[Text, ty.clone()], Numeric, extract(kernel));
        list.add("date_part", &[Text, ty], Float8, date_part(kernel));
    }
    list.add("extract", &[Text, Date], Numeric, extract(kernel!(field::of_date)));
    list.add("extract", &[Text, Interval], Numeric, extract(kernel!(field::of_interval)));
    list.kernel("date_part", &[Text, Interval], Float8, kernel!(field::float_of_interval));
}

fn casts(list: &mut List) {
    list.kernel("date", &[Timestamp], Date, kernel!(time::to_date));
    list.kernel("time", &[Timestamp], Time, kernel!(time::to_time));
    list.kernel("timestamp", &[Date], Timestamp, kernel!(time::midnight));
    list.add("date", &[TimestampTz], Date, on_clock(kernel!(time::to_date), false));
    list.add("time", &[TimestampTz], Time, on_clock(kernel!(time::to_time), false));
    list.add("timestamp", &[TimestampTz], Timestamp, Form::KernelInZone(kernel!(time::to_clock)));
    list.add("timestamptz", &[Date], TimestampTz, on_clock(kernel!(time::to_instant), true));
    list.add("timestamptz", &[Timestamp], TimestampTz, Form::KernelInZone(kernel!(time::to_instant)));
    list.add("timezone", &[Text, TimestampTz], Timestamp, in_named_zone(kernel!(time::to_clock), 0));
    list.add("timezone", &[Text, Timestamp], TimestampTz, in_named_zone(kernel!(time::to_instant), 0));
}

fn arithmetic(list: &mut List) {
    list.kernel("date_pli", &[Date, Int4], Date, kernel!(time::add_days));
    list.kernel("date_mii", &[Date, Int4], Date, kernel!(time::subtract_days));
    let days_between = custom(|_, site| {
        let [later, earlier] = exactly(site.arguments)?;
        Ok(Operand::new(sql::binary(later.sql, Operator::Minus, earlier.sql), Int4))
    });
    list.add("date_mi", &[Date, Date], Int4, days_between);
    list.kernel("datetime_pl", &[Date, Time], Timestamp, kernel!(time::date_at));
    list.kernel("timestamp_mi", &[Timestamp, Timestamp], Interval, kernel!(time::difference));
    list.kernel("timestamptz_mi", &[TimestampTz, TimestampTz], Interval, kernel!(time::difference));
    list.kernel("time_mi_time", &[Time, Time], Interval, kernel!(time::time_difference));
    for (sign, on_timestamp, on_instant, on_time, on_interval) in [
        ("pl", kernel!(time::add), kernel!(time::add_in_zone), kernel!(time::add_to_time), kernel!(interval::add)),
        (
            "mi",
            kernel!(time::subtract),
            kernel!(time::subtract_in_zone),
            kernel!(time::subtract_from_time),
            kernel!(interval::subtract),
        ),
    ] {
        list.add(format!("date_{sign}_interval"), &[Date, Interval], Timestamp, on_clock(on_timestamp, false));
        list.kernel(format!("timestamp_{sign}_interval"), &[Timestamp, Interval], Timestamp, on_timestamp);
        list.add(
            format!("timestamptz_{sign}_interval"),
            &[TimestampTz, Interval],
            TimestampTz,
            Form::KernelInZone(on_instant),
        );
        list.kernel(format!("time_{sign}_interval"), &[Time, Interval], Time, on_time);
        list.kernel(format!("interval_{sign}"), &[Interval, Interval], Interval, on_interval);
    }
    list.kernel("interval_um", &[Interval], Interval, kernel!(interval::negate));
    list.kernel("interval_mul", &[Interval, Float8], Interval, kernel!(interval::multiply));
    list.add("mul_d_interval", &[Float8, Interval], Interval, swapped(kernel!(interval::multiply)));
    list.kernel("interval_div", &[Interval, Float8], Interval, kernel!(interval::divide));
}
