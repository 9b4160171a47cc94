# What every script starts with: strict mode, the root of the checkout, the build's environment and a few helpers.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
. scripts/env.sh
# Under root, servers run as another user, who must be able to read what is fetched and built.
umask 022

fail() {
    echo "$*" >&2
    exit 1
}

# need PROGRAM REMEDY
need() {
    command -v "$1" >/dev/null || fail "Missing prerequisite: $1. $2"
}

pg_config() {
    "$PGRX_PG_CONFIG_PATH" "$@"
}

# PostgreSQL refuses to run as root.
as_server_user() {
    if [ "$(id -u)" = 0 ]; then
        env --chdir=/ setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

make_server_directory() {
    mkdir -p "$1"
    chmod 700 "$1"
    [ "$(id -u)" != 0 ] || chown nobody: "$1"
}

# once DIRECTORY COMMAND...: runs the command that fills the directory, unless an earlier run finished doing so.
once() {
    local directory=$1
    shift
    [ -d "$directory" ] && [ ! -e "$directory.partial" ] && return
    touch "$directory.partial"
    rm -rf "$directory"
    "$@"
    rm "$directory.partial"
}
