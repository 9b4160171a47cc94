//! Draws typed expressions from the allow-list, and from the syntax that is pushed down besides.

use fastrand::Rng;

use super::values::{DOMAINS, Domain, pick};
use crate::harness::{Client, literal};

#[rustfmt::skip]
pub const ZONES: &[&str] = &[
    "UTC", "America/New_York", "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Apia",
    "America/Sao_Paulo", "Africa/Casablanca", "UTC+3", "<+0530>-05:30",
];

#[rustfmt::skip]
const FIELDS: &[&str] = &[
    "microseconds", "milliseconds", "second", "minute", "hour", "day", "week", "month", "quarter", "year", "decade",
    "century", "millennium", "dow", "isodow", "doy", "isoyear", "epoch", "timezone", "timezone_hour", "timezone_minute",
];

/// Types that have an equality, and those that have an order too.
const UNORDERED: &[&str] = &["jsonb", "anyenum", "integer[]", "text[]"];
#[rustfmt::skip]
const ORDERED: &[&str] = &[
    "boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text", "bpchar", "bytea", "uuid",
    "date", "time", "timestamp", "timestamptz", "interval",
];

/// A row of `coldfront.pushed_functions`.
#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub arguments: Vec<String>,
    pub result: String,
    pub is_aggregate: bool,
}

pub fn allow_list(session: &Client) -> Vec<Function> {
    let rows = session
        .rows("SELECT name, array_to_string(arguments, ','), result, is_aggregate FROM coldfront.pushed_functions");
    let parse = |row: &String| {
        let fields: Vec<_> = row.split('|').collect();
        let arguments = fields[1].split_terminator(',').map(str::to_owned).collect();
        Function { name: fields[0].into(), arguments, result: fields[2].into(), is_aggregate: fields[3] == "t" }
    };
    rows.iter().map(parse).collect()
}

pub struct Generator<'a> {
    pub rng: Rng,
    pub functions: &'a [Function],
    /// The aliases of the tables in reach.
    pub tables: &'static [&'static str],
}

impl Generator<'_> {
    pub fn one_of(&mut self, choices: &[&'static str]) -> &'static str {
        pick(&mut self.rng, choices)
    }

    pub fn any_type(&mut self) -> &'static str {
        DOMAINS[self.rng.usize(..DOMAINS.len())].name
    }

    pub fn ordered_type(&mut self) -> &'static str {
        self.one_of(ORDERED)
    }

    pub fn groupable_type(&mut self) -> &'static str {
        let choices = if self.rng.usize(..5) == 0 { UNORDERED } else { ORDERED };
        self.one_of(choices)
    }

    fn element_type(&mut self) -> &'static str {
        std::iter::repeat_with(|| self.any_type()).find_map(|name| name.strip_suffix("[]")).unwrap()
    }

    pub fn column(&mut self, ty: &str) -> String {
        let columns: Vec<_> = Domain::named(ty).columns().collect();
        let (name, declared) = &columns[self.rng.usize(..columns.len())];
        // Polymorphic functions want one type, and `varchar` is another.
        format!("{}.{name}{}", self.one_of(self.tables), if declared.starts_with("varchar") { "::text" } else { "" })
    }

    /// A literal, or a parameter, whose value the planner does not know.
    fn constant(&mut self, ty: &str) -> String {
        let value = Domain::named(ty).literal(&mut self.rng);
        if self.rng.usize(..4) == 0 { format!("(SELECT {value})::{}", Domain::named(ty).sql_type()) } else { value }
    }

    pub fn expression(&mut self, ty: &str, depth: usize) -> String {
        let Some(inner) = depth.checked_sub(1) else {
            return if self.rng.usize(..3) == 0 { self.constant(ty) } else { self.column(ty) };
        };
        let calls: Vec<_> =
            self.functions.iter().filter(|function| function.result == ty && !function.is_aggregate).collect();
        let any = |generator: &mut Self, ty: &str| {
            let depth = generator.rng.usize(..=inner);
            generator.expression(ty, depth)
        };
        let has_array = DOMAINS.iter().any(|domain| domain.name.strip_suffix("[]") == Some(ty));
        match (self.rng.usize(..16), ty.strip_suffix("[]")) {
            (0, _) => format!("CASE WHEN {} THEN {} ELSE {} END", any(self, "boolean"), any(self, ty), any(self, ty)),
            (1, _) => format!(
                "CASE {} WHEN 1 THEN {} WHEN 0 THEN {} END",
                self.column("integer"),
                any(self, ty),
                any(self, ty)
            ),
            (2, _) => format!("coalesce({}, {})", any(self, ty), any(self, ty)),
            (3, _) if ORDERED.contains(&ty) => {
                format!("{}({}, {})", self.one_of(&["greatest", "least", "nullif"]), any(self, ty), any(self, ty))
            }
            (4, _) if has_array => format!("({})[{}]", any(self, &format!("{ty}[]")), any(self, "integer")),
            (5..10, _) if ty == "boolean" => self.predicate(inner),
            (5..10, Some(element)) => format!("ARRAY[{}, {}]", any(self, element), any(self, element)),
            (_, Some(_)) => {
                let [lower, upper] =
                    [(); 2].map(|()| if self.rng.usize(..4) == 0 { String::new() } else { any(self, "integer") });
                format!("({})[{lower}:{upper}]", any(self, ty))
            }
            _ if calls.is_empty() => self.column(ty),
            _ => {
                let function = calls[self.rng.usize(..calls.len())];
                self.call(function, inner)
            }
        }
    }

    fn predicate(&mut self, depth: usize) -> String {
        let (ty, element) = (self.groupable_type(), self.element_type());
        let [left, right, third] = [(); 3].map(|()| self.expression(ty, depth));
        let [one, other] = [(); 2].map(|()| self.expression("boolean", depth));
        let not = self.one_of(&["", "NOT "]);
        match self.rng.usize(..8) {
            0 => format!("({not}{one} {} {other})", self.one_of(&["AND", "OR"])),
            1 => format!("({one} IS {not}{})", self.one_of(&["TRUE", "FALSE", "UNKNOWN"])),
            2 => format!("({left} IS {not}NULL)"),
            3 => format!("({left} IS {not}DISTINCT FROM {right})"),
            4 => format!("({left} {not}IN ({right}, {third}, {}, {}))", self.constant(ty), self.constant(ty)),
            5 => format!(
                "({} {not}LIKE {} ({}))",
                self.column("text"),
                self.one_of(&["ANY", "ALL"]),
                self.constant("text[]")
            ),
            _ => {
                let (value, array) = (self.expression(element, depth), self.expression(&format!("{element}[]"), depth));
                format!(
                    "({value} {} {} ({array}))",
                    self.one_of(&["=", "=", "<>", "<", ">="]),
                    self.one_of(&["ANY", "ALL"])
                )
            }
        }
    }

    /// An argument for which a value drawn from its whole type would nearly always be an error.
    fn special_argument(&mut self, function: &Function, position: usize) -> Option<String> {
        Some(match (function.name.as_str(), position, function.arguments[position].as_str()) {
            ("extract" | "date_part", 0, _) => literal(self.one_of(FIELDS)),
            ("date_trunc", 0, _) => literal(self.one_of(&FIELDS[..14])),
            ("date_trunc", 2, _) | ("timezone", 0, _) => format!("{}::text", literal(self.one_of(ZONES))),
            ("numeric", 1, _) => (((self.rng.i32(4..20) << 16) | self.rng.i32(0..4)) + 4).to_string(),
            ("varchar", 1, _) => self.rng.i32(5..9).to_string(),
            ("lpad" | "rpad", 1, _) | ("round" | "trunc", 1, _) => format!("{} % 9", self.expression("integer", 0)),
            ("percentile_cont" | "percentile_disc", 0, "double precision") => {
                self.one_of(&["0", "0.1", "0.5", "0.75", "1", "NULL"]).to_owned() + "::float8"
            }
            ("percentile_cont" | "percentile_disc", 0, _) => {
                self.one_of(&["'{0.25,0.9}'", "'{1,NULL,0}'"]).to_owned() + "::float8[]"
            }
            // Sums of these are the same in any order.
            ("sum" | "avg", 0, ty @ ("real" | "double precision")) => {
                format!("({} / 4.0)::{ty}", self.column("smallint"))
            }
            _ => return None,
        })
    }

    /// A call that reads at least one column.
    pub fn call(&mut self, function: &Function, depth: usize) -> String {
        let (mut arguments, mut reads_column) = (Vec::new(), false);
        for (position, listed) in function.arguments.iter().enumerate() {
            let ty = match listed.as_str() {
                "any" => self.any_type().to_owned(),
                "anyarray" => format!("{}[]", self.element_type()),
                other => other.to_owned(),
            };
            let depth = self.rng.usize(..=depth);
            let argument = self.special_argument(function, position).unwrap_or_else(|| self.expression(&ty, depth));
            reads_column |= self.tables.iter().any(|table| argument.contains(&format!("{table}.")));
            arguments.push(argument);
        }
        if !reads_column && !arguments.is_empty() {
            return self.call(function, depth);
        }
        let filter = if function.is_aggregate && self.rng.usize(..4) == 0 {
            format!(" FILTER (WHERE {})", self.expression("boolean", depth))
        } else {
            String::new()
        };
        match (function.name.as_str(), &arguments[..]) {
            ("cast", [value]) => format!("({value})::{}", function.result),
            ("count", []) => format!("count(*){filter}"),
            (name, [fraction, value]) if function.is_aggregate => {
                format!("{name}({fraction}) WITHIN GROUP (ORDER BY {value}){filter}")
            }
            (name, [value]) if function.is_aggregate => {
                format!("{name}({}{value}){filter}", self.one_of(&["", "", "DISTINCT "]))
            }
            (name, [document, path]) if name.contains("extract_path") => format!("{name}({document}, VARIADIC {path})"),
            (name, _) => format!("pg_catalog.\"{name}\"({})", arguments.join(", ")),
        }
    }

    pub fn aggregate(&mut self, depth: usize) -> String {
        let aggregates: Vec<_> = self.functions.iter().filter(|function| function.is_aggregate).collect();
        let function = aggregates[self.rng.usize(..aggregates.len())];
        self.call(function, depth)
    }
}
