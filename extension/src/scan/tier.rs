//! `coldfront.is_cold(tableoid)`, by which the hot and cold views choose their partitions.

use pgrx::pg_sys::{self, NodeTag, Oid};
use pgrx::{Internal, is_a, pg_extern};

use crate::cold;
use crate::pg::list;

#[pg_extern]
fn is_cold(relation: Oid) -> bool {
    cold::is_cold_oid(relation)
}

/// Answers for each leaf while the planner expands a table, so that the other tier is pruned.
/// A plan depends on every leaf that was expanded, and so is made again when one changes tier.
#[pg_extern]
fn is_cold_support(request: Internal) -> Internal {
    // SAFETY: the planner passes a node, and each is read as what its tag says.
    let answer = request.unwrap().and_then(|request| unsafe {
        let request = is_a(request.cast_mut_ptr(), NodeTag::T_SupportRequestSimplify)
            .then(|| &*request.cast_mut_ptr::<pg_sys::SupportRequestSimplify>())?;
        let root = request.root.as_ref().filter(|root| !root.simple_rte_array.is_null())?;
        let argument = list::pointers::<pg_sys::Var>((*request.fcall).args)
            .next()
            .filter(|&it| is_a(it.cast(), NodeTag::T_Var))?;
        let pg_sys::Var { varno, varattno, varlevelsup, .. } = *argument;
        let is_own_oid = i32::from(varattno) == pg_sys::TableOidAttributeNumber
            && varlevelsup == 0
            && (1..root.simple_rel_array_size).contains(&varno);
        let entry = is_own_oid.then(|| (*root.simple_rte_array.add(varno as usize)).as_ref()).flatten()?;
        let is_leaf = entry.rtekind == pg_sys::RTEKind::RTE_RELATION && !entry.inh;
        is_leaf.then(|| pg_sys::makeBoolConst(cold::is_cold_oid(entry.relid), false))
    });
    Internal::from(Some(answer.unwrap_or(std::ptr::null_mut()).into()))
}
