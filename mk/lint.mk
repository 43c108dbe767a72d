# SPDX-License-Identifier: MIT
# `make lint` checks the whole tree; `make lint FILES='a.c b.py'` only those files.

FILES ?= $(shell git ls-files --cached --others --exclude-standard 2>/dev/null)
LINT_C = $(filter %.c %.h %.cc,$(FILES))
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_SHELL = $(filter %.bash,$(FILES)) \
	$(shell grep -lE '^#!.*\b(ba)?sh\b' $(filter-out %.md %.patch %.py,$(FILES)) /dev/null)
# sparse checks kernel code. A module lists in NO_TIDY what else cannot be parsed for this host.
NO_TIDY += driver/%
TIDY_SOURCES = $(filter-out $(NO_TIDY),$(filter %.c %.cc,$(FILES)))

LINTS += lint-warnings

.PHONY: lint lint-files lint-warnings format
lint:
	scripts/install-deps.sh build test lint
	$(MAKE) -k -j$(shell nproc) lint-files $(LINTS)

lint-files: $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)
	$(if $(LINT_C),@clang-format --dry-run -Werror $(LINT_C))
	$(if $(LINT_PYTHON),@$(PYTHON) -m flake8 $(LINT_PYTHON))
	$(if $(strip $(LINT_SHELL)),@shellcheck $(LINT_SHELL))

# In a folder of its own, because what a plain `make` has built would not be looked at again.
lint-warnings:
	$(MAKE) -s BUILD=$(BUILD)/strict WERROR=-Werror all

$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED)
	@echo clang-tidy $<
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(PROJECT_CPPFLAGS) $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; false; }
	@touch $@

format:
	clang-format -i $(LINT_C)
