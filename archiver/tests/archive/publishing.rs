//! Published metadata is read back by the Iceberg library's own scan, which shares no code with our writer's diffing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use coldfront_archiver::*;
use fastrand::Rng;
use futures::TryStreamExt;
use iceberg::expr::{Predicate, Reference};
use iceberg::spec::{Datum, ManifestList, Operation, TableMetadata};
use iceberg::table::StaticTable;
use roaring::RoaringTreemap;

use crate::fixtures::*;
use crate::model::*;

const DAY: Duration = Duration::from_secs(86_400);

/// A table in which each row's key is its row id.
struct Table {
    lake: Lake,
    state: TableState,
    metadata_path: Option<String>,
    next_id: RowId,
}

impl Table {
    fn new() -> Self {
        let fields = vec![Field::new(7, "key", Kind::Long), Field::new(3, "text", Kind::String)];
        let state = TableState {
            uuid: uuid::Uuid::new_v4(),
            fields,
            last_field_id: 9,
            sort_by: vec![7],
            rows_identity: String::new(),
            files: vec![],
        };
        Self { lake: Lake::new(), state, metadata_path: None, next_id: 0 }
    }

    fn add(&mut self, written: WrittenFile) {
        let reader = Some(self.lake.open(&written));
        self.state.files.push(PublishedFile { file: written.file, deleted: RoaringTreemap::new(), reader });
    }

    fn append(&mut self, count: u64) {
        let options = ExportOptions { first_row_id: self.next_id, ..self.lake.options(&self.state.fields) };
        let rows = rows_with_keys(self.next_id as i64..(self.next_id + count) as i64);
        self.next_id += count;
        self.add(self.lake.export_one_file(&options, &rows));
    }

    fn live_batches(&self, file: &PublishedFile) -> Vec<Result<Batch>> {
        let ids: Vec<FieldId> = self.state.fields.iter().map(|field| field.id).collect();
        let batches =
            file.reader.as_ref().unwrap().read(&ids, std::slice::from_ref(&(0..file.file.rows)), None, &Arc::default());
        batches.unwrap().map(|batch| batch?.without(&file.deleted)).collect()
    }

    fn compact(&mut self, index: usize) {
        let old = self.state.files.remove(index);
        let options = self.lake.options(&self.state.fields);
        for written in rewrite(&self.lake.store, options, self.live_batches(&old).into_iter()).unwrap() {
            self.add(written);
        }
    }

    fn live_keys(&self) -> Vec<i128> {
        let batches = self.state.files.iter().flat_map(|file| self.live_batches(file));
        let ids: BTreeSet<RowId> = batches.flat_map(|batch| batch.unwrap().row_ids.to_vec()).collect();
        ids.into_iter().map(i128::from).collect()
    }

    fn publish(&mut self, retention: Duration) -> Publication {
        let rows = self.state.files.iter().map(|file| file.file.rows).sum::<u64>();
        let deleted = self.state.files.iter().map(|file| file.deleted.len()).sum::<u64>();
        self.state.rows_identity = format!("{} of {}", rows.wrapping_sub(deleted), self.next_id);
        let publication = publish(&self.lake.store, self.metadata_path.as_deref(), &self.state, retention).unwrap();
        self.metadata_path = Some(publication.metadata_path.clone());
        publication
    }

    fn metadata(&self) -> TableMetadata {
        serde_json::from_slice(&self.lake.store.get(self.metadata_path.as_ref().unwrap()).unwrap()).unwrap()
    }

    fn summary(&self, key: &str) -> Option<u64> {
        self.metadata().current_snapshot()?.summary().additional_properties.get(key)?.parse().ok()
    }

    /// The ascending values of an integer column, as another engine finds them.
    fn scan(&self, column: &str, snapshot: Option<i64>, predicate: Predicate) -> Vec<i128> {
        let batches: Vec<_> = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let name = iceberg::TableIdent::from_strs(["test", "table"]).unwrap();
            let table =
                StaticTable::from_metadata(self.metadata(), name, iceberg::io::FileIO::new_with_fs()).await.unwrap();
            let scan = table.scan().select([column]).with_filter(predicate);
            let scan = if let Some(snapshot) = snapshot { scan.snapshot_id(snapshot) } else { scan };
            scan.build().unwrap().to_arrow().await.unwrap().try_collect().await.unwrap()
        });
        let rows = batches.iter().flat_map(|batch| to_rows(batch.columns(), batch.num_rows()));
        let mut values: Vec<i128> =
            rows.map(|row| if let Some(Scalar::Int(key)) = row[0].scalar() { *key } else { -1 }).collect();
        values.sort_unstable();
        values
    }
}

#[test]
fn other_engines_see_each_state_and_nothing_is_left_over() {
    for (seed, retention) in [(0, Duration::ZERO), (1, Duration::ZERO), (2, DAY)] {
        let (mut table, mut rng) = (Table::new(), Rng::with_seed(seed));
        let mut history = Vec::new();
        for step in 0..30 {
            let files = table.state.files.len();
            match rng.usize(..10) {
                0..=3 if files > 0 => {
                    let file = &mut table.state.files[rng.usize(..files)];
                    file.deleted.extend((0..3).map(|_| rng.u64(file.file.first_row_id..file.file.last_row_id + 3)));
                }
                4 | 5 if files > 0 => table.compact(rng.usize(..files)),
                6 if files > 0 => drop(table.state.files.remove(rng.usize(..files))),
                _ => table.append(rng.u64(1..20)),
            }
            let retention = if step == 29 { Duration::ZERO } else { retention };
            if step == 29 && seed == 2 {
                for (snapshot, keys) in &history {
                    assert_eq!(&table.scan("key", Some(*snapshot), Predicate::AlwaysTrue), keys, "an old snapshot");
                }
            }
            let publication = table.publish(retention);
            for path in publication.unreferenced.iter().chain(&publication.unreferenced_data) {
                std::fs::remove_file(table.lake.on_disk(path)).unwrap();
            }
            let keys = table.live_keys();
            assert_eq!(table.scan("key", None, Predicate::AlwaysTrue), keys, "seed {seed}, step {step}");
            let live = table.summary("total-records").unwrap() - table.summary("total-position-deletes").unwrap();
            let contents = inspect_publication(&table.lake.store, &publication.metadata_path).unwrap();
            assert_eq!((live, contents.rows), (keys.len() as u64, keys.len() as u64));
            assert_eq!(contents.data_files, table.state.files.iter().map(|file| file.file.path.clone()).collect());
            assert_eq!(contents.referenced, table.lake.paths().into_iter().collect(), "seed {seed}, step {step}");
            history.push((table.metadata().current_snapshot_id().unwrap(), keys));
        }
        assert_eq!(table.metadata().snapshots().len(), 1);
    }
}

#[test]
fn a_snapshot_names_its_operation_and_an_unchanged_table_writes_nothing() {
    let mut table = Table::new();
    let check = |table: &mut Table, operation, key, count| {
        assert!(table.publish(DAY).changed);
        assert_eq!(table.metadata().current_snapshot().unwrap().summary().operation, operation);
        assert_eq!(table.summary(key), Some(count), "{key}");
        let before = (table.lake.paths(), table.metadata_path.clone());
        table.state.files.reverse();
        assert!(!table.publish(DAY).changed);
        assert_eq!((table.lake.paths(), table.metadata_path.clone()), before);
    };
    check(&mut table, Operation::Append, "total-records", 0);
    table.append(10);
    check(&mut table, Operation::Append, "added-records", 10);
    table.state.files[0].deleted.extend([1, 2]);
    check(&mut table, Operation::Delete, "added-position-deletes", 2);
    table.compact(0);
    check(&mut table, Operation::Replace, "removed-delete-files", 1);
    table.state.files[0].deleted.insert(3);
    table.compact(0);
    check(&mut table, Operation::Overwrite, "added-records", 7);
    table.state.files.clear();
    check(&mut table, Operation::Delete, "deleted-records", 7);
    assert_eq!(table.metadata().snapshots().len(), 6);
    let expire =
        |retention| expire_snapshots(&table.lake.store, table.metadata_path.as_ref().unwrap(), retention).unwrap();
    let (waiting, expired) = (expire(DAY), expire(Duration::ZERO));
    assert!(!waiting.changed && waiting.oldest_replaced_at.is_some() && expired.oldest_replaced_at.is_none());
    table.metadata_path = Some(expired.metadata_path);
    assert_eq!(table.metadata().snapshots().len(), 1);
}

#[test]
fn the_schema_evolves_by_field_id() {
    let mut table = Table::new();
    table.state.fields[0].kind = Kind::Int;
    table.append(5);
    table.publish(Duration::ZERO);
    assert_eq!((table.metadata().last_column_id(), table.metadata().uuid()), (9, table.state.uuid));
    assert_eq!(table.metadata().default_sort_order().fields[0].source_id, 7);

    table.state.fields = vec![Field::new(7, "text", Kind::Long), Field::new(10, "key", Kind::String)];
    (table.state.last_field_id, table.state.sort_by) = (10, vec![]);
    table.append(2);
    table.publish(Duration::ZERO);
    assert_eq!(table.scan("text", None, Reference::new("text").greater_than(Datum::long(3))), [4, 5, 6]);
    assert_eq!(table.scan("text", None, Reference::new("key").is_not_null()), [5, 6]);
    assert_eq!(table.metadata().schemas_iter().len(), 1);
}

#[test]
fn published_bounds_cover_every_value() {
    for seed in 0..8 {
        let mut table = Table::new();
        (table.state.fields, table.state.sort_by) = (every_kind(), vec![18]);
        let rows = random_rows(&mut Rng::with_seed(seed), &table.state.fields, 800);
        table.add(
            table.lake.export_one_file(&ExportOptions { memory_limit: 0, ..table.lake.options(&every_kind()) }, &rows),
        );
        table.publish(DAY);
        let manifest = table.lake.store.get(table.lake.store.path_of(&manifests(&table)[0]).unwrap()).unwrap();
        let manifest = iceberg::spec::Manifest::parse_avro(&manifest).unwrap();
        let entry = manifest.entries()[0].data_file();

        for field in table.state.fields.iter().filter(|field| !field.kind.is_nested()) {
            let values: Vec<&Scalar> = rows.iter().filter_map(|row| row[field.id as usize - 1].scalar()).collect();
            let ordinary: Vec<_> =
                values.iter().filter(|value| !matches!(value, Scalar::Float(x) if x.is_nan())).collect();
            assert_eq!(entry.null_value_counts()[&field.id], (rows.len() - values.len()) as u64);
            assert_eq!(*entry.nan_value_counts().get(&field.id).unwrap_or(&0), (values.len() - ordinary.len()) as u64);
            let [lower, upper] =
                [entry.lower_bounds(), entry.upper_bounds()].map(|bounds| bounds.get(&field.id).map(scalar));
            let may_lack_bounds = ordinary.is_empty() || matches!(field.kind, Kind::String | Kind::Binary);
            assert!(may_lack_bounds || (lower.is_some() && upper.is_some()), "seed {seed}: {field:?}");
            for value in ordinary {
                assert!(
                    lower.iter().all(|lower| lower <= value) && upper.iter().all(|upper| upper >= value),
                    "seed {seed}"
                );
            }
        }
    }
}

fn scalar(datum: &Datum) -> Scalar {
    use iceberg::spec::PrimitiveLiteral as Literal;
    match datum.literal() {
        Literal::Boolean(value) => Scalar::Bool(*value),
        Literal::Int(value) => Scalar::Int((*value).into()),
        Literal::Long(value) => Scalar::Int((*value).into()),
        Literal::Int128(value) => Scalar::Int(*value),
        Literal::Float(value) => Scalar::Float(value.0.into()),
        Literal::Double(value) => Scalar::Float(value.0),
        _ => Scalar::Bytes(datum.to_bytes().unwrap().into_vec()),
    }
}

fn manifests(table: &Table) -> Vec<String> {
    let (metadata, store) = (table.metadata(), &table.lake.store);
    let list = store.get(store.path_of(metadata.current_snapshot().unwrap().manifest_list()).unwrap()).unwrap();
    let list = ManifestList::parse_with_version(&list, metadata.format_version()).unwrap();
    list.entries().iter().map(|manifest| manifest.manifest_path.clone()).collect()
}

#[test]
fn metadata_stays_small_over_many_appends() {
    let mut table = Table::new();
    for _ in 0..40 {
        table.append(1);
        let publication = table.publish(Duration::ZERO);
        assert!(manifests(&table).len() <= 8 && table.lake.store.size(&publication.metadata_path).unwrap() < 2000);
    }
    assert_eq!(table.scan("key", None, Predicate::AlwaysTrue), (0..40).collect::<Vec<_>>());
}

#[test]
fn a_table_that_was_copied_elsewhere_starts_a_new_history() {
    let mut table = Table::new();
    table.append(3);
    table.state.files[0].deleted.insert(1);
    table.publish(DAY);
    let copy = Lake::new();
    table.lake.paths().iter().for_each(|path| table.lake.store.copy_to(path, &copy.store).unwrap());
    table.lake = copy;
    assert!(table.publish(DAY).changed);
    assert_eq!(table.scan("key", None, Predicate::AlwaysTrue), [0, 2]);
}
