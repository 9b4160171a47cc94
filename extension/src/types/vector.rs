//! pgvector's `vector` and `halfvec`: a 16-bit count, 16 unused bits, and the components.

use half::f16;

use super::mapping::Form;

const PREFIX: usize = 4;

pub fn to_floats(form: &Form, payload: &[u8]) -> Vec<f32> {
    match form {
        Form::HalfVector => payload[PREFIX..].as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).to_f32()).collect(),
        _ => payload[PREFIX..].as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect(),
    }
}

pub fn write(components: &[f32], payload: &mut Vec<u8>) {
    payload.extend_from_slice(&(components.len() as u32).to_le_bytes());
    payload.extend_from_slice(arrow_buffer::ToByteSlice::to_byte_slice(components));
}

pub fn write_half(components: &[f32], payload: &mut Vec<u8>) {
    payload.extend_from_slice(&(components.len() as u32).to_le_bytes());
    payload.extend(components.iter().flat_map(|&component| f16::from_f32(component).to_le_bytes()));
}
