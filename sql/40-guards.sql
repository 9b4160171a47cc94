CREATE FUNCTION coldfront.is_storable(anyelement) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'is_storable_wrapper';
COMMENT ON FUNCTION coldfront.is_storable IS 'whether Iceberg has a form for the value; the constraints coldfront_guard_<column> call it';

CREATE FUNCTION coldfront.clamp(anyelement) RETURNS anyelement
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'clamp_value_wrapper';
COMMENT ON FUNCTION coldfront.clamp IS 'what out_of_range_values = ''clamp'' makes of a value';

CREATE FUNCTION coldfront.clamp_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'clamp_row_wrapper';
COMMENT ON FUNCTION coldfront.clamp_row IS 'internal: the trigger that carries out out_of_range_values = ''clamp''';

-- Whoever writes to a guarded table calls these, whatever the default privileges were.
GRANT EXECUTE ON FUNCTION coldfront.is_storable(anyelement), coldfront.clamp(anyelement) TO PUBLIC;
