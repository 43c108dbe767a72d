# SPDX-License-Identifier: MIT
# Fuzzers and sanitizers, each in a build folder of its own.

FUZZ_BUILD := $(BUILD)/fuzz
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/bin/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
STRICT_UNDEFINED := -fsanitize=address,undefined -fno-sanitize-recover=undefined
TEST_NEEDS += $(if $(SANITIZE),,fuzzers)

$(BUILD)/bin/fuzz_nrm $(BUILD)/bin/fuzz_gdb $(BUILD)/bin/fuzz_qtrace $(BUILD)/bin/fuzz_simpoints: $(POST_ARCHIVE)
$(BUILD)/bin/fuzz_collector: $(call objects,swtrace/collector/message.c)

$(FUZZERS): $(BUILD)/bin/%: $(BUILD)/obj/tests/fuzz/%.o $(SYMBOLS_ARCHIVE) $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter $(POST_ARCHIVE),$^) \
		$(COMMON_ARCHIVES) $(POST_LIBS) $(WIRE_LIBS) $(COMMON_LIBS)

.PHONY: fuzzers fuzz-programs fuzz check-asan check-tsan
fuzz-programs: $(FUZZERS)

fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='-O1 -g' \
		SANITIZE='-fsanitize=fuzzer-no-link $(STRICT_UNDEFINED)' fuzz-programs

fuzz:
	scripts/install-deps.sh build test
	$(MAKE) -j$(JOBS) all fuzzers
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTEST) -n $(JOBS) --timeout=0 -rP tests/fuzz

# tests/conftest.py fails a test during which any process wrote a sanitizer's report.
define check_sanitized
	scripts/install-deps.sh build test
	$(MAKE) -j$(JOBS) BUILD=$(BUILD)/$(1) CFLAGS='-O1 -g -Wno-tsan' SANITIZE='$(2)' test-programs
	SANITIZE='$(2)' PITRACE_BUILD=$(abspath $(BUILD))/$(1) $(PYTHON) -m pytest -n $(JOBS) \
		-m 'not slow and not guest and not plain_build' $(3)
endef

check-asan:
	$(call check_sanitized,asan,$(STRICT_UNDEFINED),tests/unit tests/e2e)

check-tsan:
	$(call check_sanitized,tsan,-fsanitize=thread,tests/unit tests/e2e)
