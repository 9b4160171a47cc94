//! Types, datums, and their text and binary forms.

pub mod datum;
pub mod text_input;
pub mod type_info;
pub mod type_io;
pub mod value;

use super::*;
