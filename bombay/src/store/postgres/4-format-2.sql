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

-- As in migration 3, but a body is a map if it was written in format 1, and an array otherwise.
CREATE OR REPLACE VIEW {schema}.events AS
SELECT
    l.position,
    CASE get_byte(l.stream, 0) WHEN 97 THEN 'aggregate' ELSE 'saga' END AS kind,
    encode(substr(l.stream, 2, position('\x00'::bytea IN l.stream) - 2), 'escape') AS owner,
    {schema}.as_text(substr(l.stream, position('\x00'::bytea IN l.stream) + 1)) AS id,
    l.version,
    coalesce(b.item ->> 0, b.item ->> 'n') AS event,
    coalesce(b.item ->> 1, b.item ->> 'v')::integer AS event_version,
    ({schema}.from_cbor(decode(coalesce(b.item ->> 2, b.item ->> 'p'), 'hex'), 0)).item AS fields,
    'epoch'::timestamptz + t.micros / 1000000 * interval '1 second' + t.micros % 1000000 * interval '1 microsecond' AS time,
    coalesce(b.item ->> 6, b.item #>> '{m,c}') AS command,
    CASE WHEN b.item -> 7 = 'true' THEN b.item ->> 5 ELSE coalesce(b.item ->> 7, b.item #>> '{m,i}') END AS command_id,
    coalesce(b.item ->> 8, b.item #>> '{m,p}') AS principal,
    coalesce(b.item ->> 9, b.item #>> '{m,l,b}')::bigint AS cause,
    l.stream
FROM {schema}.log l, {schema}.from_cbor(l.body, 0) b,
    LATERAL (SELECT coalesce(b.item ->> 3, b.item #>> '{m,t}')::bigint AS micros) t
WHERE l.version > 0;
