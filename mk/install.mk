# SPDX-License-Identifier: MIT

PREFIX ?= /usr/local
TARGET = $(DESTDIR)$(PREFIX)
PUBLIC_HEADERS := nrm.h nrm_replay.h nrm_inspect.h perfutil.h perfometer.h perfcolorcodes.h
COMMANDS = $(notdir $(filter $(BUILD)/bin/%,$(ALL)))
LIBRARIES = $(patsubst $(BUILD)/%,%,$(filter $(BUILD)/lib/%,$(ALL)))
SHARED_LIBRARIES = $(filter lib/lib%.so,$(LIBRARIES))
COMPLETED := swtrace post perf_server it_setup it_teardown
MANUAL_PAGES := $(wildcard man/*.[1-8])

# Each is SOURCE:PATH, with PATH below the prefix. A symbolic link stays one.
INSTALLED = \
	$(foreach name,$(COMMANDS),$(BUILD)/bin/$(name):bin/$(name)) \
	$(foreach path,$(LIBRARIES) $(SHARED_LIBRARIES:%=%.1),$(BUILD)/$(path):$(path)) \
	$(foreach name,$(PUBLIC_HEADERS),include/$(name):include/$(name)) \
	$(foreach name,nrm perfutil,$(BUILD)/$(name).pc:lib/pkgconfig/$(name).pc) \
	$(foreach name,$(COMPLETED),scripts/completion.bash:share/bash-completion/completions/$(name)) \
	$(foreach page,$(MANUAL_PAGES),$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(foreach path,README.md $(wildcard docs/* examples/*.c examples/*.py LICENSES/*),$(path):share/doc/pitrace/$(path))

# Made anew each time, because the prefix may differ.
$(BUILD)/%.pc: packaging/%.pc.in FORCE
	@mkdir -p $(@D)
	rm -f $@ && sed -e '/^#/d' -e 's/@VERSION@/$(VERSION)/' $< | \
		{ printf 'prefix=%s\n' "$$(printf %s '$(PREFIX)' | sed 's/ /\\ /g')"; cat; } >$@

.PHONY: FORCE install uninstall deb
install: all $(BUILD)/nrm.pc $(BUILD)/perfutil.pc
	@set -e; for pair in $(INSTALLED); do \
		from=$${pair%%:*} to='$(TARGET)'/$${pair#*:}; \
		install -d "$${to%/*}"; \
		if [ -L "$$from" ]; then ln -sf "$$(readlink "$$from")" "$$to"; \
		elif [ "$${from#$(BUILD)/bin/}" != "$$from" ] || [ "$${from##*/}" = vm-relay ]; then \
			install -m 755 "$$from" "$$to"; \
		else install -m 644 "$$from" "$$to"; fi; \
	done
	@if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi
	@echo 'installed in $(TARGET)'

uninstall:
	@for pair in $(INSTALLED); do rm -f '$(TARGET)'/"$${pair#*:}"; done
	@for folder in lib/pitrace share/doc/pitrace; do \
		[ ! -d '$(TARGET)'/$$folder ] || find '$(TARGET)'/$$folder -type d -empty -delete; \
	done

# The packages appear in $(BUILD)/deb.
DEB_SOURCE := $(BUILD)/deb/pitrace-$(VERSION)
deb:
	scripts/install-deps.sh build deb
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_SOURCE)
	git ls-files -z | xargs -0 cp -P --parents -t $(DEB_SOURCE)
	cp -R packaging/debian $(DEB_SOURCE)/debian
	sed -e 's/@VERSION@/$(VERSION)/' -e "s/@DATE@/$$(git log -1 --format=%cD)/" \
		packaging/debian/changelog >$(DEB_SOURCE)/debian/changelog
	cd $(DEB_SOURCE) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign \
		--no-check-builddeps
	@ls $(BUILD)/deb/*.deb
