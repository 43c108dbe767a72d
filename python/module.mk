# SPDX-License-Identifier: MIT
# `make python` puts the package in $(BUILD)/python. Building it needs no Python.
PYTHON_PACKAGE := $(BUILD)/python/pitrace
PYTHON_FILES := $(patsubst %,$(BUILD)/%,$(wildcard python/pitrace/*.py python/pitrace/py.typed))
TEST_NEEDS += python
LINTS += lint-python-types

.PHONY: python lint-python-types
python: $(PYTHON_PACKAGE)/libbatches.so $(PYTHON_FILES)

$(PYTHON_FILES): $(BUILD)/%: %
	install -D -m 644 $< $@

$(PYTHON_PACKAGE)/libbatches.so: $(call objects,python/batches.c symbols/names.c) $(NRM_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-Bsymbolic,--exclude-libs=ALL -o $@ $^ -liberty $(NRM_LIBS) \
		$(call package_libs,glib-2.0)

lint-python-types:
	$(PYTHON) -m mypy --config-file python/pyproject.toml --cache-dir $(BUILD)/mypy python/pitrace \
		python/setup.py $(wildcard examples/*.py)
