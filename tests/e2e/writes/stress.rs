//! Several clients write to cold rows while passes run back to back, and everything is checked against a model.
//!
//! Clients move money between shared accounts, so every consistent view of the table sums to zero, and each keeps
//! count of what it moved. Each also inserts, moves and deletes rows of its own, whose exact state it knows.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::fixtures::WIDE_LOCK_BUDGET;
use crate::harness::{Client, Database};

const CLIENTS: i64 = 4;
const ACCOUNTS: i64 = 40;
const PASSES: usize = 16;
/// Ends the clients even if the passes fail before they can say so.
const MOST_TRANSACTIONS: usize = 5000;

/// One client's effect on the table.
#[derive(Default)]
struct Model {
    balances: BTreeMap<i64, i64>,
    /// The year and note of each of its own rows.
    own_rows: BTreeMap<i64, (i64, i64)>,
}

struct Writer {
    session: Client,
    number: i64,
    random: fastrand::Rng,
    model: Model,
}

impl Writer {
    fn transfer(&mut self) {
        // Ascending order rules out deadlocks.
        let from = self.random.i64(0..ACCOUNTS - 1);
        let (to, amount) = (self.random.i64(from + 1..ACCOUNTS), self.random.i64(1..100));
        self.session.run("BEGIN");
        let debit = self.session.run(&format!("UPDATE ledger SET balance = balance - {amount} WHERE id = {from}"));
        let credit = self.session.run(&format!(
            "INSERT INTO ledger VALUES ({to}, make_date(2020 + {to} % 2, 1, 1), {amount})
             ON CONFLICT (id, day) DO UPDATE SET balance = ledger.balance + excluded.balance"
        ));
        assert_eq!((debit.tag.as_str(), credit.tag.as_str()), ("UPDATE 1", "INSERT 0 1"));
        if self.random.u8(..8) == 0 {
            self.session.run("ROLLBACK");
            return;
        }
        self.session.run("COMMIT");
        *self.model.balances.entry(from).or_default() -= amount;
        *self.model.balances.entry(to).or_default() += amount;
    }

    fn change_own_row(&mut self) {
        let id = 1000 * (self.number + 1) + self.random.i64(0..50);
        let (year, note) = (self.random.i64(2020..2022), self.random.i64(0..1000));
        let known = self.model.own_rows.remove(&id);
        let found = self.session.rows(&format!("SELECT extract(year FROM day), note FROM ledger WHERE id = {id}"));
        assert_eq!(found, Vec::from_iter(known.map(|(year, note)| format!("{year}|{note}"))), "row {id}");

        if known.is_some() && self.random.bool() {
            self.session.run(&format!("DELETE FROM ledger WHERE id = {id}"));
            return;
        }
        self.session.run(&match known {
            Some(_) => format!("UPDATE ledger SET day = '{year}-01-01', note = {note} WHERE id = {id}"),
            None => format!("INSERT INTO ledger VALUES ({id}, '{year}-01-01', 0, {note})"),
        });
        self.model.own_rows.insert(id, (year, note));
    }

    fn audit(&self) {
        let totals = format!("SELECT count(*) FILTER (WHERE id < {ACCOUNTS}), sum(balance) FROM ledger");
        self.session.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
        assert_eq!(self.session.value(&totals), format!("{ACCOUNTS}|0"));
        assert_eq!(self.session.checksum("ledger"), self.session.checksum("ledger"));
        self.session.run("COMMIT");
    }

    fn work_until(mut self, done: &AtomicBool) -> Model {
        for _ in (0..MOST_TRANSACTIONS).take_while(|_| !done.load(Relaxed)) {
            match self.random.u8(..10) {
                0 => self.audit(),
                1..5 => self.change_own_row(),
                _ => self.transfer(),
            }
        }
        self.model
    }
}

fn maintain(db: &Database, pass: usize) {
    match pass % 8 {
        3 => db.run("VACUUM ledger"),
        6 => db.run("CALL coldfront.restore_partition('ledger_2020'); CALL coldfront.archive_partition('ledger_2020')"),
        _ => db.run("CALL coldfront.archive('ledger')"),
    };
    let published = db.iceberg("ledger", "id, balance").rows;
    let numbers = published.iter().map(|row| row.split('|').map(|n| n.parse().unwrap()).collect::<Vec<i64>>());
    let balances: Vec<_> = numbers.filter(|row| row[0] < ACCOUNTS).map(|row| row[1]).collect();
    assert_eq!((balances.len() as i64, balances.iter().sum()), (ACCOUNTS, 0), "other engines saw half a transaction");
}

#[test]
fn clients_and_repeated_passes_agree_with_a_model() {
    let db = Database::new();
    db.run(&format!(
        "CREATE TABLE ledger (id int, day date, balance bigint, note int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
         CREATE TABLE ledger_2020 PARTITION OF ledger FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         CREATE TABLE ledger_2021 PARTITION OF ledger FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         INSERT INTO ledger SELECT id, make_date(2020 + id % 2, 1, 1), 0 FROM generate_series(0, {ACCOUNTS} - 1) id"
    ));
    db.tier("ledger");
    db.run(WIDE_LOCK_BUDGET);

    let done = AtomicBool::new(false);
    let models: Vec<Model> = std::thread::scope(|scope| {
        let writers = Vec::from_iter((0..CLIENTS).map(|number| {
            let random = fastrand::Rng::with_seed(number as u64);
            let writer = Writer { session: db.connect(), number, random, model: Model::default() };
            scope.spawn(|| writer.work_until(&done))
        }));
        (0..PASSES).for_each(|pass| maintain(&db, pass));
        done.store(true, Relaxed);
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });

    let balance = |id| models.iter().filter_map(|model| model.balances.get(&id)).sum::<i64>();
    let accounts = (0..ACCOUNTS).map(|id| format!("{id}|{}-01-01|{}|NULL", 2020 + id % 2, balance(id)));
    let own_rows = models.iter().flat_map(|model| &model.own_rows);
    let expected: Vec<_> =
        accounts.chain(own_rows.map(|(id, (year, note))| format!("{id}|{year}-01-01|0|{note}"))).collect();
    assert_eq!(db.rows("TABLE ledger ORDER BY id"), expected);

    db.run("CREATE EXTENSION amcheck; SELECT bt_index_check('ledger_2020_pkey'), bt_index_check('ledger_2021_pkey')");
    db.flush("ledger");
    assert_eq!(db.rows("TABLE ledger ORDER BY id"), expected);
    db.assert_iceberg_agrees("ledger", "id, day, balance, note");
}
