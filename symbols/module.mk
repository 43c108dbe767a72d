# SPDX-License-Identifier: MIT
SYMBOLS_ARCHIVE := $(BUILD)/obj/libsymbols.a
# Of libiberty only the demanglers are linked, which are not under the GPL's terms.
SYMBOLS_LIBS := $(call package_libs,libdw libelf zlib liblzma) -liberty
UNIT_LIBS += $(SYMBOLS_LIBS)

$(SYMBOLS_ARCHIVE): $(call objects,$(call sources,symbols))

$(BUILD)/tests/unit/test_symbols: $(SYMBOLS_ARCHIVE)

TEST_NEEDS += $(BUILD)/tests/match_names
$(BUILD)/tests/match_names: $(BUILD)/obj/tests/subjects/names/match_names.o $(SYMBOLS_ARCHIVE) \
		$(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SYMBOLS_LIBS) $(COMMON_LIBS)
