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

extension_version() {
    sed -n "s/^default_version *= *'\(.*\)'/\1/p" sql/coldfront.control
}

# make_bundle DIRECTORY: lays out what gets installed, with the script that does so. The libraries are only linked.
make_bundle() (
    # The parts of the script are joined in byte order of their names.
    export LC_ALL=C
    mkdir -p "$1/lib/coldfront-libs" "$1/extension" "$1/doc"
    ln -s "$(realpath "$CARGO_TARGET_DIR/release/libcoldfront.so")" "$1/lib/coldfront.so"
    ln -s "$(realpath "$DUCKDB_LIB_DIR/libduckdb.so")" "$1/lib/coldfront-libs/"
    cat sql/*.sql >"$1/extension/coldfront--$(extension_version).sql"
    cp sql/coldfront.control "$1/extension/"
    cp LICENSE "$1/doc/"
    cp "$DUCKDB_LIB_DIR/LICENSE" "$1/doc/LICENSE.duckdb"
    cp packaging/install.sh "$1/"
    echo "$pg_major" >"$1/POSTGRESQL_MAJOR"
)
