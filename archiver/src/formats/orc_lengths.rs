//! Adds up the lengths of an ORC stripe's lists before the library reads them. It allocates whatever they say, which
//! for a damaged length would end the process rather than fail.

use std::io::{BufReader, Read};

use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;

use crate::thrift::varint;

/// For the lists and maps of one column in one stripe, and for its dictionary.
pub(super) const MAX_ELEMENTS: u64 = 1 << 28;

/// The bit widths that the codes from 24 stand for. The lower codes count from 1.
const WIDE_WIDTHS: [u32; 8] = [26, 28, 30, 32, 40, 48, 56, 64];

pub(super) fn are_within_limit(stripe: &Stripe) -> bool {
    let mut columns = stripe.columns().to_vec();
    while let Some(column) = columns.pop() {
        let mut elements = column.dictionary_size() as u128;
        if matches!(column.data_type(), DataType::List { .. } | DataType::Map { .. }) {
            let mut bytes = BufReader::new(stripe.stream_map().get(&column, Stream::Length)).bytes();
            let mut runs = Runs { next_byte: || bytes.next()?.ok(), held: 0, held_bits: 0 };
            let is_first_version = matches!(column.encoding().kind(), Encoding::Direct | Encoding::Dictionary);
            // The library reports a run that is cut short, and takes none of its values.
            while let Some(run) = if is_first_version { runs.first_version() } else { runs.second_version() } {
                elements += run.into_iter().map(u128::from).sum::<u128>();
                if elements > MAX_ELEMENTS.into() {
                    break;
                }
            }
        }
        if elements > MAX_ELEMENTS.into() {
            return false;
        }
        columns.extend(column.children());
    }
    true
}

/// Decodes runs of unsigned integers.
struct Runs<F> {
    next_byte: F,
    held: u128,
    held_bits: u32,
}

fn width(code: u64) -> u32 {
    code.checked_sub(24).map_or(code as u32 + 1, |wide| WIDE_WIDTHS[wide as usize])
}

impl<F: FnMut() -> Option<u8>> Runs<F> {
    /// Highest first.
    fn bits(&mut self, count: u32) -> Option<u64> {
        while self.held_bits < count {
            (self.held, self.held_bits) = (self.held << 8 | u128::from((self.next_byte)()?), self.held_bits + 8);
        }
        self.held_bits -= count;
        Some((self.held >> self.held_bits & ((1 << count) - 1)) as u64)
    }

    fn packed(&mut self, count: u64, width: u32) -> Option<Vec<u64>> {
        let values = (0..count).map(|_| self.bits(width)).collect();
        self.held_bits = 0;
        values
    }

    fn number(&mut self) -> Option<u64> {
        varint(&mut self.next_byte)
    }

    fn first_version(&mut self) -> Option<Vec<u64>> {
        match self.bits(8)? {
            literals @ 128.. => (literals..256).map(|_| self.number()).collect(),
            repeats => {
                let (step, base) = (i64::from(self.bits(8)? as i8), self.number()?);
                Some((0..repeats as i64 + 3).map(|index| base.wrapping_add_signed(index * step)).collect())
            }
        }
    }

    fn second_version(&mut self) -> Option<Vec<u64>> {
        let form = self.bits(2)?;
        if form == 0 {
            let (bytes, repeats) = (self.bits(3)? as u32 + 1, self.bits(3)? as usize + 3);
            return Some(vec![self.bits(8 * bytes)?; repeats]);
        }
        let (code, count) = (self.bits(5)?, self.bits(9)? + 1);
        match form {
            1 => self.packed(count, width(code)),
            2 => self.patched(count, width(code)),
            _ => {
                let (mut value, step) = (self.number()?, self.number()?);
                let (is_falling, step) = (step & 1 == 1, step.div_ceil(2));
                let later = count.saturating_sub(2);
                let steps = if code == 0 { vec![step; later as usize] } else { self.packed(later, width(code))? };
                let values = [0, step].into_iter().chain(steps).take(count.max(2) as usize).map(|step| {
                    value = if is_falling { value.wrapping_sub(step) } else { value.wrapping_add(step) };
                    value
                });
                Some(values.collect())
            }
        }
    }

    /// Offsets from a base, a few of which have their high bits in a list of patches. Only their sum is right.
    fn patched(&mut self, count: u64, low_bits: u32) -> Option<Vec<u64>> {
        let (base_bytes, high_bits) = (self.bits(3)? as u32 + 1, width(self.bits(5)?));
        let (gap_bits, patches) = (self.bits(3)? as u32 + 1, self.bits(5)?);
        let base = self.bits(8 * base_bytes)?;
        let mut values: Vec<_> =
            self.packed(count, low_bits)?.into_iter().map(|low| low.saturating_add(base)).collect();
        let patch_bits = (0..32).map(width).find(|&fixed| fixed >= gap_bits + high_bits)?;
        let high_part = |patch: u64| (u128::from(patch) & ((1 << high_bits) - 1)) << low_bits;
        values.extend(
            self.packed(patches, patch_bits)?.into_iter().map(|patch| high_part(patch).try_into().unwrap_or(u64::MAX)),
        );
        Some(values)
    }
}
