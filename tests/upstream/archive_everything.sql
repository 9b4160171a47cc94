-- Moves the rows of every table that can be cold into files.

CREATE SCHEMA upstream;

-- How large each table's heap was when it was last dealt with. What stayed then is not tried again.
CREATE UNLOGGED TABLE upstream.seen (filenode oid, bytes bigint, PRIMARY KEY (filenode, bytes));

CREATE PROCEDURE upstream.remember(target regclass) LANGUAGE sql AS $$
    INSERT INTO upstream.seen VALUES (pg_relation_filenode(target), pg_relation_size(target)) ON CONFLICT DO NOTHING
$$;

CREATE PROCEDURE upstream.archive_everything() LANGUAGE plpgsql AS $$
DECLARE
    changed regclass[];
    target regclass;
BEGIN
    changed := ARRAY(
        SELECT oid FROM pg_class, pg_relation_size(oid) AS size
        WHERE oid >= 16384 AND relkind = 'r' AND relpersistence = 'p' AND relnamespace <> 'coldfront'::regnamespace
          AND size > 0 AND NOT EXISTS (SELECT FROM upstream.seen WHERE (filenode, bytes) = (relfilenode, size)));

    FOREACH target IN ARRAY changed LOOP
        BEGIN
            EXECUTE format('ALTER TABLE %s SET ACCESS METHOD iceberg', target);
            -- The default would refuse values, such as infinite dates, that the scripts insert on purpose.
            EXECUTE format($sql$ALTER TABLE %s OPTIONS (SET out_of_range_values 'keep')$sql$, target);
        EXCEPTION WHEN feature_not_supported THEN
            RAISE NOTICE 'stays in the heap: %', SQLERRM;
        END;
        CALL upstream.remember(target);
        COMMIT;

        IF EXISTS (SELECT FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE c.oid = target AND amname = 'iceberg') THEN
            CALL coldfront.archive(target);
        END IF;
        CALL upstream.remember(target);
        COMMIT;
    END LOOP;
END $$;
