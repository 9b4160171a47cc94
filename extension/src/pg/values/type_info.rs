//! What PostgreSQL's catalog says about a data type.

use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};
use pgrx::{PgTupleDesc, name_data_to_str};

use super::datum::Layout;

/// A type that is not a domain.
pub struct TypeInfo {
    pub oid: Oid,
    pub typmod: i32,
    pub name: String,
    pub layout: Layout,
    pub class: Class,
}

pub enum Class {
    /// An array of this element type. `int2vector` and `oidvector` do not count.
    Array(Oid),
    Composite,
    Enum,
    /// A range or multirange over this type.
    Range(Oid),
    Base,
}

pub struct AttributeInfo {
    pub number: i16,
    pub name: String,
    pub type_oid: Oid,
    pub typmod: i32,
}

/// The row of `pg_type`, or `None` once the type has been dropped.
pub(super) fn catalog_row(oid: Oid) -> Option<pg_sys::FormData_pg_type> {
    // SAFETY: the cached tuple is copied before it is released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(SysCacheIdentifier::TYPEOID as i32, oid.into());
        let row = (!tuple.is_null()).then(|| *pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_type>())?;
        pg_sys::ReleaseSysCache(tuple);
        Some(row)
    }
}

/// What stands between values of the type in the text of an array.
pub fn array_delimiter(oid: Oid) -> char {
    catalog_row(oid).map_or(',', |row| row.typdelim as u8 as char)
}

pub fn is_domain(oid: Oid) -> bool {
    catalog_row(oid).is_some_and(|row| row.typtype as u8 == pg_sys::TYPTYPE_DOMAIN)
}

impl TypeInfo {
    /// Looks through domains. `None` if there is no such type.
    pub fn of(oid: Oid, typmod: i32) -> Option<Self> {
        let row = catalog_row(oid)?;
        let is_array = || catalog_row(row.typelem).is_some_and(|element| element.typarray == oid);
        // SAFETY: catalog look-ups, which take any OID.
        let subtype = |range| unsafe { pg_sys::get_range_subtype(range) };
        let class = match row.typtype as u8 {
            pg_sys::TYPTYPE_DOMAIN => return Self::of(row.typbasetype, row.typtypmod),
            pg_sys::TYPTYPE_COMPOSITE => Class::Composite,
            pg_sys::TYPTYPE_ENUM => Class::Enum,
            pg_sys::TYPTYPE_RANGE => Class::Range(subtype(oid)),
            // SAFETY: as above.
            pg_sys::TYPTYPE_MULTIRANGE => Class::Range(subtype(unsafe { pg_sys::get_multirange_range(oid) })),
            _ if row.typelem != Oid::INVALID && is_array() => Class::Array(row.typelem),
            _ => Class::Base,
        };
        let layout = Layout::new(row.typlen, row.typbyval, row.typalign);
        Some(Self { oid, typmod, name: name_data_to_str(&row.typname).to_owned(), layout, class })
    }

    pub fn element(&self) -> Option<Oid> {
        match self.class {
            Class::Array(element) => Some(element),
            _ => None,
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.oid.to_u32() < pg_sys::FirstNormalObjectId
    }

    pub fn is_from_extension(&self, name: &std::ffi::CStr) -> bool {
        // SAFETY: catalog look-ups, which take any OID and any name.
        unsafe {
            let extension = pg_sys::get_extension_oid(name.as_ptr(), true);
            extension != Oid::INVALID && pg_sys::getExtensionOfObject(pg_sys::TypeRelationId, self.oid) == extension
        }
    }

    /// The attributes of a composite type, without the dropped ones.
    pub fn attributes(&self) -> Vec<AttributeInfo> {
        // SAFETY: the look-up raises an error or returns a pinned descriptor, which the wrapper releases.
        let descriptor = unsafe { PgTupleDesc::from_pg(pg_sys::lookup_rowtype_tupdesc(self.oid, -1)) };
        let live = descriptor.iter().filter(|attribute| !attribute.attisdropped);
        live.map(|attribute| AttributeInfo {
            number: attribute.attnum,
            name: attribute.name().to_owned(),
            type_oid: attribute.atttypid,
            typmod: attribute.atttypmod,
        })
        .collect()
    }

    /// The values of an enum, each as its OID and its label.
    pub fn labels(&self) -> Vec<(u32, String)> {
        let (cache, unused) = (SysCacheIdentifier::ENUMTYPOIDNAME as i32, Datum::null());
        // SAFETY: the list and its `pg_enum` tuples stay pinned until it is released, after they are copied.
        unsafe {
            let list = pg_sys::SearchSysCacheList(cache, 1, self.oid.into(), unused, unused);
            let members = (*list).members.as_slice((*list).n_members as usize).iter();
            let labels = members
                .map(|&member| &*pg_sys::GETSTRUCT(&raw mut (*member).tuple).cast::<pg_sys::FormData_pg_enum>())
                .map(|row| (row.oid.to_u32(), name_data_to_str(&row.enumlabel).to_owned()))
                .collect();
            pg_sys::ReleaseCatCacheList(list);
            labels
        }
    }
}
