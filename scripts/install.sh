#!/usr/bin/env bash
# Installs the built extension and DuckDB's library into the chosen PostgreSQL.
#
#   DESTDIR=dir   below this directory
#   SUDO=sudo     with this command, so that only the copying is privileged

. "$(dirname "$0")/common.sh"

bundle=$(mktemp -d)
trap 'rm -r "$bundle"' EXIT
make_bundle "$bundle"
${SUDO:-} env DESTDIR="${DESTDIR:-}" "$bundle/install.sh" "$PGRX_PG_CONFIG_PATH"
