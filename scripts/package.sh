#!/usr/bin/env bash
# Writes a tarball of the built extension to dist/, and for one of Debian's servers also a .deb.

. "$(dirname "$0")/common.sh"

version=$(extension_version)
name=coldfront-$version-pg$pg_major-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Names the crates that are linked in, and gives each distinct text among their licences and notices once.
crate_licences() {
    local crates crate version file
    crates=$(cargo tree --locked --package coldfront --edges normal,no-proc-macro --prefix none --format '{p}: {l}' |
        grep -v '^coldfront' | sed 's/ (\*)$//' | sort -u)
    echo "$crates"
    while read -r crate version _; do
        version=${version#v}
        find "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-${version%:}" -maxdepth 1 -type f \
            \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) -exec sha256sum {} +
    done <<<"$crates" | awk '!seen[$1]++' | while read -r _ file; do
        printf '\n==== %s ====\n\n' "${file#*/registry/src/*/}"
        cat "$file"
    done
}

write_tarball() {
    make_bundle "$work/$name"
    cp -r README.md docs "$work/$name/doc/"
    crate_licences >"$work/$name/doc/LICENSE.crates"
    tar --create --gzip --dereference --owner=0 --group=0 --file "dist/$name.tar.gz" -C "$work" "$name"
    echo "Wrote dist/$name.tar.gz"
}

# shared_library_dependencies ROOT
shared_library_dependencies() (
    need dpkg-shlibdeps "On Debian, install dpkg-dev."
    # It insists on a source package. PostgreSQL's own symbols are found only when the server loads the library.
    cd "$work"
    mkdir debian
    touch debian/control
    dpkg-shlibdeps -O --warnings=0 --ignore-missing-info $(find "$1" -name '*.so') | sed 's/^shlibs:Depends=//'
)

write_deb() {
    local package=postgresql-$pg_major-coldfront architecture dependencies root=$work/root
    local documents=/usr/share/doc/$package
    architecture=$(dpkg --print-architecture)
    DESTDIR=$root DOCDIR=$documents "$work/$name/install.sh" "$PGRX_PG_CONFIG_PATH" >/dev/null
    cp LICENSE "$root$documents/copyright"
    mkdir "$root/DEBIAN"
    dependencies=$(shared_library_dependencies "$root")
    cat >"$root/DEBIAN/control" <<CONTROL
Package: $package
Version: $version
Architecture: $architecture
Maintainer: ${MAINTAINER:-The ColdFront authors}
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: postgresql-$pg_major, $dependencies
Section: database
Priority: optional
Description: moves aged partitions of PostgreSQL tables to Apache Iceberg
 The table stays the same table, and analytic queries on its archived rows run
 in an embedded DuckDB, whose library is included.
CONTROL
    dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/${package}_${version}_$architecture.deb" >/dev/null
    echo "Wrote dist/${package}_${version}_$architecture.deb"
}

mkdir -p dist
write_tarball
if [ "$(pg_config --pkglibdir)" = "/usr/lib/postgresql/$pg_major/lib" ] && command -v dpkg-deb >/dev/null; then
    write_deb
fi
