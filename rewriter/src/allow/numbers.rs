//! Booleans, integers, floats and `numeric`.

use super::{Form, List, custom};
use crate::engine::{Physical, kernel};
use crate::translate::aggregate::Reduction;
use crate::translate::expression::{exactly, narrow};
use crate::translate::sql::{self, Operator, Sql};
use crate::translate::{Operand, decimal, physical};
use crate::tree::Type::{self, *};

const INTEGERS: [(&str, Type); 3] = [("2", Int2), ("4", Int4), ("8", Int8)];

/// DuckDB's own function of one argument, for which it is given the argument in the result's physical type.
fn native(build: fn(Sql) -> Sql) -> Form {
    custom(move |_, site| {
        let [value] = exactly(site.arguments)?;
        Ok(checked(build(value.into_physical(&physical(site.result)?)), site.result))
    })
}

/// DuckDB's integer arithmetic fails on overflow and on division by zero, as PostgreSQL's does.
fn integer(operator: Operator) -> Form {
    custom(move |_, site| {
        let width = physical(site.result)?;
        let [left, right] = exactly(site.arguments)?.map(|operand| operand.into_physical(&width));
        Ok(checked(sql::binary(left, operator.clone(), right), site.result))
    })
}

/// A `smallint` is computed in 32 bits, so its overflow has to be looked for.
fn checked(value: Sql, ty: &Type) -> Operand {
    if *ty == Int2 { narrow(value, ty) } else { Operand::new(value, ty.clone()) }
}

pub(super) fn add(list: &mut List) {
    list.aggregate("count", &[], Int8, Reduction::Count);
    list.aggregate("count", &[Opaque], Int8, Reduction::Count);
    list.comparisons("bool{}", [Bool, Bool], 6);
    for (name, reduction) in
        [("bool_and", Reduction::Least), ("every", Reduction::Least), ("bool_or", Reduction::Greatest)]
    {
        list.aggregate(name, &[Bool], Bool, reduction);
    }
    list.add("int4", &[Bool], Int4, native(|value| value));
    list.add("bool", &[Int4], Bool, native(|value| value));
    integers(list);
    floats(list);
    numerics(list);
    for fraction in [Float8, Float8.array()] {
        let result = |ty: &Type| if fraction == Float8 { ty.clone() } else { ty.clone().array() };
        list.aggregate(
            "percentile_cont",
            &[fraction.clone(), Float8],
            result(&Float8),
            Reduction::PercentileContinuous,
        );
        for ty in [Int2, Int4, Int8, Float8, Numeric, Text, Date, Timestamp, TimestampTz] {
            list.aggregate(
                "percentile_disc",
                &[fraction.clone(), ty.clone()],
                result(&ty),
                Reduction::PercentileDiscrete,
            );
        }
    }
}

fn integers(list: &mut List) {
    use Operator::*;
    for (bytes, ty) in INTEGERS {
        let (one, two) = ([ty.clone()], [ty.clone(), ty.clone()]);
        list.ordered(&format!("int{bytes}{{}}"), ty.clone());
        for (other_bytes, other) in INTEGERS {
            let operands = [ty.clone(), other.clone()];
            let prefix = if other == ty { format!("int{bytes}") } else { format!("int{bytes}{other_bytes}") };
            let wider = if other_bytes > bytes { &other } else { &ty };
            for (name, operator) in [("pl", Plus), ("mi", Minus), ("mul", Multiply), ("div", DuckIntegerDivide)] {
                list.add(format!("{prefix}{name}"), &operands, wider.clone(), integer(operator));
            }
            if other != ty {
                list.comparisons(&format!("{prefix}{{}}"), operands, 6);
                list.add(format!("int{other_bytes}"), &one, other, native(|value| value));
            }
        }
        for (name, operator) in
            [("int{}mod", Modulo), ("mod", Modulo), ("int{}and", BitwiseAnd), ("int{}or", BitwiseOr)]
        {
            list.add(name.replace("{}", bytes), &two, ty.clone(), integer(operator));
        }
        list.add(format!("int{bytes}um"), &one, ty.clone(), native(sql::negative));
        for name in [format!("int{bytes}abs"), "abs".into()] {
            list.add(name, &one, ty.clone(), native(|value| sql::call("abs", [value])));
        }
        list.add("float4", &one, Float4, native(|value| value));
        list.add("float8", &one, Float8, native(|value| value));
        list.add("numeric", &one, Numeric, custom(decimal::from_integer));
        for float in [Float4, Float8] {
            list.kernel(format!("int{bytes}"), &[float], ty.clone(), kernel!(float::to_integer));
        }
        list.kernel(format!("int{bytes}"), &[Numeric], ty.clone(), kernel!(numeric::to_integer));
        list.aggregate("sum", &one, if ty == Int8 { Numeric } else { Int8 }, Reduction::Sum);
        list.aggregate("avg", &one, Numeric, Reduction::Average);
    }
}

fn floats(list: &mut List) {
    list.ordered("float4{}", Float4);
    list.ordered("float8{}", Float8);
    list.comparisons("float48{}", [Float4, Float8], 6);
    list.comparisons("float84{}", [Float8, Float4], 6);
    for (name, single, double) in [
        ("pl", kernel!(float::add::<f32>), kernel!(float::add::<f64>)),
        ("mi", kernel!(float::subtract::<f32>), kernel!(float::subtract::<f64>)),
        ("mul", kernel!(float::multiply::<f32>), kernel!(float::multiply::<f64>)),
        ("div", kernel!(float::divide::<f32>), kernel!(float::divide::<f64>)),
    ] {
        list.kernel(format!("float4{name}"), &[Float4, Float4], Float4, single);
        list.kernel(format!("float8{name}"), &[Float8, Float8], Float8, double);
        list.kernel(format!("float48{name}"), &[Float4, Float8], Float8, double);
        list.kernel(format!("float84{name}"), &[Float8, Float4], Float8, double);
    }
    for (prefix, ty) in [("float4", Float4), ("float8", Float8)] {
        let one = [ty.clone()];
        list.add(format!("{prefix}um"), &one, ty.clone(), native(sql::negative));
        for name in [format!("{prefix}abs"), "abs".into()] {
            list.add(name, &one, ty.clone(), native(|value| sql::call("abs", [value])));
        }
        list.aggregate("avg", &one, Float8, Reduction::Average);
    }
    list.aggregate("sum", &[Float4], Float4, Reduction::Sum);
    list.aggregate("sum", &[Float8], Float8, Reduction::Sum);
    list.add("float8", &[Float4], Float8, native(|value| sql::cast(value, &Physical::Double)));
    list.kernel("float4", &[Float8], Float4, kernel!(float::to_real));
    list.add("ceil", &[Float8], Float8, native(|value| sql::call("ceil", [value])));
    list.add("ceiling", &[Float8], Float8, native(|value| sql::call("ceil", [value])));
    list.add("floor", &[Float8], Float8, native(|value| sql::call("floor", [value])));
    list.add("trunc", &[Float8], Float8, native(|value| sql::call("trunc", [value])));
    list.kernel("round", &[Float8], Float8, kernel!(float::round));
    list.kernel("sign", &[Float8], Float8, kernel!(float::sign));
    list.kernel("sqrt", &[Float8], Float8, kernel!(float::sqrt));
    list.kernel("ln", &[Float8], Float8, kernel!(float::ln));
    list.kernel("exp", &[Float8], Float8, kernel!(float::exp));
    for name in ["power", "pow", "dpow"] {
        list.kernel(name, &[Float8, Float8], Float8, kernel!(float::power));
    }
}

fn numerics(list: &mut List) {
    let (one, two) = ([Numeric], [Numeric, Numeric]);
    list.ordered("numeric_{}", Numeric);
    list.add("numeric_add", &two, Numeric, custom(decimal::add));
    list.add("numeric_sub", &two, Numeric, custom(decimal::subtract));
    list.add("numeric_mul", &two, Numeric, custom(decimal::multiply));
    list.kernel("numeric_div", &two, Numeric, kernel!(numeric::divide));
    list.kernel("numeric_mod", &two, Numeric, kernel!(numeric::remainder));
    list.kernel("mod", &two, Numeric, kernel!(numeric::remainder));
    list.add("numeric_uminus", &one, Numeric, custom(decimal::negate));
    list.add("numeric_abs", &one, Numeric, custom(decimal::abs));
    list.add("abs", &one, Numeric, custom(decimal::abs));
    list.kernel("sign", &one, Numeric, kernel!(numeric::sign));
    list.kernel("ceil", &one, Numeric, kernel!(numeric::ceil));
    list.kernel("ceiling", &one, Numeric, kernel!(numeric::ceil));
    list.kernel("floor", &one, Numeric, kernel!(numeric::floor));
    list.kernel("round", &[Numeric, Int4], Numeric, kernel!(numeric::round));
    list.kernel("trunc", &[Numeric, Int4], Numeric, kernel!(numeric::truncate));
    list.add("numeric", &[Numeric, Int4], Numeric, custom(decimal::fit));
    list.kernel("numeric", &[Float8], Numeric, kernel!(numeric::from_float));
    list.add("float8", &one, Float8, custom(decimal::to_float));
    list.kernel("float4", &one, Float4, kernel!(input::float::<f32>));
    list.aggregate("sum", &one, Numeric, Reduction::Sum);
    list.aggregate("avg", &one, Numeric, Reduction::Average);
}
