//! The aggregate that gathers each group's floats into a statement's [`Samples`], and returns their number there.

use std::sync::{Arc, Mutex, PoisonError};

use duckdb_neo::aggregate::{AggregateCallbacks, AggregateFunctionBuilder, ReturnTypeHandle, States};
use duckdb_neo::bind_arguments::BindArguments;
use duckdb_neo::connection::{Connection, Context};
use duckdb_neo::data_chunk::VectorCollection;
use duckdb_neo::enums::AggregateFunctionProperty;
use duckdb_neo::signature::{FunctionParameter, SignatureBuilder};
use duckdb_neo::vector::{Unknown, Vector};
use duckdb_neo::{DuckDBType, Result};

use super::import::invalid;
use super::registry::{Registered, lock};
use crate::stateful::samples::Samples;

pub const FUNCTION: &str = "cf_gather";
/// What a statement fails with when its samples outgrow their share of memory.
pub(super) const TOO_MANY: &str = "too many values for a percentile";

struct Gather {
    most_values: usize,
}

struct Bound(Arc<Samples>);

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn samples(bound: Option<&Bound>) -> Result<&Samples> {
    bound.map(|bound| &*bound.0).ok_or_else(|| invalid("an aggregate is not bound"))
}

/// The lock lets `finalize`, which only borrows the state, take the values without copying them.
type Group = Mutex<Vec<f64>>;

fn values(group: &mut Group) -> &mut Vec<f64> {
    group.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl AggregateCallbacks for Gather {
    type BindData = Bound;
    type StateItem = Group;

    fn bind(&self, _: &Context, arguments: BindArguments<'_>, _: ReturnTypeHandle<'_>) -> Result<Bound> {
        let number = arguments.value(0)?.map_or(Ok(None), |value| value.get::<i64>())?;
        number.and_then(Registered::find).map(Bound).ok_or_else(|| invalid("no such samples"))
    }

    fn init(&self, _: Option<&Bound>) -> Group {
        Group::default()
    }

    fn update(&self, bound: Option<&Bound>, input: &mut VectorCollection, mut groups: States<'_, Group>) -> Result<()> {
        if samples(bound)?.count(groups.len()) > self.most_values {
            return Err(invalid(TOO_MANY));
        }
        for (row, value) in input.get_vector_at::<f64>(1)?.reader()?.iter().enumerate() {
            if let Some(value) = value {
                values(&mut groups[row]).push(*value);
            }
        }
        Ok(())
    }

    fn combine(&self, _: Option<&Bound>, sources: &States<'_, Group>, mut targets: States<'_, Group>) -> Result<()> {
        (0..targets.len()).for_each(|index| values(&mut targets[index]).extend_from_slice(&lock(&sources[index])));
        Ok(())
    }

    fn finalize(
        &self,
        bound: Option<&Bound>,
        groups: &[&Group],
        result: Vector<'_, Unknown>,
        offset: usize,
    ) -> Result<()> {
        let mut result = result.cast::<i64>()?;
        result.set_size(result.len().max(offset + groups.len()))?;
        let mut writer = result.writer()?;
        for (row, group) in (offset..).zip(groups) {
            writer.set(row, Some(samples(bound)?.keep(std::mem::take(&mut lock(group)))))?;
        }
        Ok(())
    }
}

pub(super) fn register(connection: &Connection, memory_bytes: u64) -> Result<()> {
    // While partial groups are combined, each value is held twice.
    let gather = Gather { most_values: memory_bytes as usize / (2 * size_of::<f64>()) };
    let signature = SignatureBuilder::new()
        .param(FunctionParameter::new::<i64>("samples"))
        .param(FunctionParameter::new::<f64>("value"))
        .return_type(i64::logical_type(connection)?);
    AggregateFunctionBuilder::new(FUNCTION, signature, gather)
        .set_property(AggregateFunctionProperty::AggregateOrderDependent(false))
        .register(connection)
}
