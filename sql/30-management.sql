
CREATE FUNCTION coldfront.register_tiered_table(
    table_name            regclass,
    hot_period            interval DEFAULT '90 days',
    retention_period      interval DEFAULT NULL,
    partition_period      interval DEFAULT NULL,
    future_partitions     integer  DEFAULT 3,
    schedule              text     DEFAULT '*/5 * * * *',
    location              text     DEFAULT NULL,
    sort_by               text[]   DEFAULT NULL,
    out_of_range_values   text     DEFAULT 'error',
    compact_deletes_after interval DEFAULT '7 days',
    confirm_drop          boolean  DEFAULT false,
    compatibility_mode    text     DEFAULT NULL,
    epoch_unit            text     DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'register_tiered_table_wrapper';
COMMENT ON FUNCTION coldfront.register_tiered_table IS 'has a partitioned table''s aged partitions moved to Iceberg';

-- Where NULL is a value that a setting can take, another default marks the argument as omitted.
CREATE FUNCTION coldfront.alter_tiered_table(
    table_name            regclass,
    hot_period            interval DEFAULT NULL,
    retention_period      interval DEFAULT '-1 microsecond',
    partition_period      interval DEFAULT '-1 microsecond',
    future_partitions     integer  DEFAULT NULL,
    schedule              text     DEFAULT '(unchanged)',
    location              text     DEFAULT NULL,
    sort_by               text[]   DEFAULT NULL,
    out_of_range_values   text     DEFAULT NULL,
    compact_deletes_after interval DEFAULT NULL,
    confirm_drop          boolean  DEFAULT false,
    compatibility_mode    text     DEFAULT '(unchanged)',
    enabled               boolean  DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'alter_tiered_table_wrapper';
COMMENT ON FUNCTION coldfront.alter_tiered_table IS 'changes the settings that are named, and no others';

CREATE PROCEDURE coldfront.archive(table_name regclass DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'archive_wrapper';
COMMENT ON PROCEDURE coldfront.archive IS 'runs a whole pass now, on one table or on every enabled table that the caller owns';

CREATE PROCEDURE coldfront.archive_partition(partition_name regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'archive_partition_wrapper';
COMMENT ON PROCEDURE coldfront.archive_partition IS 'makes a leaf cold now, whatever its age';

CREATE PROCEDURE coldfront.restore_partition(partition_name regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'restore_partition_wrapper';
COMMENT ON PROCEDURE coldfront.restore_partition IS 'moves a leaf back to the heap, where it stays until archive_partition';

CREATE PROCEDURE coldfront.compact(table_name regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'compact_wrapper';
COMMENT ON PROCEDURE coldfront.compact IS 'rewrites away every deleted row now';

CREATE PROCEDURE coldfront.unregister_tiered_table(table_name regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'unregister_tiered_table_wrapper';
COMMENT ON PROCEDURE coldfront.unregister_tiered_table IS 'restores every leaf, then removes the policy, guards and views';

CREATE FUNCTION coldfront.plan(table_name regclass) RETURNS TABLE (action text, partition_name text, detail text)
LANGUAGE c AS 'MODULE_PATHNAME', 'plan_wrapper';
COMMENT ON FUNCTION coldfront.plan IS 'what a pass would do now, in order';

CREATE FUNCTION coldfront.verify(table_name regclass) RETURNS TABLE (partition_name regclass, path text, problem text)
LANGUAGE c AS 'MODULE_PATHNAME', 'verify_wrapper';
COMMENT ON FUNCTION coldfront.verify IS 'reads all of a table''s files and metadata, and gives one row per problem';

CREATE FUNCTION coldfront.claim_storage(table_name regclass DEFAULT NULL, copy_to text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'claim_storage_wrapper';
COMMENT ON FUNCTION coldfront.claim_storage IS 'makes this server the owner of the files of one table or of all, or of a copy of them';
-- In a copy of a database, a table's owner could otherwise take the files away from the original.
REVOKE EXECUTE ON FUNCTION coldfront.claim_storage FROM PUBLIC;
