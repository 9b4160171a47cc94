//! What PostgreSQL's catalogs say, and the few things that we put in them.

pub mod bounds;
pub mod class;
pub mod label;
pub mod locale;
pub mod names;
pub mod roles;
pub mod statistics;
pub mod user_mapping;

use super::*;
