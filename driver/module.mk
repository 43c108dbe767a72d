# SPDX-License-Identifier: MIT
# kbuild writes beside its sources, so they are copied to $(DRIVER_BUILD) first. That folder is
# also what DKMS and the kernel patch take.

KDIR ?= /lib/modules/$(shell uname -r)/build
DRIVER_BUILD ?= $(BUILD)/driver
DRIVER_SOURCES := $(shell find driver -name '*.[chS]' -o -name 'K*') driver/dkms.conf
DRIVER_COPIES := $(DRIVER_SOURCES:driver/%=$(DRIVER_BUILD)/%) $(DRIVER_BUILD)/pitrace_abi.h \
	$(DRIVER_BUILD)/pitrace_sample_abi.h
# Type information for BPF would need pahole and the kernel's own vmlinux.
KBUILD = env -u CC -u CFLAGS -u LDFLAGS $(MAKE) -C $(KDIR) M=$(abspath $(DRIVER_BUILD)) \
	CONFIG_DEBUG_INFO_BTF_MODULES= $(KBUILD_FLAGS)
GUEST_PYTHON = PITRACE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON)
DRIVER_SCRIPTS := $(BUILD)/bin/pi_load.sh $(BUILD)/bin/pi_unload.sh

ALL += $(DRIVER_SCRIPTS)
LINTS += lint-driver

$(DRIVER_SCRIPTS): $(BUILD)/bin/%: scripts/% Makefile
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@ && chmod +x $@

$(DRIVER_BUILD)/%: driver/%
	@install -D -m 644 $< $@

$(DRIVER_BUILD)/pitrace_%.h: include/pitrace_%.h
	@install -D -m 644 $< $@

$(DRIVER_BUILD)/dkms.conf: driver/dkms.conf Makefile
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< >$@

.PHONY: driver driver-sources kernel-patch install-dkms lint-driver guest-demo
driver-sources: $(DRIVER_COPIES)

# Variables given on our command line are not for kbuild.
driver: MAKEOVERRIDES :=
driver: driver-sources
	@test -e $(KDIR)/Makefile || { echo "no kernel headers in $(KDIR);" \
		"install linux-headers-$$(uname -r), or set KDIR" >&2; exit 2; }
	+$(KBUILD) modules

# Adds the driver to a kernel tree, with `patch -p1`.
kernel-patch: $(BUILD)/pitrace-builtin.patch

$(BUILD)/pitrace-builtin.patch: patches/hook-into-drivers-misc.patch $(DRIVER_COPIES)
	cp $< $@
	@for file in $(sort $(filter-out dkms.conf,$(DRIVER_COPIES:$(DRIVER_BUILD)/%=%))); do \
		diff -u --label /dev/null --label b/drivers/misc/pitrace/$$file \
			/dev/null $(DRIVER_BUILD)/$$file || test $$? -eq 1; \
	done >>$@

# Puts the sources where `dkms install pitrace/$(VERSION)` looks for them.
install-dkms: driver-sources
	for file in $(DRIVER_COPIES:$(DRIVER_BUILD)/%=%); do \
		install -D -m 644 $(DRIVER_BUILD)/$$file $(DESTDIR)/usr/src/pitrace-$(VERSION)/$$file; \
	done

lint-driver:
	$(GUEST_PYTHON) -m guest.kernels

guest-demo:
	scripts/install-deps.sh build test
	$(MAKE) -j$(shell nproc) all
	$(GUEST_PYTHON) -m guest.demo
