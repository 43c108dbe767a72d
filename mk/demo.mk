# SPDX-License-Identifier: MIT
# `make demo` installs what is missing, builds, traces the examples and shows the result.

DEMO_PROGRAMS := $(addprefix $(BUILD)/demo/,search matrix crash testcase)
TEST_NEEDS += $(DEMO_PROGRAMS)
# Its fault is the point.
NO_TIDY += examples/crash.c

$(DEMO_PROGRAMS): $(BUILD)/demo/%: examples/%.c $(BUILD)/lib/libperfutil.a
	@mkdir -p $(@D)
	$(CC) -O1 -g -Wall -Iinclude -o $@ $^

.PHONY: demo
demo:
	scripts/install-deps.sh build demo
	$(MAKE) -j$(shell nproc) all $(DEMO_PROGRAMS)
	@cd $(BUILD)/demo && PATH="$(abspath $(BUILD))/bin:$$PATH" "$(CURDIR)/examples/demo.sh"
	@cd $(BUILD)/demo && PATH="$(abspath $(BUILD))/bin:$$PATH" "$(CURDIR)/examples/demo_kernel.sh"
