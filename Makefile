# `make help` lists the targets. CONFIG names the settings, and ARGS adds options: make gate ARGS=--json
PYTHON ?= python3
CONFIG ?= $(firstword $(wildcard verdigris.yaml) configs/demo.yaml)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
COMMANDS := collect check pairs baseline train gate rollout cycle status rollback mlflow

.DEFAULT_GOAL := help
.PHONY: help install demo init test lint $(COMMANDS)

help:
	@awk -F '  +' '/^## /{printf "  make %-12s %s\n", substr($$1, 4), $$2}' Makefile

## install  Create .venv with the tested versions
install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing packages. The first time takes a few minutes."
	$(PIP) --editable '.[dev]'
	$(PIP) --editable '.[awq]' || echo "autoawq cannot be installed here: the demo will use the plain model."
	@touch $@

## demo  Run a whole cycle on a small model, on CPU
## init  Write verdigris.yaml for your own model and logs
demo init: install
	@$(BIN)/verdigris $@ $(ARGS)

## cycle  Run every phase, skipping those that are verified and unchanged
## collect  Have BLUE answer training tasks
## check  Give a verdict on each answer
## pairs  Make audited, weighted preference pairs
## baseline  Measure BLUE and freeze the results
## train  Train GREEN
## gate  Compare GREEN with BLUE
## rollout  Shift traffic until GREEN is promoted or rolled back
## status  Show which version is BLUE
## rollback  Undo the last promotion
## mlflow  Open the dashboard
$(COMMANDS): install
	@$(BIN)/verdigris $@ --config '$(CONFIG)' $(ARGS)

## test  Run the tests
test: install
	$(BIN)/pytest $(ARGS)

## lint  Run ruff and pyright
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

## bench-NAME  Run benchmarks/NAME.py; its last line is JSON
bench-%: install
	@$(BIN)/python -m benchmarks.$* $(ARGS)
