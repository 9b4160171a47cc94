//! Has files supply the members of `jsonb` documents that a query looks at, rather than the documents.

use coldfront_json::{Json, subscript};

use super::{Branch, Narrowing, Supplied};
use crate::Value;
use crate::tree::{Call, Collation, Column, Expr, Type};

/// A file without columns for them searches its documents once for each member, so a test of more keys stays as it is.
const MOST_KEYS: usize = 8;

/// A place in the documents of a scanned column.
#[derive(Clone)]
struct Place {
    column: usize,
    keys: Vec<String>,
}

impl Place {
    fn within(&self, key: &str) -> Self {
        Self { column: self.column, keys: self.keys.iter().cloned().chain([key.to_owned()]).collect() }
    }
}

struct Rewriter<'a, 'n> {
    narrowing: &'a mut Narrowing<'n>,
    source: usize,
    scanned: Vec<Column>,
}

fn test(function: &str, arguments: [Expr; 2]) -> Expr {
    let (function, arguments) = (function.to_owned(), arguments.into());
    Expr::Call(Call { function, arguments, result: Type::Bool, collation: Collation::default() })
}

fn is_present(value: Expr) -> Expr {
    Expr::Not(Box::new(Expr::IsNull(Box::new(value))))
}

impl Rewriter<'_, '_> {
    fn text(&self, constant: &Expr) -> Option<String> {
        if let Value::Text(text) = self.narrowing.value(constant)? { Some(text.clone()) } else { None }
    }

    fn texts(&self, constant: &Expr) -> Option<Vec<String>> {
        let Value::List(items) = self.narrowing.value(constant)? else { return None };
        items.iter().map(|item| if let Value::Text(text) = item { Some(text.clone()) } else { None }).collect()
    }

    /// Where an expression of type `jsonb` points.
    fn place(&self, expr: &Expr) -> Option<Place> {
        match expr {
            Expr::Column(Column { id, ty: Type::Jsonb }) => {
                Some(Place { column: self.scanned.iter().position(|column| column.id == *id)?, keys: Vec::new() })
            }
            Expr::Relabel(document, Type::Jsonb) => self.place(document),
            Expr::Call(call) if call.result == Type::Jsonb => self.selected(call),
            _ => None,
        }
    }

    /// Where `->`, `#>` or their forms for text point.
    fn selected(&self, call: &Call) -> Option<Place> {
        let [document, selector] = &call.arguments[..] else { return None };
        let keys = match call.function.trim_end_matches("_text") {
            "jsonb_object_field" => vec![self.text(selector)?],
            // A step that reads as a number may also pick an element of an array.
            "jsonb_extract_path" => {
                self.texts(selector).filter(|keys| keys.iter().all(|key| subscript(key).is_none()))?
            }
            _ => return None,
        };
        let place = keys.iter().fold(self.place(document)?, |place, key| place.within(key));
        (!keys.is_empty()).then_some(place)
    }

    fn member(&mut self, Place { column, keys }: Place, as_text: bool) -> Expr {
        let (wanted, id) = (Supplied::Member { column, keys, as_text }, self.narrowing.new_id());
        let supplied = &mut self.narrowing.readings[self.source].as_mut().expect("the source reads files").columns;
        let position = supplied.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            supplied.push(wanted);
            self.scanned.push(Column { id, ty: if as_text { Type::Text } else { Type::Jsonb } });
            supplied.len() - 1
        });
        Expr::Column(self.scanned[position].clone())
    }

    /// An object has the key if the member is there. The outline answers for any other document, and for NULL.
    fn exists(&mut self, document: &Place, key: String) -> Expr {
        let (member, outline) = (self.member(document.within(&key), false), self.member(document.clone(), false));
        Expr::Or(vec![is_present(member), test("jsonb_exists", [outline, Expr::Value(Value::Text(key), Type::Text)])])
    }

    fn contains(&mut self, document: Place, wanted: &str) -> Option<Expr> {
        let needed = Json::new(wanted).leaves().filter(|leaves| !leaves.is_empty())?;
        let terms = needed.into_iter().map(|(keys, value)| {
            // Below the top, an array does not contain a bare scalar.
            let function = if value.is_scalar() { "jsonb_eq" } else { "jsonb_contains" };
            let member = self.member(Place { keys, ..document }, false);
            let holds = test(function, [member, Expr::Value(Value::Text(value.source().into()), Type::Jsonb)]);
            Expr::Coalesce(vec![holds, Expr::Boolean(false)])
        });
        let all = Expr::And(terms.collect());
        Some(Expr::Case {
            arms: vec![(is_present(self.member(document, false)), all)],
            otherwise: Box::new(Expr::Null(Type::Bool)),
        })
    }

    fn replacement(&mut self, expr: &Expr) -> Option<Expr> {
        let Expr::Call(call) = expr else { return None };
        if let Some(place) = self.selected(call) {
            return Some(self.member(place, call.result == Type::Text));
        }
        let (document, operand) = match (call.function.as_str(), &call.arguments[..]) {
            ("jsonb_contained", [operand, document]) | (_, [document, operand]) => (document, operand),
            _ => return None,
        };
        let document = self.place(document).filter(|place| place.keys.is_empty())?;
        let each_exists = |rewriter: &mut Self| {
            let keys = rewriter.texts(operand).filter(|keys| (1..=MOST_KEYS).contains(&keys.len()))?;
            Some(keys.into_iter().map(|key| rewriter.exists(&document, key)).collect())
        };
        match call.function.as_str() {
            "jsonb_exists_any" => each_exists(self).map(Expr::Or),
            "jsonb_exists_all" => each_exists(self).map(Expr::And),
            "jsonb_exists" => self.text(operand).map(|key| self.exists(&document, key)),
            "jsonb_contains" | "jsonb_contained" => self.contains(document, &self.text(operand)?),
            _ => None,
        }
    }
}

impl Narrowing<'_> {
    pub(super) fn use_members(&mut self, branch: &mut Branch) {
        let mut rewriter = Rewriter { narrowing: self, source: branch.source, scanned: branch.scanned.clone() };
        branch.expressions().for_each(|expression| expression.rewrite(&mut |part| rewriter.replacement(part)));
        *branch.scanned = rewriter.scanned;
    }
}
