-- wrk's requests: each adds to one of 10,000 counters, under an idempotency key of its own.
-- The arguments are the kind of server, a prefix that makes the keys of this run unique, and Bombay's token.

local COUNTERS = 10000
local MUTATION = "mutation Add($id: ID!, $input: AddInput!, $key: String) "
    .. "{ add(id: $id, input: $input, idempotencyKey: $key) { version } }"

-- wrk's own `format` builds a table for each request, and wrk shares the cores with what it measures.
local HEAD = "POST %s HTTP/1.1\r\nHost: " .. wrk.host .. "\r\nContent-Type: application/json\r\n"
    .. "%s: %s\r\nContent-Length: %d\r\n\r\n%s"
local BODY = '{"query":"' .. MUTATION .. '","variables":{"id":"%d","input":{"amount":1},"key":"%s"}}'

local requests = {
    bombay = function(counter, key)
        local body = BODY:format(counter, key)
        return HEAD:format("/graphql", "Authorization", bearer, #body, body)
    end,
    restate = function(counter, key)
        return HEAD:format("/Counter/" .. counter .. "/add", "Idempotency-Key", key, 1, "1")
    end,
}

function init(arguments)
    server, prefix, bearer, sent = arguments[1], arguments[2], "Bearer " .. arguments[3], 0
    math.randomseed(tonumber(prefix:sub(1, 8), 16))
end

-- A key starts with random digits, as a client's would, so that the keys do not arrive in the order of an index.
function request()
    sent = sent + 1
    local key = ("%08x%s%08x"):format(math.random(0x7fffffff), prefix, sent)
    return requests[server](math.random(COUNTERS), key)
end

function done(summary)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
    print(('{"answered": %d, "failed": %d, "micros": %d}'):format(summary.requests, failed, summary.duration))
end
