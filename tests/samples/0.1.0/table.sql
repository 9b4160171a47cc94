-- The sample's table before it was archived.
CREATE TABLE sample (
    id integer, at timestamptz, kind text, gone text, amount numeric(12, 2), exact numeric, ratio float8, flag boolean,
    day date, key uuid, raw bytea, wait interval, doc jsonb, tags text[], address inet, PRIMARY KEY (id, at)
) PARTITION BY RANGE (at);
CREATE TABLE sample_1 PARTITION OF sample FOR VALUES FROM ('2021-01-01') TO ('2021-02-01');
CREATE TABLE sample_2 PARTITION OF sample FOR VALUES FROM ('2021-02-01') TO ('2021-03-01');
INSERT INTO sample
SELECT n, timestamptz '2021-01-01' + n * interval '40 minutes', 'kind ' || n % 5, 'gone', nullif(n % 100, 0) / 4.0,
       n % 7 / 3.0, CASE n % 50 WHEN 0 THEN 'NaN' ELSE n % 9 / 8::float8 END, n % 3 = 0, date '1969-12-01' + n % 60,
       md5((n % 11)::text)::uuid, int4send(n % 13), make_interval(months => n % 2, secs => n % 4),
       jsonb_build_object('n', n % 20, 'country', 'c' || n % 4), ARRAY['é' || n % 3, NULL], inet '10.0.0.0' + n % 8
FROM generate_series(1, 2000) n;
