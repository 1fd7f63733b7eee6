PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RSKG_TEST_DATA ?= ../shared/data
UCM ?= $(RSKG_TEST_DATA)/ucm/images
PACKAGES := core kg embeddings imagery encoders training classifiers mapping search api cli

.PHONY: serve install test lint reference defaults benchmarks

# The bundled graph is read-only, so the service starts on a copy that categories can be saved to.
serve: $(VENV)/.runtime
	test -n "$$RSKG_GRAPH" -o -e my-graph.ttl || $(BIN)/rskg kg init my-graph.ttl
	RSKG_GRAPH="$${RSKG_GRAPH:-my-graph.ttl}" $(BIN)/rskg serve $(ARGS)

# Only what rskg needs to run.
$(VENV)/.runtime: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rskg needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

# Adds the tools for tests, lint, benchmarks and the reference.
install: $(VENV)/.installed

$(VENV)/.installed: $(VENV)/.runtime
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

# A thread a process, since torch's threads would spin on each other's cores.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# mypy finds the folders as rskg.* only through a link of that name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/mypy && ln -sfn ../.. $(VENV)/mypy/rskg
	MYPYPATH=$(VENV)/mypy $(BIN)/mypy $(addprefix -p rskg.,$(PACKAGES)) -p rskg_data

reference: install
	$(BIN)/python scripts/build_reference.py build/reference

defaults: install
	$(BIN)/python scripts/build_defaults.py "$(UCM)"

# One after another, so that no timing has company.
STUDENT := $(VENV)/benchmark-student
MILLION := $(VENV)/benchmark-index
benchmarks: install
	rm -rf $(MILLION) $(MILLION)-exact.json
	set -e; for job in accuracy.py learning.py statements.py ablation.py embedding_quality.py suggestions.py embedding_speed.py graph_speed.py tagging.py explanations.py \
	    'distillation.py full aid $(STUDENT)' 'distillation.py full ucm' 'distillation.py words aid' \
	    'distillation.py ablation' 'distillation.py ablation paper' 'distillation.py unlabelled' \
	    'distillation.py latency' 'distillation.py convolutions' \
	    'encoding.py peak' 'encoding.py feeding' 'encoding.py precision' 'classify_speed.py $(STUDENT)' \
	    'maps.py accuracy' 'maps.py speed $(STUDENT)' 'maps.py memory $(STUDENT)' 'service.py ready' 'service.py speed' 'service.py load' \
	    'search.py accuracy' 'search.py indexing' 'search.py build $(MILLION)' 'search.py speed $(MILLION)' \
	    'pixel_accuracy.py cover' 'pixel_accuracy.py large' 'pixel_accuracy.py use' 'pixel_accuracy.py spectra' \
	    'pixel_accuracy.py transfer' 'pixel_speed.py speed' 'pixel_speed.py memory' 'maps.py confidence' \
	    map_outputs.py 'sweep.py $(STUDENT)'; \
	do echo "$$job"; $(BIN)/python benchmarks/$$job; done
