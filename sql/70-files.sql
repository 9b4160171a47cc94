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
