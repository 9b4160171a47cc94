//! Puts the described inputs together: as a tree for the rewriter, and as the paths that supply PostgreSQL's rows.

use std::collections::HashSet;

use coldfront_rewriter::Refusal;
use coldfront_rewriter::tree::{Expr, Relation};

use super::{ColdLeaf, Files, Input, Joins, Need, Sources, bare, cold_path};
use crate::pg::expression::Expression;
use crate::pg::path::Path;
use crate::pg::planner::Rel;
use crate::pg::syntax::Syntax;
use crate::pushdown::describe::{Described, Describer, filtered};

fn cheapest_path(rel: Rel) -> Described<Path> {
    rel.paths().next().map(bare).ok_or_else(|| Refusal::new("a lateral reference"))
}

impl Describer {
    /// Finishes the joins, now that all that is needed of the inputs is known.
    pub fn assemble(&mut self, mut joins: Joins) -> Described<(Relation, Sources)> {
        if let Some((_, array, element)) = self.inputs.expansions.pop() {
            joins = Joins::Unnest { input: Box::new(joins), array, element: element.id, conditions: Vec::new() };
        }
        let mut sources = Sources {
            inputs: Vec::new(),
            joined_rows: self.inputs.joined_rows,
            join_keys: self.inputs.join_keys.clone(),
        };
        Ok((self.relation(joins, &mut sources)?, sources))
    }

    fn relation(&self, joins: Joins, sources: &mut Sources) -> Described<Relation> {
        Ok(match joins {
            Joins::Input(input) => self.input(input, sources)?,
            Joins::Join { kind, sides, on, afterwards } => {
                let [left, right] = sides.map(|side| self.relation(side, sources).map(Box::new));
                filtered(Relation::Join { kind, left: left?, right: right?, condition: Expr::And(on) }, afterwards)
            }
            Joins::Unnest { input, array, element, conditions } => filtered(
                Relation::Unnest { input: Box::new(self.relation(*input, sources)?), array, element },
                conditions,
            ),
        })
    }

    /// Reads a hot leaf: with parallel workers, if they are cheaper.
    fn hot_path(&self, leaf: Rel, values: &[Expression]) -> Described<Path> {
        let alone = cheapest_path(leaf)?.with_target(values);
        let shared = leaf.partial_path().filter(|_| self.may_start_workers).map(bare);
        let gathered = shared.and_then(|shared| shared.with_target(values).gathered());
        Ok(gathered.filter(|gathered| gathered.costs().1 < alone.costs().1).unwrap_or(alone))
    }

    fn input(&self, input: usize, sources: &mut Sources) -> Described<Relation> {
        let source = sources.count();
        let scan = |needs: &[Need], source| {
            let (values, columns): (Vec<_>, _) =
                needs.iter().filter(|need| need.input == input).map(|need| (need.value, need.column.clone())).unzip();
            (values, Relation::Scan { source, columns })
        };
        let (values, rows) = scan(&self.inputs.values, source);
        let (table, conditions) = match &self.inputs.inputs[input] {
            Input::Tiered(table, conditions) => (*table, conditions),
            Input::Heap(rel) | Input::Elements(rel, _) => {
                sources.inputs.push((cheapest_path(*rel)?.with_target(&values), None));
                return Ok(rows);
            }
        };

        let (file_columns, files) = scan(&self.inputs.file_columns, source + 1);
        let (mut heaps, mut leaves, mut tables) = (Vec::new(), Vec::new(), HashSet::new());
        for leaf in table.leaves() {
            let inherited = |values: &[Expression]| values.iter().map(|value| leaf.inherit(*value)).collect::<Vec<_>>();
            let own_values = inherited(&values);
            heaps.push(match cold_path(leaf).zip(leaf.table()) {
                None => self.hot_path(leaf, &own_values)?,
                Some((path, table)) => {
                    // A member of a union may compute a column, give it another type modifier, or occur twice.
                    let number = |column: &Expression| {
                        let own = leaf.inherit(*column);
                        let Syntax::Column { number: number @ 1.., .. } = own.syntax() else { return None };
                        (own.type_modifier() == column.type_modifier()).then_some(number)
                    };
                    let columns = file_columns.iter().map(number).collect::<Option<_>>();
                    let columns = columns.filter(|_| tables.insert(table));
                    leaves.push(ColdLeaf {
                        table,
                        path,
                        columns: columns.ok_or_else(|| Refusal::new("a UNION ALL of this form"))?,
                    });
                    path.delta_only().with_target(&own_values)
                }
            });
        }
        let heap =
            if heaps[0].rel().number() == table.number() { heaps[0] } else { Path::union(table, &heaps, &values) };
        sources.inputs.push((heap, Some(Files { leaves, columns: file_columns })));

        let needs = self.inputs.values.iter().filter(|need| need.input == input);
        let columns = needs.filter_map(|need| Some((need.column.id, need.from_files.clone()?))).collect();
        let files = Relation::Project { input: Box::new(filtered(files, conditions.clone())), columns };
        Ok(Relation::Union(Box::new(files), Box::new(rows)))
    }
}
