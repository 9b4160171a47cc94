//! Times the archive without a database, on rows shaped like the benchmark's event log.
//!
//! Build it with `cargo build --release --workspace --example throughput`, and run it with a directory to write in and
//! optionally a number of rows.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::*;
use coldfront_archiver::{Scalar, *};
use fastrand::Rng;

const BATCH_ROWS: usize = 8192;
const START: i64 = 1_704_067_200_000_000;

fn fields() -> Vec<Field> {
    let columns = [
        ("id", Kind::Long),
        ("ts", Kind::Timestamptz),
        ("tenant_id", Kind::Int),
        ("user_id", Kind::Long),
        ("kind", Kind::String),
        ("status", Kind::Int),
        ("amount", Kind::Decimal { precision: 12, scale: 2 }),
        ("duration_ms", Kind::Double),
        ("request_id", Kind::Uuid),
        ("url", Kind::String),
        ("tags", Kind::List(Box::new(tag()))),
        ("data", Kind::String),
    ];
    (1..).zip(columns).map(|(id, (name, kind))| Field::new(id, name, kind)).collect()
}

fn tag() -> Field {
    Field::new(13, "element", Kind::String)
}

fn batch(ids: &[i64]) -> Vec<ArrayRef> {
    let each = |salt: u64| ids.iter().map(move |&id| Rng::with_seed(Rng::with_seed(id as u64 * 16 + salt).u64(..)));
    let pick = |rng: &mut Rng, choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let times = ids.iter().zip(each(0)).map(|(id, mut rng)| START + id * 5_000_000 + rng.i64(0..1000) * 5000);
    let kinds = ["view", "view", "view", "click", "click", "search", "cart", "purchase"];
    let amounts = Decimal64Array::from_iter(each(5).map(|mut rng| (rng.u8(..4) == 0).then(|| rng.i64(0..100_000))));
    let urls = each(8).map(|mut rng| {
        format!("/shop/{}/item-{}", pick(&mut rng, &["books", "garden", "toys", "audio", "tools"]), rng.u32(..50_000))
    });
    let mut tags = ListBuilder::new(StringViewBuilder::new()).with_field(tag().arrow());
    each(9)
        .for_each(|mut rng| tags.append_value([Some(format!("t{}", rng.u8(..20))), Some(format!("r{}", rng.u8(..5)))]));
    let documents = each(10).map(|mut rng| {
        format!(
            r#"{{"score": {}, "device": {{"os": "{}", "version": {}}}, "country": "{}", "referrer": "site-{}.example"}}"#,
            rng.u32(..1000),
            pick(&mut rng, &["ios", "android", "linux", "windows"]),
            rng.u32(10..19),
            pick(&mut rng, &["US", "US", "DE", "IN", "BR", "JP", "FR", "NG"]),
            rng.u32(..2000)
        )
    });
    vec![
        Arc::new(Int64Array::from(ids.to_vec())),
        Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone(UTC)),
        Arc::new(Int32Array::from_iter_values(each(1).map(|mut rng| rng.i32(0..1000) * rng.i32(0..1000) / 1000))),
        Arc::new(Int64Array::from_iter_values(each(2).map(|mut rng| rng.i64(0..200_000)))),
        Arc::new(StringViewArray::from_iter_values(each(3).map(|mut rng| pick(&mut rng, &kinds)))),
        Arc::new(Int32Array::from_iter_values(each(4).map(|mut rng| if rng.u8(..100) < 94 { 200 } else { 404 }))),
        Arc::new(amounts.with_precision_and_scale(12, 2).unwrap()),
        Arc::new(Float64Array::from_iter_values(each(6).map(|mut rng| f64::from(rng.u32(..80_000)) / 16.0))),
        Arc::new(FixedSizeBinaryArray::try_from_iter(each(7).map(|mut rng| rng.u128(..).to_be_bytes())).unwrap()),
        Arc::new(StringViewArray::from_iter_values(urls)),
        Arc::new(tags.finish()),
        Arc::new(StringViewArray::from_iter_values(documents)),
    ]
}

/// The best of several runs.
fn time(runs: u32, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
    (0..runs).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        work()?;
        Ok(best.min(start.elapsed()))
    })
}

fn time_export(store: &Store, options: &ExportOptions, order: &str, ids: &[i64]) -> Result<WrittenFile> {
    let batches: Vec<_> = ids.chunks(BATCH_ROWS).map(batch).collect();
    let mut files: Vec<WrittenFile> = Vec::new();
    let elapsed = time(3, || {
        let mut export = Export::start(store, options.clone())?;
        batches.iter().try_for_each(|columns| export.push(std::iter::once(Ok((columns.clone(), columns[0].len())))))?;
        files.extend(export.finish()?.files);
        Ok(())
    })?;
    let bytes = files.iter().map(|written| written.file.bytes).sum::<u64>() as f64 / 3.0;
    let rows = ids.len() as f64;
    println!(
        "export, {order}: {:.2} million rows/s, {:.1} bytes/row",
        rows / elapsed.as_secs_f64() / 1e6,
        bytes / rows
    );
    Ok(files.swap_remove(0))
}

fn time_reads(store: &Store, written: &WrittenFile) -> Result<()> {
    let open = || ParquetFile::new(store, &written.file, written.block_digests.clone());
    let (file, counters) = (open(), Arc::default());
    for field in fields() {
        let elapsed = time(5, || {
            let read = |rows| file.read(&[field.id], &[rows], None, &counters)?.try_for_each(|batch| batch.map(drop));
            file.row_groups(&counters)?.into_iter().try_for_each(read)
        })?;
        let per_row = |total: f64| total / written.file.rows as f64;
        let bytes = written.file.statistics.column(field.id).map_or(0, |column| column.bytes) as f64;
        println!(
            "scan {}: {:.1} ns/row, {:.2} bytes/row",
            field.name,
            per_row(elapsed.as_nanos() as f64),
            per_row(bytes)
        );
    }
    let all: Vec<FieldId> = fields().iter().map(|field| field.id).collect();
    let look_up = |file: &Arc<ParquetFile>, filter: &Filter| {
        let read = |rows| file.read(&all, &[rows], Some(filter), &counters)?.try_for_each(|batch| batch.map(drop));
        file.select(filter, &counters)?.into_iter().try_for_each(read)
    };
    let by_id = Filter::Compare(1, Comparison::Eq, Scalar::Int((written.file.rows / 3).into()));
    let by_user = Filter::Compare(4, Comparison::Eq, Scalar::Int(4242));
    println!("one row by id, file not open: {:?}", time(20, || look_up(&open(), &by_id))?);
    println!("one row by id: {:?}", time(20, || look_up(&file, &by_id))?);
    println!("rows by user_id: {:?}", time(20, || look_up(&file, &by_user))?);
    let thousand = time(20, || (0..1000).try_for_each(|_| black_box(file.select(&by_id, &counters)).map(drop)))?;
    println!("select by id: {:?}", thousand / 1000);
    Ok(())
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let directory = tempfile::tempdir_in(arguments.next().expect("a directory to write in"))?;
    let rows = arguments.next().map_or(1_000_000, |rows| rows.parse().expect("a number of rows"));
    let store = Store::open(&format!("file://{}", directory.path().display()), &StoreOptions::default())?;
    let options = ExportOptions {
        fields: fields(),
        sort_by: vec![2],
        bloom_filters: vec![1, 4],
        documents: Vec::new(),
        first_row_id: 0,
        target_file_bytes: 256 << 20,
        memory_limit: 512 << 20,
        threads: 1,
        spill_directory: directory.path().to_owned(),
    };
    let (mut ids, mut rng) = ((0..rows).collect::<Vec<i64>>(), Rng::with_seed(1));
    time_reads(&store, &time_export(&store, &options, "in order", &ids)?)?;
    ids.chunks_mut(100).for_each(|neighbours| rng.shuffle(neighbours));
    time_export(&store, &options, "nearly in order", &ids)?;
    rng.shuffle(&mut ids);
    time_export(&store, &options, "in random order", &ids).map(drop)
}
