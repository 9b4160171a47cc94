//! The current snapshot of another engine's Iceberg table: its columns, its data files and the rows deleted from them.
//!
//! Whatever would change the rows and is not applied here is refused.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::Field;
use iceberg::spec::{
    DataContentType, DataFileFormat, Manifest, ManifestEntry, ManifestList, SchemaRef, TableMetadata, Transform,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use roaring::RoaringTreemap;

use super::inference::SqlType;
use super::matching::{Target, position_by_name};
use super::meaning::children;
use super::source::{guarded, too_large};
use super::{MAX_BLOCK_BYTES, Options, Source, decompressed};
use crate::error::{Error, Fault, Result};
use crate::filter::Filter;
use crate::read::ReadCounters;
use crate::store::Object;

const DELETED_PATH_ID: i32 = 2_147_483_546;
const DELETED_POSITION_ID: i32 = 2_147_483_545;

pub struct IcebergTable {
    object: Object,
    metadata: TableMetadata,
    /// By the URL of a data file: its sequence number, and the positions deleted from it.
    files: HashMap<String, (i64, RoaringTreemap)>,
}

fn read_whole(object: &Object) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decompressed(object.clone(), None)?.take(MAX_BLOCK_BYTES).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < MAX_BLOCK_BYTES { Ok(bytes) } else { Err(too_large(object, "it", MAX_BLOCK_BYTES)) }
}

fn open_parquet(object: Object) -> Result<Source> {
    Source::open(object, &Options::parse([("format", "parquet")])?, &[])
}

fn id_of(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

fn place_of(source: &Source, id: i32) -> Option<usize> {
    source.fields().iter().position(|field| id_of(field) == Some(id))
}

impl IcebergTable {
    pub fn open(object: Object) -> Result<Self> {
        let json = read_whole(&object)?;
        Ok(Self { metadata: guarded(&object, || Ok(serde_json::from_slice(&json)?))?, object, files: HashMap::new() })
    }

    fn schema(&self) -> &SchemaRef {
        self.metadata.current_schema()
    }

    fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        self.object
            .refuse(Fault::Unsupported, what)
            .with_hint("Have the engine that wrote the table rewrite its data files.")
    }

    pub fn columns(&self) -> Result<Vec<(String, SqlType)>> {
        let schema = guarded(&self.object, || Ok(iceberg::arrow::schema_to_arrow_schema(self.schema())?))?;
        Ok(schema.fields().iter().map(|field| (field.name().clone(), SqlType::of(field))).collect())
    }

    /// Reads the manifests and the delete files, and gives the URLs of the data files in order. `find` gets at a URL,
    /// if the reader may.
    pub fn load<E: From<Error>>(&mut self, mut find: impl FnMut(&str) -> Result<Object, E>) -> Result<Vec<String>, E> {
        let Some(snapshot) = self.metadata.current_snapshot() else { return Ok(Vec::new()) };
        let list = find(snapshot.manifest_list())?;
        let (bytes, version) = (read_whole(&list)?, self.metadata.format_version());
        let mut deletes = Vec::new();
        for listed in guarded(&list, || Ok(ManifestList::parse_with_version(&bytes, version)?))?.entries() {
            let object = find(&listed.manifest_path)?;
            let bytes = read_whole(&object)?;
            let manifest = guarded(&object, || Ok(Manifest::parse_avro(&bytes)?))?;
            for entry in manifest.entries().iter().filter(|entry| entry.is_alive()) {
                self.check(entry)?;
                let (url, sequence) =
                    (entry.file_path().to_owned(), entry.sequence_number().unwrap_or(listed.sequence_number));
                if entry.content_type() == DataContentType::Data {
                    self.files.insert(url, (sequence, RoaringTreemap::new()));
                } else {
                    deletes.push((url, sequence));
                }
            }
        }
        for (url, sequence) in deletes {
            self.apply_deletes(Arc::new(open_parquet(find(&url)?)?), sequence)?;
        }
        let mut urls: Vec<_> = self.files.keys().cloned().collect();
        urls.sort_unstable();
        Ok(urls)
    }

    fn check(&self, entry: &ManifestEntry) -> Result<()> {
        match (entry.content_type(), entry.file_format()) {
            (DataContentType::EqualityDeletes, _) => Err(self.unsupported("equality deletes are not supported")),
            (_, DataFileFormat::Puffin) => Err(self.unsupported("deletion vectors are not supported")),
            (_, DataFileFormat::Parquet) => Ok(()),
            (_, other) => Err(self.unsupported(format_args!("{other} files in an Iceberg table are not supported"))),
        }
    }

    fn apply_deletes(&mut self, deletes: Arc<Source>, sequence: i64) -> Result<()> {
        let damaged = || deletes.object.damaged("it does not list files and positions");
        let columns: Option<Vec<_>> =
            [DELETED_PATH_ID, DELETED_POSITION_ID].map(|id| place_of(&deletes, id)).into_iter().collect();
        for part in deletes.parts(&Filter::All(Vec::new()), &ReadCounters::default())? {
            for rows in part.read(columns.clone().ok_or_else(damaged)?) {
                let columns = rows?.columns;
                let lists = columns[0].as_string_view_opt().zip(columns[1].as_primitive_opt::<Int64Type>());
                let (paths, positions) = lists.ok_or_else(damaged)?;
                for (path, position) in paths.iter().zip(positions) {
                    let (path, position) = path.zip(position).ok_or_else(damaged)?;
                    if let Some((_, deleted)) = self.files.get_mut(path).filter(|(written, _)| *written <= sequence) {
                        deleted.insert(position as u64);
                    }
                }
            }
        }
        Ok(())
    }

    /// Opens the data file that [`Self::load`] called `url`, and gives each target's place among its fields.
    pub fn open_file(&self, url: &str, object: Object, targets: &[Target]) -> Result<(Source, Vec<Option<usize>>)> {
        let mut source = open_parquet(object)?;
        source.deleted = self.files[url].1.clone();
        if source.fields().iter().all(|field| id_of(field).is_none()) {
            return Err(self.unsupported(format_args!("\"{url}\" has no field ids")));
        }
        let columns = self.schema().as_struct().fields();
        let places = targets.iter().map(|target| {
            let name = &target.name;
            let column =
                position_by_name(columns.iter().map(|column| column.name.as_str()), name).map(|place| &columns[place]);
            let column = column
                .ok_or_else(|| self.object.refuse(Fault::Malformed, format_args!("it has no column \"{name}\"")))?;
            let mut keys = self.metadata.partition_specs_iter().flat_map(|spec| spec.fields());
            let is_key = keys.any(|key| key.source_id == column.id && key.transform == Transform::Identity);
            match place_of(&source, column.id) {
                None if is_key || column.initial_default.is_some() => {
                    Err(self.unsupported(format_args!("the values of \"{name}\" are not in \"{url}\"")))
                }
                Some(place) if !self.has_same_fields(&source.fields()[place]) => Err(self.unsupported(format_args!(
                    "fields of \"{name}\" were renamed or replaced after \"{url}\" was written"
                ))),
                place => Ok(place),
            }
        });
        let places = places.collect::<Result<_>>()?;
        Ok((source, places))
    }

    /// Fields of structs are read by name, so each name must still stand for the same id.
    fn has_same_fields(&self, field: &Field) -> bool {
        let is_struct = matches!(field.data_type(), arrow_schema::DataType::Struct(_));
        let now = id_of(field).and_then(|id| self.schema().field_by_id(id)?.field_type.clone().to_struct_type());
        children(field.data_type()).iter().all(|child| {
            let is_same = now.as_ref().filter(|_| is_struct).is_none_or(|now| {
                now.fields().iter().all(|other| (other.name == *child.name()) == (Some(other.id) == id_of(child)))
            });
            is_same && self.has_same_fields(child)
        })
    }
}
