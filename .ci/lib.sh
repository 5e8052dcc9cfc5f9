# Shared by the scripts in this folder.

as_root() {
    if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi
}

# need PROGRAM PACKAGE...: installs Debian's packages unless the program is there.
need() {
    command -v "$1" >/dev/null && return
    shift
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}
