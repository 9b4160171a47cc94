# Every target fetches what it needs into a cache outside the checkout. See docs/development.md.
#
#   PG=15|16|17|18       the private server to build for (default 18)
#   PG_CONFIG=path       ... or a server that is already installed
#   T=filter             the end-to-end tests or benchmarks to run
#   COLDFRONT_CACHE=dir  where tools and build products are kept

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build setup python stores extensions install package stage check lint test e2e test-package test-engines sample
.PHONY: demo psql bench upstream-tests compare-upstream soak

ENV := . scripts/env.sh &&
# One profile and the whole workspace everywhere: any other choice would compile the dependencies again.
CARGO_FLAGS := --release --workspace $$COLDFRONT_FEATURES
# Leaves out the tests of an extension that set-up has said it cannot get for this server.
unless_installed = $$([ -e "$$("$$COLDFRONT_STAGE/bin/pg_config" --sharedir)/extension/$(1).control" ] || echo --skip $(2))
WITHOUT_MISSING := $(call unless_installed,postgis,postgis) $(call unless_installed,pg_partman,partman)

build: setup
	@$(ENV) cargo build $(CARGO_FLAGS) --lib

setup:
	@scripts/setup.sh build

python:
	@scripts/setup.sh python

stores:
	@scripts/setup.sh stores

extensions: stage
	@scripts/setup.sh extensions

install: build
	@scripts/install.sh

package: build
	@scripts/package.sh

stage: build
	@scripts/stage.sh

# Compiles for the chosen server as far as finding errors and warnings.
check: setup
	@$(ENV) cargo clippy $(CARGO_FLAGS) --lib -- -D warnings

lint: setup python
	@cargo fmt --all --check
	@$(ENV) cargo clippy $(CARGO_FLAGS) --lib --test '*' --benches --examples -- -D warnings
	@$(ENV) "$$COLDFRONT_PYTHON" -m ruff format --check --no-cache
	@$(ENV) "$$COLDFRONT_PYTHON" -m ruff check --no-cache
	@$(ENV) "$$COLDFRONT_PYTHON" -m mypy --cache-dir "$$COLDFRONT_CACHE/mypy"

test: extensions python stores
	@$(ENV) LD_LIBRARY_PATH="$$DUCKDB_LIB_DIR" cargo test $(CARGO_FLAGS) --no-fail-fast -- $(WITHOUT_MISSING)

e2e: extensions python stores
	@$(ENV) cargo test $(CARGO_FLAGS) --test e2e -- $(WITHOUT_MISSING) $(T)

test-package: package
	@scripts/test-package.sh

test-engines: stage python
	@scripts/setup.sh engines
	@$(ENV) cargo test $(CARGO_FLAGS) --test engines -- $(T)

# Stores a table in this release's format, for later releases to be tested on.
sample:
	@KEEP_SAMPLE=1 $(MAKE) --no-print-directory e2e T=a_new_sample

demo: stage python
	@scripts/demo.sh run

psql: stage
	@scripts/demo.sh psql

bench: stage python stores
	@$(ENV) cargo test $(CARGO_FLAGS) --bench bench -- $(T)

upstream-tests:
	@scripts/setup.sh upstream
	@$(ENV) $(MAKE) --no-print-directory compare-upstream PG_CONFIG="$$UPSTREAM_PREFIX/bin/pg_config"

compare-upstream: stage
	@$(ENV) cargo test $(CARGO_FLAGS) --test upstream -- $(T)

# Kills the server at random under writes, for at least this long and this often.
soak: stage python
	@$(ENV) SOAK_MINUTES=$${MINUTES:-20} SOAK_KILLS=$${KILLS:-200} cargo test $(CARGO_FLAGS) --test e2e -- --nocapture random_crashes
