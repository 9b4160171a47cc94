
-- Their definitions live beside the storage secrets, hence SECURITY DEFINER.
CREATE FUNCTION coldfront.set_rest_catalog(
    name text, uri text, warehouse text DEFAULT NULL, prefix text DEFAULT NULL,
    token text DEFAULT NULL,
    client_id text DEFAULT NULL, client_secret text DEFAULT NULL, oauth_scope text DEFAULT 'catalog', oauth_uri text DEFAULT NULL,
    key_id text DEFAULT NULL, secret text DEFAULT NULL, session_token text DEFAULT NULL, region text DEFAULT 'us-east-1',
    signing_name text DEFAULT 'execute-api'
) RETURNS void SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'set_rest_catalog_wrapper';
COMMENT ON FUNCTION coldfront.set_rest_catalog IS 'defines or replaces an Iceberg REST catalog that tables can be published to';

CREATE FUNCTION coldfront.drop_rest_catalog(name text) RETURNS boolean
STRICT SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'drop_rest_catalog_wrapper';
COMMENT ON FUNCTION coldfront.drop_rest_catalog IS 'forgets a REST catalog and its credentials';

CREATE FUNCTION coldfront.rest_catalogs() RETURNS TABLE (name text, uri text, warehouse text, authentication text)
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'rest_catalogs_wrapper';
COMMENT ON FUNCTION coldfront.rest_catalogs IS 'the REST catalogs that are defined, without their credentials';

REVOKE EXECUTE ON FUNCTION coldfront.set_rest_catalog, coldfront.drop_rest_catalog, coldfront.rest_catalogs FROM PUBLIC;

CREATE FUNCTION coldfront.set_table_catalog(table_name regclass, catalog text, namespace text[] DEFAULT NULL, name text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'set_table_catalog_wrapper';
COMMENT ON FUNCTION coldfront.set_table_catalog IS 'has each pass publish a table to a REST catalog; NULL withdraws it';

CREATE PROCEDURE coldfront.publish(table_name regclass, overwrite boolean DEFAULT false)
LANGUAGE c AS 'MODULE_PATHNAME', 'publish_wrapper';
COMMENT ON PROCEDURE coldfront.publish IS 'shows other engines the cold rows as they are now; overwrite discards another writer''s commit';

CREATE VIEW coldfront.catalog_tables WITH (security_barrier) AS
SELECT table_oid::regclass AS table_name, catalog, namespace, name, entry.published_at,
       coalesce(entry.metadata_path = publication.metadata_path, false) AS is_current
FROM coldfront.visible_policy
JOIN coldfront.catalog_entry entry USING (directory)
LEFT JOIN coldfront.publication USING (directory)
WHERE is_wanted;
COMMENT ON VIEW coldfront.catalog_tables IS 'one row per table that is published to a REST catalog';
GRANT SELECT ON coldfront.catalog_tables TO PUBLIC;
