//! A sketch of a vector: a quarter of its size, and enough to prove that it is not among the nearest.
//!
//! The components are rounded to bytes, and the sketch records how far that moved the vector. From it comes a bound
//! that the distance pgvector computes is never below, its rounding errors included. Sketches are a hidden column of
//! each file, so their layout is a file format.

use coldfront_archiver::{Field, Kind, SKETCH_FIELDS};
use pgrx::pg_sys::Datum;

use super::mapping::{Form, StoredType};
use super::{bytes_at, vector};
use crate::pg::datum;

/// The step, the error and the norm as floats, and the codes' sum of squares. The codes follow.
const HEADER: usize = 16;

/// Beyond these norms, pgvector's sums in single precision may overflow or lose every digit.
const LARGEST_NORM: f64 = 1e15;
const SMALLEST_NORM: f64 = 1e-10;

/// More than such a sum can lose to underflow.
const UNDERFLOW: f64 = 1e-18;

#[derive(Clone, Copy)]
pub enum Metric {
    Euclidean,
    NegativeInnerProduct,
    Cosine,
}

/// What rounding a vector to multiples of `step` did to it.
struct Rounding {
    step: f64,
    /// The distance between the vector and its rounded form.
    error: f64,
    norm: f64,
    /// The sum of the squares of the multiples.
    squares: f64,
}

impl Rounding {
    /// Rounds to multiples between `-largest` and `largest`, and passes each to `keep`.
    fn of(components: &[f32], largest: f32, mut keep: impl FnMut(i16)) -> Self {
        let step = components.iter().fold(0.0, |most: f32, component| most.max(component.abs())) / largest;
        let (mut error, mut norm, mut squares) = (0.0, 0.0, 0);
        for &component in components {
            // Any multiple is right, since the error is measured. A step of zero gives NaN, and so zero.
            let multiple = (component / step + 0.5f32.copysign(component)).clamp(-largest, largest) as i16;
            error += (f64::from(component) - f64::from(step) * f64::from(multiple)).powi(2);
            norm += f64::from(component).powi(2);
            squares += i64::from(multiple).pow(2);
            keep(multiple);
        }
        Self { step: step.into(), error: error.sqrt(), norm: norm.sqrt(), squares: squares as f64 }
    }
}

/// Appends the sketch of a vector.
pub(super) fn write(components: &[f32], sketch: &mut Vec<u8>) {
    let start = sketch.len();
    sketch.resize(start + HEADER, 0);
    let Rounding { step, error, norm, squares } =
        Rounding::of(components, i8::MAX.into(), |code| sketch.push(code as u8));
    let header = [(step as f32).to_bits(), (error as f32).next_up().to_bits(), (norm as f32).to_bits(), squares as u32];
    sketch[start..start + HEADER].copy_from_slice(header.map(u32::to_le_bytes).as_flattened());
}

impl StoredType {
    pub fn is_vector(&self) -> bool {
        matches!(self.form, Form::Vector | Form::HalfVector)
    }

    /// The hidden field that sketches the values of `field`, if this is a type of vector.
    pub fn sketch_field(&self, field: &Field) -> Option<Field> {
        let name = || format!("_coldfront_sketch_{}", field.id);
        self.is_vector().then(|| Field::new(SKETCH_FIELDS + field.id, name(), Kind::Binary))
    }

    /// The vector that a search measures from. `value` is of this type.
    pub fn probe(&self, value: Datum, metric: Metric) -> Probe {
        let components = vector::to_floats(&self.form, datum::payload(value));
        // As fine as lets a dot product with a sketch's codes fit 32 bits.
        let largest = (i32::MAX as usize / (i8::MAX as usize * components.len().max(1))).min(i16::MAX as usize);
        let mut codes = Vec::with_capacity(components.len());
        let rounding = Rounding::of(&components, largest as f32, |code| codes.push(code));
        // Each term and each addition may be off by half a unit in the last place. This is twice their sum.
        Probe { metric, slack: (codes.len() + 8) as f64 * f64::from(f32::EPSILON), codes, rounding }
    }
}

pub struct Probe {
    metric: Metric,
    codes: Vec<i16>,
    rounding: Rounding,
    /// The relative error of a sum in single precision over this many components.
    slack: f64,
}

impl Probe {
    /// A distance that the sketched vector is at least as far as. It is minus infinity where nothing can be said, as
    /// when the dimensions differ and pgvector is to raise its error.
    pub fn least_distance(&self, sketch: &[u8]) -> f64 {
        let float = |offset| f64::from(f32::from_le_bytes(bytes_at(sketch, offset)));
        let squares = u32::from_le_bytes(bytes_at(sketch, 12)).into();
        let (theirs, ours) = (Rounding { step: float(0), error: float(4), norm: float(8), squares }, &self.rounding);
        let codes = &sketch[HEADER..];
        if codes.len() != self.codes.len() || theirs.norm.max(ours.norm) > LARGEST_NORM {
            return f64::NEG_INFINITY;
        }
        let rounded_product = theirs.step * ours.step * f64::from(dot(codes, &self.codes));
        let norms = theirs.norm * ours.norm;
        let greatest_product =
            rounded_product + theirs.error * ours.norm + (theirs.norm + theirs.error) * ours.error + norms * self.slack;
        match self.metric {
            Metric::NegativeInnerProduct => -greatest_product - UNDERFLOW,
            Metric::Cosine if theirs.norm.min(ours.norm) < SMALLEST_NORM => f64::NEG_INFINITY,
            Metric::Cosine => 1.0 - greatest_product / norms - 2.0 * self.slack,
            Metric::Euclidean => {
                let lengths = theirs.step.powi(2) * theirs.squares + ours.step.powi(2) * ours.squares;
                // The subtraction cancels, so it is off by up to a few units in the last place of `lengths`.
                let between_rounded = (lengths * (1.0 - 8.0 * f64::EPSILON) - 2.0 * rounded_product).max(0.0).sqrt();
                between_rounded * (1.0 - self.slack) - theirs.error - ours.error - UNDERFLOW
            }
        }
    }
}

/// Written so that it compiles to multiply-and-add instructions on pairs of 16-bit lanes.
fn dot(sketch: &[u8], probe: &[i16]) -> i32 {
    sketch.iter().zip(probe).map(|(&theirs, &ours)| i32::from(theirs as i8) * i32::from(ours)).sum()
}
