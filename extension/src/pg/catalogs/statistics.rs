//! What ANALYZE has found out about a table.

use pgrx::pg_sys::{self, Oid};

/// How closely a column's values follow the order of the rows, from -1 to 1.
pub fn correlation(table: Oid, column: i16) -> Option<f64> {
    let (cache, kind) = (pg_sys::SysCacheIdentifier::STATRELATTINH as i32, pg_sys::STATISTIC_KIND_CORRELATION as i32);
    // SAFETY: the cached row and the slot are released after they are read, and such a slot has one number.
    unsafe {
        let row = pg_sys::SearchSysCache3(cache, table.into(), column.into(), false.into());
        let (row, mut slot) = (std::ptr::NonNull::new(row)?.as_ptr(), pg_sys::AttStatsSlot::default());
        let is_known =
            pg_sys::get_attstatsslot(&mut slot, row, kind, Oid::INVALID, pg_sys::ATTSTATSSLOT_NUMBERS as i32);
        let correlation = is_known.then(|| f64::from(*slot.numbers));
        pg_sys::free_attstatsslot(&mut slot);
        pg_sys::ReleaseSysCache(row);
        correlation
    }
}

/// The most rows that ANALYZE may want of a leaf, for its own columns or for those of a table above it.
pub fn rows_to_sample(leaf: Oid) -> f64 {
    const ROWS_PER_TARGET: f64 = 300.0;
    let query = "
        WITH analyzed AS (SELECT $1 UNION SELECT relid FROM pg_partition_ancestors($1))
        SELECT max(target) FROM (
            SELECT current_setting('default_statistics_target')::int
            UNION ALL SELECT stxstattarget FROM pg_statistic_ext WHERE stxrelid IN (TABLE analyzed)
            UNION ALL SELECT attstattarget FROM pg_attribute
                      WHERE attrelid = ANY (ARRAY(TABLE analyzed UNION SELECT indexrelid FROM pg_index WHERE indrelid = $1))
        ) targets (target)";
    ROWS_PER_TARGET * f64::from(super::spi::value::<i32>(query, &[&leaf]).expect("the default is among them"))
}

/// From 0 up to 1.
pub fn random_fraction() -> f64 {
    // SAFETY: only this thread uses the state.
    unsafe { pg_sys::pg_prng_double(&raw mut pg_sys::pg_global_prng_state) }
}
