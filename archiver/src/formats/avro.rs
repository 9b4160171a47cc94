//! Reads Avro container files.
//!
//! The library takes a file that ends inside a block for a whole one, and decompresses a block of any size, so each
//! block is checked on its way there.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use arrow_avro::reader::ReaderBuilder;
use arrow_schema::FieldRef;

use super::source::{Batches, Failure, Reader, guarded, too_large};
use super::{BATCH_ROWS, MAX_BLOCK_BYTES};
use crate::store::{Object, ObjectStream};
use crate::thrift::varint;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: u64 = 16;
const CUT_SHORT: &str = "it ends too early";

pub(super) struct File {
    object: Object,
    fields: Vec<FieldRef>,
}

fn reader(object: &Object) -> Result<arrow_avro::reader::Reader<impl BufRead + use<>>, Failure> {
    Ok(ReaderBuilder::new().with_batch_size(BATCH_ROWS / 8).build(BufReader::new(Blocks::open(object)?))?)
}

impl File {
    pub fn open(object: &Object) -> Result<Self, Failure> {
        Ok(Self { object: object.clone(), fields: reader(object)?.schema().fields().to_vec() })
    }
}

impl Reader for File {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn read(&self, _: usize, columns: &[usize]) -> Result<Batches, Failure> {
        let columns = columns.to_vec();
        Ok(Box::new(reader(&self.object)?.map(move |batch| Ok(batch?.project(&columns)?))))
    }
}

/// Passes the file on unchanged, a checked piece at a time.
struct Blocks {
    object: Object,
    input: ObjectStream,
    piece: Cursor<Vec<u8>>,
    codec: Vec<u8>,
    sync: Vec<u8>,
}

impl Blocks {
    fn open(object: &Object) -> Result<Self, Failure> {
        let (object, input) = (object.clone(), object.stream_from(0));
        let mut blocks = Self { object, input, piece: Cursor::default(), codec: Vec::new(), sync: Vec::new() };
        if blocks.pass(MAGIC.len() as u64)? != MAGIC {
            return Err("it does not begin as an Avro file does".into());
        }
        while let entries @ (..=-1 | 1..) = blocks.number()? {
            if entries < 0 {
                blocks.number()?;
            }
            for _ in 0..entries.unsigned_abs() {
                let is_codec = blocks.counted_bytes()? == b"avro.codec";
                let value = blocks.counted_bytes()?.to_vec();
                if is_codec {
                    blocks.codec = value;
                }
            }
        }
        blocks.sync = blocks.pass(SYNC_BYTES)?.to_vec();
        Ok(blocks)
    }

    fn pass(&mut self, length: u64) -> Result<&[u8], Failure> {
        let piece = self.piece.get_mut();
        let start = piece.len();
        if length > self.object.size {
            return Err(CUT_SHORT.into());
        } else if length > MAX_BLOCK_BYTES {
            return Err(too_large(&self.object, "a block", MAX_BLOCK_BYTES).into());
        }
        let taken = self.input.by_ref().take(length).read_to_end(piece)?;
        if taken as u64 == length { Ok(&piece[start..]) } else { Err(CUT_SHORT.into()) }
    }

    fn number(&mut self) -> Result<i64, Failure> {
        let mut failure = None;
        let zigzag = varint(|| self.pass(1).map(|byte| byte[0]).map_err(|error| failure = Some(error)).ok());
        let zigzag = zigzag.ok_or_else(|| failure.unwrap_or("a number is too long".into()))?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn counted_bytes(&mut self) -> Result<&[u8], Failure> {
        let length = self.number()?;
        self.pass(length as u64)
    }

    fn next_block(&mut self) -> Result<(), Failure> {
        self.piece = Cursor::default();
        if self.input.fill_buf()?.is_empty() {
            return Ok(());
        }
        let (rows, codec) = (self.number()?, self.codec.clone());
        let mut stored = self.counted_bytes()?;
        let measure = |block: &mut dyn Read| io::copy(&mut block.take(MAX_BLOCK_BYTES + 1), &mut io::sink());
        let size = match &codec[..] {
            b"deflate" => measure(&mut flate2::bufread::DeflateDecoder::new(stored))?,
            b"zstandard" => measure(&mut zstd::Decoder::with_buffer(stored)?)?,
            b"bzip2" => measure(&mut bzip2::bufread::BzDecoder::new(stored))?,
            b"xz" => measure(&mut liblzma::bufread::XzDecoder::new(stored))?,
            b"snappy" => varint(|| stored.split_off_first().copied()).ok_or(CUT_SHORT)?,
            _ => stored.len() as u64,
        };
        if size > MAX_BLOCK_BYTES {
            return Err(too_large(&self.object, "a block", MAX_BLOCK_BYTES).into());
        }
        let sync = self.pass(SYNC_BYTES)?.to_vec();
        if sync == self.sync && rows >= 0 { Ok(()) } else { Err("a block does not end in the file's marker".into()) }
    }
}

impl Read for Blocks {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() {
            guarded(&self.object.clone(), || self.next_block()).map_err(io::Error::other)?;
        }
        self.piece.read(target)
    }
}
