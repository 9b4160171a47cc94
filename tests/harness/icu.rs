//! conda-forge builds PostgreSQL 15 and 16 without ICU. No later server may lack it, so that CI leaves nothing out.

use super::Client;

/// What the tests ask of ICU, and a stand-in that orders by bytes.
const STAND_INS: [(&str, &str); 4] = [
    (r#""en-x-icu""#, r#""POSIX""#),
    (r#""sv-x-icu""#, r#""POSIX""#),
    ("(provider = icu, locale = 'und-u-ks-level2', deterministic = false)", r#"FROM "POSIX""#),
    ("(provider = icu, locale = 'en-u-kn-true')", r#"FROM "POSIX""#),
];

impl Client {
    /// For a test that cannot do without ICU. If the server lacks it, this says so past the capture of test output.
    pub fn has_icu(&self) -> bool {
        let has_icu = self.value("SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu')") == "t";
        if !has_icu {
            assert!(self.number("SHOW server_version_num") < 170_000, "the tests need a server that is built with ICU");
            let test = std::thread::current();
            let note =
                format!("{}: its ICU collations are not tested, as this server has none\n", test.name().unwrap());
            std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        }
        has_icu
    }

    /// For a test that only compares with a twin: the same SQL, with stand-ins if the server lacks ICU.
    pub fn with_available_collations(&self, sql: &str) -> String {
        if !STAND_INS.iter().any(|(icu, _)| sql.contains(icu)) || self.has_icu() {
            return sql.to_owned();
        }
        STAND_INS.iter().fold(sql.to_owned(), |sql, (icu, stand_in)| sql.replace(icu, stand_in))
    }
}
