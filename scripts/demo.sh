#!/usr/bin/env bash
# Runs the demo's private server for the length of one command.
#
#   demo.sh run    starts afresh, loads the sample table and archives it
#   demo.sh psql   opens what the last run left

. "$(dirname "$0")/common.sh"

directory=$COLDFRONT_STAGE/demo
export PATH=$COLDFRONT_STAGE/bin:$PATH PGDATA=$directory/data PGUSER=postgres PGDATABASE=postgres PGPORT=5432

create_server() {
    rm -rf "$directory"
    make_server_directory "$directory"
    make_server_directory "$directory/warehouse"
    cp -a "$COLDFRONT_STAGE/template" "$PGDATA"
    cat >>"$PGDATA/postgresql.conf" <<CONF
shared_preload_libraries = 'coldfront'
coldfront.warehouse = 'file://$directory/warehouse'
listen_addresses = ''
shared_buffers = 1GB
work_mem = 64MB
max_wal_size = 4GB
jit = off
timezone = 'UTC'
CONF
}

start_server() {
    # A socket's path is limited to about 100 bytes, which the cache's may exceed.
    PGHOST=$(as_server_user mktemp -d)
    export PGHOST
    trap 'as_server_user pg_ctl stop --silent --mode fast; rm -rf "$PGHOST"' EXIT
    as_server_user pg_ctl start --silent --log "$directory/log" --options "-k '$PGHOST'" || fail "$(tail "$directory/log")"
}

[ ! -e "$PGDATA/postmaster.pid" ] || ! as_server_user pg_ctl status >/dev/null ||
    fail "The demo's server is in use by another command."

case ${1:-} in
    run)
        create_server
        start_server
        psql -X --quiet -v ON_ERROR_STOP=1 -v rows="${ROWS:-50000}" -v seed=1 <demo/demo.sql
        "$COLDFRONT_PYTHON" demo/read_with_pyiceberg.py
        echo
        echo "The files are in $directory/warehouse. \`make psql\` opens the database again."
        ;;
    psql)
        [ -d "$PGDATA" ] || fail "Run \`make demo\` first."
        start_server
        # Ctrl-C is for psql, to cancel a query.
        trap : INT
        psql
        ;;
    *) fail "usage: $0 run|psql" ;;
esac
