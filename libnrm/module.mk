# SPDX-License-Identifier: MIT
NRM_OBJECTS := $(call objects,$(call sources,libnrm))
NRM_LIBS := -lzstd -lZydis -pthread
ALL += $(BUILD)/lib/libnrm.a $(BUILD)/lib/libnrm.so

$(BUILD)/lib/libnrm.a: $(NRM_OBJECTS)

$(BUILD)/lib/libnrm.so.1: $(NRM_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -o $@ $^ $(NRM_LIBS)

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.1
	ln -sf $(<F) $@

$(addprefix $(BUILD)/tests/unit/test_nrm_,read cursor damage limits): \
	$(BUILD)/obj/tests/unit/model_trace.o
