//! Completes `CREATE TABLE ... WITH (load_from = ...)`, `definition_from` and `CREATE FOREIGN TABLE` from their files.

use coldfront_archiver::formats::{CSV_OPTIONS, FILE_OPTIONS, SqlType};
use pgrx::pg_sys::CopyStmt;

use super::access::Access;
use super::files::Files;
use super::table::{NAME_COLUMN, TABLE_OPTIONS, WRAPPER, wants_name_column};
use super::{options, value_of};
use crate::pg::definition::{NewTable, Setting};
use crate::pg::error::{Error, Result};
use crate::pg::{names, record, spi, transaction};

const SOURCES: [&str; 2] = ["load_from", "definition_from"];

/// What a composite type's name has room for beside its hash.
const NAME_BYTES: usize = 40;

pub fn is_ours(table: &NewTable) -> bool {
    let has_source = || table.settings().iter().any(|setting| SOURCES.contains(&setting.name.as_str()));
    let is_ours = if table.is_foreign() { table.wrapper().as_deref() == Some(WRAPPER) } else { has_source() };
    is_ours && record::find_relation(c"policy").is_some()
}

/// Gives the `COPY` that is to fill the table, if any.
pub fn complete(mut table: NewTable) -> Result<Option<*mut CopyStmt>> {
    transaction::refuse_if_read_only(c"CREATE TABLE");
    let (schema, mut settings) = (table.free_place(), table.settings());
    if table.is_foreign() {
        if let Some(url) =
            value_of(&settings, "path").map(str::to_owned).filter(|_| schema.is_some() && !table.has_columns())
        {
            add_columns(&mut table, &url, &mut settings, TABLE_OPTIONS)?;
            table.set_settings(&settings);
        }
        if wants_name_column(&settings)? && !table.defines(NAME_COLUMN) && !table.is_partition() {
            table.add_column(NAME_COLUMN, "pg_catalog.text");
        }
        return Ok(None);
    }

    let mut take = |names: &[&str]| settings.extract_if(.., |it| names.contains(&it.name.as_str())).collect::<Vec<_>>();
    let (sources, mut for_files) = (take(&SOURCES), take(&[FILE_OPTIONS, CSV_OPTIONS].concat()));
    let [source] = &sources[..] else {
        return Err(Error::invalid_parameter("give one of load_from and definition_from, once"));
    };
    table.set_settings(&settings);
    // PostgreSQL now reports that the name is taken, or skips the statement.
    let Some(schema) = schema else { return Ok(None) };
    let is_loaded = source.name == SOURCES[0];
    if !table.has_columns() {
        add_columns(&mut table, &source.value, &mut for_files, &[])?;
    } else if !is_loaded {
        return Err(Error::invalid_parameter("definition_from needs an empty column list"));
    }
    Access::of_current_user().readable(&source.value)?;
    Ok(is_loaded.then(|| table.copy_from(schema, &source.value, &for_files)))
}

/// Also adds to the settings what was assumed about the files, so that reading them assumes the same.
fn add_columns(table: &mut NewTable, url: &str, settings: &mut Vec<Setting>, others: &[&str]) -> Result<()> {
    let files = Files::find(Access::of_current_user(), url, options(settings, others)?, false)?;
    let inferred = files.infer()?;
    let has_own_name_column = table.is_foreign() && wants_name_column(settings)?;
    for (name, sql_type) in &inferred.columns {
        if has_own_name_column && name == NAME_COLUMN {
            return Err(Error::invalid_parameter(format!("the files have a column \"{NAME_COLUMN}\" of their own")));
        }
        table.add_column(name, &type_name(sql_type, &mut create_composite));
    }
    if let Some(header) = inferred.header.filter(|_| files.options.header.is_none()) {
        settings.push(Setting::new("header", &header.to_string()));
    }
    if files.has_wildcard && files.options.match_by.is_none() && inferred.header != Some(false) {
        settings.push(Setting::new("match_by", "name"));
    }
    Ok(())
}

/// As SQL. `define` is given the name and the attributes of each composite type, innermost first.
pub fn type_name(sql_type: &SqlType, define: &mut dyn FnMut(&str, &str)) -> String {
    use SqlType::*;
    let name = match sql_type {
        Numeric(Some((precision, scale))) => return format!("numeric({precision},{scale})"),
        Char(length) => return format!("character({length})"),
        Varchar(length) => return format!("character varying({length})"),
        Array(element) => return type_name(element, define) + "[]",
        Record(fields) => {
            let attributes =
                fields.iter().map(|(name, field)| format!("{} {}", names::quoted(name), type_name(field, define)));
            let attributes = attributes.collect::<Vec<_>>().join(", ");
            let stem = fields.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("_");
            let (stem, hash) =
                (&stem[..stem.floor_char_boundary(NAME_BYTES)], blake3::hash(attributes.as_bytes()).to_hex());
            let name = format!("lake_struct.{}", names::quoted(&format!("{stem}_{}", &hash[..16])));
            define(&name, &attributes);
            return name;
        }
        Boolean => "boolean",
        Smallint => "smallint",
        Integer => "integer",
        Bigint => "bigint",
        Numeric(None) => "numeric",
        Real => "real",
        Double => "double precision",
        Text | Unknown => "text",
        Bytea => "bytea",
        Date => "date",
        Time => "time without time zone",
        Timestamp => "timestamp without time zone",
        Timestamptz => "timestamp with time zone",
        Interval => "interval",
        Uuid => "uuid",
        Json => "json",
        Jsonb => "jsonb",
    };
    name.to_owned()
}

/// The schema's owner creates it, so that no user can change a type that others share.
fn create_composite(name: &str, attributes: &str) {
    let exists = || spi::value("SELECT to_regtype($1) IS NOT NULL", &[&name]) == Some(true);
    if exists() {
        return;
    }
    // Whoever else is creating it holds this until they commit.
    spi::execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[&name]);
    let owner = spi::value("SELECT nspowner FROM pg_namespace WHERE nspname = 'lake_struct'", &[]);
    if let Some(owner) = owner.filter(|_| !exists()) {
        transaction::as_owner(owner, || spi::execute(&format!("CREATE TYPE {name} AS ({attributes})"), &[]));
    }
}
