# Each target sets up what it needs in .venv, at the versions that constraints.txt pins.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

.PHONY: run test test-lowest lint bench up iris
.DELETE_ON_ERROR:

# The API, the console and a training worker. More flags: make run ARGS="--port 9000"
run: .venv/.has-run
	$(BIN)/svmserve serve $(ARGS)

# Compiling first, once, keeps the test processes from all doing it at the same time.
test: .venv/.has-test
	$(BIN)/python -c "import svmcore; svmcore.warm_up()"
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# The same tests with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^    "\([a-z0-9-]*\)[^>]*>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable ".[test]"
	.venv-lowest/bin/python -c "import svmcore; svmcore.warm_up()"
	.venv-lowest/bin/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every benchmark, or some: make bench BENCHMARKS="fit http"
BENCHMARKS ?= $(filter-out peer_%,$(basename $(notdir $(shell grep -l '^if __name__' benchmarks/*.py))))
bench: .venv/.has-test .venv/.has-bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# The API and a worker on PostgreSQL, in containers.
up: .env
	docker compose up --build --detach
	@echo "The admin key, which is also the console's password, is in .env"

.env:
	umask 077 && $(PYTHON) -c "import secrets; \
	[print(f'{name}={secrets.token_hex(24)}') for name in ('SVMSERVE_ADMIN_KEY', 'POSTGRES_PASSWORD')]" > $@

# Makes the shipped model afresh, from scikit-learn's copy of Fisher's iris data.
iris: .venv/.has-run
	mkdir -p var
	$(BIN)/python -c "from sklearn.datasets import load_iris; iris = load_iris(); \
	print('sepal_length,sepal_width,petal_length,petal_width,species'); \
	[print(*row, iris.target_names[code], sep=',') for row, code in zip(iris.data, iris.target)]" > var/iris.csv
	rm -rf models/iris
	SVMSERVE_MODELS=models $(BIN)/svmserve train var/iris.csv --model iris --target species --tune --probability

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('svmserve needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv

.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".$(if $(filter run,$*),,[$*])"
	touch $@
