-- What the constraints coldfront_guard_<column> call: whether Iceberg has a form for the value.
CREATE FUNCTION coldfront.is_storable(anyelement) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'is_storable_wrapper';

-- What out_of_range_values = 'clamp' makes of a value.
CREATE FUNCTION coldfront.clamp(anyelement) RETURNS anyelement
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'clamp_value_wrapper';

-- Carries out out_of_range_values = 'clamp'.
CREATE FUNCTION coldfront.clamp_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'clamp_row_wrapper';

-- Whoever writes to a guarded table calls these, whatever the default privileges were.
GRANT EXECUTE ON FUNCTION coldfront.is_storable(anyelement), coldfront.clamp(anyelement) TO PUBLIC;
