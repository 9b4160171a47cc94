//! Keeps secrets where PostgreSQL keeps a foreign server's passwords: in a user mapping, which only superusers can read
//! and no publication includes. Its server belongs to the extension, so `pg_dump` leaves it out as well.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::pg::error::{Error, Result, SqlState};
use crate::pg::transaction;
use crate::pg::user_mapping::MappingOption;

/// Entries by name, as JSON in one option of the mapping.
pub struct Vault<T>(MappingOption, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Vault<T> {
    pub const fn new(option: &'static CStr) -> Self {
        Self(MappingOption { server: c"coldfront_storage", name: option }, PhantomData)
    }

    pub fn load(&self) -> Result<BTreeMap<String, T>> {
        // The parser's own message could quote a secret.
        self.0.get().and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| {
            let option = self.0.name.to_string_lossy();
            Error::new(SqlState::ERRCODE_DATA_CORRUPTED, format!("ColdFront's {option} cannot be read")).hint(format!(
                "Set the option \"{option}\" of the user mapping for server \"coldfront_storage\" to '{{}}', then set them again."
            ))
        })
    }

    pub fn change<R>(&self, edit: impl FnOnce(&mut BTreeMap<String, T>) -> R) -> Result<R> {
        transaction::refuse_if_read_only(c"changing a secret");
        self.0.lock();
        let mut entries = self.load()?;
        let outcome = edit(&mut entries);
        self.0.set(&serde_json::to_string(&entries).expect("JSON"));
        Ok(outcome)
    }
}
