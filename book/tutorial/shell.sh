# The tutorial's commands. `.ci/tutorial` runs them, with `library` standing for the program.

# ANCHOR: serve
export LIBRARY_SECRET=$(openssl rand -hex 32)
library serve --data service-data --listen 127.0.0.1:8080 &
token=$(library token desk-1 --scope desk)

graphql() {
    curl -sS --retry 30 --retry-delay 1 --retry-connrefused -w '\n' "127.0.0.1:$1/graphql" \
        -H "authorization: Bearer $token" -H 'content-type: application/json' -d "{\"query\": \"$2\"}" 2>/dev/null
}
graphql 8080 'mutation { shelve(id: 7) { version } lend(id: 7, input: { member: \"m-100\" }) { version } }'
graphql 8080 '{ members(atLeast: 2) { key row { loans } } }'
# ANCHOR_END: serve
kill $! && wait $!

# ANCHOR: cluster
library migrate
library serve --listen 127.0.0.1:8081 --cluster-listen tcp/127.0.0.1:7447 &
first=$!
library serve --listen 127.0.0.1:8082 --cluster-listen tcp/127.0.0.1:7448 --cluster-connect tcp/127.0.0.1:7447 &

graphql 8081 'mutation { shelve(id: 7) { version } }'
kill -9 $first
graphql 8082 'mutation { lend(id: 7, input: { member: \"m-100\" }) { version } }'
# ANCHOR_END: cluster
kill $! && wait $!
