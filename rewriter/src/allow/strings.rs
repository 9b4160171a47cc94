//! Text, bytes, and casts from and to text.

use super::{Form, List, composed, custom, unchanged};
use crate::engine::{Physical, kernel};
use crate::translate::expression::exactly;
use crate::translate::sql::{self, Operator};
use crate::translate::{Operand, Translator};
use crate::tree::Call;
use crate::tree::Type::*;

/// DuckDB's own function, with the same arguments.
fn native(function: &'static str) -> Form {
    custom(move |_, site| Ok(Operand::new(sql::call(function, site.arguments.into_iter().map(|text| text.sql)), Text)))
}

fn printed() -> Form {
    custom(|_, site| {
        let [value] = exactly(site.arguments)?;
        Ok(Operand::new(value.into_physical(&Physical::Varchar), Text))
    })
}

fn like(negated: bool, ignores_case: bool) -> Form {
    custom(move |translator, site| {
        let mut arguments = site.arguments;
        if ignores_case {
            let casing = Translator::casing(site.collation)?;
            let lower = |text| translator.apply(kernel!(text::lower), [text, casing.clone()], &Text);
            arguments = arguments.into_iter().map(lower).collect();
        }
        let matches = translator.apply(kernel!(like::matches), arguments, &Bool);
        Ok(if negated { matches.map(sql::not) } else { matches })
    })
}

pub(super) fn add(list: &mut List) {
    list.comparisons("text{}", [Text, Text], 2);
    list.ordered("text_{}", Text);
    // Only the comparisons that need an order have the underscore.
    list.0.retain(|entry| !matches!(entry.name.as_str(), "text_eq" | "text_ne"));
    list.ordered("bpchar{}", Char);
    list.comparisons("bytea{}", [Bytea, Bytea], 6);
    list.comparisons("uuid_{}", [Uuid, Uuid], 6);
    list.comparisons("enum_{}", [Enum, Enum], 2);
    searches(list);
    edits(list);
    casts(list);
}

fn searches(list: &mut List) {
    let first = list.0.len();
    for (prefix, ty) in [("text", Text), ("bpchar", Char)] {
        for (name, negated, ignores_case) in
            [("like", false, false), ("nlike", true, false), ("iclike", false, true), ("icnlike", true, true)]
        {
            list.add(format!("{prefix}{name}"), &[ty.clone(), Text], Bool, like(negated, ignores_case));
        }
    }
    list.kernel("strpos", &[Text, Text], Int4, kernel!(text::position));
    list.kernel("position", &[Text, Text], Int4, kernel!(text::position));
    list.kernel("starts_with", &[Text, Text], Bool, kernel!(text::starts_with));
    list.kernel("replace", &[Text, Text, Text], Text, kernel!(text::replace));
    list.kernel("split_part", &[Text, Text, Int4], Text, kernel!(text::split_part));
    list.0[first..].iter_mut().for_each(|entry| entry.searches_text = true);
}

fn edits(list: &mut List) {
    for name in ["length", "char_length", "character_length"] {
        list.kernel(name, &[Text], Int4, kernel!(text::length));
        list.add(name, &[Char], Int4, composed(kernel!(text::length), kernel!(text::unpadded)));
    }
    list.kernel("octet_length", &[Text], Int4, kernel!(text::octet_length));
    list.kernel("ascii", &[Text], Int4, kernel!(text::ascii));
    for name in ["substr", "substring"] {
        list.kernel(name, &[Text, Int4], Text, kernel!(text::substring_from));
        list.kernel(name, &[Text, Int4, Int4], Text, kernel!(text::substring));
    }
    list.kernel("left", &[Text, Int4], Text, kernel!(text::left));
    list.kernel("right", &[Text, Int4], Text, kernel!(text::right));
    list.kernel("reverse", &[Text], Text, kernel!(text::reverse));
    for (name, trim) in
        [("btrim", kernel!(text::trim)), ("ltrim", kernel!(text::trim_start)), ("rtrim", kernel!(text::trim_end))]
    {
        list.kernel(name, &[Text, Text], Text, trim);
        list.add(name, &[Text], Text, Form::KernelWith(trim, sql::space));
    }
    list.kernel("lpad", &[Text, Int4, Text], Text, kernel!(text::pad_start));
    list.kernel("rpad", &[Text, Int4, Text], Text, kernel!(text::pad_end));
    for (name, convert) in [("lower", kernel!(text::lower)), ("upper", kernel!(text::upper))] {
        let form = custom(move |translator, site| {
            let casing = Translator::casing(site.collation)?;
            Ok(translator.apply(convert, site.arguments.into_iter().chain([casing]), &Text))
        });
        list.add(name, &[Text], Text, form);
    }
    let joined = custom(|_, site| {
        let [left, right] = exactly(site.arguments)?;
        Ok(left.map(|left| sql::binary(left, Operator::StringConcat, right.sql)))
    });
    list.add("textcat", &[Text, Text], Text, joined);
    for count in 2..=5 {
        list.add("concat", &vec![Text; count], Text, native("concat"));
    }
    list.add("md5", &[Text], Text, native("md5"));
}

fn casts(list: &mut List) {
    list.kernel("text", &[Char], Text, kernel!(text::unpadded));
    list.kernel("varchar", &[Text, Int4, Bool], Text, kernel!(text::fit));
    list.add("text", &[Bool], Text, printed());
    for integer in [Int2, Int4, Int8] {
        list.add(Call::CAST, std::slice::from_ref(&integer), Text, printed());
        list.kernel(Call::CAST, &[Text], integer, kernel!(input::integer));
    }
    for ty in [Numeric, Json, Jsonb] {
        list.add(Call::CAST, &[ty], Text, unchanged());
    }
    list.kernel(Call::CAST, &[Uuid], Text, kernel!(input::print_uuid));
    list.kernel(Call::CAST, &[Text], Uuid, kernel!(input::uuid));
    list.kernel(Call::CAST, &[Text], Bool, kernel!(input::boolean));
    list.kernel(Call::CAST, &[Text], Float4, kernel!(input::float::<f32>));
    list.kernel(Call::CAST, &[Text], Float8, kernel!(input::float::<f64>));
    list.kernel(Call::CAST, &[Text], Numeric, kernel!(input::numeric));
    list.kernel(Call::CAST, &[Text], Date, kernel!(input::date));
    list.kernel(Call::CAST, &[Text], Timestamp, kernel!(input::timestamp));
    list.add(Call::CAST, &[Text], TimestampTz, Form::KernelInZone(kernel!(input::timestamptz)));
}
