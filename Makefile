BIN := .venv/bin
# A copy of the pyproject.toml that .venv was installed from.
INSTALLED := .venv/installed.toml
VERSION := $(shell cat .python-version)
IS_VERSION := import sys; sys.exit(not sys.version.startswith("$(VERSION)."))

.PHONY: setup demo test lint validate benchmark

setup: $(BIN)/pip
	@cmp -s pyproject.toml $(INSTALLED) || \
		{ $(BIN)/python -m pip install -e '.[dev]' && cp pyproject.toml $(INSTALLED); }

demo: setup
	$(BIN)/jm-bayes demo --out out

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: setup
	$(BIN)/python -m validation

benchmark: setup
	$(BIN)/python -m benchmarks

ifdef PYTHON
CANDIDATES := "$(PYTHON)"
WANTED := $(PYTHON) is not Python $(VERSION).
else
CANDIDATES := python$(VERSION) python3 python \
	"$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/$(VERSION)*/bin/python
WANTED := Found no Python $(VERSION), on PATH or under pyenv.
endif

$(BIN)/pip:
	@for python in $(CANDIDATES); do \
		if "$$python" -c '$(IS_VERSION)' 2>/dev/null; then \
			echo "Creating .venv with $$python"; \
			exec "$$python" -m venv .venv; \
		fi; \
	done; \
	echo "$(WANTED) Install one, or name it: make setup PYTHON=/path/to/python" >&2; \
	exit 1
