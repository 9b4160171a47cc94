
CREATE FUNCTION coldfront.iceberg_handler(internal) RETURNS table_am_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'iceberg_handler';
COMMENT ON FUNCTION coldfront.iceberg_handler IS 'internal: the access method iceberg';

CREATE ACCESS METHOD iceberg TYPE TABLE HANDLER coldfront.iceberg_handler;
COMMENT ON ACCESS METHOD iceberg IS 'rows in Parquet files, and a heap for those not yet moved there';

CREATE FUNCTION coldfront.is_cold_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'is_cold_support_wrapper';
COMMENT ON FUNCTION coldfront.is_cold_support IS 'internal: lets the planner prune by is_cold';

CREATE FUNCTION coldfront.is_cold(leaf oid) RETURNS boolean
LANGUAGE c STABLE STRICT LEAKPROOF PARALLEL SAFE SUPPORT coldfront.is_cold_support
AS 'MODULE_PATHNAME', 'is_cold_wrapper';
COMMENT ON FUNCTION coldfront.is_cold IS 'whether a leaf is cold; applied to tableoid, it prunes the other tier';
