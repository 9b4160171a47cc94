-- Archives a year of events, and shows what changed and what did not. `make demo` runs this.

\echo Loading 13 months of events, :rows rows each
\i tests/workload/events.sql
\pset footer off

CREATE TEMP TABLE queries (position serial, name text, query text);
INSERT INTO queries (name, query) VALUES
    ('totals by kind', $$SELECT kind, count(*), sum(amount) FROM events GROUP BY 1$$),
    ('errors by month', $$SELECT date_trunc('month', ts), count(*) FILTER (WHERE status >= 500) FROM events GROUP BY 1$$),
    ('distinct users', $$SELECT kind, count(DISTINCT user_id) FROM events GROUP BY 1$$),
    ('group by jsonb key', $$SELECT data->>'country', count(*) FROM events GROUP BY 1$$),
    ('join', $$SELECT plan, sum(amount) FROM events JOIN tenants USING (tenant_id) GROUP BY 1$$),
    ('one row by key', $$SELECT * FROM events WHERE id = 1234 AND ts < '2024-02-01'$$);

CREATE FUNCTION pg_temp.best_of_three(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz;
    best interval;
BEGIN
    FOR attempt IN 1..3 LOOP
        started := clock_timestamp();
        EXECUTE query;
        best := least(best, clock_timestamp() - started);
    END LOOP;
    RETURN round(extract(epoch FROM best) * 1000, 1);
END $$;

\set checksum 'SELECT count(*) || '' rows, checksum '' || sum(hashtextextended(e::text, 0)) AS rows FROM events e'
\set local_size 'SELECT pg_size_pretty(sum(pg_total_relation_size(relid))) AS size FROM pg_partition_tree(''events'')'

\echo Timing queries on the plain table
CREATE TEMP TABLE plain AS SELECT *, pg_temp.best_of_three(query) AS ms FROM queries;
:checksum \gset before_
:local_size \gset before_

\echo
\set ECHO queries
CREATE EXTENSION coldfront;
SELECT coldfront.register_tiered_table('events', hot_period => '90 days', schedule => NULL) \g /dev/null
\timing on
CALL coldfront.archive('events');
\timing off
\set ECHO none

\echo
SELECT partition_name, tier, file_rows, pg_size_pretty(file_bytes) AS in_files, pg_size_pretty(heap_bytes) AS in_heap
FROM coldfront.partitions ORDER BY partition_name::text;

:checksum \gset after_
:local_size \gset after_
SELECT * FROM (VALUES
    ('in PostgreSQL, with indexes', :'before_size', :'after_size'),
    ('in Iceberg', '', (SELECT pg_size_pretty(sum(bytes)) FROM coldfront.files)),
    ('contents', :'before_rows', :'after_rows')) AS sizes (" ", before, after);

CREATE TEMP TABLE tiered AS SELECT name, pg_temp.best_of_three(query) AS ms FROM queries;
SELECT name AS query, plain.ms AS "before, ms", tiered.ms AS "after, ms"
FROM plain JOIN tiered USING (name) ORDER BY position;

SELECT :'before_rows' = :'after_rows' AS unchanged \gset
\if :unchanged
    \echo The checksums are equal.
\else
    DO $$ BEGIN RAISE 'the checksums differ'; END $$;
\endif
