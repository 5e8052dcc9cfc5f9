# Shared by the scripts in this folder.

# `fines serve` reads these, and the caller's own must not steer a test to a real store.
unset "${!FINES_@}"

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

# Runs a command, and says how long it took.
step() {
    local start=$SECONDS
    "$@"
    echo "== $((SECONDS - start)) s: $*"
}
