# SPDX-License-Identifier: MIT
# Pages. To define `const struct embedded_file NAME_page_files[]` (see common/page.h), a module
# lists its files and links the object:
#   $(BUILD)/generated/NAME_page_files.c: $(wildcard web/*.css web/*.js FOLDER/*.css FOLDER/*.js)
#   $(BUILD)/bin/COMMAND: $(BUILD)/obj/generated/NAME_page_files.o

HTTP_LIBS := $(call package_libs,libmicrohttpd)

$(BUILD)/generated/%_page_files.c: scripts/embed.sh
	@mkdir -p $(@D)
	scripts/embed.sh $*_page_files $(filter %.css %.js,$^) >$@

$(BUILD)/obj/generated/%_page_files.o: $(BUILD)/generated/%_page_files.c
	$(compile)

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts

LINTS += lint-types lint-javascript
PRETTIER := node_modules/.bin/prettier --print-width 100 --log-level warn
PAGE_SOURCES = $(filter web/%.js post/%.js perfometer/%.js,$(FILES))
.PHONY: lint-types lint-javascript format-pages
lint-types: node_modules/.package-lock.json
	node_modules/.bin/tsc

lint-javascript: node_modules/.package-lock.json
	node_modules/.bin/eslint --max-warnings 0
	$(if $(PAGE_SOURCES),$(PRETTIER) --check $(PAGE_SOURCES))

format-pages: node_modules/.package-lock.json
	$(PRETTIER) --write $(PAGE_SOURCES)
