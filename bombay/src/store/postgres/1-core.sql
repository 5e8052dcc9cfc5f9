-- Format 1: the log, the tables and the leases. A released migration is never edited.

CREATE TABLE {schema}.log (
    position bigint PRIMARY KEY,
    stream bytea NOT NULL,
    version bigint NOT NULL,
    body bytea NOT NULL
);
CREATE UNIQUE INDEX streams ON {schema}.log (stream, version) WHERE version > 0;

CREATE TABLE {schema}.cells (
    tab smallint,
    key bytea,
    value bytea NOT NULL,
    PRIMARY KEY (tab, key)
);

-- Each writer's last group and how it ended, so that sending it again changes nothing.
CREATE TABLE {schema}.writers (
    id bigint PRIMARY KEY,
    number bigint NOT NULL,
    head_before bigint NOT NULL,
    were_fenced integer[] NOT NULL,
    were_conflicts integer[] NOT NULL,
    seen timestamptz NOT NULL
);

CREATE TABLE {schema}.nodes (
    id bigint PRIMARY KEY,
    standing text NOT NULL CHECK (standing IN ('alone', 'member', 'leaving')),
    lease interval NOT NULL,
    seen timestamptz NOT NULL
);

-- No foreign key: it would lock a node's row, which the node must always be able to renew.
CREATE TABLE {schema}.leases (
    partition smallint PRIMARY KEY,
    holder bigint,
    epoch bigint NOT NULL DEFAULT 0
);
INSERT INTO {schema}.leases (partition) SELECT generate_series(0, 63);

-- The one lock that orders all commits and all changes of a lease. The first half of its key, 'bomb' in ASCII, keeps it
-- apart from an application's locks.
CREATE FUNCTION {schema}.take_turn() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1651469666, '{schema}.log'::regclass::oid::integer);
END $$;

-- A whole group in one call, so that no lock is held while the server waits for a client.
-- Each array ending in `_of` says which of the group's commits an item belongs to. No two commits of a group
-- share a stream or a cell, so all can be checked at once.
CREATE FUNCTION {schema}.commit_group(
    writer bigint, group_number bigint,
    fence_of integer[], fence_partition smallint[], fence_epoch bigint[],
    end_of integer[], end_stream bytea[], end_version bigint[],
    expect_of integer[], expect_tab smallint[], expect_key bytea[], expect_value bytea[],
    record_of integer[], record_position bigint[], record_stream bytea[], record_version bigint[], record_body bytea[],
    write_of integer[], write_tab smallint[], write_key bytea[], write_value bytea[],
    clock bytea, statements text[], arguments text[],
    OUT base bigint, OUT fenced integer[], OUT conflicts integer[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off AS $$
DECLARE
    failed integer[];
    a text[];
    step integer;
BEGIN
    -- The application's statements come before the lock, since they may have to wait for its own transactions.
    IF cardinality(statements) > 0 THEN
        -- A deferred constraint would otherwise be checked with the lock in hand, and for no event in particular.
        SET CONSTRAINTS ALL IMMEDIATE;
        BEGIN
            FOR i IN 1..cardinality(statements) LOOP
                step := i;
                a := arguments[i * 16 - 15 : i * 16];
                EXECUTE statements[i] USING a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                    a[9], a[10], a[11], a[12], a[13], a[14], a[15], a[16];
            END LOOP;
        EXCEPTION
        WHEN transaction_rollback OR lock_not_available OR insufficient_resources OR read_only_sql_transaction THEN
            RAISE;
        WHEN OTHERS THEN
            RAISE USING ERRCODE = 'BB001', MESSAGE = SQLERRM, DETAIL = step - 1;
        END;
    END IF;

    -- Each statement from here on sees what was committed while this one waited.
    PERFORM {schema}.take_turn();

    SELECT w.head_before, w.were_fenced, w.were_conflicts, sign(w.number - group_number) INTO base, fenced, conflicts, step
    FROM {schema}.writers w WHERE w.id = writer AND w.number >= group_number;
    IF FOUND AND step = 0 THEN
        RETURN;
    ELSIF FOUND THEN
        RAISE USING ERRCODE = 'BB002', MESSAGE = 'this group has had its turn';
    END IF;

    base := coalesce((SELECT max(position) FROM {schema}.log), 0);
    fenced := ARRAY(
        SELECT f.of FROM unnest(fence_of, fence_partition, fence_epoch) f(of, partition, epoch)
        WHERE (SELECT l.epoch FROM {schema}.leases l WHERE l.partition = f.partition) <> f.epoch GROUP BY 1
    );
    conflicts := ARRAY(
        SELECT e.of FROM unnest(end_of, end_stream, end_version) e(of, stream, version)
        WHERE e.version <> coalesce((SELECT max(l.version) FROM {schema}.log l WHERE l.stream = e.stream AND l.version > 0), 0)
        UNION ALL
        SELECT e.of FROM unnest(expect_of, expect_tab, expect_key, expect_value) e(of, tab, key, value)
        WHERE e.value IS DISTINCT FROM (SELECT c.value FROM {schema}.cells c WHERE c.tab = e.tab AND c.key = e.key)
        UNION ALL
        SELECT record_of[1] WHERE record_position[1] <= base
    );
    failed := fenced || conflicts;
    IF cardinality(statements) > 0 AND cardinality(failed) > 0 THEN
        RAISE USING ERRCODE = CASE WHEN cardinality(fenced) > 0 THEN 'BB003' ELSE 'BB002' END, MESSAGE = 'the checkpoint has moved';
    END IF;

    INSERT INTO {schema}.log
    SELECT coalesce(r.position, base + row_number() OVER (ORDER BY r.place)), r.stream, r.version, r.body
    FROM unnest(record_of, record_position, record_stream, record_version, record_body)
        WITH ORDINALITY r(of, position, stream, version, body, place)
    WHERE r.of <> ALL (failed);

    IF array_position(write_value, NULL) IS NOT NULL THEN
        DELETE FROM {schema}.cells WHERE ctid = ANY (ARRAY(
            SELECT (SELECT c.ctid FROM {schema}.cells c WHERE c.tab = w.tab AND c.key = w.key)
            FROM unnest(write_of, write_tab, write_key, write_value) w(of, tab, key, value)
            WHERE w.value IS NULL AND w.of <> ALL (failed)
        ));
    END IF;
    INSERT INTO {schema}.cells
    SELECT w.tab, w.key, w.value FROM unnest(write_of, write_tab, write_key, write_value) w(of, tab, key, value)
    WHERE w.value IS NOT NULL AND w.of <> ALL (failed)
    ON CONFLICT (tab, key) DO UPDATE SET value = excluded.value;

    -- CBOR's unsigned integers sort as their bytes do.
    IF clock IS NOT NULL THEN
        INSERT INTO {schema}.cells AS c VALUES (8, 'clock', clock)
        ON CONFLICT (tab, key) DO UPDATE SET value = greatest(c.value, excluded.value);
    END IF;

    INSERT INTO {schema}.writers SELECT writer, group_number, base, fenced, conflicts, now() WHERE writer IS NOT NULL
    ON CONFLICT (id) DO UPDATE
    SET number = group_number, head_before = base, were_fenced = fenced, were_conflicts = conflicts, seen = now();
END $$;

-- After a restart of the server, every node has a whole lease in which to renew.
CREATE FUNCTION {schema}.has_lapsed(node {schema}.nodes, suspects bigint[]) RETURNS boolean LANGUAGE sql AS $$
    SELECT node.seen + node.lease / CASE WHEN node.id = ANY (suspects) THEN 3 ELSE 1 END < clock_timestamp()
        AND pg_postmaster_start_time() + node.lease < clock_timestamp()
$$;

CREATE FUNCTION {schema}.renew(
    me bigint, my_standing text, lease_ms integer, suspects bigint[],
    OUT is_admitted boolean, OUT has_lapsed boolean, OUT members bigint[],
    OUT holders bigint[], OUT epochs bigint[], OUT clock bytea
) LANGUAGE plpgsql AS $$
BEGIN
    -- Safety rests on epochs alone, so a renewal need not wait for the disk.
    SET LOCAL synchronous_commit = off;
    UPDATE {schema}.nodes SET seen = clock_timestamp(), standing = my_standing WHERE id = me;
    is_admitted := FOUND;
    has_lapsed := EXISTS (SELECT FROM {schema}.nodes n WHERE {schema}.has_lapsed(n, suspects));
    members := ARRAY(SELECT id FROM {schema}.nodes WHERE standing <> 'leaving');
    SELECT array_agg(holder ORDER BY partition), array_agg(epoch ORDER BY partition) INTO holders, epochs FROM {schema}.leases;
    clock := (SELECT value FROM {schema}.cells WHERE tab = 8 AND key = 'clock');

    -- The backstop for a client that stalled in the middle of the protocol with the lock in hand.
    PERFORM pg_terminate_backend(l.pid) FROM pg_locks l
    WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 2 AND l.classid = 1651469666 AND l.objid = '{schema}.log'::regclass
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (
            SELECT s.wait_event_type = 'Client' AND s.xact_start + lease_ms * interval '1 ms' / 3 < clock_timestamp()
            FROM pg_stat_get_activity(l.pid) s WHERE pg_get_userbyid(s.usesysid) = session_user
        );
END $$;

CREATE FUNCTION {schema}.free_orphans() RETURNS void LANGUAGE sql AS $$
    UPDATE {schema}.leases SET holder = NULL, epoch = epoch + 1
    WHERE holder IS NOT NULL AND holder NOT IN (SELECT id FROM {schema}.nodes)
$$;

CREATE FUNCTION {schema}.rearrange(
    me bigint, my_standing text, lease_ms integer, suspects bigint[],
    move_partition smallint[], move_epoch bigint[], move_to bigint[]
) RETURNS void LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
    PERFORM {schema}.take_turn();
    DELETE FROM {schema}.nodes n WHERE n.id <> me AND {schema}.has_lapsed(n, suspects);
    PERFORM {schema}.free_orphans();
    DELETE FROM {schema}.writers WHERE seen < now() - interval '7 days';

    INSERT INTO {schema}.nodes
    SELECT me, my_standing, lease_ms * interval '1 ms', clock_timestamp()
    WHERE NOT EXISTS (SELECT FROM {schema}.nodes WHERE id = me OR 'alone' IN (standing, my_standing));

    UPDATE {schema}.leases l SET holder = m.heir, epoch = l.epoch + 1
    FROM unnest(move_partition, move_epoch, move_to) m(partition, epoch, heir)
    WHERE l.partition = m.partition AND l.epoch = m.epoch AND coalesce(l.holder, me) = me
        AND m.heir IN (SELECT id FROM {schema}.nodes WHERE standing <> 'leaving');
END $$;

CREATE FUNCTION {schema}.leave(me bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM {schema}.take_turn();
    DELETE FROM {schema}.nodes WHERE id = me;
    PERFORM {schema}.free_orphans();
END $$;
