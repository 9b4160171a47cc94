//! Creates the partitions that a table lacks: for the coming periods, and in gaps between the ones that it has.
//!
//! What is missing follows from bounds alone, so partitions that anyone else makes are respected. A new one is
//! created apart and then attached, which unlike `CREATE TABLE ... PARTITION OF` locks out no reader or writer.

use std::ops::Range;

use pgrx::pg_sys::Oid;

use super::calendar::{self, Anchor};
use super::locks::postponed;
use super::time_key::DAY;
use super::tree::{Span, Timeline, Tree, time_ago};
use crate::catalog::policy::Policy;
use crate::pg::error::{Result, SqlState};
use crate::pg::names::{self, qualified, quoted};
use crate::pg::transaction::{self, LocalSettings};
use crate::pg::value::{Interval, Timestamp};
use crate::pg::{bounds, spi};

/// How many periods back gaps are filled.
const PAST_PERIODS: i64 = 100;
/// Attaching reads the default partition while it is locked, so that must be quick.
const MAX_DEFAULT_BYTES: u64 = 32 << 20;
/// A bound further from our time than this says nothing about where periods begin.
const MAX_ANCHOR_DISTANCE: u64 = 500 * 365 * DAY as u64;

pub struct NewPartition {
    pub parent: Oid,
    label: String,
    /// `FOR VALUES ...`.
    pub bound: String,
    /// A neighbour, whose own partitions the new one gets too.
    model: Option<Oid>,
    default_partition: Option<Oid>,
}

/// Times that no partition of a timeline takes.
struct Gap<'a> {
    times: Range<Timestamp>,
    before: Option<&'a Span>,
    after: Option<&'a Span>,
}

/// The current and the coming periods first.
pub fn missing(tree: &Tree, policy: &Policy) -> Vec<NewPartition> {
    let Some(period) = policy.partition_period else { return Vec::new() };
    let _exact_literals = exact_literals();
    let mut missing: Vec<_> =
        tree.timelines.iter().flat_map(|timeline| missing_in(tree, timeline, policy, period)).collect();
    let now = Timestamp::now();
    missing.sort_by_key(|(times, _)| (times.end <= now, times.start));
    missing.into_iter().map(|(_, partition)| partition).collect()
}

fn exact_literals() -> LocalSettings {
    LocalSettings::new(&[(c"DateStyle", c"ISO"), (c"TimeZone", c"UTC"), (c"extra_float_digits", c"1")])
}

fn missing_in(
    tree: &Tree,
    timeline: &Timeline,
    policy: &Policy,
    period: Interval,
) -> Vec<(Range<Timestamp>, NewPartition)> {
    let (now, length) = (Timestamp::now(), calendar::length(period));
    let (expired, future) = (policy.retention_period.map_or(Timestamp::MIN, time_ago), policy.future_partitions.into());
    let reach = |periods: i64| Timestamp(now.0.saturating_add(periods.saturating_mul(length)));
    // Rows for past gaps are in the default partition, and keep any other from being attached.
    let has_strays = timeline.default_partition.is_some_and(|default| Tree::of(default).bytes() > 0);
    let mut missing = Vec::new();
    for gap in
        gaps(timeline).filter(|gap| gap.times.end > reach(-PAST_PERIODS - 1) && gap.times.start < reach(future + 2))
    {
        let past = if gap.before.is_some() && !has_strays { PAST_PERIODS } else { 0 };
        let periods = calendar::periods(timeline.key, period, &policy.time_zone, gap.anchor(), past, future);
        let neighbour = gap.before.or(gap.after);
        let is_divided_by_time = |span: &&Span| tree.timelines.iter().any(|timeline| timeline.parent == span.oid);
        let model = neighbour.filter(|span| !span.is_outside && !is_divided_by_time(span)).map(|span| span.oid);
        for period in periods {
            let times = gap.part(&period.times, length / 10);
            if !times.is_empty() && times.end > expired {
                let [from, to] = [times.start, times.end].map(|time| gap.limit(timeline, time));
                let (parent, default_partition) = (timeline.parent, timeline.default_partition);
                let bound = format!("FOR VALUES FROM ({from}) TO ({to})");
                missing.push((times, NewPartition { parent, label: period.label, bound, model, default_partition }));
            }
        }
    }
    missing
}

fn gaps(timeline: &Timeline) -> impl Iterator<Item = Gap<'_>> {
    let (spans, limits) = (timeline.partitions.iter().map(Some), &timeline.times);
    let gap = |(before, after): (Option<&'_ Span>, Option<&'_ Span>)| {
        let start = before.map_or(limits.start, |span| span.times.end.max(limits.start));
        start..after.map_or(limits.end, |span| span.times.start.min(limits.end))
    };
    let neighbours = std::iter::once(None).chain(spans.clone()).zip(spans.chain([None]));
    neighbours
        .map(move |(before, after)| Gap { times: gap((before, after)), before, after })
        .filter(|gap| !gap.times.is_empty())
}

impl Gap<'_> {
    fn anchor(&self) -> Option<Anchor> {
        let at =
            |time: Timestamp, span: &Span| Anchor { time, length: span.times.end.0.saturating_sub(span.times.start.0) };
        let anchors =
            [self.before.map(|span| at(span.times.end, span)), self.after.map(|span| at(span.times.start, span))];
        anchors.into_iter().flatten().find(|anchor| anchor.time.0.unsigned_abs() < MAX_ANCHOR_DISTANCE)
    }

    /// The part of a period that lies in the gap. A sliver at either end of the gap goes to the period beside it.
    fn part(&self, period: &Range<Timestamp>, sliver: i64) -> Range<Timestamp> {
        let Range { start, end } = self.times;
        let snap = |time: Timestamp| match time.clamp(start, end) {
            time if time == end => end,
            time if time.0.abs_diff(start.0) < sliver as u64 => start,
            time if time.0.abs_diff(end.0) < sliver as u64 => end,
            time => time,
        };
        snap(period.start)..snap(period.end)
    }

    /// The bound at a time. Beside a partition it is exactly that one's; elsewhere further columns are as a neighbour's.
    fn limit(&self, timeline: &Timeline, time: Timestamp) -> String {
        let limit = |span: Option<&Span>, side: usize| Some(bounds::range(&span?.bound)?[side].to_sql());
        let shared = limit(self.before.filter(|span| span.times.end == time), 1)
            .or_else(|| limit(self.after.filter(|span| span.times.start == time), 0));
        let values = shared.unwrap_or_else(|| {
            let like = limit(self.before, 1).or_else(|| limit(self.after, 0));
            let mut values = like.unwrap_or_else(|| vec!["MINVALUE".to_owned(); timeline.key_columns]);
            values[0] = timeline.key.literal(time);
            values
        });
        values.join(", ")
    }
}

impl NewPartition {
    /// The name that it would get now.
    pub fn name(&self) -> String {
        free_name(self.parent, &names::relation(self.parent), &format!("p{}", self.label))
    }

    /// Runs as the parent's owner, and gives the partition's name.
    pub fn create(&self) -> Result<String> {
        let blocked = |reason: &str| {
            let default = self.default_partition.map(names::relation).unwrap_or_default();
            postponed(
                self.parent,
                format!("rows to be moved out of its default partition \"{default}\", {reason} {}", self.bound),
            )
        };
        if self.default_partition.is_some_and(|default| Tree::of(default).bytes() > MAX_DEFAULT_BYTES) {
            return Err(blocked("which is too large to check for a new partition"));
        }
        let (_exact_literals, name) = (exact_literals(), self.name());
        let outcome = transaction::attempt(|| {
            create(self.parent, &name, &self.bound, self.model);
            Ok(())
        });
        match outcome {
            Err(error) if error.state() == SqlState::ERRCODE_CHECK_VIOLATION => {
                Err(blocked("which holds some for a new partition"))
            }
            outcome => outcome.map(|()| name),
        }
    }
}

fn create(parent: Oid, name: &str, bound: &str, model: Option<Oid>) {
    const CLAUSES: &str = "
        SELECT coalesce('PARTITION BY ' || pg_get_partkeydef($2), 'USING heap')
               || coalesce((SELECT ' TABLESPACE ' || quote_ident(spcname)
                            FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = $1), ''),
               EXISTS (SELECT FROM pg_class WHERE oid IN ($1, $2) AND relreplident = 'f')";
    const PARTS: &str = "
        SELECT oid, pg_get_expr(relpartbound, 0) FROM pg_inherits JOIN pg_class ON oid = inhrelid
        WHERE inhparent = $1 ORDER BY oid";
    let (table, parent_name) = (format!("{}.{}", quoted(&names::schema_of(parent)), quoted(name)), qualified(parent));
    let (clauses, logs_whole_rows) =
        spi::select(CLAUSES, &[&parent, &model], |row| (row.get::<String>(0), row.get(1))).remove(0);
    // Attaching adds the indexes, foreign keys and triggers.
    let copied = "INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION";
    spi::execute(&format!("CREATE TABLE {table} (LIKE {parent_name} {copied}) {clauses}"), &[]);
    if logs_whole_rows {
        spi::execute(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"), &[]);
    }
    let oid = spi::value("SELECT $1::regclass::oid", &[&table]).expect("one row");
    for (number, (part, bound)) in
        spi::select(PARTS, &[&model], |row| (row.get(0), row.get::<String>(1))).into_iter().enumerate()
    {
        create(oid, &free_name(oid, name, &number.to_string()), &bound, Some(part));
    }
    spi::execute(&format!("ALTER TABLE {parent_name} ATTACH PARTITION {table} {bound}"), &[]);
}

/// `<stem>_<suffix>`, shortened and numbered as it must be to be free in the table's schema.
fn free_name(beside: Oid, stem: &str, suffix: &str) -> String {
    let suffixes = std::iter::once(format!("_{suffix}")).chain((2..).map(|number| format!("_{suffix}_{number}")));
    let mut names =
        suffixes.map(|suffix| format!("{}{suffix}", &stem[..stem.floor_char_boundary(names::LONGEST - suffix.len())]));
    names.find(|name| !names::is_taken(beside, name)).expect("there is always another number")
}
