# Each target sets up what it needs in .venv, at the versions that constraints.txt pins.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

.PHONY: run test test-slow test-lowest test-clients test-infrastructure test-containers image fuzz lint bench up iris
.DELETE_ON_ERROR:

# The API, the console and a training worker. More flags: make run ARGS="--port 9000"
run: .venv/.has-run
	$(BIN)/svmserve serve $(ARGS)

# Compiling first, once, keeps the test processes from all doing it at the same time.
test: .venv/.has-test
	$(BIN)/python -c "import svmcore; svmcore.warm_up()"
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

test-slow: .venv/.has-test
	$(BIN)/python -c "import svmcore; svmcore.warm_up()"
	$(BIN)/pytest -n 2 --dist loadfile -m slow $(ARGS)

# The same tests with each dependency at the lowest version that pyproject.toml allows.
# The lowest FastAPI imports a module that OpenTelemetry has since deprecated.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^    "\([a-z0-9-]*\)[^>]*>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable ".[test]"
	.venv-lowest/bin/python -c "import svmcore; svmcore.warm_up()"
	.venv-lowest/bin/pytest -n 2 --dist loadfile -W "ignore:The opentelemetry._logs module" $(ARGS)

# Other people's clients. Each has an environment of its own, because their pins conflict with ours.
CLIENTS ?= .venv-clients
test-clients: .venv/.has-test .venv/.has-lint $(foreach name,kserve mlserver openapi-python-client,$(CLIENTS)/$(name))
	CLIENTS=$(CLIENTS) $(BIN)/pytest tests/integration/test_clients.py $(ARGS)

$(CLIENTS)/%:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet $* || { rm -rf $@; false; }

# Needs PostgreSQL, pgbouncer, nginx, openssl, and SeaweedFS's weed, which conda-forge has.
test-infrastructure: .venv/.has-test
	$(BIN)/pytest tests/integration/test_infrastructure.py tests/app/test_storage.py tests/app/jobs/test_faults.py $(ARGS)

# Where no image registry can be reached: make test-containers ENGINE=podman STAND_INS=1
ENGINE ?= docker
IMAGE ?= localhost/svmserve:test
ifdef STAND_INS
export CONTAINERS_CONF = $(CURDIR)/tests/integration/containers.conf
export POSTGRES_IMAGE = localhost/stand-in-postgres
BUILD = --isolation chroot --pull-never --build-arg BASE=localhost/stand-in-python --build-arg BUILDER=localhost/stand-in-builder
endif
image: | $(BIN)/pip
	$(if $(STAND_INS),PATH=$(BIN):$$PATH tests/integration/stand-ins.sh)
	BUILDAH_FORMAT=docker $(ENGINE) build $(BUILD) --tag $(IMAGE) .
	$(ENGINE) images $(IMAGE)

test-containers: .venv/.has-test .venv/.has-containers image
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) $(BIN)/pytest tests/integration/test_containers.py $(ARGS)

# Spoilt files, bodies and model files, under a cap on memory. For longer: make fuzz ARGS="--seconds 3600 --seed 7"
fuzz: .venv/.has-test
	$(BIN)/python -m tests.fuzzing $(ARGS)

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
