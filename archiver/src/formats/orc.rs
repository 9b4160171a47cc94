//! Reads ORC files, a stripe at a time.

use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use bytes::{Buf, Bytes};
use orc_rust::ArrowReaderBuilder;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{Footer, PostScript, Type};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::Stripe;
use prost::Message;

use super::meaning::{Meaning, map_children};
use super::source::{Batches, Failure, Reader, too_deep, too_large};
use super::{BATCH_ROWS, MAX_BLOCK_BYTES, MAX_DEPTH, orc_lengths, orc_zones};
use crate::error::{Fault, Result};
use crate::store::Object;

/// The longest chunk that a chunk's header can describe.
const MAX_CHUNK_BYTES: u64 = 1 << 23;

/// Hive 0.11 declared no precision, and gave each decimal a scale of its own.
const UNDECLARED_SCALE: u32 = 18;

pub(super) struct File {
    input: Input,
    metadata: FileMetadata,
    fields: Vec<FieldRef>,
}

impl File {
    pub fn open(object: &Object) -> Result<Self, Failure> {
        let (input, types) = read_tail(object)?;
        check_types(object, &types)?;
        let metadata = read_metadata(&mut input.clone())?;
        let schema = metadata.root_data_type().create_arrow_schema(&Default::default());
        let fields = schema.fields().iter().zip(&types[0].subtypes).map(|(field, &id)| describe(field, id, &types));
        Ok(Self { input, fields: fields.map(Arc::new).collect(), metadata })
    }
}

impl Reader for File {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn part_rows(&self) -> Vec<Option<u64>> {
        self.metadata.stripe_metadatas().iter().map(|stripe| Some(stripe.number_of_rows())).collect()
    }

    fn read(&self, part: usize, columns: &[usize]) -> Result<Batches, Failure> {
        let (stripe, root) = (&self.metadata.stripe_metadatas()[part], self.metadata.root_data_type());
        if stripe.data_length() > MAX_BLOCK_BYTES {
            return Err(too_large(&self.input.object, "a stripe", MAX_BLOCK_BYTES).into());
        }
        let id = |&column: &usize| root.children()[column].data_type().column_index();
        let schema = Schema::new(columns.iter().map(|&column| self.fields[column].clone()).collect::<Vec<_>>());
        let nested = columns.iter().filter(|&&column| self.fields[column].data_type().is_nested());
        let nested = root.project(&ProjectionMask::roots(root, nested.map(id)));
        let looked_at = Stripe::new(&mut self.input.clone(), &self.metadata, &nested, stripe)?;
        if !orc_lengths::are_within_limit(&looked_at) {
            let reason = format!("a stripe's lists have more than {} elements", orc_lengths::MAX_ELEMENTS);
            return Err(self.input.object.refuse(Fault::Limit, reason).into());
        }
        let zone = looked_at.writer_tz().filter(|_| schema.fields().iter().any(|it| orc_zones::has_local_times(it)));
        let fields = schema.fields().clone();
        let reader = ArrowReaderBuilder::try_new(self.input.clone())?
            .with_projection(ProjectionMask::roots(root, columns.iter().map(id)))
            .with_schema(Arc::new(schema))
            .with_file_byte_range(stripe.offset() as usize..stripe.offset() as usize + 1)
            .with_batch_size(BATCH_ROWS / 8);
        Ok(Box::new(reader.build().map(move |batch| {
            let Some(zone) = &zone else { return Ok(batch?) };
            let (schema, columns, _) = batch?.into_parts();
            let columns = fields.iter().zip(columns).map(|(field, column)| orc_zones::correct(field, column, zone));
            Ok(RecordBatch::try_new(schema, columns.collect::<Result<_, _>>()?)?)
        })))
    }
}

/// Reads the footer's types without following them, as the library would even into a loop.
fn read_tail(object: &Object) -> Result<(Input, Vec<Type>), Failure> {
    let before = |end: u64, length: u64| end.checked_sub(length).ok_or("it does not end as an ORC file does");
    let last = before(object.size, 1)?;
    let script_start = before(last, object.read(last..object.size)?[0].into())?;
    let script = PostScript::decode(object.read(script_start..last)?)?;
    if script.compression_block_size() > MAX_CHUNK_BYTES {
        return Err("its blocks are larger than ORC allows".into());
    }
    let tail_start = before(script_start, script.footer_length())?;
    let stored = object.read(tail_start..script_start)?;
    let mut footer = Vec::new();
    Decompressor::new(stored, compression(&script)?, Vec::new()).take(MAX_BLOCK_BYTES).read_to_end(&mut footer)?;
    if footer.len() as u64 == MAX_BLOCK_BYTES {
        return Err(too_large(object, "its footer", MAX_BLOCK_BYTES).into());
    }
    let mut footer = Footer { statistics: Vec::new(), ..Footer::decode(&footer[..])? };
    for undeclared in footer.types.iter_mut().filter(|it| it.kind() == Kind::Decimal && it.precision() == 0) {
        (undeclared.precision, undeclared.scale) = (Some(38), Some(UNDECLARED_SCALE));
    }
    Ok((Input { object: object.clone(), tail_start, tail: tail(&footer, &script) }, footer.types))
}

/// A file's last bytes, without statistics of stripes. We use none, and the library insists on a length for them that
/// the oldest files lack.
fn tail(footer: &Footer, script: &PostScript) -> Bytes {
    let mut tail = footer.encode_to_vec();
    if script.compression.unwrap_or(0) != 0 {
        let stored_as_it_is = |chunk: &[u8]| [&(chunk.len() << 1 | 1).to_le_bytes()[..3], chunk].concat();
        tail = tail.chunks(MAX_CHUNK_BYTES as usize / 2).flat_map(stored_as_it_is).collect();
    }
    let script = PostScript { footer_length: Some(tail.len() as u64), metadata_length: Some(0), ..script.clone() };
    tail.extend(script.encode_to_vec().into_iter().chain([script.encoded_len() as u8]));
    tail.into()
}

/// The library makes this only from a whole file, so it gets one without columns that is compressed alike.
fn compression(script: &PostScript) -> Result<Option<Compression>, Failure> {
    let root = Type { kind: Some(Kind::Struct.into()), ..Type::default() };
    Ok(read_metadata(&mut tail(&Footer { types: vec![root], ..Footer::default() }, script))?.compression())
}

/// Each type must belong to one parent, which comes before it.
fn check_types(object: &Object, types: &[Type]) -> Result<()> {
    if types.first().map(Type::kind) != Some(Kind::Struct) {
        return Err(object.refuse(Fault::Unsupported, "its rows are single values rather than columns"));
    }
    let mut depths = vec![0; types.len()];
    for (parent, child) in
        types.iter().enumerate().flat_map(|(id, it)| it.subtypes.iter().map(move |&child| (id, child as usize)))
    {
        if child <= parent || depths.get(child) != Some(&0) {
            return Err(object.damaged("its types do not form a tree"));
        }
        depths[child] = depths[parent] + 1;
        if depths[child] > MAX_DEPTH + 1 {
            return Err(too_deep(object));
        }
    }
    Ok(())
}

fn describe(field: &Field, id: u32, types: &[Type]) -> Field {
    let declared = &types[id as usize];
    let mut ids = declared.subtypes.iter();
    let mut next = |child: &Field| ids.next().map_or_else(|| child.clone(), |&id| describe(child, id, types));
    match declared.kind() {
        Kind::Map => map_children(field, |entry| map_children(entry, &mut next)),
        Kind::Char => Meaning::Char(declared.maximum_length()).mark(field.clone()),
        Kind::Varchar => Meaning::Varchar(declared.maximum_length()).mark(field.clone()),
        kind @ (Kind::Timestamp | Kind::TimestampInstant) => {
            Meaning::Seconds { is_utc: kind == Kind::TimestampInstant }
                .mark(field.clone().with_data_type(DataType::Decimal128(38, 9)))
        }
        _ => map_children(field, next),
    }
}

/// The file as the library sees it: with the [`tail`] in place of its own.
#[derive(Clone)]
struct Input {
    object: Object,
    tail_start: u64,
    tail: Bytes,
}

impl ChunkReader for Input {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.tail_start + self.tail.len() as u64
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        self.get_bytes(start, self.len().saturating_sub(start)).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|&end| end <= self.len()).ok_or(io::ErrorKind::UnexpectedEof)?;
        let own = self.object.read(start.min(self.tail_start)..end.min(self.tail_start)).map_err(io::Error::other)?;
        let [start, end] = [start, end].map(|position| position.saturating_sub(self.tail_start) as usize);
        Ok(if end == 0 { own } else { [own, self.tail.slice(start..end)].concat().into() })
    }
}
