# The first that is of a supported version is used.
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11
BIN := .venv/bin
# Only a head start: Python compiles a file that this misses when it is imported, and reports its errors then.
COMPILE = $(NICE) $(BIN)/python -m compileall -qq -j0 -x '/tests?/' .venv/lib bot sessions feeds engine 2>/dev/null || true

.PHONY: demo show-demo init run test test-browser lint bench

# Compiling takes longer than installing, so the demo does not wait for it.
demo: .venv/installed
	@$(MAKE) -s -j2 NICE=nice .venv/compiled show-demo

show-demo:
	@$(BIN)/signaldesk demo $(ARGS)
	@test -e .venv/compiled || echo "The demo is done. Compiling ends in a moment; Ctrl-C leaves it for later." >&2

init: .venv/compiled
	@$(BIN)/signaldesk init $(ARGS)

run: .venv/compiled
	@exec $(BIN)/signaldesk run $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal -m "not browser" $(ARGS)

test-browser: .venv/installed-dev
	$(BIN)/pytest -q -m browser $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@deploy/install-venv . $(PYTHON)
	@touch $@

.venv/compiled: .venv/installed
	@echo "Compiling the libraries, once, so that the desk starts quickly." >&2
	@$(COMPILE)
	@touch $@

.venv/installed-dev: .venv/installed
	@deploy/install-venv '.[dev]' $(PYTHON)
	@echo "Compiling the libraries, once, so that the tests start quickly." >&2
	@$(COMPILE)
	@touch $@ .venv/compiled
