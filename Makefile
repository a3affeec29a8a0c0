# Each target sets up what it needs. The environment goes into .env/.

ENV_TOOL ?= $(shell for tool in micromamba mamba conda; do command -v $$tool > /dev/null && echo $$tool && break; done)
# Quarto works only in an activated environment. Unlike the others, conda holds output back.
RUN_IN = $(ENV_TOOL) run $(if $(filter conda,$(ENV_TOOL)),--no-capture-output) -p
RUN = $(RUN_IN) "$(CURDIR)/.env"
RUN_NEWEST = $(RUN_IN) "$(CURDIR)/.env-newest"
NEED_ENV_TOOL = $(if $(ENV_TOOL),,$(error Install micromamba (https://mamba.readthedocs.io), mamba or conda, then run make again))
OLDEST_PYTHON := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
NEWEST_PYTHON := 3.14

.PHONY: test-quick book book-instructor test test-newest lint bench test-browser test-packaging clean

book: .env/.ready
	$(RUN) python -m tools.build_book $(BOOK_FLAGS)

book-instructor: book
	$(RUN) quarto render --profile instructor

test: .env/.ready
	$(RUN) python -m pytest --numprocesses 2 --dist loadfile

test-newest: .env-newest/.ready
	$(RUN_NEWEST) python -m pytest --numprocesses 2 --dist loadfile

test-quick: .env/.ready
	OPENBLAS_NUM_THREADS=1 $(RUN) python -m pytest --numprocesses 2 --dist loadfile -m "not slow" \
		$(addprefix --ignore tests/,chapters plots pymc stress studies)

lint: .env/.ready
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) python -m tools.lint_pages
	$(RUN) mypy
	$(RUN) lint-imports

bench: .env/.ready
	$(RUN) python benchmarks/run.py

test-browser: book
	$(RUN) python -m pytest --numprocesses 2 tests/browser

test-packaging: .env/.ready .env-oldest/.ready .env-newest/.ready
	$(RUN) python -m pytest --numprocesses 2 tests/packaging

# Forget everything rendered, except the output that git tracks.
clean:
	git clean -dfqX _freeze
	rm -rf _book _book-instructor .preview .quarto

.env/.ready: environment.yml pyproject.toml
	$(NEED_ENV_TOOL)
	$(ENV_TOOL) env create --yes --prefix "$(CURDIR)/.env" --file environment.yml
	touch $@

.env-oldest/.ready: pyproject.toml
	$(NEED_ENV_TOOL)
	$(ENV_TOOL) create --yes --prefix "$(CURDIR)/.env-oldest" --channel conda-forge python=$(OLDEST_PYTHON)
	touch $@

.env-newest/.ready: pyproject.toml
	$(NEED_ENV_TOOL)
	$(ENV_TOOL) create --yes --prefix "$(CURDIR)/.env-newest" --channel conda-forge python=$(NEWEST_PYTHON) pip
	$(RUN_NEWEST) python -m pip install --editable ".[all,book,dev]"
	touch $@
