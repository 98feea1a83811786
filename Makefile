PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST = scikit-learn==1.6.0 numpy==1.26.4 scipy==1.11.4 joblib==1.4.2 narwhals==2.0.1 'pandas<3' 'pyarrow<18'
PYTEST = -m pytest -q -n auto --dist worksteal

.PHONY: demo test test-slow test-oldest test-newest lint docs manual package peers benchmark studies

# One stamp for each extra, so that a target installs only what it needs.
$(VENV)/has-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@

demo: $(VENV)/has-demo
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/has-test
	$(BIN)/python $(PYTEST) -m "not slow"

# Long simulations and sweeps test our statistics, not other packages' versions, so they run once.
test-slow: $(VENV)/has-test
	$(BIN)/python $(PYTEST) -m slow

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet -e ".[test]" $(OLDEST)
	.venv-oldest/bin/python $(PYTEST) -m "not slow"

# The newest numpy, scipy and scikit-learn need a newer Python, which conda-forge has.
test-newest:
	micromamba create --quiet --yes --prefix ./.venv-newest --channel conda-forge python pip
	.venv-newest/bin/python -m pip install --quiet --upgrade -e ".[test]" numpy scipy scikit-learn
	.venv-newest/bin/python $(PYTEST) -m "not slow"

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy skselect

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build -q -W docs build/docs

manual: $(VENV)/has-test
	$(BIN)/python docs/refresh.py

package: $(VENV)/has-dev
	$(BIN)/python -m build --outdir dist . > /dev/null
	$(BIN)/python .ci/check_install.py dist

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r benchmarks/peers.txt

benchmark: $(VENV)/has-test
	$(BIN)/python benchmarks/compare.py --write
	$(BIN)/python benchmarks/interfaces.py --write
	$(BIN)/python benchmarks/learner_cost.py --write

studies: $(VENV)/has-studies
	$(BIN)/python benchmarks/learner_study.py --write
	$(BIN)/python benchmarks/sensitivity_study.py --write
	$(BIN)/python benchmarks/selection_study.py --write
	$(BIN)/python benchmarks/matching_study.py --write criterion resampling roy mahalanobis
	$(BIN)/python benchmarks/matching_study.py --write --draws 600 accuracy
	$(BIN)/python benchmarks/outcome_study.py --write
	$(BIN)/python benchmarks/survey_study.py --write --draws 800
	$(BIN)/python benchmarks/hard_cases_study.py --write
