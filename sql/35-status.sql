
CREATE FUNCTION coldfront.leaves(table_oid oid)
RETURNS TABLE (leaf oid, filenode oid, is_cold boolean, upper_bound timestamptz, heap_bytes bigint, is_due boolean)
LANGUAGE c STRICT ROWS 100 AS 'MODULE_PATHNAME', 'leaves_wrapper';
COMMENT ON FUNCTION coldfront.leaves IS 'internal: a table''s leaves, without locking any';

CREATE FUNCTION coldfront.next_run(table_oid oid) RETURNS timestamptz
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'next_run_wrapper';
COMMENT ON FUNCTION coldfront.next_run IS 'internal: when the table''s next scheduled pass is due';

CREATE FUNCTION coldfront.other_owner(directory uuid) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'other_owner_wrapper';
COMMENT ON FUNCTION coldfront.other_owner IS 'internal: who owns a directory, if this server is no standby and does not';

CREATE FUNCTION coldfront.running_passes()
RETURNS TABLE (table_name regclass, partition_name regclass, phase text, rows_done bigint, rows_total bigint,
               bytes_done bigint, bytes_total bigint, started_at timestamptz, pid integer)
LANGUAGE c ROWS 4 AS 'MODULE_PATHNAME', 'running_passes_wrapper';
COMMENT ON FUNCTION coldfront.running_passes IS 'internal: the rows of the view progress';

CREATE VIEW coldfront.progress AS SELECT * FROM coldfront.running_passes();
COMMENT ON VIEW coldfront.progress IS 'one row per running pass; the counts are those of its current phase';

CREATE VIEW coldfront.visible_policy WITH (security_barrier) AS
SELECT policy.*
FROM coldfront.policy JOIN pg_class ON pg_class.oid = table_oid
WHERE pg_has_role(relowner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW coldfront.visible_policy IS 'internal: the managed tables that the current user may know about';

-- Kinds 0 to 3 are row locks.
CREATE VIEW coldfront.pending_deletes AS
SELECT storage, sum(rows)::bigint AS rows, min(since) AS since
FROM (SELECT storage, bit_count(rows), marked_at FROM coldfront.row_mark WHERE kind > 3
      UNION ALL
      SELECT storage, void_count, created_at FROM coldfront.data_file WHERE void_count > 0) deleted (storage, rows, since)
GROUP BY storage;
COMMENT ON VIEW coldfront.pending_deletes IS 'internal: for each storage, its deleted rows that are still in files';

CREATE VIEW coldfront.partitions WITH (security_barrier) AS
SELECT table_oid::regclass AS table_name,
       leaves.leaf::regclass AS partition_name,
       CASE WHEN is_cold THEN 'cold' ELSE 'hot' END AS tier,
       coalesce(files.rows, 0)::bigint AS file_rows,
       coalesce(deletes.rows, 0) AS deleted_rows,
       files.count AS files,
       coalesce(files.bytes, 0)::bigint AS file_bytes,
       heap_bytes,
       upper_bound,
       is_due,
       EXISTS (SELECT FROM coldfront.restored_leaf WHERE restored_leaf.leaf = leaves.leaf) AS is_kept_hot,
       deletes.since AS oldest_pending_delete
FROM coldfront.visible_policy
CROSS JOIN LATERAL coldfront.leaves(table_oid)
LEFT JOIN coldfront.storage USING (leaf, filenode)
CROSS JOIN LATERAL (SELECT count(*), sum(rows) AS rows, sum(bytes) AS bytes
                    FROM coldfront.data_file WHERE data_file.storage = storage.id) files
LEFT JOIN coldfront.pending_deletes deletes ON deletes.storage = storage.id;
COMMENT ON VIEW coldfront.partitions IS 'one row per leaf of a managed table';

CREATE VIEW coldfront.files WITH (security_barrier) AS
SELECT table_oid::regclass AS table_name,
       leaf::regclass AS partition_name,
       location || '/' || path AS path,
       rows,
       bytes,
       encode(checksum, 'hex') AS checksum,
       created_at
FROM coldfront.visible_policy
CROSS JOIN LATERAL coldfront.leaves(table_oid)
JOIN coldfront.storage USING (leaf, filenode)
JOIN coldfront.data_file ON data_file.storage = storage.id
JOIN coldfront.directory ON directory.id = data_file.directory;
COMMENT ON VIEW coldfront.files IS 'one row per live data file; the checksum is BLAKE3';

CREATE VIEW coldfront.runs WITH (security_barrier) AS
SELECT table_oid::regclass AS table_name, started_at, finished_at, rows_archived, error, waiting_for
FROM coldfront.run JOIN coldfront.visible_policy USING (table_oid);
COMMENT ON VIEW coldfront.runs IS 'one row per recent pass';

CREATE VIEW coldfront.tables WITH (security_barrier) AS
SELECT table_oid::regclass AS table_name,
       hot_period,
       retention_period,
       partition_period,
       future_partitions,
       schedule,
       location,
       ARRAY(SELECT attname::text
             FROM unnest(sort_by) WITH ORDINALITY sorted (attnum, position)
             JOIN pg_attribute USING (attnum)
             WHERE attrelid = table_oid AND NOT attisdropped
             ORDER BY position) AS sort_by,
       out_of_range_values,
       compact_deletes_after,
       compatibility_mode,
       enabled,
       verdict.status,
       verdict.reason,
       coldfront.next_run(table_oid) AS next_run,
       (SELECT max(finished_at) FROM coldfront.run WHERE run.table_oid = policy.table_oid AND error IS NULL) AS last_success,
       last_run.error AS last_error,
       leaves.backlog_bytes,
       published_at,
       leaves.oldest_pending_delete,
       epoch_unit
FROM coldfront.visible_policy policy
JOIN coldfront.directory ON directory.id = policy.directory
LEFT JOIN coldfront.publication ON publication.directory = policy.directory
LEFT JOIN LATERAL (SELECT error, waiting_for FROM coldfront.run WHERE run.table_oid = policy.table_oid
                   ORDER BY started_at DESC LIMIT 1) last_run ON true
CROSS JOIN LATERAL (SELECT count(*) FILTER (WHERE is_due AND tier = 'hot') AS aged,
                           coalesce(sum(heap_bytes) FILTER (WHERE is_due), 0)::bigint AS backlog_bytes,
                           min(oldest_pending_delete) AS oldest_pending_delete
                    FROM coldfront.partitions WHERE table_name = table_oid) leaves
CROSS JOIN LATERAL coldfront.other_owner(policy.directory)
CROSS JOIN LATERAL (SELECT status, reason
                    FROM (VALUES (0, other_owner IS NOT NULL, 'not owner', 'its files belong to ' || other_owner),
                                 (1, NOT enabled, 'paused', 'it is not enabled'),
                                 (2, last_run.error IS NOT NULL, 'failing', last_run.error),
                                 (3, last_run.waiting_for IS NOT NULL, 'waiting', last_run.waiting_for),
                                 (4, aged > 0, 'behind', 'aged partitions that are still hot: ' || aged),
                                 (5, true, 'ok', NULL)) verdicts (rank, applies, status, reason)
                    WHERE applies ORDER BY rank LIMIT 1) verdict;
COMMENT ON VIEW coldfront.tables IS 'one row per managed table: its policy, and how its passes are going';

-- These two have the layout of Iceberg's SQL catalog. A client finds them with search_path = coldfront.
CREATE VIEW coldfront.iceberg_tables WITH (security_barrier) AS
SELECT current_database()::varchar(255) AS catalog_name,
       nspname::varchar(255) AS table_namespace,
       relname::varchar(255) AS table_name,
       (location || '/' || metadata_path)::varchar AS metadata_location,
       (location || '/' || previous_metadata_path)::varchar AS previous_metadata_location,
       'TABLE'::varchar(5) AS iceberg_type
FROM coldfront.policy
JOIN coldfront.directory ON directory.id = policy.directory
JOIN coldfront.publication ON publication.directory = policy.directory
JOIN pg_class ON pg_class.oid = table_oid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE has_table_privilege(table_oid, 'SELECT') OR pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW coldfront.iceberg_tables IS 'where other engines find each table''s Iceberg metadata';

CREATE VIEW coldfront.iceberg_namespace_properties AS
SELECT DISTINCT catalog_name,
       table_namespace AS namespace,
       'exists'::varchar(255) AS property_key,
       'true'::varchar(1000) AS property_value
FROM coldfront.iceberg_tables;
COMMENT ON VIEW coldfront.iceberg_namespace_properties IS 'the schemas that hold published tables';

GRANT SELECT ON coldfront.tables, coldfront.partitions, coldfront.files, coldfront.runs, coldfront.progress,
    coldfront.iceberg_tables, coldfront.iceberg_namespace_properties TO PUBLIC;
