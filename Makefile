# SPDX-License-Identifier: MIT
# Each folder's module.mk, and each file in mk/, adds to the lists below.

VERSION := 1.0.0
BUILD := build
CFLAGS ?= -O2 -g
# `make lint` and `make check` set it. A newer compiler's warnings must not stop a user.
WERROR ?=
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config
# The architecture built for: x86_64, powerpc64le, ...
HOST_ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))

package_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))
package_libs = $(shell $(PKG_CONFIG) --libs $(1) 2>/dev/null)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
# The sources below a folder, less the arch/NAME/ folders of other architectures.
sources = $(sort $(shell find $(1) -name '*.[cS]' \
	\( ! -path '*/arch/*/*' -o -path '*/arch/$(HOST_ARCH)/*' \)))

PROJECT_CPPFLAGS := -I. -Iinclude -I$(BUILD)/generated -D_GNU_SOURCE \
	-DPITRACE_VERSION='"$(VERSION)"' $(call package_cflags,glib-2.0) \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_70 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_70
PROJECT_CFLAGS := -std=gnu11 -Wall -Wextra $(WERROR) -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers -fPIC -fvisibility=hidden -pthread $(SANITIZE)
LINK = $(CC) $(CFLAGS) $(PROJECT_CFLAGS) $(LDFLAGS)

# Built by `make`.
ALL :=
# Generated headers, made before any object.
GENERATED :=
# Built before the tests run.
TEST_NEEDS :=
# Further targets of `make lint`.
LINTS :=

# Once, before anything is built. Not for a single file, since libperfutil is cross-built where
# there is no other library.
ifneq ($(filter all install test-programs,$(or $(MAKECMDGOALS),all)),)
ifeq ($(wildcard $(BUILD)/libraries.ok),)
$(shell PKG_CONFIG='$(PKG_CONFIG)' scripts/check-libraries.sh $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) \
	$(CFLAGS) $(LDFLAGS) && mkdir -p $(BUILD) && touch $(BUILD)/libraries.ok)
$(if $(filter 0,$(.SHELLSTATUS)),,$(error nothing was built. 'scripts/install-deps.sh build' \
	installs what is needed on Debian, and docs/install.md has other distributions))
endif
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

include libnrm/module.mk common/module.mk symbols/module.mk
include $(filter-out libnrm/% common/% symbols/% $(BUILD)/%,$(sort $(wildcard */module.mk)))
include $(sort $(wildcard mk/*.mk))

all: $(ALL)

clean:
	rm -rf $(BUILD)

define compile
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
endef

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	$(compile)

$(BUILD)/obj/%.o: %.S | $(GENERATED)
	$(compile)

$(BUILD)/%.a:
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
