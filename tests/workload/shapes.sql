-- Tables unlike the event log, each with an aged year in quarters and an empty hot partition.
-- psql variable: rows, in the narrow table. The others are about as large, up to what 3 million of those take.

SET TimeZone = 'UTC';
SELECT least(:rows, 3000000) AS size \gset

CREATE TABLE metrics (at timestamptz NOT NULL, sensor int NOT NULL, value float8) PARTITION BY RANGE (at);
CREATE TABLE articles (id int NOT NULL, at timestamptz NOT NULL, author text, body text) PARTITION BY RANGE (at);
CREATE TABLE ledger (id bigint NOT NULL, at timestamptz NOT NULL, account int, amount numeric, rate numeric)
    PARTITION BY RANGE (at);
SELECT format('CREATE TABLE surveys (id int NOT NULL, at timestamptz NOT NULL, %s) PARTITION BY RANGE (at)',
              string_agg(format('c%s %s', n, (ARRAY['int', 'float8', 'text'])[1 + n % 3]), ', '))
FROM generate_series(1, 198) n \gexec

SELECT format('CREATE TABLE %I PARTITION OF %I FOR VALUES FROM (%L) TO (%L)', name || '_' || n, name,
              date '2024-01-01' + n * interval '3 months',
              CASE n WHEN 4 THEN '2999-01-01' ELSE date '2024-04-01' + n * interval '3 months' END)
FROM unnest('{metrics, articles, ledger, surveys}'::text[]) name, generate_series(0, 4) n \gexec

CREATE FUNCTION pg_temp.instant(n bigint, count bigint) RETURNS timestamptz
RETURN to_timestamp(1704067200 + n * (366 * 86400::float8 / count));
CREATE FUNCTION pg_temp.draw(n bigint, salt int, choices int) RETURNS int
RETURN (hashint8extended(n, salt) & 2147483647) % choices;

INSERT INTO metrics
SELECT pg_temp.instant(n, :rows), n % 500, pg_temp.draw(n, 0, 16000) / 16.0::float8
FROM (SELECT generate_series(0, :rows - 1)) numbers (n);

INSERT INTO ledger
SELECT n, pg_temp.instant(n, :size / 2), pg_temp.draw(n, 1, 20000), pg_temp.draw(n, 2, 10000000) * 0.01 - 50000,
       round(pg_temp.draw(n, 3, 1000000) * 0.000001, 2 + pg_temp.draw(n, 3, 1000000) % 5)
FROM (SELECT generate_series(0, :size / 2 - 1)) numbers (n);

INSERT INTO articles
SELECT n, pg_temp.instant(n, :size / 100), 'author-' || pg_temp.draw(n, 4, 300),
       (SELECT string_agg('w' || to_hex(pg_temp.draw(n, word, 1 + pg_temp.draw(n, -word, 200000))), ' ')
        FROM generate_series(1, 100 + pg_temp.draw(n, 5, 1200)) word)
FROM generate_series(0, :size / 100 - 1) n;

SELECT format('INSERT INTO surveys SELECT n, pg_temp.instant(n, %1$s), %2$s FROM generate_series(0, %1$s - 1) n', :size / 30,
              string_agg(format((ARRAY['pg_temp.draw(n, %s, 100)', 'pg_temp.draw(n, %s, 4000) / 4.0::float8',
                                       '''answer '' || nullif(pg_temp.draw(n, %s, 12), 0)'])[1 + n % 3], n), ', '))
FROM generate_series(1, 198) n \gexec

CREATE INDEX ON metrics (sensor, at);
ALTER TABLE articles ADD PRIMARY KEY (id, at);
ALTER TABLE ledger ADD PRIMARY KEY (id, at);
ALTER TABLE surveys ADD PRIMARY KEY (id, at);
VACUUM (ANALYZE, FREEZE);
