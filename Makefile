BIN := .venv/bin
# A copy of the pyproject.toml that .venv was installed from.
INSTALLED := .venv/installed.toml
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 12))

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
WANTED := $(PYTHON) is not Python 3.12 or later.
else
CANDIDATES := python3.12 python3.13 python3.14 python3 python \
	"$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.*/bin/python
WANTED := Found no Python 3.12 or later, on PATH or under pyenv.
endif

$(BIN)/pip:
	@for python in $(CANDIDATES); do \
		if "$$python" -c '$(NEW_ENOUGH)' 2>/dev/null; then \
			echo "Creating .venv with $$python"; \
			exec "$$python" -m venv .venv; \
		fi; \
	done; \
	echo "$(WANTED) Install one, or name it: make setup PYTHON=/path/to/python" >&2; \
	exit 1
