#!/usr/bin/env bash
# Copies the built extension and DuckDB's library into the chosen PostgreSQL, under DESTDIR if that is set.

. "$(dirname "$0")/common.sh"
# The scripts are joined in byte order of their names.
export LC_ALL=C

libraries=${DESTDIR:-}$(pg_config --pkglibdir)
extensions=${DESTDIR:-}$(pg_config --sharedir)/extension
documents=${DESTDIR:-}$(pg_config --docdir)/extension
version=$(sed -n "s/^default_version *= *'\(.*\)'/\1/p" sql/coldfront.control)

script=$(mktemp)
trap 'rm "$script"' EXIT
cat sql/*.sql >"$script"

# `install` unlinks the old file first, so a running server keeps the library that it has mapped.
install -CD -m 755 "$CARGO_TARGET_DIR/release/libcoldfront.so" "$libraries/coldfront.so"
install -CD -m 755 "$DUCKDB_LIB_DIR/libduckdb.so" "$libraries/libduckdb.so"
install -CD -m 644 sql/coldfront.control "$extensions/coldfront.control"
install -CD -m 644 "$script" "$extensions/coldfront--$version.sql"
install -CD -m 644 LICENSE "$documents/coldfront.LICENSE"
install -CD -m 644 "$DUCKDB_LIB_DIR/LICENSE" "$documents/duckdb.LICENSE"

echo "Installed ColdFront $version for $(pg_config --version) in $libraries"
