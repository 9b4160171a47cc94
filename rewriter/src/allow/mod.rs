//! The allow-list: every function, operator, cast and aggregate that may run in DuckDB, and how.
//!
//! An operator is listed under the function behind it. An entry that is added here is tested against PostgreSQL without
//! further ado, because the query generator walks this list.

mod collections;
mod numbers;
mod strings;
mod times;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use self::collections::is_jsonb_accessor;
use crate::engine::Kernel;
use crate::translate::aggregate::Reduction;
use crate::translate::compare::Comparison;
use crate::translate::expression::{Site, exactly};
use crate::translate::sql::Sql;
use crate::translate::{Operand, Refusal, Translated, Translator};
use crate::tree::{Call, Type};

type Build = Box<dyn Fn(&mut Translator, Site) -> Translated<Operand> + Send + Sync>;

/// How a call is translated.
pub(crate) enum Form {
    Compare(Comparison),
    /// One of our functions, with the same arguments.
    Kernel(Kernel),
    /// The same, with the session's time zone as a last argument.
    KernelInZone(Kernel),
    /// The same, with a last argument that the call leaves out.
    KernelWith(Kernel, fn() -> Sql),
    Aggregate(Reduction),
    Custom(Build),
}

fn custom(build: impl Fn(&mut Translator, Site) -> Translated<Operand> + Send + Sync + 'static) -> Form {
    Form::Custom(Box::new(build))
}

/// One of our functions applied to the result of another.
fn composed(outer: Kernel, inner: Kernel) -> Form {
    custom(move |translator, site| {
        let value = translator.apply(inner, site.arguments, &Type::Opaque);
        Ok(translator.apply(outer, [value], site.result))
    })
}

/// One of our functions with its two arguments the other way round.
fn swapped(kernel: Kernel) -> Form {
    custom(move |translator, site| Ok(translator.apply(kernel, site.arguments.into_iter().rev(), site.result)))
}

/// A cast that leaves the value as it travels.
fn unchanged() -> Form {
    custom(|translator, site| {
        let [value] = exactly(site.arguments)?;
        Ok(Operand::new(translator.with_own_scale(value).sql, site.result.clone()))
    })
}

pub struct Entry {
    /// The name in `pg_catalog`, or [`Call::CAST`].
    pub name: String,
    /// `Opaque` stands for any type, and `Numeric` also for `Decimal`.
    pub arguments: Vec<Type>,
    pub result: Type,
    /// Whether it looks for one string in another, which needs a deterministic collation.
    searches_text: bool,
    pub(crate) form: Form,
}

impl Entry {
    pub fn is_aggregate(&self) -> bool {
        matches!(self.form, Form::Aggregate(_))
    }
}

fn accepts(listed: &Type, actual: &Type) -> bool {
    match (listed, actual) {
        (Type::Opaque, _) | (Type::Numeric, Type::Decimal { .. }) => true,
        (Type::Array(listed), Type::Array(actual)) => accepts(listed, actual),
        _ => listed == actual,
    }
}

#[derive(Default)]
struct List(Vec<Entry>);

impl List {
    fn add(&mut self, name: impl Into<String>, arguments: &[Type], result: Type, form: Form) -> &mut Entry {
        self.0.push_mut(Entry { name: name.into(), arguments: arguments.to_vec(), result, searches_text: false, form })
    }

    fn kernel(&mut self, name: impl Into<String>, arguments: &[Type], result: Type, kernel: Kernel) -> &mut Entry {
        self.add(name, arguments, result, Form::Kernel(kernel))
    }

    fn aggregate(&mut self, name: &str, arguments: &[Type], result: Type, reduction: Reduction) {
        self.add(name, arguments, result, Form::Aggregate(reduction));
    }

    /// The first `count` of the six comparisons, of which the first two need no order. `{}` in the name stands for
    /// each one's letters.
    fn comparisons(&mut self, name: &str, operands: [Type; 2], count: usize) {
        for (letters, comparison) in &Comparison::ALL[..count] {
            self.add(name.replace("{}", letters), &operands, Type::Bool, Form::Compare(*comparison));
        }
    }

    /// The comparisons of a type with itself, and `min` and `max`.
    fn ordered(&mut self, name: &str, ty: Type) {
        self.comparisons(name, [ty.clone(), ty.clone()], 6);
        self.aggregate("min", std::slice::from_ref(&ty), ty.clone(), Reduction::Least);
        self.aggregate("max", std::slice::from_ref(&ty), ty.clone(), Reduction::Greatest);
    }
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let mut list = List::default();
    for add_entries in [numbers::add, strings::add, times::add, collections::add] {
        add_entries(&mut list);
    }
    list.0
});

static BY_NAME: LazyLock<HashMap<&str, Vec<&Entry>>> = LazyLock::new(|| {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    entries().iter().for_each(|entry| by_name.entry(entry.name.as_str()).or_default().push(entry));
    by_name
});

pub fn entries() -> &'static [Entry] {
    &ENTRIES
}

/// The entry for a call with arguments of these types.
pub(crate) fn find<'a>(call: &Call, arguments: impl IntoIterator<Item = &'a Type>) -> Translated<&'static Entry> {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let matches = |entry: &&Entry| {
        entry.arguments.len() == arguments.len()
            && entry.arguments.iter().zip(&arguments).all(|(listed, actual)| accepts(listed, actual))
            && accepts(&entry.result, &call.result)
    };
    let described = || {
        let types = arguments.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
        match call.function.as_str() {
            Call::CAST => format!("a cast from {types} to {}", call.result.name()),
            function => format!("function {function}({types})"),
        }
    };
    match BY_NAME.get(call.function.as_str()).and_then(|entries| entries.iter().copied().find(matches)) {
        Some(entry) if entry.searches_text && !call.collation.deterministic => {
            Err(Refusal::new(format!("{} under a nondeterministic collation", described())))
        }
        found => found.ok_or_else(|| Refusal::new(described())),
    }
}
