#!/usr/bin/env bash
# Keeps a private copy of the chosen PostgreSQL with the extension installed, for tests, benchmarks and the demo.
#
#   $COLDFRONT_STAGE/bin        the server's programs
#   $COLDFRONT_STAGE/template   a new data directory, owned by the user who runs servers

. "$(dirname "$0")/common.sh"

# conda-forge's programs have their prefix written into them, so only micromamba can copy them.
clone_conda_prefix() {
    need micromamba "It copies the private PostgreSQL for the tests."
    micromamba create --yes --quiet --clone "$(dirname "$(pg_config --bindir)")" --prefix "$COLDFRONT_STAGE/root"
    ln -s root/bin "$COLDFRONT_STAGE/bin"
}

# Other builds find their files relative to their programs.
copy_installation() {
    local directory copy
    for directory in $(pg_config --bindir --pkglibdir --sharedir --includedir-server); do
        copy=$COLDFRONT_STAGE/root$directory
        mkdir -p "$copy"
        cp -alf "$directory/." "$copy" 2>/dev/null || cp -a --remove-destination "$directory/." "$copy"
    done
    ln -s "root$(pg_config --bindir)" "$COLDFRONT_STAGE/bin"
}

copy_server() {
    if [ -d "$(pg_config --bindir)/../conda-meta" ]; then clone_conda_prefix; else copy_installation; fi
    [[ $("$COLDFRONT_STAGE/bin/pg_config" --pkglibdir) = "$(realpath "$COLDFRONT_STAGE")"/* ]] ||
        fail "A copy of $(pg_config --bindir) still uses the original's files, so it cannot serve as a private server."

    as_server_user test -x "$COLDFRONT_STAGE/bin/initdb" ||
        fail "Under root, servers run as \"nobody\", who cannot read $COLDFRONT_STAGE." \
            "Set COLDFRONT_CACHE and CARGO_TARGET_DIR to directories that everyone can read."
    make_server_directory "$COLDFRONT_STAGE/template"
    as_server_user "$COLDFRONT_STAGE/bin/initdb" --pgdata "$COLDFRONT_STAGE/template" --username postgres \
        --auth trust --encoding UTF8 --locale C.UTF-8 --no-sync >/dev/null
    identify_server >"$COLDFRONT_STAGE/source"
}

identify_server() {
    stat --dereference --format '%n %s %Y' "$(pg_config --bindir)/postgres"
}

[ "$(cat "$COLDFRONT_STAGE/source" 2>/dev/null)" = "$(identify_server)" ] || rm -rf "$COLDFRONT_STAGE"
once "$COLDFRONT_STAGE" copy_server
DESTDIR= PG_CONFIG=$COLDFRONT_STAGE/bin/pg_config scripts/install.sh >/dev/null
