# SPDX-License-Identifier: MIT
# What every command links.
COMMON_ARCHIVES := $(BUILD)/obj/libcommon.a $(BUILD)/lib/libnrm.a
COMMON_LIBS := $(NRM_LIBS) $(call package_libs,glib-2.0) -lm

ifeq ($(SANITIZE),-fsanitize=thread)
COMMON_LIBS += $(shell sed -n 's/^WRAP(\(.*\));/-Wl,--wrap=\1/p' tests/tsan_glib.c)
$(BUILD)/obj/libcommon.a: $(call objects,tests/tsan_glib.c)
endif

$(BUILD)/obj/libcommon.a: $(call objects,$(call sources,common))
