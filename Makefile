# `make help` lists the targets. CONFIG names the settings, and ARGS adds options: make gate ARGS=--json
PYTHON ?= python3
CONFIG ?= $(firstword $(wildcard verdigris.yaml) configs/demo.yaml)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
COMMANDS := doctor collect check pairs baseline train gate rollout cycle serve pause resume promote rollback \
	status schedule label calibrate evolve report mlflow

.DEFAULT_GOAL := help
.PHONY: help install demo demo-live init test lint $(COMMANDS)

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
## demo-live  The same, with the canary on real HTTP traffic
## init  Write verdigris.yaml for your own model and logs
demo demo-live init: install
	@$(BIN)/verdigris $@ $(ARGS)

## doctor  Say what this machine can do, and what is missing
## cycle  Run every phase, skipping those that are verified and unchanged
## collect  Have BLUE answer training tasks
## check  Give a verdict on each answer
## pairs  Make audited, weighted preference pairs
## baseline  Measure BLUE and freeze the results
## train  Train GREEN
## gate  Compare GREEN with BLUE
## rollout  Shift traffic until GREEN is promoted or rolled back
## serve  Run the gateway
## pause  Hold a live rollout
## resume  Let it go on
## promote  Promote its GREEN now
## rollback  Stop the live rollout, or undo the last promotion
## status  Show which version is BLUE, and how a rollout stands
## schedule  Run cycles unattended
## label  Give the truth of the answers that would teach the most
## calibrate  Refit what each signal is worth
## evolve  Propose a better system prompt, and gate it
## report  Write a cycle's review as one HTML page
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
