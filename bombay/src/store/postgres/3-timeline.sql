-- Lets a node notice that the database has gone back in time. The schema stays in format 1, and the functions of
-- migration 1 stay for the nodes that know no others.
--
-- This script can run twice, since restoring an older dump takes the row out of `migrations` but leaves the functions.

-- Changing a table waits for every open snapshot of it, and all commits would queue behind that.
SET LOCAL lock_timeout = '2s';

-- The newest format that the node can read.
ALTER TABLE {schema}.nodes ADD COLUMN IF NOT EXISTS format integer NOT NULL DEFAULT 1;
-- Format 2 has this column in its index, which is built before the upgrade itself. Until then it is always zero.
ALTER TABLE {schema}.cells ADD COLUMN IF NOT EXISTS revision bigint NOT NULL DEFAULT 0;

-- A number that changes whenever the stored data may have been replaced: when the server starts, when the tables are
-- created anew, and when the log gets a note of a rewind. A restore creates the indexes last, so this function fails
-- until a restore is complete.
CREATE OR REPLACE FUNCTION {schema}.incarnation() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN hashtextextended(concat_ws(' ',
        (extract(epoch FROM pg_postmaster_start_time()) * 1000)::bigint,
        pg_relation_filenode('{schema}.streams'), pg_relation_filenode('{schema}.log_pkey'),
        pg_relation_filenode('{schema}.cells_pkey'), pg_relation_filenode('{schema}.writers_pkey'),
        pg_relation_filenode('{schema}.nodes_pkey'), pg_relation_filenode('{schema}.leases_pkey'),
        (SELECT encode(c.value, 'hex') FROM {schema}.cells c WHERE c.tab = 8 AND c.key = 'rewind' LIMIT 1)
    ), 0);
END $$;

CREATE OR REPLACE FUNCTION {schema}.fingerprint(body bytea) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT ('x' || encode(substr(sha256(body), 1, 8), 'hex'))::bit(64)::bigint
$$;

-- Compares what a node knows with what is stored: the incarnation, and the last record that the node has seen.
CREATE OR REPLACE FUNCTION {schema}.observe(
    known_incarnation bigint, known_head bigint, known_fingerprint bigint,
    OUT is_current boolean, OUT is_intact boolean, OUT incarnation bigint, OUT head bigint, OUT fingerprint bigint
) LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    incarnation := {schema}.incarnation();
    SELECT l.position, {schema}.fingerprint(l.body) INTO head, fingerprint FROM {schema}.log l ORDER BY l.position DESC LIMIT 1;
    IF NOT FOUND THEN
        head := 0;
        fingerprint := 0;
    END IF;
    is_intact := CASE known_head WHEN 0 THEN true WHEN head THEN known_fingerprint = fingerprint ELSE
        known_fingerprint IS NOT DISTINCT FROM (SELECT {schema}.fingerprint(l.body) FROM {schema}.log l WHERE l.position = known_head)
    END;
    is_current := is_intact AND incarnation = known_incarnation;
END $$;

-- Stores each value under its key, or deletes the key if the value is null. No key comes twice.
CREATE OR REPLACE FUNCTION {schema}.write_cells(tabs smallint[], keys bytea[], contents bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF array_position(contents, NULL) IS NOT NULL THEN
        DELETE FROM {schema}.cells WHERE ctid = ANY (ARRAY(
            SELECT (SELECT c.ctid FROM {schema}.cells c WHERE c.tab = w.tab AND c.key = w.key)
            FROM unnest(tabs, keys, contents) w(tab, key, value) WHERE w.value IS NULL
        ));
    END IF;
    INSERT INTO {schema}.cells SELECT * FROM unnest(tabs, keys, contents) w(tab, key, value) WHERE w.value IS NOT NULL
    ON CONFLICT (tab, key) DO UPDATE SET value = excluded.value;
END $$;

-- Stores a whole group in one call, so that no lock is held while the server waits for a client.
-- Each array ending in `_of` says which of the group's commits an item belongs to. No two commits of a group
-- share a stream or a cell, so all can be checked at once. The `claim_` arrays hold new idempotency records. The unique
-- indexes refuse the whole group if one of those, or a version, exists and the sender has not asked for that check.
--
-- Every call that returns has written something, so it has waited for a synchronous standby if there is one.
-- `head` and `fingerprint` describe the log's last record, and are null if the sender's knowledge is out of date.
CREATE OR REPLACE FUNCTION {schema}.write_group(
    known_incarnation bigint, known_head bigint, known_fingerprint bigint,
    writer bigint, group_number bigint,
    fence_of integer[], fence_partition smallint[], fence_epoch bigint[],
    end_of integer[], end_stream bytea[], end_version bigint[],
    expect_of integer[], expect_tab smallint[], expect_key bytea[], expect_value bytea[],
    record_of integer[], record_position bigint[], record_stream bytea[], record_version bigint[], record_body bytea[],
    claim_of integer[], claim_key bytea[], claim_value bytea[],
    write_of integer[], write_tab smallint[], write_key bytea[], write_value bytea[],
    clock bytea, statements text[], arguments text[],
    OUT base bigint, OUT fenced integer[], OUT conflicts integer[], OUT head bigint, OUT fingerprint bigint
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    failed integer[];
    epochs bigint[];
    a text[];
    step integer;
    is_current boolean;
    earlier record;
BEGIN
    -- The application's statements come before the lock, since they may have to wait for its own transactions.
    IF cardinality(statements) > 0 THEN
        -- A deferred constraint would otherwise be checked with the lock in hand, and for no event in particular.
        SET CONSTRAINTS ALL IMMEDIATE;
        SET LOCAL enable_bitmapscan TO DEFAULT;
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
        SET LOCAL enable_bitmapscan = off;
    END IF;

    -- Each statement from here on sees what was committed while this one waited.
    PERFORM {schema}.take_turn();

    SELECT o.is_current, o.head, o.fingerprint INTO is_current, head, fingerprint
    FROM {schema}.observe(known_incarnation, known_head, known_fingerprint) o;
    SELECT w.ctid AS place, w.* INTO earlier FROM {schema}.writers w WHERE w.id = writer ORDER BY w.number DESC LIMIT 1;
    IF earlier.number = group_number THEN
        -- The first attempt may have been cut off before the standby had it.
        UPDATE {schema}.writers SET seen = now() WHERE ctid = earlier.place
        RETURNING head_before, were_fenced, were_conflicts INTO base, fenced, conflicts;
        IF NOT is_current THEN
            head := NULL;
            fingerprint := NULL;
        END IF;
        RETURN;
    ELSIF earlier.number > group_number THEN
        RAISE USING ERRCODE = 'BB002', MESSAGE = 'this group has had its turn';
    ELSIF NOT is_current THEN
        RAISE USING ERRCODE = 'BB004', MESSAGE = 'the database has been restarted or restored';
    END IF;

    base := head;
    -- A few fences are looked up one by one. For many it is cheaper to read all 64 leases.
    IF cardinality(fence_of) > 16 THEN
        epochs := ARRAY(SELECT l.epoch FROM {schema}.leases l ORDER BY l.partition);
    END IF;
    fenced := ARRAY(
        SELECT f.of FROM unnest(fence_of, fence_partition, fence_epoch) f(of, partition, epoch)
        WHERE coalesce(epochs[f.partition + 1], (SELECT l.epoch FROM {schema}.leases l WHERE l.partition = f.partition)) <> f.epoch
        GROUP BY 1
    );
    conflicts := '{}';
    IF cardinality(end_of) + cardinality(expect_of) > 0 OR record_position[1] IS NOT NULL THEN
        conflicts := ARRAY(
            SELECT e.of FROM unnest(end_of, end_stream, end_version) e(of, stream, version)
            WHERE e.version <> coalesce((SELECT max(l.version) FROM {schema}.log l WHERE l.stream = e.stream AND l.version > 0), 0)
            UNION ALL
            SELECT e.of FROM unnest(expect_of, expect_tab, expect_key, expect_value) e(of, tab, key, value)
            WHERE e.value IS DISTINCT FROM (SELECT c.value FROM {schema}.cells c WHERE c.tab = e.tab AND c.key = e.key LIMIT 1)
            UNION ALL
            SELECT record_of[1] WHERE record_position[1] <= base
        );
    END IF;
    failed := fenced || conflicts;
    IF cardinality(statements) > 0 AND cardinality(failed) > 0 THEN
        RAISE USING ERRCODE = CASE WHEN cardinality(fenced) > 0 THEN 'BB003' ELSE 'BB002' END, MESSAGE = 'the checkpoint has moved';
    END IF;

    IF cardinality(record_of) > 0 THEN
        INSERT INTO {schema}.log
        SELECT coalesce(r.position, base + row_number() OVER (ORDER BY r.place)), r.stream, r.version, r.body
        FROM unnest(record_of, record_position, record_stream, record_version, record_body)
            WITH ORDINALITY r(of, position, stream, version, body, place)
        WHERE r.of <> ALL (failed);
        IF FOUND THEN
            SELECT l.position, {schema}.fingerprint(l.body) INTO head, fingerprint FROM {schema}.log l ORDER BY l.position DESC LIMIT 1;
        END IF;
    END IF;

    IF cardinality(claim_of) > 0 THEN
        INSERT INTO {schema}.cells
        SELECT 1, c.key, c.value FROM unnest(claim_of, claim_key, claim_value) c(of, key, value) WHERE c.of <> ALL (failed);
    END IF;

    IF cardinality(failed) > 0 THEN
        SELECT array_agg(w.tab), array_agg(w.key), array_agg(w.value) INTO write_tab, write_key, write_value
        FROM unnest(write_of, write_tab, write_key, write_value) w(of, tab, key, value) WHERE w.of <> ALL (failed);
    END IF;
    -- CBOR's unsigned integers sort as their bytes do.
    IF clock > coalesce((SELECT c.value FROM {schema}.cells c WHERE c.tab = 8 AND c.key = 'clock' LIMIT 1), '') THEN
        write_tab := write_tab || 8::smallint;
        write_key := write_key || 'clock'::bytea;
        write_value := write_value || clock;
    END IF;
    IF cardinality(write_tab) > 0 THEN
        PERFORM {schema}.write_cells(write_tab, write_key, write_value);
    END IF;

    IF earlier.place IS NOT NULL THEN
        UPDATE {schema}.writers
        SET number = group_number, head_before = base, were_fenced = fenced, were_conflicts = conflicts, seen = now()
        WHERE ctid = earlier.place;
    ELSIF writer IS NOT NULL THEN
        INSERT INTO {schema}.writers VALUES (writer, group_number, base, fenced, conflicts, now());
    END IF;
END $$;

-- Renews a node's leases, and reports them with whether the node's knowledge still holds. If the node's last record is
-- gone, `kept` is the last position up to there that still has a record.
CREATE OR REPLACE FUNCTION {schema}.heartbeat(
    known_incarnation bigint, known_head bigint, known_fingerprint bigint,
    me bigint, my_standing text, lease_ms integer, suspects bigint[], my_format integer,
    OUT is_current boolean, OUT kept bigint, OUT needs integer,
    OUT is_admitted boolean, OUT has_lapsed boolean, OUT members bigint[],
    OUT holders bigint[], OUT epochs bigint[], OUT clock bytea
) LANGUAGE plpgsql AS $$
BEGIN
    -- Safety rests on epochs alone, so a renewal need not wait for the disk.
    SET LOCAL synchronous_commit = off;
    UPDATE {schema}.nodes SET seen = clock_timestamp(), standing = my_standing, format = my_format WHERE id = me;
    is_admitted := FOUND;
    has_lapsed := EXISTS (SELECT FROM {schema}.nodes n WHERE {schema}.has_lapsed(n, suspects));
    members := ARRAY(SELECT id FROM {schema}.nodes WHERE standing <> 'leaving');
    SELECT array_agg(holder ORDER BY partition), array_agg(epoch ORDER BY partition) INTO holders, epochs FROM {schema}.leases;
    clock := (SELECT value FROM {schema}.cells WHERE tab = 8 AND key = 'clock' LIMIT 1);
    needs := (SELECT max(m.needs) FROM {schema}.migrations m);
    SELECT o.is_current,
        CASE WHEN NOT o.is_intact THEN (SELECT coalesce(max(position), 0) FROM {schema}.log WHERE position <= known_head) END
    INTO is_current, kept FROM {schema}.observe(known_incarnation, known_head, known_fingerprint) o;

    -- The backstop for a client that stalled in the middle of the protocol with the lock in hand.
    PERFORM pg_terminate_backend(l.pid) FROM pg_locks l
    WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 2 AND l.classid = 1651469666 AND l.objid = '{schema}.log'::regclass
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (
            SELECT s.wait_event_type = 'Client' AND s.xact_start + lease_ms * interval '1 ms' / 3 < clock_timestamp()
            FROM pg_stat_get_activity(l.pid) s WHERE pg_get_userbyid(s.usesysid) = session_user
        );
END $$;

-- Tells a node what is stored now. If the node's last record is gone, the note first goes into the log at `lowest` or
-- above, unless another node's note is already above that record.
CREATE OR REPLACE FUNCTION {schema}.recover(
    known_incarnation bigint, known_head bigint, known_fingerprint bigint, lowest bigint, note_stream bytea, note_body bytea,
    OUT incarnation bigint, OUT head bigint, OUT fingerprint bigint
) LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
    is_intact boolean;
BEGIN
    SELECT o.is_intact, o.incarnation, o.head, o.fingerprint INTO is_intact, incarnation, head, fingerprint
    FROM {schema}.observe(known_incarnation, known_head, known_fingerprint) o;
    IF is_intact THEN
        RETURN;
    ELSIF note_body IS NULL THEN
        RAISE 'the log has gone back since the last heartbeat';
    END IF;
    -- A promoted standby may have no standby of its own yet, and the node must not lose its leases over that.
    SET LOCAL synchronous_commit = local;
    PERFORM {schema}.take_turn();
    IF note_stream IS DISTINCT FROM (SELECT l.stream FROM {schema}.log l WHERE l.position > known_head ORDER BY l.position LIMIT 1) THEN
        lowest := greatest(lowest, (SELECT max(position) + 1 FROM {schema}.log));
        INSERT INTO {schema}.log VALUES (lowest, note_stream, 0, note_body);
        -- The byte 1b starts an integer of eight bytes in CBOR.
        PERFORM {schema}.write_cells(ARRAY[8::smallint], ARRAY['rewind'::bytea], ARRAY['\x1b'::bytea || int8send(lowest)]);
    END IF;
    SELECT o.incarnation, o.head, o.fingerprint INTO incarnation, head, fingerprint FROM {schema}.observe(0, 0, 0) o;
END $$;

-- As in migration 2, but the time is put together from numbers: before version 15, the text of an interval holds only
-- 32 bits of microseconds.
CREATE OR REPLACE VIEW {schema}.events AS
SELECT
    l.position,
    CASE get_byte(l.stream, 0) WHEN 97 THEN 'aggregate' ELSE 'saga' END AS kind,
    encode(substr(l.stream, 2, position('\x00'::bytea IN l.stream) - 2), 'escape') AS owner,
    {schema}.as_text(substr(l.stream, position('\x00'::bytea IN l.stream) + 1)) AS id,
    l.version,
    b.item ->> 'n' AS event,
    (b.item ->> 'v')::integer AS event_version,
    ({schema}.from_cbor(decode(b.item ->> 'p', 'hex'), 0)).item AS fields,
    'epoch'::timestamptz + (b.item #>> '{m,t}')::bigint / 1000000 * interval '1 second'
        + (b.item #>> '{m,t}')::bigint % 1000000 * interval '1 microsecond' AS time,
    b.item #>> '{m,c}' AS command,
    b.item #>> '{m,i}' AS command_id,
    b.item #>> '{m,p}' AS principal,
    (b.item #>> '{m,l,b}')::bigint AS cause,
    l.stream
FROM {schema}.log l, {schema}.from_cbor(l.body, 0) b
WHERE l.version > 0;
