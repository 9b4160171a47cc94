#!/usr/bin/env bash
# Fetches tools into the cache, and does nothing when they are there.
#
#   setup.sh build      PostgreSQL, DuckDB's library and libclang
#   setup.sh upstream   PostgreSQL's source from Debian, built with assertions
#   setup.sh python     the independent Iceberg and Parquet readers, and the Python linters
#   setup.sh engines    Daft, Ray and chDB
#   setup.sh extensions pgvector, pg_partman and PostGIS, for the staged server if it lacks them
#   setup.sh stores     SeaweedFS and Azurite, which stand in for S3 and Azure in tests, and node-postgres

. "$(dirname "$0")/common.sh"

DUCKDB_VERSION=2.0.0-r.1
# The first Debian release with pgvector, and with pg_partman 5.
EXTENSIONS_RELEASE=trixie

# conda_prefix NAME PACKAGE...
conda_prefix() {
    once "$COLDFRONT_CACHE/$1" create_conda_prefix "$COLDFRONT_CACHE/$1" "${@:2}"
}

create_conda_prefix() {
    need micromamba "It fetches ${*:2} from conda-forge. Install it, or see docs/development.md for ways around it."
    echo "Fetching ${*:2}"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

postgresql() {
    if [ -z "${PG_CONFIG:-}" ]; then
        conda_prefix "postgresql-$pg_major" "postgresql=$pg_major" pgvector
    fi
    [ -e "$(pg_config --includedir-server)/postgres.h" ] ||
        fail "Missing prerequisite: the server's headers. On Debian, install postgresql-server-dev-$pg_major."

    mkdir -p "$PGRX_HOME" "$COLDFRONT_CACHE/include"
    # While this file is missing, pgrx generates its bindings again on every call of cargo.
    [ -e "$PGRX_HOME/config.toml" ] || echo '[configs]' >"$PGRX_HOME/config.toml"
    # conda-forge's headers include one that glibc has dropped.
    [ -e "$COLDFRONT_CACHE/include/xlocale.h" ] || echo '#include <locale.h>' >"$COLDFRONT_CACHE/include/xlocale.h"
}

# DuckDB's own npm package holds its official library, which saves compiling it.
duckdb() {
    [ "$(cat "$DUCKDB_LIB_DIR/VERSION" 2>/dev/null)" = "$DUCKDB_VERSION" ] && return
    need npm "It fetches DuckDB's library. It comes with Node.js."
    local architecture archive
    case $(uname -sm) in
        "Linux x86_64") architecture=x64 ;;
        "Linux aarch64") architecture=arm64 ;;
        *) fail "ColdFront builds on Linux for x86-64 and ARM64, not on $(uname -sm)." ;;
    esac
    echo "Fetching DuckDB $DUCKDB_VERSION"
    mkdir -p "$DUCKDB_LIB_DIR"
    archive=$(cd "$DUCKDB_LIB_DIR" && npm pack --loglevel=error "@duckdb/node-bindings-linux-$architecture@$DUCKDB_VERSION")
    tar -xzf "$DUCKDB_LIB_DIR/$archive" -C "$DUCKDB_LIB_DIR" --strip-components=1 package/libduckdb.so package/LICENSE
    rm "$DUCKDB_LIB_DIR/$archive"
    echo "$DUCKDB_VERSION" >"$DUCKDB_LIB_DIR/VERSION"
}

system_has_libclang() {
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

libclang() {
    if [ ! -d "$COLDFRONT_CACHE/libclang" ]; then
        if [ -n "${LIBCLANG_PATH:-}" ] || system_has_libclang; then
            return
        elif [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
            echo "Installing libclang"
            apt-get update -qq
            DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes libclang-dev clang >/dev/null
            return
        fi
    fi
    conda_prefix libclang libclang=18 clang-18
}

# Cargo tells a fresh artefact by modification times alone, so it could take another checkout's for this one's.
forget_other_checkout() {
    local stamp=$CARGO_TARGET_DIR/checkout
    [ "$(cat "$stamp" 2>/dev/null)" = "$PWD" ] && return
    mkdir -p "$CARGO_TARGET_DIR"
    rm -rf "$CARGO_TARGET_DIR"/release/.fingerprint/coldfront-*
    echo "$PWD" >"$stamp"
}

# python_packages NAME: installs what tests/NAME requires, in an environment of that name.
python_packages() {
    local environment=$COLDFRONT_CACHE/$1 wanted=tests/$1/requirements.txt
    cmp -s "$wanted" "$environment/requirements.txt" && return
    need python3 "The tests read the archive with pyiceberg. Install Python 3.11 or later."
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Missing prerequisite: Python 3.11 or later. This machine's python3 is $(python3 --version)."
    python3 -c 'import ensurepip, venv' 2>/dev/null ||
        fail "Missing prerequisite: Python's venv module. On Debian, install python3-venv."
    echo "Fetching Python packages"
    once "$environment" python3 -m venv "$environment"
    "$environment/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$wanted"
    cp "$wanted" "$environment/requirements.txt"
}

# npm_prefix NAME PACKAGE
npm_prefix() {
    once "$COLDFRONT_CACHE/$1" create_npm_prefix "$COLDFRONT_CACHE/$1" "$2"
}

create_npm_prefix() {
    need npm "It fetches $2. It comes with Node.js."
    echo "Fetching $2"
    npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel=error "$2"
}

# debian_source DIRECTORY PACKAGE [RELEASE]: unpacks a package's source, by default from this machine's release.
# Apt gets a directory of its own, so this needs no privilege and leaves the machine's sources alone.
debian_source() (
    need apt-get "The source of $2 comes from Debian."
    echo "Fetching the source of $2"
    mkdir -p "$1/apt/lists/partial"
    cd "$1/apt"
    local release='$(RELEASE)' mirrors='/debian(-security)?/ '
    [ -z "${3:-}" ] || release=$3 mirrors='/debian/ '
    apt-get indextargets --no-release-info --format "deb-src \$(REPO_URI) $release \$(COMPONENT)" |
        grep -E "$mirrors" | sort -u >sources.list
    local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" source --download-only "$2"
    tar -xf ./*.orig.tar.*[z2] -C "$1" --strip-components=1
    rm -r "$1/apt"
)

build_upstream() {
    echo "Building PostgreSQL with assertions; the log is $UPSTREAM_SOURCE/build.log"
    cd "$UPSTREAM_SOURCE"
    # Our own make's flags and level would confuse PostgreSQL's.
    unset MAKEFLAGS MAKELEVEL CPATH
    {
        ./configure --prefix="$1" --enable-cassert --with-icu --with-libxml --with-lz4 --without-readline CFLAGS=-O1 &&
            make -j"$(nproc)" install &&
            make -C contrib SUBDIRS="amcheck citext cube hstore isn pg_stat_statements test_decoding" install &&
            make -C src/test/isolation install
    } >build.log 2>&1 || fail "$(tail -n 5 build.log)
The build failed. On Debian it needs pkg-config, libicu-dev, liblz4-dev, libxml2-dev and zlib1g-dev, and from 17 on bison and flex."
}

# The tests need 0.7, for halfvec. conda-forge has none so new for PostgreSQL 15, and Debian 12 has none at all.
pgvector_in_stage() {
    local staged=$COLDFRONT_STAGE/bin/pg_config source=$COLDFRONT_CACHE/pgvector-source build
    grep -qs halfvec "$("$staged" --sharedir)"/extension/vector--*.sql && return
    once "$source" debian_source "$source" pgvector "$EXTENSIONS_RELEASE"
    echo "Building pgvector"
    build=$COLDFRONT_STAGE/pgvector
    rm -rf "$build"
    cp -r "$source" "$build"
    # The compiler that built the server may not be on this machine.
    env -u MAKEFLAGS -u MAKELEVEL make -C "$build" -j"$(nproc)" PG_CONFIG="$staged" CC=cc with_llvm=no \
        INSTALL=install MKDIR_P='mkdir -p' install >"$build/log" 2>&1 ||
        fail "$(tail -n 5 "$build/log")"
}

# Without its background worker, pg_partman is only SQL.
partman_in_stage() {
    local extensions source=$COLDFRONT_CACHE/partman-source version
    extensions=$("$COLDFRONT_STAGE/bin/pg_config" --sharedir)/extension
    [ ! -e "$extensions/pg_partman.control" ] || return 0
    if ! apt-get indextargets --format '$(REPO_URI)' 2>/dev/null | grep '/debian/$' >/dev/null; then
        echo "pg_partman comes from Debian, which this machine does not use, so its tests will be left out."
        return
    fi
    once "$source" debian_source "$source" pg-partman "$EXTENSIONS_RELEASE"
    version=$(sed -n "s/^default_version *= *'\(.*\)'/\1/p" "$source/pg_partman.control")
    (LC_ALL=C && cat "$source"/sql/{types,tables,functions,procedures}/*.sql) >"$extensions/pg_partman--$version.sql"
    cp "$source/pg_partman.control" "$extensions"
}

postgis_in_stage() {
    [ ! -e "$("$COLDFRONT_STAGE/bin/pg_config" --sharedir)/extension/postgis.control" ] || return 0
    if [ ! -d "$COLDFRONT_STAGE/root/conda-meta" ] || [ "$pg_major" -lt 17 ]; then
        echo "This server has no PostGIS, and conda-forge has none that fits it, so its test will be left out."
        return
    fi
    echo "Fetching PostGIS"
    micromamba install --yes --quiet --override-channels --channel conda-forge --freeze-installed \
        --prefix "$COLDFRONT_STAGE/root" postgis "postgresql=$pg_major"
}

need flock "It comes with util-linux."
mkdir -p "$COLDFRONT_CACHE"
exec 9>"$COLDFRONT_CACHE/setup-${1:-}.lock"
flock 9

case ${1:-} in
    build)
        need cargo "Install Rust 1.95 or later, for example with rustup."
        need cc "Install a C compiler. On Debian, install build-essential."
        postgresql
        duckdb
        libclang
        forget_other_checkout
        ;;
    python | engines) python_packages "$1" ;;
    extensions)
        pgvector_in_stage
        partman_in_stage
        postgis_in_stage
        ;;
    stores)
        conda_prefix seaweedfs seaweedfs=4.18
        npm_prefix azurite azurite@3.37.0
        npm_prefix node-pg pg@8.23.1
        ;;
    upstream)
        once "$UPSTREAM_SOURCE" debian_source "$UPSTREAM_SOURCE" libpq5
        once "$UPSTREAM_PREFIX" build_upstream "$UPSTREAM_PREFIX"
        ;;
    *) fail "usage: $0 build|python|engines|extensions|stores|upstream" ;;
esac
