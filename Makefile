PYTHON ?= python3
BIN := .venv/bin
CHECK := $(PYTHON) -I -S -O checker/check.py --quiet --expect-statements certs/STATEMENTS

.PHONY: install demo test lint certs pytest gpt2 notebook packages

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/nncert demo -o demo

test: install
	$(MAKE) --jobs 3 lint certs pytest

pytest: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --quiet

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

certs:
	$(CHECK) --jobs 2 certs/*.json certs/distilled/*.json
	$(CHECK) --expect refuted certs/refuted/*.json

gpt2: install
	files=$$($(BIN)/hf download --quiet openai-community/gpt2 model.safetensors vocab.json) && \
	$(CHECK) --files "$$files" certs/gpt2/*.json && \
	$(CHECK) --files "$$files" --expect refuted certs/gpt2/refuted/*.json

notebook: install
	$(BIN)/jupyter execute examples/explainer.ipynb $(NOTEBOOK_OPTIONS)

packages: install
	$(BIN)/pytest -m packaging
