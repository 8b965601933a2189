# The longer test suites, and what they need. The Makefile includes this.

PYTEST = $(BIN)/pytest -rs --durations 10
NETWORKX_MODULES := centrality coloring community components link_analysis shortest_paths tree.tests.test_mst \
	$(addprefix tests.test_,bridges cluster core cycles dag matching mis)

test-%: $(VENV)/installed
	$(BEFORE_$*) $(PYTEST) -m '$*$(if $(SHORT), and not exhaustive)'
	$(AFTER_$*)

BEFORE_hosts = tests/cluster/inside

# These need Maven. The whole suite also starts Kubernetes, which needs micromamba.
test-platforms: jars build/neo4j/fetched $(if $(SHORT),,build/kubernetes/installed environment)

# NetworkX's own tests run too, with its calls sent to our backend. The short form has those of the functions that we have.
MODULES ?= $(if $(SHORT),$(addprefix networkx.algorithms.,$(NETWORKX_MODULES)),networkx)
AFTER_networkx = cd $$(mktemp -d) && NETWORKX_TEST_BACKEND=pregel NETWORKX_FALLBACK_TO_NX=1 \
	PYTHONPATH=$(CURDIR)/tests/networkx_suite $(abspath $(BIN))/pytest -q -p counting -p no:cacheprovider --pyargs $(MODULES)

versions-%: build/%/installed
	build/$*/bin/python -m pytest $(TESTS_$*)
	$(if $(filter old-llvm new-python,$*),PYTHONHASHSEED=0 PYTHONPATH=tests build/$*/bin/python -m fuzz.fuzzer --expressions 1500)

# Beam's pins clash with the old libraries. The fuzzer has no tests to collect.
TESTS_old-stack = -k 'not beam' --ignore tests/beam --ignore tests/fuzz --ignore tests/report/test_compare.py \
	$(if $(SHORT),-m 'not (exhaustive or platforms or networkx)' \
	tests/runners/test_conformance.py tests/runners/test_inputs.py tests/io tests/interop tests/drop_in/test_graphframe.py)
TESTS_old-beam = -m 'not exhaustive' -k 'beam and not spark' tests/beam tests/runners/test_conformance.py
# These two environments have no Spark.
TESTS_old-llvm = -m 'not (slow or xdist_group)' tests/compiler tests/graphs/test_kernels.py
TESTS_new-python = $(TESTS_old-llvm)
COMPILER_TEST_TOOLS := hypothesis networkx pytest pytest-timeout

# Installs the packages $(1), and then this one with $(2). It fails if that has replaced any of the former.
define install_beside
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-compile $(1)
	$(@D)/bin/pip freeze > $(@D)/before.txt
	$(@D)/bin/pip install --quiet --no-compile --editable . $(2)
	$(@D)/bin/pip freeze > $(@D)/after.txt
	@if grep -vxFf $(@D)/after.txt $(@D)/before.txt; then echo 'Installing replaced those.'; exit 1; fi
	touch $@
endef

# The libraries of Databricks 15.4, which need Python 3.11.
build/old-stack/installed: pyproject.toml tests/platforms/old-stack.txt
	$(call install_beside,--requirement tests/platforms/old-stack.txt)

# Numba 0.61, as on Databricks ML and Colab, pins the oldest llvmlite that pyproject.toml allows.
build/old-llvm/installed: pyproject.toml
	$(call install_beside,numba==0.61.2,$(COMPILER_TEST_TOOLS))

# The oldest Beam that pyproject.toml allows.
build/old-beam/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --editable . apache-beam==2.60.0 networkx pytest pytest-timeout scipy
	touch $@

# The newest Python and the newest llvmlite.
build/new-python/installed: pyproject.toml
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge python=3.14 pip
	$(@D)/bin/python -m pip install --quiet --no-compile --editable . numba $(COMPILER_TEST_TOOLS)
	touch $@

build/neo4j/fetched: tests/platforms/neo4j.pom.xml
build/jars/fetched: tests/platforms/pom.xml
build/neo4j/fetched build/jars/fetched:
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $<
	touch $@

build/kubernetes/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
		etcd kubernetes-client kubernetes-server
	touch $@
