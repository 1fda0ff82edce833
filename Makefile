# Every target sets up what it needs, in .venv.
CONFIG ?= census
BIN := .venv/bin
READY := .venv/.ready
# Compiled first, or under PYTHONDONTWRITEBYTECODE each process that the tests start would do it.
# In the order of the folders, since the drills are one long test that would otherwise come last.
PYTEST := $(BIN)/python -m compileall -q src components modules pipeline && \
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
# uv finds Python 3.10, or downloads it. Where uv itself is missing, it goes in a folder here.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .venv-uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --no-deps

.PHONY: setup run test test-slow test-image lint bench docs tutorial lock

setup: $(READY)

run: $(READY)
	@$(BIN)/tidegate run $(CONFIG)

test: $(READY)
	$(PYTEST) -m "not slow and not image"

test-slow: $(READY)
	$(PYTEST) -m slow

# As root, with buildah and debootstrap.
test-image: $(READY)
	$(BIN)/pytest -m image tests/kubeflow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tidegate
	$(BIN)/lint-imports

# PHOTOS is any folder of full-size JPEGs; none can be shipped.
bench: $(READY)
	rm -rf runs/bench
	$(BIN)/python benchmarks/speed.py --keep runs/bench
	$(BIN)/python benchmarks/predict.py runs/bench
	$(BIN)/python benchmarks/explain.py runs/bench
	rm -rf runs/bench
	$(if $(PHOTOS),$(BIN)/python benchmarks/image_input.py $(PHOTOS),@echo "Add PHOTOS=FOLDER to measure the image input too.")

docs: $(READY)
	$(BIN)/python -m tidegate.pipeline.cli.reference > docs/configuration.md

# Renews the tutorial's output and the manual's pictures. It needs Chromium and ChromeDriver.
tutorial: $(READY)
	rm -rf build/tutorial
	$(BIN)/python -m tests.integration.tutorial build/tutorial

lock: $(filter .venv-uv/%,$(UV))
	$(UV) pip compile --quiet --extra dev --extra s3 --no-header --no-annotate --python-version 3.10 \
		--output-file requirements.lock pyproject.toml

$(READY): requirements.lock pyproject.toml setup.py | $(filter .venv-uv/%,$(UV))
	@echo "Setting up .venv. The first time takes a few minutes."
	@test -x $(BIN)/python || $(UV) venv --quiet --seed --python 3.10 .venv || \
		{ echo "tidegate needs Python 3.10: install it (pyenv install 3.10), then run make again."; exit 1; }
	@grep -v '^pyfarmhash==' requirements.lock | $(INSTALL) -r - -e .
	@$(INSTALL) $$(grep '^pyfarmhash==' requirements.lock) 2>/dev/null || \
		{ echo "pyfarmhash needs a C++ compiler. tidegate never calls it, so it is left out."; \
		cp .ci/farmhash.py .venv/lib/python3.10/site-packages/; }
	@$(BIN)/python -m compileall -q src components modules pipeline
	@touch $@

.venv-uv/bin/uv:
	@python3 -m venv .venv-uv && .venv-uv/bin/pip install --quiet --disable-pip-version-check uv
