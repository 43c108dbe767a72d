# SPDX-License-Identifier: GPL-3.0-or-later
POST_MAIN := $(BUILD)/obj/post/cli/main.o
POST_OBJECTS := $(filter-out $(POST_MAIN),$(call objects,$(call sources,post)))
# For unit tests and fuzzers. post itself links every object, since reports register themselves.
POST_ARCHIVE := $(BUILD)/obj/libpost.a
# Debian keeps POWER and Arm support in libraries of another name.
MULTIARCH := $(if $(filter /%,$(shell $(CC) -print-file-name=libopcodes-multiarch.so 2>/dev/null)),-multiarch)
POST_LIBS += -lopcodes$(MULTIARCH) -lbfd$(MULTIARCH) $(SYMBOLS_ARCHIVE) $(SYMBOLS_LIBS) \
	$(call package_libs,jansson)
$(BUILD)/tests/unit/test_post_%: UNIT_LIBS += $(POST_LIBS)
ALL += $(BUILD)/bin/post

$(POST_ARCHIVE): $(POST_OBJECTS)
$(POST_ARCHIVE) $(BUILD)/bin/post: $(SYMBOLS_ARCHIVE)

$(BUILD)/bin/post: $(POST_MAIN) $(POST_OBJECTS) $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(COMMON_ARCHIVES) $(POST_LIBS) $(COMMON_LIBS)

$(filter $(BUILD)/tests/unit/test_post_%,$(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))): \
	$(POST_ARCHIVE)

# init_disassemble_info() gained an argument in binutils 2.39.
STYLED_PROBE := int styled = sizeof(fprintf_styled_ftype);
$(BUILD)/obj/post/code/disasm.o: PROJECT_CPPFLAGS += $(shell echo '$(STYLED_PROBE)' | \
	$(CC) -include post/code/binutils.h -fsyntax-only -xc - 2>/dev/null || echo -DUNSTYLED_LIBOPCODES)

POST_TEST_TOOLS := $(BUILD)/tests/make_trace $(BUILD)/tests/source_frames
TEST_NEEDS += $(POST_TEST_TOOLS)
$(POST_TEST_TOOLS): $(BUILD)/tests/%: $(BUILD)/obj/tests/subjects/post/%.o $(POST_ARCHIVE) \
		$(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(POST_LIBS) $(COMMON_LIBS)
# It needs ChampSim's headers.
NO_TIDY += tests/subjects/post/champsim_kinds.cc
