//! When passes run: standard five-field cron expressions, in UTC.

use chrono::{DateTime, SubsecRound, Utc};
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};

use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Schedule(Cron);

impl Schedule {
    /// Takes minute, hour, day of month, month and day of week, or a shorthand such as `@daily`.
    pub fn parse(text: &str) -> Result<Schedule> {
        let invalid = |reason: &str| Error::InvalidSchedule { schedule: text.to_owned(), reason: reason.to_owned() };
        let fields: Vec<&str> = text.split_whitespace().collect();
        let both_days_must_match = match fields[..] {
            [shorthand] if shorthand.starts_with('@') => false,
            [_, _, day_of_month, _, day_of_week] => {
                if let Some(field) = fields.iter().find(|field| !is_standard(field)) {
                    return Err(invalid(&format!("\"{field}\" is not a list of numbers, names, ranges and steps")));
                }
                // In cron either day field is enough, unless one begins with a star, as `*/2` does.
                day_of_month.starts_with('*') || day_of_week.starts_with('*')
            }
            _ => return Err(invalid("expected five fields: minute, hour, day of month, month and day of week")),
        };
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron = parser.dom_and_dow(both_days_must_match).build().parse(text);
        let schedule = Schedule(cron.map_err(|error| invalid(&error.to_string()))?);
        schedule.next_after(DateTime::UNIX_EPOCH).ok_or_else(|| invalid("it names a day that never comes"))?;
        Ok(schedule)
    }

    /// The first whole minute of the schedule that is later than `time`.
    pub fn next_after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.0.find_next_occurrence(&time.trunc_subsecs(0), false).ok()
    }
}

/// The parser also knows `L`, `W`, `#`, `?` and `+`, which cron does not, and overlooks empty items.
fn is_standard(field: &str) -> bool {
    field.split([',', '-', '/']).all(|item| {
        let is_number = !item.is_empty() && item.bytes().all(|byte| byte.is_ascii_digit());
        let is_name = item.len() == 3 && item.bytes().all(|byte| byte.is_ascii_alphabetic());
        item == "*" || is_number || is_name
    })
}
