\echo Use "CREATE EXTENSION coldfront" to load this file. \quit

-- Created here, not by the control file, so that a schema which someone else prepared is refused.
CREATE SCHEMA coldfront;
COMMENT ON SCHEMA coldfront IS 'ColdFront''s functions, views and catalog';
GRANT USAGE ON SCHEMA coldfront TO PUBLIC;

-- The library reads and writes the catalog directly: each relation mirrors a struct in
-- extension/src/catalog, column for column. No other role may read them, as they hold column bounds.
--
-- They are materialized views, that being the one kind of logged relation which a FOR ALL TABLES
-- publication leaves out. They are never refreshed: this function, and the DDL hook, refuse that.
CREATE FUNCTION coldfront.no_rows() RETURNS SETOF record
LANGUAGE c AS 'MODULE_PATHNAME', 'no_rows_wrapper';
COMMENT ON FUNCTION coldfront.no_rows IS 'internal: the query of the catalog''s relations, which are never refreshed';

CREATE MATERIALIZED VIEW coldfront.format AS SELECT 1 AS version;
CREATE UNIQUE INDEX format_key ON coldfront.format (version);
COMMENT ON MATERIALIZED VIEW coldfront.format IS 'catalog: the version of its own format';

-- Sessions cache by these numbers, so those of an extension that was dropped must not be given out again.
CREATE SEQUENCE coldfront.serial_number;
SELECT setval('coldfront.serial_number', (extract(epoch FROM clock_timestamp()) * 1000000)::bigint);
COMMENT ON SEQUENCE coldfront.serial_number IS 'catalog: numbers storages, their generations and schema versions';

CREATE MATERIALIZED VIEW coldfront.policy AS SELECT * FROM coldfront.no_rows() AS (
    table_oid             oid,
    directory             uuid,
    hot_period            interval,  -- NULL for a table that is cold from its first row
    retention_period      interval,
    partition_period      interval,
    future_partitions     integer,
    schedule              text,
    sort_by               smallint[],
    out_of_range_values   text,
    compact_deletes_after interval,
    compatibility_mode    text,
    enabled               boolean,
    changed_at            timestamptz,
    epoch_unit            text,
    time_zone             text
);
CREATE UNIQUE INDEX policy_key ON coldfront.policy (table_oid);
COMMENT ON MATERIALIZED VIEW coldfront.policy IS 'catalog: what was asked for each managed table';

CREATE MATERIALIZED VIEW coldfront.restored_leaf AS SELECT * FROM coldfront.no_rows() AS (
    leaf oid
);
CREATE UNIQUE INDEX restored_leaf_key ON coldfront.restored_leaf (leaf);
COMMENT ON MATERIALIZED VIEW coldfront.restored_leaf IS 'catalog: leaves that passes leave hot';

CREATE MATERIALIZED VIEW coldfront.expiring_partition AS SELECT * FROM coldfront.no_rows() AS (
    table_oid     oid,
    partition_oid oid
);
CREATE UNIQUE INDEX expiring_partition_key ON coldfront.expiring_partition (table_oid, partition_oid);
COMMENT ON MATERIALIZED VIEW coldfront.expiring_partition IS 'catalog: partitions that retention has begun to drop';

CREATE MATERIALIZED VIEW coldfront.directory AS SELECT * FROM coldfront.no_rows() AS (
    id       uuid,
    location text,
    owner    text,
    swept_at timestamptz
);
CREATE UNIQUE INDEX directory_key ON coldfront.directory (id);
COMMENT ON MATERIALIZED VIEW coldfront.directory IS 'catalog: where each table''s files are, and which server owns them';

CREATE MATERIALIZED VIEW coldfront.schema_version AS SELECT * FROM coldfront.no_rows() AS (
    directory  uuid,
    number     bigint,
    definition text
);
CREATE UNIQUE INDEX schema_version_key ON coldfront.schema_version (directory, number);
COMMENT ON MATERIALIZED VIEW coldfront.schema_version IS 'catalog: the columns that files were written with';

CREATE MATERIALIZED VIEW coldfront.storage AS SELECT * FROM coldfront.no_rows() AS (
    leaf          oid,
    filenode      oid,
    id            bigint,
    generation    bigint,
    next_row_id   bigint,
    file_rows     bigint,
    rows_per_page integer,
    horizon       bigint,
    changed_by    bigint,
    added_columns text
);
CREATE UNIQUE INDEX storage_key ON coldfront.storage (leaf, filenode);
COMMENT ON MATERIALIZED VIEW coldfront.storage IS 'catalog: one row per cold leaf';

CREATE MATERIALIZED VIEW coldfront.data_file AS SELECT * FROM coldfront.no_rows() AS (
    storage        bigint,
    first_row_id   bigint,
    last_row_id    bigint,
    directory      uuid,
    path           text,
    schema_version bigint,
    column_numbers smallint[],
    rows           bigint,
    bytes          bigint,
    checksum       bytea,
    statistics     bytea,
    void_rows      bytea,
    void_count     bigint,
    loaded_by      bigint,
    load_command   bigint,
    created_at     timestamptz
);
CREATE UNIQUE INDEX data_file_key ON coldfront.data_file (storage, first_row_id);
COMMENT ON MATERIALIZED VIEW coldfront.data_file IS 'catalog: the files of each storage, with their column bounds';

CREATE MATERIALIZED VIEW coldfront.block_digests AS SELECT * FROM coldfront.no_rows() AS (
    path    text COLLATE "C",
    digests bytea
);
CREATE UNIQUE INDEX block_digests_key ON coldfront.block_digests (path);
COMMENT ON MATERIALIZED VIEW coldfront.block_digests IS 'catalog: the checksums of each file''s blocks';
ALTER MATERIALIZED VIEW coldfront.block_digests ALTER digests SET STORAGE EXTERNAL;

-- A mark's transaction and command are its tuple's own.
CREATE MATERIALIZED VIEW coldfront.row_mark AS SELECT * FROM coldfront.no_rows() AS (
    storage            bigint,
    slot               bigint,
    marked_at          timestamptz,
    successor          bigint,
    successor_filenode oid,
    kind               smallint,
    rows               bytea
);
CREATE INDEX row_mark_key ON coldfront.row_mark (storage, slot);
COMMENT ON MATERIALIZED VIEW coldfront.row_mark IS 'catalog: tombstones and locks of rows in files';

CREATE MATERIALIZED VIEW coldfront.publication AS SELECT * FROM coldfront.no_rows() AS (
    directory              uuid,
    metadata_path          text,
    previous_metadata_path text,
    delta_paths            text,
    fingerprint            bytea,
    published_at           timestamptz,
    rows                   bigint,
    oldest_replaced_at     timestamptz
);
CREATE UNIQUE INDEX publication_key ON coldfront.publication (directory);
COMMENT ON MATERIALIZED VIEW coldfront.publication IS 'catalog: each table''s current Iceberg metadata';

CREATE MATERIALIZED VIEW coldfront.catalog_entry AS SELECT * FROM coldfront.no_rows() AS (
    directory     uuid,
    catalog       text,
    namespace     text[],
    name          text,
    is_wanted     boolean,
    metadata_path text,
    published_at  timestamptz
);
CREATE INDEX catalog_entry_key ON coldfront.catalog_entry (directory);
COMMENT ON MATERIALIZED VIEW coldfront.catalog_entry IS 'catalog: each table''s name in a REST catalog';

CREATE MATERIALIZED VIEW coldfront.retired_object AS SELECT * FROM coldfront.no_rows() AS (
    directory  uuid,
    path       text,
    retired_at timestamptz,
    retired_by bigint
);
CREATE INDEX retired_object_key ON coldfront.retired_object (directory);
COMMENT ON MATERIALIZED VIEW coldfront.retired_object IS 'catalog: objects that will be deleted after coldfront.file_retention';

CREATE MATERIALIZED VIEW coldfront.run AS SELECT * FROM coldfront.no_rows() AS (
    table_oid     oid,
    started_at    timestamptz,
    finished_at   timestamptz,
    rows_archived bigint,
    waiting_for   text,
    error         text
);
CREATE INDEX run_key ON coldfront.run (table_oid, started_at);
COMMENT ON MATERIALIZED VIEW coldfront.run IS 'catalog: recent passes';
