//! What the engine has to be told about time zones, collations and case conversion.

use pgrx::pg_sys::{self, Oid};

use super::names::{c_text, owned_text};

/// A time zone that PostgreSQL has loaded, and keeps for the life of the backend.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TimeZone(*mut pg_sys::pg_tz);

impl TimeZone {
    pub fn of_session() -> Self {
        // SAFETY: a setting that only the backend's thread uses.
        Self(unsafe { pg_sys::session_timezone })
    }

    /// A zone of the time zone database, or in POSIX notation.
    pub fn named(name: &str) -> Option<Self> {
        // SAFETY: the string is valid, and an unknown name gives null.
        Some(unsafe { pg_sys::pg_tzset(c_text(name).as_ptr()) }).filter(|zone| !zone.is_null()).map(Self)
    }

    /// The offset east of UTC for which this zone uses an abbreviation, if it ever does.
    pub fn offset_called(self, abbreviation: &str) -> Option<i64> {
        let (abbreviation, mut offset, mut is_summer) = (c_text(&abbreviation.to_ascii_uppercase()), 0, 0);
        // SAFETY: the zone is loaded, and the last two are places for the results.
        unsafe { pg_sys::pg_interpret_timezone_abbrev(abbreviation.as_ptr(), &0, &mut offset, &mut is_summer, self.0) }
            .then_some(offset)
    }

    pub fn counts_leap_seconds(self) -> bool {
        // SAFETY: the zone is loaded.
        !unsafe { pg_sys::pg_tz_acceptable(self.0) }
    }

    /// The offset east of UTC at an instant, and the next change and its offset, all in seconds since 1970.
    pub fn offsets_from(self, instant: i64) -> Option<(i64, Option<(i64, i64)>)> {
        let (mut before, mut after, mut change, mut unused) = (0, 0, 0, [0; 2]);
        let [summer_before, summer_after] = &mut unused;
        // SAFETY: the zone is loaded, and the rest are places for the results.
        let found = unsafe {
            pg_sys::pg_next_dst_boundary(
                &instant,
                &mut before,
                summer_before,
                &mut change,
                &mut after,
                summer_after,
                self.0,
            )
        };
        (found >= 0).then_some((before, (found > 0).then_some((change, after))))
    }
}

/// What `lower` and `upper` make of the text under a collation.
pub fn in_both_cases(text: &str, collation: Oid) -> [Option<String>; 2] {
    super::unbound! {
        fn str_tolower(text: *const u8, length: usize, collation: Oid) -> *mut std::ffi::c_char;
        fn str_toupper(text: *const u8, length: usize, collation: Oid) -> *mut std::ffi::c_char;
    }
    // SAFETY: both take text in the database's encoding, and return a new string.
    [str_tolower, str_toupper].map(|convert| unsafe { owned_text(convert(text.as_ptr(), text.len(), collation)) })
}

/// Whether the collation is the C library's `C.UTF-8`, in a version that sorts by code point, and so by byte.
pub fn orders_code_points(collation: Oid) -> bool {
    use pg_sys::SysCacheIdentifier::{COLLOID, DATABASEOID};
    // SAFETY: the row is read before it is released, and the columns are a "char" and a text, as they are read.
    let locale = unsafe {
        let (cache, key, provider, name) = if collation == pg_sys::DEFAULT_COLLATION_OID {
            (
                DATABASEOID,
                pg_sys::MyDatabaseId,
                pg_sys::Anum_pg_database_datlocprovider,
                pg_sys::Anum_pg_database_datcollate,
            )
        } else {
            (COLLOID, collation, pg_sys::Anum_pg_collation_collprovider, pg_sys::Anum_pg_collation_collcollate)
        };
        let row = pg_sys::SearchSysCache1(cache as i32, key.into());
        assert!(!row.is_null(), "a collation in use exists");
        let column = |number: u32| {
            let mut is_null = false;
            Some(pg_sys::SysCacheGetAttr(cache as i32, row, number as i16, &mut is_null)).filter(|_| !is_null)
        };
        let is_libc = column(provider).is_some_and(|provider| provider.value() as u8 == pg_sys::COLLPROVIDER_LIBC);
        let locale = column(name).filter(|_| is_libc).map(|name| super::datum::payload(name).to_ascii_lowercase());
        pg_sys::ReleaseSysCache(row);
        locale
    };
    matches!(locale.as_deref(), Some(b"c.utf8" | b"c.utf-8"))
        && glibc_version().is_some_and(|version| version >= (2, 35))
}

fn glibc_version() -> Option<(u32, u32)> {
    // SAFETY: it returns a static string.
    let version = unsafe { owned_text(libc::gnu_get_libc_version()) }?;
    let mut numbers = version.split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
