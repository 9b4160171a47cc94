#!/bin/sh
# Installs the files beside this script into a PostgreSQL, below DESTDIR if that is set.
#
#   install.sh [path of its pg_config]

set -eu
bundle=$(dirname "$0")
pg_config=${1:-pg_config}

server=$("$pg_config" --version)
major=$(cat "$bundle/POSTGRESQL_MAJOR")
case $server in
    "PostgreSQL $major"[!0-9]*) ;;
    *)
        echo "This build of ColdFront is for PostgreSQL $major, but $pg_config belongs to $server." >&2
        exit 1
        ;;
esac

# copy DIRECTORY TARGET MODE. `install` unlinks the old file first, so a running server keeps the library that it has mapped.
copy() {
    find "$bundle/$1" ! -type d -printf '%P\n' | while read -r file; do
        install -CD -m "$3" "$(realpath "$bundle/$1/$file")" "${DESTDIR:-}$2/$file"
    done
}

copy lib "$("$pg_config" --pkglibdir)" 755
copy extension "$("$pg_config" --sharedir)/extension" 644
copy doc "${DOCDIR:-$("$pg_config" --docdir)/extension/coldfront}" 644

echo "Installed ColdFront for $server. Add coldfront to shared_preload_libraries, and restart the server."
