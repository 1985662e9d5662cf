# Each target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test lint benchmarks

demo: $(VENV)/installed
	$(BIN)/python examples/simulate_loans.py $(DEMO)
	$(BIN)/gapfit profile $(DEMO)/loans.csv --target outcome --report $(DEMO)/gaps.html
	$(BIN)/gapfit fit $(DEMO)/loans.csv --target outcome -o $(DEMO)/loans.gapfit --report $(DEMO)/model.html
	$(BIN)/gapfit predict $(DEMO)/loans.gapfit $(DEMO)/applicants.csv --keep loan_id -o $(DEMO)/scored.csv
	$(BIN)/gapfit fill $(DEMO)/applicants.csv -o $(DEMO)/filled.csv --report $(DEMO)/fills.html
	$(BIN)/python examples/simulate_trial.py $(DEMO)
	$(BIN)/gapfit analyse $(DEMO)/trial.csv --formula "week_12 ~ arm + baseline + smoking" --report $(DEMO)/trial.html
	$(BIN)/python examples/simulate_plant.py $(DEMO)
	$(BIN)/gapfit pca $(DEMO)/normal.csv -o $(DEMO)/plant.gapfit --report $(DEMO)/plant.html
	$(BIN)/gapfit monitor $(DEMO)/plant.gapfit $(DEMO)/later.csv --repair -o $(DEMO)/verdicts.csv --events $(DEMO)/events.csv --report $(DEMO)/verdicts.html
	$(BIN)/gapfit monitor $(DEMO)/plant.gapfit $(DEMO)/fouling.csv -o $(DEMO)/week.csv --report $(DEMO)/week.html
	$(BIN)/python examples/simulate_batches.py $(DEMO)
	$(BIN)/gapfit pca $(DEMO)/batches.csv --batch batch -o $(DEMO)/fermenter.gapfit
	$(BIN)/gapfit monitor $(DEMO)/fermenter.gapfit $(DEMO)/running.csv -o $(DEMO)/run.csv --report $(DEMO)/run.html

test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/installed-dev $(VENV)-peers/installed
	$(BIN)/python -m pip install --quiet clevercsv charset-normalizer
	$(BIN)/python benchmarks/two_features.py
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/accuracy.py --others
	$(BIN)/python benchmarks/outages.py
	$(BIN)/python benchmarks/dates_and_codes.py
	$(BIN)/python benchmarks/protection.py
	$(BIN)/python benchmarks/absurd_values.py
	$(BIN)/python benchmarks/class_sets.py
	$(BIN)/python benchmarks/fit_time.py
	$(BIN)/python benchmarks/table_fills.py
	$(BIN)/python benchmarks/label_leak.py
	$(BIN)/python benchmarks/found_rules.py
	$(BIN)/python benchmarks/plant_fills.py
	$(BIN)/python benchmarks/log_fills.py
	$(BIN)/python benchmarks/pooled_coverage.py
	$(BIN)/python benchmarks/draws_coverage.py
	$(BIN)/python benchmarks/draws_studies.py
	$(BIN)/python benchmarks/gaussian_speed.py
	$(BIN)/python benchmarks/pooled_agreement.py
	$(BIN)/python benchmarks/antidepressant.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/reading_speed.py
	$(BIN)/python benchmarks/diagnosis.py
	$(BIN)/python benchmarks/latent_agreement.py
	$(BIN)/python benchmarks/monitoring.py
	$(BIN)/python benchmarks/drifting_plants.py
	$(BIN)/python benchmarks/monitor_speed.py
	$(BIN)/python benchmarks/batches.py
	$(BIN)/python benchmarks/three_way.py
	$(BIN)/python benchmarks/latent_speed.py $(VENV)-peers/bin/python

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[stats]'
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)-peers/installed:
	$(PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/python -m pip install --quiet open-nipals==2.0.2 process-improve==2.2.0
	touch $@
