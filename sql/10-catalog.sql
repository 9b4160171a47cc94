\echo Use "CREATE EXTENSION coldfront" to load this file. \quit

-- Created here, not by the control file, so that a schema which someone else prepared is refused.
CREATE SCHEMA coldfront;
GRANT USAGE ON SCHEMA coldfront TO PUBLIC;

-- The library reads and writes these tables directly: each mirrors a struct in
-- extension/src/catalog, column for column. No other role may read them, as they hold column bounds.

-- Numbers storages, their generations and schema versions.
CREATE SEQUENCE coldfront.serial_number;

CREATE TABLE coldfront.policy (
    table_oid             oid NOT NULL CONSTRAINT policy_key PRIMARY KEY,
    directory             uuid NOT NULL,
    hot_period            interval,  -- NULL for a table that is cold from its first row
    retention_period      interval,
    partition_period      interval,
    future_partitions     integer NOT NULL,
    schedule              text,
    sort_by               smallint[] NOT NULL,
    out_of_range_values   text NOT NULL,
    compact_deletes_after interval NOT NULL,
    compatibility_mode    text,
    enabled               boolean NOT NULL,
    changed_at            timestamptz NOT NULL
);

CREATE TABLE coldfront.restored_leaf (
    leaf oid NOT NULL CONSTRAINT restored_leaf_key PRIMARY KEY
);

CREATE TABLE coldfront.directory (
    id       uuid NOT NULL CONSTRAINT directory_key PRIMARY KEY,
    location text NOT NULL
);

CREATE TABLE coldfront.schema_version (
    directory  uuid NOT NULL,
    number     bigint NOT NULL,
    definition text NOT NULL,
    CONSTRAINT schema_version_key PRIMARY KEY (directory, number)
);

CREATE TABLE coldfront.storage (
    leaf          oid NOT NULL,
    filenode      oid NOT NULL,
    id            bigint NOT NULL,
    generation    bigint NOT NULL,
    next_row_id   bigint NOT NULL,
    file_rows     bigint NOT NULL,
    rows_per_page integer NOT NULL,
    horizon       bigint NOT NULL,
    changed_by    bigint NOT NULL,
    added_columns text NOT NULL,
    CONSTRAINT storage_key PRIMARY KEY (leaf, filenode)
);

CREATE TABLE coldfront.data_file (
    storage        bigint NOT NULL,
    first_row_id   bigint NOT NULL,
    last_row_id    bigint NOT NULL,
    directory      uuid NOT NULL,
    path           text NOT NULL,
    schema_version bigint NOT NULL,
    column_numbers smallint[] NOT NULL,
    rows           bigint NOT NULL,
    bytes          bigint NOT NULL,
    checksum       bytea NOT NULL,
    statistics     bytea NOT NULL,
    void_rows      bytea NOT NULL,
    void_count     bigint NOT NULL,
    loaded_by      bigint NOT NULL,
    load_command   bigint NOT NULL,
    created_at     timestamptz NOT NULL,
    CONSTRAINT data_file_key PRIMARY KEY (storage, first_row_id)
);

CREATE TABLE coldfront.block_digests (
    path    text COLLATE "C" NOT NULL CONSTRAINT block_digests_key PRIMARY KEY,
    digests bytea NOT NULL
);
ALTER TABLE coldfront.block_digests ALTER digests SET STORAGE EXTERNAL;

-- Tombstones and row locks. A mark's transaction and command are its tuple's own.
CREATE TABLE coldfront.row_mark (
    storage            bigint NOT NULL,
    slot               bigint NOT NULL,
    marked_at          timestamptz NOT NULL,
    successor          bigint NOT NULL,
    successor_filenode oid NOT NULL,
    kind               smallint NOT NULL,
    rows               bytea NOT NULL
);
CREATE INDEX row_mark_key ON coldfront.row_mark (storage, slot);

CREATE TABLE coldfront.publication (
    directory              uuid NOT NULL CONSTRAINT publication_key PRIMARY KEY,
    metadata_path          text NOT NULL,
    previous_metadata_path text,
    delta_paths            text NOT NULL,
    fingerprint            bytea NOT NULL,
    published_at           timestamptz NOT NULL
);

CREATE TABLE coldfront.retired_object (
    directory  uuid NOT NULL,
    path       text NOT NULL,
    retired_at timestamptz NOT NULL
);
CREATE INDEX retired_object_key ON coldfront.retired_object (directory);

CREATE TABLE coldfront.run (
    table_oid     oid NOT NULL,
    started_at    timestamptz NOT NULL,
    finished_at   timestamptz NOT NULL,
    rows_archived bigint NOT NULL,
    waiting_for   text,
    error         text
);
CREATE INDEX run_key ON coldfront.run (table_oid, started_at);
