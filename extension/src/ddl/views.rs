//! The views `<table>_hot` and `<table>_cold`.
//!
//! A view is recognised by the alias under which it reads its table. That is part of its definition, so unlike a name
//! or a dependency it survives both a rename and a dump. Anyone can use that alias, so the view's owner must also have
//! the privileges of the table's: otherwise we would lend those to a stranger's query.

use pgrx::PgLogLevel;
use pgrx::pg_sys::Oid;

use super::{digest, run};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::names::{self, qualified, quoted};
use crate::pg::relation::{LockMode, OpenRelation};
use crate::pg::{lock, spi};

const DIGEST_DIGITS: usize = 8;

#[derive(Clone, Copy)]
struct Tier {
    name: &'static str,
    condition: &'static str,
}

const TIERS: [Tier; 2] = [
    Tier { name: "hot", condition: "NOT coldfront.is_cold(tableoid)" },
    Tier { name: "cold", condition: "coldfront.is_cold(tableoid)" },
];

/// The statements that give view `$2` the privileges of table `$1`, once it has the same owner.
const MIRROR_GRANTS: &str = "
    WITH granted AS (
        SELECT c.oid, privilege_type, bool_or(is_grantable) AS is_grantable,
               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class c, aclexplode(coalesce(relacl, acldefault('r', relowner))) acl
        WHERE c.oid IN ($1, $2) GROUP BY c.oid, privilege_type, acl.grantee
    ), wanted AS (SELECT privilege_type, grantee, is_grantable FROM granted WHERE oid = $1),
       held AS (SELECT privilege_type, grantee, is_grantable FROM granted WHERE oid = $2)
    SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, $2::regclass, grantee), 1
    FROM (TABLE held EXCEPT TABLE wanted) surplus
    UNION ALL
    SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $2::regclass, grantee,
                  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), 2
    FROM (TABLE wanted EXCEPT TABLE held) missing
    ORDER BY 2";

/// Creates whichever view is missing, and brings both up to date.
pub fn create(table: Oid) -> Result<()> {
    for tier in TIERS.into_iter().filter(|tier| tier.find(table).is_none()) {
        let view = tier.free_name(table)?;
        tier.define("CREATE", &view, table);
        run(&format!(
            "COMMENT ON VIEW {view} IS 'the rows of its table''s {} partitions; ColdFront keeps it up to date'",
            tier.name
        ));
    }
    refresh(table);
    Ok(())
}

pub fn remove(table: Oid) {
    drop_views(table, false);
}

/// Gives the views, and keeps readers out of them until the transaction ends.
pub(super) fn lock(table: Oid) -> Vec<Oid> {
    existing(table).inspect(|&view| lock::lock_relation(view, LockMode::AccessExclusive)).collect()
}

pub(super) fn refresh_grants(table: Oid) {
    existing(table).for_each(|view| follow_privileges(view, table));
}

fn existing(table: Oid) -> impl Iterator<Item = Oid> {
    TIERS.into_iter().filter_map(move |tier| tier.find(table))
}

/// Returns whether there was any. With `cascade`, a user's own views on top of them go too.
pub(super) fn drop_views(table: Oid, cascade: bool) -> bool {
    let views: Vec<_> = existing(table).map(qualified).collect();
    if !views.is_empty() {
        run(&format!("DROP VIEW {} {}", views.join(", "), if cascade { "CASCADE" } else { "RESTRICT" }));
    }
    !views.is_empty()
}

/// Gives the views that exist the table's name, schema, columns, owner and privileges.
pub(super) fn refresh(table: Oid) {
    for tier in TIERS {
        if let Some(view) = tier.find(table) {
            tier.follow_name(view, table);
            tier.follow_columns(view, table);
            follow_privileges(view, table);
        }
    }
}

impl Tier {
    fn alias(self) -> String {
        format!("coldfront_{}", self.name)
    }

    fn find(self, table: Oid) -> Option<Oid> {
        let query = "
            SELECT DISTINCT ev_class FROM pg_depend d JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
            WHERE refclassid = 'pg_class'::regclass AND refobjid = $1 AND ev_class <> $1 AND ev_type = '1'
              AND strpos(ev_action::text, ':aliasname ' || $2 || ' ') > 0
              AND EXISTS (SELECT FROM pg_class v, pg_class t WHERE v.oid = ev_class AND t.oid = $1
                          AND v.relkind = 'v' AND pg_has_role(v.relowner, t.relowner, 'USAGE'))
            ORDER BY 1";
        spi::value(query, &[&table, &self.alias()])
    }

    /// A name too long for its suffix is cut, and a hash keeps it apart from others that start alike.
    fn view_name(self, table: Oid) -> String {
        let (table, room) = (names::relation(table), names::LONGEST - "_cold".len());
        if table.len() <= room {
            return format!("{table}_{}", self.name);
        }
        let start = &table[..table.floor_char_boundary(room - DIGEST_DIGITS - 1)];
        format!("{start}_{}_{}", digest(&table, DIGEST_DIGITS), self.name)
    }

    /// The view's name, ready for SQL, unless something else has it.
    fn free_name(self, table: Oid) -> Result<String> {
        let name = self.view_name(table);
        if names::is_taken(table, &name) {
            let table = names::relation(table);
            return Err(Error::new(SqlState::ERRCODE_DUPLICATE_TABLE, format!("relation \"{name}\" already exists"))
                .detail(format!("That is the name of the view over the {} rows of \"{table}\".", self.name))
                .hint("Rename the relation or the table."));
        }
        Ok(format!("{}.{}", quoted(&names::schema_of(table)), quoted(&name)))
    }

    fn define(self, command: &str, view: &str, table: Oid) {
        let columns: Vec<_> = column_names(table).iter().map(|name| quoted(name)).collect();
        let (columns, table, alias, condition) = (columns.join(", "), qualified(table), self.alias(), self.condition);
        run(&format!(
            "{command} VIEW {view} WITH (security_invoker) AS SELECT {columns} FROM {table} {alias} WHERE {condition}"
        ));
    }

    /// If the new name is taken the view keeps its old one, rather than block the table's own rename.
    fn follow_name(self, view: Oid, table: Oid) {
        let (schema, name) = (names::schema_of(table), self.view_name(table));
        if (&schema, &name) == (&names::schema_of(view), &names::relation(view)) {
            return;
        }
        if let Err(clash) = self.free_name(table) {
            return clash.report_as(PgLogLevel::WARNING);
        }
        if schema != names::schema_of(view) {
            // Either name may be taken in the schema that it does not belong to.
            run(&format!("ALTER VIEW {} RENAME TO coldfront_moving_{}", qualified(view), view.to_u32()));
            run(&format!("ALTER VIEW {} SET SCHEMA {}", qualified(view), quoted(&schema)));
        }
        run(&format!("ALTER VIEW {} RENAME TO {}", qualified(view), quoted(&name)));
    }

    /// Renames and appends in place, so that a user's own view on top is no obstacle.
    fn follow_columns(self, view: Oid, table: Oid) {
        let (old, new) = (column_names(view), column_names(table));
        for (old, new) in old.iter().zip(&new).filter(|(old, new)| old != new) {
            run(&format!("ALTER VIEW {} RENAME COLUMN {} TO {}", qualified(view), quoted(old), quoted(new)));
        }
        if new.len() > old.len() {
            self.define("CREATE OR REPLACE", &qualified(view), table);
        }
    }
}

pub(super) fn follow_owner(view: Oid, table: Oid) {
    let mirror_owner = "
        SELECT format('ALTER VIEW %s OWNER TO %s', $2::regclass, t.relowner::regrole)
        FROM pg_class t, pg_class v WHERE t.oid = $1 AND v.oid = $2 AND t.relowner <> v.relowner";
    run_each(mirror_owner, view, table);
}

fn follow_privileges(view: Oid, table: Oid) {
    follow_owner(view, table);
    run_each(MIRROR_GRANTS, view, table);
}

/// Runs the statements that a query returns.
fn run_each(query: &str, view: Oid, table: Oid) {
    spi::select(query, &[&table, &view], |row| row.get::<String>(0)).iter().for_each(|statement| run(statement));
}

fn column_names(relation: Oid) -> Vec<String> {
    OpenRelation::open(relation, LockMode::AccessShare).get().columns().iter().map(|column| column.name).collect()
}
