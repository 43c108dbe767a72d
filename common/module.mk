# SPDX-License-Identifier: MIT
# What every command links.
COMMON_ARCHIVES := $(BUILD)/obj/libcommon.a $(BUILD)/lib/libnrm.a
COMMON_LIBS := $(NRM_LIBS) $(call package_libs,glib-2.0) -lm

$(BUILD)/obj/libcommon.a: $(call objects,$(call sources,common))
