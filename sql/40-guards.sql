-- What the constraints coldfront_guard_<column> call: whether Iceberg has a form for the value.
CREATE FUNCTION coldfront.is_storable(anyelement) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'is_storable_wrapper';

-- Whether out_of_range_values = 'clamp' would change the value.
CREATE FUNCTION coldfront.needs_clamping(anyelement) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'needs_clamping_wrapper';

-- Carries out out_of_range_values = 'clamp'.
CREATE FUNCTION coldfront.clamp_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'clamp_row_wrapper';

-- Whoever writes to a guarded table calls these, whatever the default privileges were.
GRANT EXECUTE ON FUNCTION coldfront.is_storable(anyelement), coldfront.needs_clamping(anyelement) TO PUBLIC;
