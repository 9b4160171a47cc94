-- What may run in DuckDB.

CREATE FUNCTION coldfront._allow_list() RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'allow_list_wrapper';
COMMENT ON FUNCTION coldfront._allow_list IS 'internal: the rows of the view pushed_functions, as JSON';

CREATE VIEW coldfront.pushed_functions AS
SELECT * FROM pg_catalog.jsonb_to_recordset(coldfront._allow_list()::jsonb)
    AS entry (name text, arguments text[], result text, is_aggregate boolean);

COMMENT ON VIEW coldfront.pushed_functions IS 'the functions, casts and aggregates that can run in DuckDB';
GRANT SELECT ON coldfront.pushed_functions TO PUBLIC;
