-- Users' own files: see extension/src/lake. Roles belong to the whole server, so they may exist already.
DO $$
BEGIN
    CREATE ROLE lake_read;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
END $$;
DO $$
BEGIN
    CREATE ROLE lake_read_write IN ROLE lake_read, lake_write;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
END $$;

CREATE FUNCTION coldfront.file_table_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'file_table_handler_wrapper';
CREATE FUNCTION coldfront.file_table_validator(text[], oid) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'file_table_validator_wrapper';
CREATE FOREIGN DATA WRAPPER coldfront HANDLER coldfront.file_table_handler VALIDATOR coldfront.file_table_validator;
CREATE SERVER coldfront FOREIGN DATA WRAPPER coldfront;
-- The library checks the roles for each URL. Granting to them here would keep them from being dropped or renamed freely.
GRANT USAGE ON FOREIGN SERVER coldfront TO PUBLIC;

-- Holds the composite types that are inferred from files.
CREATE SCHEMA lake_struct;
CREATE SCHEMA lake_file;
GRANT USAGE ON SCHEMA lake_struct, lake_file TO PUBLIC;

CREATE FUNCTION lake_file.list(pattern text)
    RETURNS TABLE (path text, file_size bigint, last_modified_time timestamptz, etag text)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_list_wrapper';
CREATE FUNCTION lake_file.preview(
    url text, format text DEFAULT NULL, compression text DEFAULT NULL, header boolean DEFAULT NULL,
    delimiter text DEFAULT NULL
) RETURNS TABLE (column_name text, column_type text) LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_preview_wrapper';
CREATE FUNCTION lake_file.exists(url text) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_exists_wrapper';
CREATE FUNCTION lake_file.size(url text) RETURNS bigint
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_size_wrapper';
CREATE FUNCTION lake_file.delete(url text) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_delete_wrapper';

CREATE MATERIALIZED VIEW coldfront.pipeline AS SELECT * FROM coldfront.no_rows() AS (
    name                text COLLATE "C",
    id                  bigint,
    owner               oid,
    file_pattern        text,
    command             text,
    search_path         text,
    max_batch_size      integer,
    max_batches_per_run integer,
    schedule            text,
    created_at          timestamptz,
    last_run            timestamptz,
    last_error          text
);
CREATE UNIQUE INDEX pipeline_key ON coldfront.pipeline (name);

CREATE MATERIALIZED VIEW coldfront.processed_file AS SELECT * FROM coldfront.no_rows() AS (
    pipeline     bigint,
    path         text COLLATE "C",
    processed_at timestamptz,
    skipped      boolean
);
CREATE UNIQUE INDEX processed_file_key ON coldfront.processed_file (pipeline, path);

CREATE VIEW coldfront.pipelines WITH (security_barrier) AS
SELECT name AS pipeline_name, owner::regrole, file_pattern, command, max_batch_size IS NOT NULL AS batched,
       max_batch_size, max_batches_per_run, schedule, last_run, last_error
FROM coldfront.pipeline WHERE pg_catalog.pg_has_role(owner, 'USAGE');

CREATE VIEW coldfront.processed_files WITH (security_barrier) AS
SELECT name AS pipeline_name, path, processed_at, skipped
FROM coldfront.processed_file JOIN coldfront.pipeline ON id = pipeline WHERE pg_catalog.pg_has_role(owner, 'USAGE');

GRANT SELECT ON coldfront.pipelines, coldfront.processed_files TO PUBLIC;

CREATE FUNCTION coldfront.create_file_list_pipeline(
    pipeline_name text, file_pattern text, command text, batched boolean DEFAULT false,
    max_batch_size integer DEFAULT 100, schedule text DEFAULT '*/15 * * * *', execute_immediately boolean DEFAULT true,
    max_batches_per_run integer DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'create_file_list_pipeline_wrapper';
CREATE PROCEDURE coldfront.execute_pipeline(pipeline_name text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'execute_pipeline_wrapper';
CREATE FUNCTION coldfront.skip_file(pipeline_name text, path text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'skip_file_wrapper';
CREATE FUNCTION coldfront.drop_pipeline(pipeline_name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_pipeline_wrapper';
