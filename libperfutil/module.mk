# SPDX-License-Identifier: MIT
PERFUTIL_OBJECTS := $(call objects,$(call sources,libperfutil))
ALL += $(BUILD)/lib/libperfutil.a $(BUILD)/lib/libperfutil.so

# `cc t.c libperfutil.a` needs no other flag, also when the commands are built with a sanitizer.
$(PERFUTIL_OBJECTS) $(BUILD)/lib/libperfutil.so.1: PROJECT_CFLAGS := \
	$(filter-out $(SANITIZE),$(PROJECT_CFLAGS))

$(BUILD)/lib/libperfutil.a: $(PERFUTIL_OBJECTS)

$(BUILD)/lib/libperfutil.so.1: $(PERFUTIL_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,-z,now -o $@ $^
