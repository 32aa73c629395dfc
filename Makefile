ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
PIP := -m pip install --constraint constraints.txt

.PHONY: setup football train test test-gpu test-imitation bench docs lint

setup: .venv/.ready

.venv/.ready: setup.cfg constraints.txt
	$(PYTHON) scripts/make_venv.py

football: .venv/.football

# Newer releases of gym-notices print a warning whenever SB3 is imported.
.venv/.football: .venv/.ready envs/football/build.sh envs/football/engine.patch
	wheel=$$(envs/football/build.sh $(BIN)/python) && $(BIN)/python $(PIP) "$$wheel" --editable ".[football]"
	touch $@

train: setup
	$(BIN)/python train.py --algo ppo_gail --env carla $(ARGS)
	$(BIN)/python evaluate.py runs/last --video runs/last/test.mp4 --json runs/last/test.json

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

test-gpu: setup
	$(BIN)/python -m pytest tests/gpu $(PYTEST_ARGS)

# highway-env is installed here alone.
bench: football
	$(BIN)/python $(PIP) highway-env
	$(BIN)/python benchmarks/run_all.py $(ARGS)

docs: setup
	$(BIN)/python scripts/make_reference.py

# The imitation extra holds Gymnasium at 0.29, so it has an environment of its own.
.venv-imitation/.ready: setup.cfg constraints.txt
	$(PYTHON) scripts/make_venv.py --imitation

test-imitation: .venv-imitation/.ready
	.venv-imitation/$(SCRIPTS)/python -m pytest tests/imitation_extra $(PYTEST_ARGS)

# mypy takes a package's name from its folder, so it is shown the checkout under the name `manege`.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/manege" && cd "$$link" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file manege/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" manege
