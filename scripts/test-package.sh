#!/usr/bin/env bash
# Installs the tarball, the .deb, and a clone by the README's commands. Each must then run the README's SQL and a pushed
# query with the checkout and the build cache out of reach.
#
# Each trial has mounts of its own, in which changes to the system go to memory, so the machine is left as it was.

. "$(dirname "$0")/common.sh"

[ "$(id -u)" = 0 ] || fail "Only root can make the mounts that this needs."
[ "$(pg_config --pkglibdir)" = "/usr/lib/postgresql/$pg_major/lib" ] || fail "PG_CONFIG must name one of Debian's servers."

# readme_code LANGUAGE
readme_code() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/d;p}" README.md
}

shadow_system() {
    local directory
    for directory in /usr /etc /var/lib/dpkg /var/log; do
        mkdir -p "$scratch/upper$directory" "$scratch/work$directory"
        mount -t overlay overlay -o "lowerdir=$directory,upperdir=$scratch/upper$directory,workdir=$scratch/work$directory" "$directory"
    done
    find "$(pg_config --pkglibdir)" "$(pg_config --sharedir)/extension" -maxdepth 1 -name 'coldfront*' -exec rm -r {} +
}

hide_build() {
    local directory checkout=$PWD
    cd /
    for directory in "$checkout" "$CARGO_TARGET_DIR" "$COLDFRONT_CACHE" "${CARGO_HOME:-$HOME/.cargo}" "$scratch/clone"; do
        [ ! -d "$directory" ] || mount -t tmpfs empty "$directory"
    done
}

install_tarball() {
    tar -xzf "dist/coldfront-$(extension_version)-pg$pg_major-linux-$(uname -m).tar.gz" -C "$scratch"
    hide_build
    "$scratch"/coldfront-*/install.sh "$PGRX_PG_CONFIG_PATH"
    rm -r "$scratch"/coldfront-*
    test -s "$(pg_config --docdir)/extension/coldfront/LICENSE.duckdb"
}

install_deb() {
    cp "dist/postgresql-$pg_major-coldfront_$(extension_version)_$(dpkg --print-architecture).deb" "$scratch/package.deb"
    hide_build
    dpkg --no-triggers --install "$scratch/package.deb"
    test -s "/usr/share/doc/postgresql-$pg_major-coldfront/LICENSE.duckdb"
}

install_clone() {
    git clone --quiet "file://$PWD" "$scratch/clone"
    # The README's server becomes ours, and root needs no sudo.
    readme_code sh | grep -E '^make (demo|install)' | sed -E "s|PG_CONFIG=[^ ]+|PG_CONFIG=$PGRX_PG_CONFIG_PATH|; s| SUDO=sudo||" |
        env --chdir="$scratch/clone" bash -ex
    hide_build
}

use_installation() {
    local plan
    PATH=$(pg_config --bindir):$PATH
    export PGDATA=$scratch/server/data PGHOST=$scratch/server PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
    unset LD_LIBRARY_PATH
    mount -t tmpfs empty /srv
    make_server_directory /srv/archive
    make_server_directory "$PGHOST"
    as_server_user initdb --username postgres --auth trust --encoding UTF8 --locale C.UTF-8 --no-sync >/dev/null
    echo "$readme_settings" >>"$PGDATA/postgresql.conf"
    trap 'as_server_user pg_ctl stop --silent --mode immediate' EXIT
    as_server_user pg_ctl start --silent --log "$PGHOST/log" --options "-k $PGHOST -h ''" || fail "$(tail "$PGHOST/log")"
    psql -X --quiet -v ON_ERROR_STOP=1 -o /dev/null <<<"$readme_sql"

    local query='SELECT kind, count(*) FROM events GROUP BY kind ORDER BY kind'
    ask() { psql -XAtq -v ON_ERROR_STOP=1 -c "SET coldfront.pushdown = $1" -c "$2"; }
    [ "$(ask never 'SELECT sum(file_rows) > 0 FROM coldfront.partitions')" = t ] || fail "Nothing was archived."
    plan=$(ask always "EXPLAIN ANALYZE $query")
    # PostgreSQL's own plan is there to fall back on.
    [[ $plan = *"ColdFront DuckDB"* && $plan = *"Engine Runs: 1"* ]] || fail "The query did not run in DuckDB: $plan"
    [ "$(ask always "$query")" = "$(ask never "$query")" ] || fail "DuckDB's answer differs."
}

if [ $# = 0 ]; then
    scratch=$(mktemp -d)
    trap 'rmdir "$scratch"' EXIT
    for kind in ${T:-tarball deb clone}; do
        unshare --mount scripts/test-package.sh "$kind" "$scratch"
        echo "ok: $kind"
    done
else
    scratch=$2 readme_settings=$(readme_code ini) readme_sql=$(readme_code sql)
    mount -t tmpfs -o mode=755 scratch "$scratch"
    shadow_system
    "install_$1"
    use_installation
fi
