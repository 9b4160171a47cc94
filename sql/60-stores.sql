-- Secrets live in this user mapping: see extension/src/stores/vault.rs.
CREATE FOREIGN DATA WRAPPER coldfront_storage;
COMMENT ON FOREIGN DATA WRAPPER coldfront_storage IS 'internal: exists for the server of the same name';
CREATE SERVER coldfront_storage FOREIGN DATA WRAPPER coldfront_storage;
COMMENT ON SERVER coldfront_storage IS 'its user mapping holds the secrets for stores and REST catalogs';
CREATE USER MAPPING FOR PUBLIC SERVER coldfront_storage OPTIONS (secrets '{}', catalogs '{}');
-- A user mapping cannot belong to an extension, and would make DROP EXTENSION ask for CASCADE.
UPDATE pg_catalog.pg_depend SET deptype = 'a'
WHERE classid = 'pg_catalog.pg_user_mapping'::pg_catalog.regclass
  AND objid IN (SELECT umid FROM pg_catalog.pg_user_mappings WHERE srvname = 'coldfront_storage');

-- Only the server's owner may change the mapping, hence SECURITY DEFINER: the right to call these can then be granted.
CREATE FUNCTION coldfront.set_storage_secret(
    key_id text, secret text, endpoint text DEFAULT NULL, region text DEFAULT 'us-east-1', url_style text DEFAULT NULL,
    use_ssl boolean DEFAULT true, scope text DEFAULT NULL, session_token text DEFAULT NULL
) RETURNS void SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'set_storage_secret_wrapper';
COMMENT ON FUNCTION coldfront.set_storage_secret IS 'sets the key for the s3:// URLs below a scope';

CREATE FUNCTION coldfront.set_storage_secret_gcs(
    service_account_key text, endpoint text DEFAULT NULL, use_ssl boolean DEFAULT true, scope text DEFAULT NULL
) RETURNS void SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'set_storage_secret_gcs_wrapper';
COMMENT ON FUNCTION coldfront.set_storage_secret_gcs IS 'sets the key for the gs:// URLs below a scope';

CREATE FUNCTION coldfront.set_storage_secret_azure(
    account text, key text DEFAULT NULL, sas_token text DEFAULT NULL, endpoint text DEFAULT NULL,
    use_ssl boolean DEFAULT true, scope text DEFAULT NULL
) RETURNS void SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'set_storage_secret_azure_wrapper';
COMMENT ON FUNCTION coldfront.set_storage_secret_azure IS 'sets the key or signature for the az:// URLs below a scope';

CREATE FUNCTION coldfront.drop_storage_secret(scope text) RETURNS boolean
    STRICT SECURITY DEFINER LANGUAGE c AS 'MODULE_PATHNAME', 'drop_storage_secret_wrapper';
COMMENT ON FUNCTION coldfront.drop_storage_secret IS 'forgets the secret of a scope, and says whether there was one';

CREATE FUNCTION coldfront.storage_secrets() RETURNS TABLE (scope text, endpoint text)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'storage_secrets_wrapper';
COMMENT ON FUNCTION coldfront.storage_secrets IS 'the scopes that have a secret, without their keys';

REVOKE EXECUTE ON FUNCTION coldfront.set_storage_secret, coldfront.set_storage_secret_gcs,
    coldfront.set_storage_secret_azure, coldfront.drop_storage_secret, coldfront.storage_secrets FROM PUBLIC;

-- Its members may choose where a table keeps its files. Roles belong to the whole server, so it may exist already.
DO $$
BEGIN
    CREATE ROLE lake_write;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
END $$;
