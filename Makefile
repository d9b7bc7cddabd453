PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint certs gpt2

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/nncert demo -o demo

test: lint certs
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

certs:
	$(PYTHON) -I -S -O checker/check.py --quiet --jobs 2 certs/*.json certs/distilled/*.json
	$(PYTHON) -I -S -O checker/check.py --quiet --expect refuted certs/refuted/*.json

gpt2: install
	files=$$($(BIN)/hf download --quiet openai-community/gpt2 model.safetensors vocab.json) && \
	$(PYTHON) -I -S -O checker/check.py --quiet --files "$$files" certs/gpt2/*.json && \
	$(PYTHON) -I -S -O checker/check.py --quiet --files "$$files" --expect refuted certs/gpt2/refuted/*.json
