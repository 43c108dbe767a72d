# SPDX-License-Identifier: MIT
# tests/unit/test_NAME.c becomes build/tests/unit/test_NAME, which pytest runs with the rest.
# A module adds what one needs as further prerequisites, and libraries to UNIT_LIBS.

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
PYTEST = PITRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest
JOBS := $(shell nproc)

$(BUILD)/tests/unit/test_%: $(BUILD)/obj/tests/unit/test_%.o $(BUILD)/obj/tests/unit/main.o \
		$(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter-out $(COMMON_ARCHIVES),$(filter %.a,$^)) \
		$(COMMON_ARCHIVES) $(UNIT_LIBS) $(COMMON_LIBS) $(call package_libs,check)

.PHONY: test-programs check check-full bench
test-programs: all $(UNIT_TESTS) $(TEST_NEEDS)

check:
	scripts/install-deps.sh build test
	$(MAKE) -j$(JOBS) WERROR=-Werror test-programs
	$(PYTEST) -n $(JOBS) -m 'not slow'

check-full:
	scripts/install-deps.sh build test full
	$(MAKE) -j$(JOBS) WERROR=-Werror test-programs
	$(PYTEST) -n $(JOBS)

# BENCH=NAME runs tests/bench/bench_NAME.py alone.
bench:
	scripts/install-deps.sh build test bench
	$(MAKE) -j$(JOBS) test-programs
	PITRACE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/bench/run.py $(BENCH)
