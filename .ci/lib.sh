# Shared by the scripts in this folder.

# `fines serve` and `loans serve` read these, and the caller's own must not steer a test to a real store.
unset "${!FINES_@}" LOANS_DATA LOANS_POSTGRES LOANS_ISSUER LOANS_BUREAU LOANS_PAYMENTS LOANS_CORS_ORIGIN LOANS_MASTER_KEY_FILE LOANS_APP_ROLE "${!LOANS_OWNER_@}" "${!LOANS_KEYS@}" "${!LOANS_BLOBS@}"

# install PACKAGE...: from Debian.
install() {
    local as_root=()
    [[ $(id -u) == 0 ]] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# need PROGRAM PACKAGE...: installs the packages unless the program is there.
need() {
    command -v "$1" >/dev/null || install "${@:2}"
}

# tools PROGRAM...: puts programs that are written in Rust on the PATH, from conda-forge or else from crates.io.
tools() {
    local tool folder
    for tool; do
        folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools/$tool")
        PATH=$PATH:$folder/bin
        command -v "$tool" >/dev/null && continue
        if command -v micromamba >/dev/null; then
            micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$tool"
        else
            cargo install --quiet --locked --debug --root "$folder" "$tool"
        fi
    done
}

# Runs a command, and says how long it took.
step() {
    local start=$SECONDS
    "$@"
    echo "== $((SECONDS - start)) s: $*"
}

# in_background COMMAND...: starts a command at the lowest priority, so that it gets the processor time which the
# foreground leaves idle. It must have a build folder of its own and no time limits, since it may be starved.
in_background() {
    background_log=$(mktemp)
    # With job control the command gets a process group, so that its compilers end with it.
    set -m
    (renice 19 $BASHPID >/dev/null && "$@") </dev/null >"$background_log" 2>&1 &
    set +m
    background=$!
    trap 'kill -- -$background 2>/dev/null || true; rm -f "$background_log"' EXIT
}

# Waits for the command in the background, prints its output, and fails if it has failed.
join_background() {
    local status=0
    wait "$background" || status=$?
    cat "$background_log"
    rm "$background_log"
    trap - EXIT
    return $status
}
