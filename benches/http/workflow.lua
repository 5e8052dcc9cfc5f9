-- wrk's requests: each starts a workflow under a new key, and awaits its result, which is checked.
-- The arguments are the kind of server, a prefix that makes the keys of this run unique, and Bombay's token.

local HEAD = "POST %s HTTP/1.1\r\nHost: " .. wrk.host .. "\r\nContent-Type: application/json\r\n"
    .. "Authorization: %s\r\nContent-Length: %d\r\n\r\n%s"
local BODY = '{"query":"mutation Order($id: ID!, $input: Long!) { order(id: $id, input: $input) { result } }",'
    .. '"variables":{"id":"%s","input":7}}'

-- Each gives the path and the body for a key.
local requests = {
    bombay = function(key) return "/graphql", BODY:format(key) end,
    restate = function(key) return "/Order/" .. key .. "/run", "7" end,
    dbos = function(key) return "/" .. key, "7" end,
}
local answers = { bombay = '{"data":{"order":{"result":56}}}', restate = "56", dbos = "56" }

local threads = {}

function setup(thread)
    table.insert(threads, thread)
end

function init(arguments)
    server, prefix, bearer, sent, wrong = arguments[1], arguments[2], "Bearer " .. arguments[3], 0, 0
    math.randomseed(tonumber(prefix:sub(1, 8), 16))
end

-- A key starts with random digits, as a client's would, so that the keys do not arrive in the order of an index.
function request()
    sent = sent + 1
    local path, body = requests[server](("%08x%s%08x"):format(math.random(0x7fffffff), prefix, sent))
    return HEAD:format(path, bearer, #body, body)
end

function response(_, _, body)
    if body ~= answers[server] then wrong = wrong + 1 end
end

function done(summary)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("wrong")
    print(('{"answered": %d, "failed": %d, "micros": %d}'):format(summary.requests, failed, summary.duration))
end
