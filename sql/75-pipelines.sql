-- Pipelines, which run a command once for each new file: see extension/src/lake/pipelines.rs.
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
