# SPDX-License-Identifier: MIT
# Sources that are not part of the program itself, such as a plugin's, go
# in a folder named standalone/.
SWTRACE_SOURCES := $(foreach file,$(call sources,swtrace),\
	$(if $(findstring /standalone/,$(file)),,$(file)))
SWTRACE_OBJECTS := $(call objects,$(SWTRACE_SOURCES))
SWTRACE_LIBS := -ldw -lelf -llzma -lz $(AGENT_LIBS)
ALL += $(BUILD)/bin/swtrace

$(BUILD)/bin/swtrace: $(SWTRACE_OBJECTS) $(AGENT_OBJECTS) $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(COMMON_ARCHIVES) $(SWTRACE_LIBS) $(COMMON_LIBS)

COLLECTOR_SCRIPTS := $(BUILD)/bin/it_setup $(BUILD)/bin/it_teardown
ALL += $(COLLECTOR_SCRIPTS)

$(COLLECTOR_SCRIPTS): $(BUILD)/bin/%: scripts/%
	install -D $< $@

$(BUILD)/tests/unit/test_message: $(BUILD)/obj/swtrace/collector/message.o
