# The build's environment. Source it from the root of the checkout to run cargo by hand.
# Cargo compiles pgrx again when one of these values changes, so they are set here and nowhere else.

if [ "$(id -u)" = 0 ]; then
    export COLDFRONT_CACHE=${COLDFRONT_CACHE:-/var/cache/coldfront}
else
    export COLDFRONT_CACHE=${COLDFRONT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/coldfront}
fi

if [ -n "${PG_CONFIG:-}" ]; then
    PGRX_PG_CONFIG_PATH=$(command -v "$PG_CONFIG") || {
        echo "PG_CONFIG names \"$PG_CONFIG\", which is not a program." >&2
        return 1
    }
    PGRX_PG_CONFIG_PATH=$(realpath --no-symlinks "$PGRX_PG_CONFIG_PATH")
    pg_major=$("$PGRX_PG_CONFIG_PATH" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
    # Two installations of one major version must not share a staged copy.
    pg_name=$pg_major-$(cksum <<<"$PGRX_PG_CONFIG_PATH" | cut -d' ' -f1)
else
    pg_major=${PG:-18}
    PGRX_PG_CONFIG_PATH=$COLDFRONT_CACHE/postgresql-$pg_major/bin/pg_config
    pg_name=$pg_major
fi

case $pg_major in
    18) COLDFRONT_FEATURES= ;;
    15 | 16 | 17) COLDFRONT_FEATURES="--no-default-features --features coldfront/pg$pg_major" ;;
    *)
        echo "ColdFront supports PostgreSQL 15 to 18, not \"$pg_major\"." >&2
        return 1
        ;;
esac

export PGRX_PG_CONFIG_PATH COLDFRONT_FEATURES
export PGRX_HOME=$COLDFRONT_CACHE/pgrx
export DUCKDB_LIB_DIR=$COLDFRONT_CACHE/duckdb
# The same for every server, or all that depends on any C code would be compiled again with each change of server.
[[ :${CPATH:-}: = *:$COLDFRONT_CACHE/include:* ]] || export CPATH=$COLDFRONT_CACHE/include${CPATH:+:$CPATH}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$COLDFRONT_CACHE/target}
export COLDFRONT_STAGE=$CARGO_TARGET_DIR/stage-$pg_name
export COLDFRONT_PYTHON=$COLDFRONT_CACHE/python/bin/python
export UPSTREAM_SOURCE=$COLDFRONT_CACHE/upstream-source UPSTREAM_PREFIX=$COLDFRONT_CACHE/upstream

if [ -d "$COLDFRONT_CACHE/libclang" ]; then
    export LIBCLANG_PATH=$COLDFRONT_CACHE/libclang/lib CLANG_PATH=$COLDFRONT_CACHE/libclang/bin/clang-18
fi
