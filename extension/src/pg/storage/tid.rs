//! Tuple identifiers.

use pgrx::pg_sys::{self, BlockNumber, ItemPointerData, OffsetNumber};

use super::value::stored_as;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tid {
    pub block: BlockNumber,
    pub offset: OffsetNumber,
}

impl Tid {
    /// What an updated tuple points at when its new version is in another partition.
    pub const MOVED: Self = Self { block: pg_sys::InvalidBlockNumber, offset: 0xfffd };

    pub fn to_bits(self) -> u64 {
        u64::from(self.block) << 16 | u64::from(self.offset)
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { block: (bits >> 16) as BlockNumber, offset: bits as OffsetNumber }
    }
}

stored_as!(Tid, u64, |tid| tid.to_bits(), Tid::from_bits);

impl From<ItemPointerData> for Tid {
    #[inline]
    fn from(raw: ItemPointerData) -> Self {
        Self { block: u32::from(raw.ip_blkid.bi_hi) << 16 | u32::from(raw.ip_blkid.bi_lo), offset: raw.ip_posid }
    }
}

impl From<Tid> for ItemPointerData {
    #[inline]
    fn from(tid: Tid) -> Self {
        let ip_blkid = pg_sys::BlockIdData { bi_hi: (tid.block >> 16) as u16, bi_lo: tid.block as u16 };
        Self { ip_blkid, ip_posid: tid.offset }
    }
}
