-- Format 2. This script runs on a new schema, and on an older one only when it is upgraded.

-- No commit is under way from here on, and no node can join.
SELECT {schema}.take_turn();
-- Changing a table waits for every open snapshot of it, and all commits would queue behind that.
SET LOCAL lock_timeout = '2s';
LOCK TABLE {schema}.nodes;

DO $$
DECLARE
    old integer := (SELECT count(*) FROM {schema}.nodes n WHERE n.format < 2 AND NOT {schema}.has_lapsed(n, '{}'));
BEGIN
    IF old > 0 THEN
        RAISE 'nodes of an older release are still running (%); replace them first', old;
    END IF;
END $$;

-- The application's own migrations are known by their names.
ALTER TABLE {schema}.migrations ADD COLUMN name text UNIQUE;

-- An older node that was only frozen can neither write nor hold a lease when it wakes up.
DROP FUNCTION {schema}.commit_group;
CREATE OR REPLACE FUNCTION {schema}.renew(
    me bigint, my_standing text, lease_ms integer, suspects bigint[],
    OUT is_admitted boolean, OUT has_lapsed boolean, OUT members bigint[],
    OUT holders bigint[], OUT epochs bigint[], OUT clock bytea
) LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the store has been upgraded to format 2; upgrade the program';
END $$;

-- While a snapshot is open, as during a backup, the server keeps every version of a row, and a lookup would pass them
-- all. So each version gets an index entry of its own, and a lookup stops at the newest. `revision` counts down, which
-- puts the newest first. The commit lock keeps a key from having two rows. An idempotency record is written only once,
-- so its revision is always zero, and the index itself refuses a second one.
--
-- On a schema with data the index has been built already, beside the running nodes.
CREATE UNIQUE INDEX IF NOT EXISTS cells_by_revision ON {schema}.cells (tab, key, revision);
ALTER TABLE {schema}.cells DROP CONSTRAINT cells_pkey, ADD CONSTRAINT cells_pkey PRIMARY KEY USING INDEX cells_by_revision;
ALTER TABLE {schema}.writers DROP CONSTRAINT writers_pkey, ADD CONSTRAINT writers_pkey PRIMARY KEY (id, number);

-- Format 1 does not say which projections have run SQL, so each that has a checkpoint (table 3) gets a mark (table 8) that it may have.
INSERT INTO {schema}.cells (tab, key, value)
SELECT 8, 'sql '::bytea || key, 'perhaps' FROM {schema}.cells
WHERE tab = 3 AND position('projection:'::bytea IN key) = 1 AND position('\x00'::bytea IN key) = 0
    AND NOT EXISTS (SELECT FROM {schema}.cells mark WHERE mark.tab = 8 AND mark.key = 'sql '::bytea || cells.key);

CREATE OR REPLACE FUNCTION {schema}.write_cells(tabs smallint[], keys bytea[], contents bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM {schema}.cells WHERE ctid = ANY (ARRAY(
        SELECT (SELECT c.ctid FROM {schema}.cells c WHERE c.tab = w.tab AND c.key = w.key LIMIT 1)
        FROM unnest(tabs, keys) w(tab, key)
    ));
    INSERT INTO {schema}.cells
    SELECT w.*, CASE w.tab WHEN 1 THEN 0 ELSE -txid_current() END
    FROM unnest(tabs, keys, contents) w(tab, key, value) WHERE w.value IS NOT NULL;
END $$;

-- Deletes records, and keeps the highest position that was ever deleted in the mark `purged`.
CREATE OR REPLACE FUNCTION {schema}.purge(positions bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM {schema}.log WHERE position = ANY (positions);
    PERFORM {schema}.take_turn();
    PERFORM {schema}.write_cells(ARRAY[8::smallint], ARRAY['purged'::bytea], ARRAY[greatest(
        (SELECT int8send(max(p)) FROM unnest(positions) p),
        (SELECT c.value FROM {schema}.cells c WHERE c.tab = 8 AND c.key = 'purged' LIMIT 1)
    )]);
END $$;

-- As in migration 3, but the node's last record may have been purged, which does not mean that the log has gone back.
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
    IF known_head IN (0, head) THEN
        is_intact := known_head = 0 OR known_fingerprint = fingerprint;
    ELSE
        is_intact := (SELECT known_fingerprint = {schema}.fingerprint(l.body) FROM {schema}.log l WHERE l.position = known_head);
    END IF;
    IF is_intact IS NULL THEN
        is_intact := int8send(known_head) <= coalesce((SELECT c.value FROM {schema}.cells c WHERE c.tab = 8 AND c.key = 'purged' LIMIT 1), '');
    END IF;
    is_current := is_intact AND incarnation = known_incarnation;
END $$;

-- As in migration 3, but a stream's name may start with its tenant's prefix, and a body is a map if it was written in
-- format 1, and an array otherwise. It shows one tenant: the one in `bombay.tenant`, or else the default one. Only
-- the owner sees all while that is not set, and not when it reads as a principal.
CREATE OR REPLACE VIEW {schema}.events AS
SELECT
    l.position,
    CASE get_byte(s.bare, 0) WHEN 97 THEN 'aggregate' ELSE 'saga' END AS kind,
    encode(substr(s.bare, 2, position('\x00'::bytea IN s.bare) - 2), 'escape') AS owner,
    {schema}.as_text(substr(s.bare, position('\x00'::bytea IN s.bare) + 1)) AS id,
    l.version,
    coalesce(b.item ->> 0, b.item ->> 'n') AS event,
    coalesce(b.item ->> 1, b.item ->> 'v')::integer AS event_version,
    ({schema}.from_cbor(decode(coalesce(b.item ->> 2, b.item ->> 'p'), 'hex'), 0)).item AS fields,
    'epoch'::timestamptz + t.micros / 1000000 * interval '1 second' + t.micros % 1000000 * interval '1 microsecond' AS time,
    coalesce(b.item ->> 6, b.item #>> '{m,c}') AS command,
    CASE WHEN b.item -> 7 = 'true' THEN b.item ->> 5 ELSE coalesce(b.item ->> 7, b.item #>> '{m,i}') END AS command_id,
    coalesce(b.item ->> 8, b.item #>> '{m,p}') AS principal,
    coalesce(b.item ->> 9, b.item #>> '{m,l,b}')::bigint AS cause,
    l.stream,
    s.tenant
FROM {schema}.log l, {schema}.from_cbor(l.body, 0) b,
    LATERAL (SELECT CASE get_byte(l.stream, 0) WHEN 255 THEN position('\x00'::bytea IN l.stream) ELSE 0 END AS bytes) p,
    LATERAL (
        SELECT substr(l.stream, p.bytes + 1) AS bare,
            CASE WHEN p.bytes > 0 THEN convert_from(substr(l.stream, 2, p.bytes - 2), 'UTF8') END AS tenant
    ) s,
    LATERAL (SELECT coalesce(b.item ->> 3, b.item #>> '{m,t}')::bigint AS micros) t
WHERE l.version > 0 AND (coalesce(s.tenant, '') = coalesce(current_setting('bombay.tenant', true), '') OR (
    SELECT coalesce(current_setting('bombay.tenant', true), '') = '' AND pg_has_role(c.relowner, 'USAGE')
        AND current_setting('bombay.access', true) IS DISTINCT FROM 'principal'
    FROM pg_class c WHERE c.oid = '{schema}.log'::regclass
));
