-- The view `events`, for plain SQL. It decodes as it reads, so it costs a write nothing.

-- Text, or hexadecimal where the bytes are not text that PostgreSQL can hold.
CREATE FUNCTION {schema}.as_text(bytes bytea) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN convert_from(bytes, 'UTF8');
EXCEPTION WHEN data_exception THEN
    RETURN '\x' || encode(bytes, 'hex');
END $$;

-- The CBOR item at offset `start` as JSON, and the offset after it. Bytes become hexadecimal text.
CREATE FUNCTION {schema}.from_cbor(cbor bytea, start integer, OUT item jsonb, OUT next integer)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    major integer := get_byte(cbor, start) >> 5;
    minor integer := get_byte(cbor, start) & 31;
    width integer := CASE WHEN minor BETWEEN 24 AND 27 THEN 1 << (minor - 24) ELSE 0 END;
    n numeric := CASE WHEN width = 0 THEN minor ELSE 0 END;
    parts jsonb[] := '{}';
    part jsonb;
BEGIN
    FOR i IN 1..width LOOP
        n := n * 256 + get_byte(cbor, start + i);
    END LOOP;
    next := start + 1 + width;

    CASE
    WHEN major <= 1 THEN
        item := to_jsonb(CASE major WHEN 0 THEN n ELSE -1 - n END);
    WHEN major <= 3 THEN
        item := to_jsonb(CASE major
            WHEN 2 THEN encode(substr(cbor, next + 1, n::integer), 'hex')
            ELSE {schema}.as_text(substr(cbor, next + 1, n::integer)) END);
        next := next + n;
    WHEN major <= 5 THEN
        WHILE CASE minor WHEN 31 THEN get_byte(cbor, next) <> 255 ELSE cardinality(parts) < n * (major - 3) END LOOP
            SELECT * INTO part, next FROM {schema}.from_cbor(cbor, next);
            parts := parts || part;
        END LOOP;
        next := next + (minor = 31)::integer;
        item := CASE major WHEN 4 THEN to_jsonb(parts) ELSE (
            SELECT coalesce(jsonb_object_agg(coalesce(parts[i] #>> '{}', 'null'), parts[i + 1]), '{}')
            FROM generate_series(1, cardinality(parts), 2) i
        ) END;
    WHEN major = 6 THEN
        SELECT * INTO item, next FROM {schema}.from_cbor(cbor, next);
        -- Integers of more than 64 bits.
        IF n IN (2, 3) THEN
            SELECT to_jsonb(CASE n WHEN 2 THEN total ELSE -1 - total END) INTO item FROM (
                SELECT trunc(sum(get_byte(bytes, i) * 256::numeric ^ (length(bytes) - 1 - i))) total
                FROM decode(item #>> '{}', 'hex') bytes, generate_series(0, length(bytes) - 1) i
            ) big;
        END IF;
    WHEN width < 2 THEN
        item := CASE n WHEN 20 THEN 'false' WHEN 21 THEN 'true' ELSE 'null' END;
    ELSE
        DECLARE
            digits integer := CASE width WHEN 2 THEN 10 WHEN 4 THEN 23 ELSE 52 END;
            bias integer := (1 << (width * 8 - digits - 2)) - 1;
            exponent integer := mod(div(n, 1::bigint << digits), 2 * bias + 2);
            fraction float8 := mod(n, 1::bigint << digits)::float8 / (1::bigint << digits);
            size float8;
        BEGIN
            size := CASE exponent
                WHEN 2 * bias + 1 THEN CASE fraction WHEN 0 THEN 'Infinity' ELSE 'NaN' END::float8
                WHEN 0 THEN fraction * 2::float8 ^ (1 - bias)
                ELSE (1 + fraction) * 2::float8 ^ (exponent - bias) END;
            size := CASE WHEN get_byte(cbor, start + 1) < 128 THEN size ELSE -size END;
            item := CASE width WHEN 8 THEN to_jsonb(size) ELSE to_jsonb(size::float4) END;
        END;
    END CASE;
END $$;

CREATE VIEW {schema}.events AS
SELECT
    l.position,
    CASE get_byte(l.stream, 0) WHEN 97 THEN 'aggregate' ELSE 'saga' END AS kind,
    encode(substr(l.stream, 2, position('\x00'::bytea IN l.stream) - 2), 'escape') AS owner,
    {schema}.as_text(substr(l.stream, position('\x00'::bytea IN l.stream) + 1)) AS id,
    l.version,
    b.item ->> 'n' AS event,
    (b.item ->> 'v')::integer AS event_version,
    ({schema}.from_cbor(decode(b.item ->> 'p', 'hex'), 0)).item AS fields,
    'epoch'::timestamptz + ((b.item #>> '{m,t}') || ' microseconds')::interval AS time,
    b.item #>> '{m,c}' AS command,
    b.item #>> '{m,i}' AS command_id,
    b.item #>> '{m,p}' AS principal,
    (b.item #>> '{m,l,b}')::bigint AS cause,
    l.stream
FROM {schema}.log l, {schema}.from_cbor(l.body, 0) b
WHERE l.version > 0;
