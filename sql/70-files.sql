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
COMMENT ON FUNCTION coldfront.file_table_handler IS 'internal: the foreign-data wrapper coldfront';
CREATE FUNCTION coldfront.file_table_validator(text[], oid) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'file_table_validator_wrapper';
COMMENT ON FUNCTION coldfront.file_table_validator IS 'internal: checks the options of a foreign table on files';
CREATE FOREIGN DATA WRAPPER coldfront HANDLER coldfront.file_table_handler VALIDATOR coldfront.file_table_validator;
COMMENT ON FOREIGN DATA WRAPPER coldfront IS 'reads files as tables';
CREATE SERVER coldfront FOREIGN DATA WRAPPER coldfront;
COMMENT ON SERVER coldfront IS 'for foreign tables on files in a directory, an object store or on the web';
-- The library checks the roles for each URL. Granting to them here would keep them from being dropped or renamed freely.
GRANT USAGE ON FOREIGN SERVER coldfront TO PUBLIC;

CREATE SCHEMA lake_struct;
COMMENT ON SCHEMA lake_struct IS 'the composite types that were inferred from files';
CREATE SCHEMA lake_file;
COMMENT ON SCHEMA lake_file IS 'functions on files';
GRANT USAGE ON SCHEMA lake_struct, lake_file TO PUBLIC;

CREATE FUNCTION lake_file.list(pattern text)
    RETURNS TABLE (path text, file_size bigint, last_modified_time timestamptz, etag text)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_list_wrapper';
COMMENT ON FUNCTION lake_file.list IS 'the files that match a pattern';
CREATE FUNCTION lake_file.preview(
    url text, format text DEFAULT NULL, compression text DEFAULT NULL, header boolean DEFAULT NULL,
    delimiter text DEFAULT NULL
) RETURNS TABLE (column_name text, column_type text) LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_preview_wrapper';
COMMENT ON FUNCTION lake_file.preview IS 'the columns that would be inferred from a file';
CREATE FUNCTION lake_file.exists(url text) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_exists_wrapper';
COMMENT ON FUNCTION lake_file.exists IS 'whether there is a file at a URL';
CREATE FUNCTION lake_file.size(url text) RETURNS bigint
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_size_wrapper';
COMMENT ON FUNCTION lake_file.size IS 'a file''s size in bytes';
CREATE FUNCTION lake_file.delete(url text) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lake_file_delete_wrapper';
COMMENT ON FUNCTION lake_file.delete IS 'deletes a file, if coldfront.enable_delete_file_function is on';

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
    enabled             boolean,
    created_at          timestamptz,
    last_run            timestamptz,
    last_error          text
);
CREATE UNIQUE INDEX pipeline_key ON coldfront.pipeline (name);
COMMENT ON MATERIALIZED VIEW coldfront.pipeline IS 'catalog: pipelines';

CREATE MATERIALIZED VIEW coldfront.processed_file AS SELECT * FROM coldfront.no_rows() AS (
    pipeline     bigint,
    path         text COLLATE "C",
    processed_at timestamptz,
    skipped      boolean
);
CREATE UNIQUE INDEX processed_file_key ON coldfront.processed_file (pipeline, path);
COMMENT ON MATERIALIZED VIEW coldfront.processed_file IS 'catalog: the files that each pipeline is done with';

CREATE VIEW coldfront.pipelines WITH (security_barrier) AS
SELECT name AS pipeline_name, owner::regrole, file_pattern, command, max_batch_size IS NOT NULL AS batched,
       max_batch_size, max_batches_per_run, schedule, enabled, last_run, last_error
FROM coldfront.pipeline WHERE pg_catalog.pg_has_role(owner, 'USAGE');
COMMENT ON VIEW coldfront.pipelines IS 'one row per pipeline of yours';

CREATE VIEW coldfront.processed_files WITH (security_barrier) AS
SELECT name AS pipeline_name, path, processed_at, skipped
FROM coldfront.processed_file JOIN coldfront.pipeline ON id = pipeline WHERE pg_catalog.pg_has_role(owner, 'USAGE');
COMMENT ON VIEW coldfront.processed_files IS 'one row per file that a pipeline of yours has processed or skipped';

GRANT SELECT ON coldfront.pipelines, coldfront.processed_files TO PUBLIC;

CREATE FUNCTION coldfront.create_file_list_pipeline(
    pipeline_name text, file_pattern text, command text, batched boolean DEFAULT false,
    max_batch_size integer DEFAULT 100, schedule text DEFAULT '*/15 * * * *', execute_immediately boolean DEFAULT true,
    max_batches_per_run integer DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'create_file_list_pipeline_wrapper';
COMMENT ON FUNCTION coldfront.create_file_list_pipeline IS 'runs a command once for each file that matches a pattern, now and on a schedule';
CREATE PROCEDURE coldfront.execute_pipeline(pipeline_name text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'execute_pipeline_wrapper';
COMMENT ON PROCEDURE coldfront.execute_pipeline IS 'processes a pipeline''s new files now';
CREATE FUNCTION coldfront.skip_file(pipeline_name text, path text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'skip_file_wrapper';
COMMENT ON FUNCTION coldfront.skip_file IS 'makes a pipeline pass over a file';
CREATE FUNCTION coldfront.enable_pipeline(pipeline_name text, enabled boolean DEFAULT true) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'enable_pipeline_wrapper';
COMMENT ON FUNCTION coldfront.enable_pipeline IS 'resumes or pauses a pipeline''s schedule';
CREATE FUNCTION coldfront.drop_pipeline(pipeline_name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'drop_pipeline_wrapper';
COMMENT ON FUNCTION coldfront.drop_pipeline IS 'removes a pipeline, and its record of files';

-- For pg_dump: see extension/src/lake/pipeline_dump.rs. Unlogged, so that a FOR ALL TABLES publication leaves it out.
CREATE UNLOGGED TABLE coldfront.dumped_pipeline (pipeline_name text, entry text);
COMMENT ON TABLE coldfront.dumped_pipeline IS 'internal: always empty; pg_dump carries pipelines as its data';
GRANT SELECT, INSERT ON coldfront.dumped_pipeline TO PUBLIC;
CREATE FUNCTION coldfront.pipelines_to_dump() RETURNS TABLE (pipeline_name text, entry text)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'pipelines_to_dump_wrapper';
COMMENT ON FUNCTION coldfront.pipelines_to_dump IS 'internal: the rows that pg_dump writes for coldfront.dumped_pipeline';
SELECT pg_catalog.pg_extension_config_dump(
    'coldfront.dumped_pipeline', 'WHERE false UNION ALL SELECT * FROM coldfront.pipelines_to_dump()');
CREATE FUNCTION coldfront.restore_pipeline() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'restore_pipeline_wrapper';
COMMENT ON FUNCTION coldfront.restore_pipeline IS 'internal: turns restored rows of coldfront.dumped_pipeline into pipelines';
CREATE TRIGGER restore BEFORE INSERT ON coldfront.dumped_pipeline
    FOR EACH ROW EXECUTE FUNCTION coldfront.restore_pipeline();
ALTER TABLE coldfront.dumped_pipeline ENABLE ALWAYS TRIGGER restore;
