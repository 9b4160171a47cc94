-- Queries over shapes.sql, each under the name of its table and its own.

-- metrics: daily extremes
SELECT date_trunc('day', at), min(value), max(value), avg(value) FROM metrics GROUP BY 1 ORDER BY 1;
-- metrics: one sensor's week
SELECT at, value FROM metrics WHERE sensor = 17 AND at >= '2024-05-01' AND at < '2024-05-08' ORDER BY at;
-- metrics: spread by sensor
SELECT sensor, round(stddev(value)::numeric, 6) FROM metrics GROUP BY 1 ORDER BY 1;
-- metrics: last of each sensor
SELECT s, (SELECT value FROM metrics WHERE sensor = s ORDER BY at DESC LIMIT 1) FROM generate_series(0, 19) s;
-- metrics: jumps in a month
SELECT count(*) FROM (SELECT value - lag(value) OVER (PARTITION BY sensor ORDER BY at) AS jump FROM metrics
                      WHERE at >= '2024-05-01' AND at < '2024-06-01') steps WHERE jump > 900;
-- surveys: cross table
SELECT c2, c5, count(*), avg(c3), max(c4) FROM surveys GROUP BY 1, 2 ORDER BY 1, 2;
-- surveys: whole rows that match
SELECT * FROM surveys WHERE c3 = 7 AND c6 < 5 ORDER BY id;
-- surveys: one row
SELECT * FROM surveys WHERE id = 77;
-- articles: search
SELECT author, count(*) FROM articles WHERE body LIKE '% w1f4a %' GROUP BY 1 ORDER BY 1;
-- articles: lengths
SELECT author, sum(length(body)) FROM articles GROUP BY 1 ORDER BY 1;
-- articles: one row
SELECT * FROM articles WHERE id = 77;
-- ledger: balances
SELECT account, sum(amount) FROM ledger GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10;
-- ledger: monthly interest
SELECT date_trunc('month', at), sum(amount * rate), avg(rate) FROM ledger GROUP BY 1 ORDER BY 1;
-- ledger: largest
SELECT id, amount FROM ledger WHERE rate > 0.5 ORDER BY amount DESC, id LIMIT 10;
