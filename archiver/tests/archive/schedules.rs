use chrono::{DateTime, Utc};
use coldfront_archiver::{Error, Schedule};

#[test]
fn schedules_mean_what_they_mean_in_cron() {
    // A Wednesday.
    let start: DateTime<Utc> = "2025-01-01T00:00:00.5Z".parse().unwrap();
    let cases = [
        ("* * * * *", ["01-01 00:01", "01-01 00:02", "01-01 00:03"]),
        ("*/25 * * * *", ["01-01 00:25", "01-01 00:50", "01-01 01:00"]),
        (" 5,10  3-9/4\t* * * ", ["01-01 03:05", "01-01 03:10", "01-01 07:05"]),
        ("0 0 * * 0", ["01-05 00:00", "01-12 00:00", "01-19 00:00"]),
        ("0 0 * * 7", ["01-05 00:00", "01-12 00:00", "01-19 00:00"]),
        ("0 0 * * 1-5", ["01-02 00:00", "01-03 00:00", "01-06 00:00"]),
        ("0 0 * * 6-7", ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
        ("0 0 * * sat-SUN", ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
        ("0 0 * * */3", ["01-04 00:00", "01-05 00:00", "01-08 00:00"]),
        ("0 0 7 * fri", ["01-03 00:00", "01-07 00:00", "01-10 00:00"]),
        ("0 0 */2 * fri", ["01-03 00:00", "01-17 00:00", "01-31 00:00"]),
        ("0 0 30 2 mon", ["02-03 00:00", "02-10 00:00", "02-17 00:00"]),
        ("0 0 31 * *", ["01-31 00:00", "03-31 00:00", "05-31 00:00"]),
        ("0 12 1 jul-sep *", ["07-01 12:00", "08-01 12:00", "09-01 12:00"]),
        ("0 0 29 2 *", ["02-29 00:00", "02-29 00:00", "02-29 00:00"]),
        ("@weekly", ["01-05 00:00", "01-12 00:00", "01-19 00:00"]),
    ];
    for (text, expected) in cases {
        let schedule = Schedule::parse(text).unwrap();
        let times = std::iter::successors(Some(start), |time| schedule.next_after(*time)).skip(1).take(3);
        let times: Vec<String> = times.map(|time| time.format("%m-%d %H:%M:%S%.3f").to_string()).collect();
        assert_eq!(times, expected.map(|time| format!("{time}:00.000")), "{text}");
    }
}

#[test]
fn other_schedules_are_refused() {
    let malformed = ["", "* * * *", "0 * * * * *", "@reboot", "60 * * * *", "* 24 * * *", "* * 0 * *", "* * * * 8"];
    let unknown =
        ["*/0 * * * *", "1,,2 * * * *", "0 0 L * *", "0 0 ? * 1#2", "0 0 * * fun", "é * * * *", "99999999999 * * * *"];
    for text in malformed.into_iter().chain(unknown).chain(["0 0 30 2 *", "0 0 31 4,6 *"]) {
        assert!(
            matches!(Schedule::parse(text), Err(Error::InvalidSchedule { schedule, .. }) if schedule == text),
            "{text}"
        );
    }
}
