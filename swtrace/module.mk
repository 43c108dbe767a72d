# SPDX-License-Identifier: MIT
# Sources that are not part of the program itself, such as a plugin's, go
# in a folder named standalone/.
SWTRACE_SOURCES := $(foreach file,$(call sources,swtrace),\
	$(if $(findstring /standalone/,$(file)),,$(file)))
# These engines exist only on the hosts for which they have a folder.
ABSENT_ENGINES := $(foreach engine,$(addprefix swtrace/engines/,fast driver),\
	$(if $(wildcard $(engine)/arch/$(HOST_ARCH)),,$(engine)/%))
SWTRACE_SOURCES := $(filter-out $(ABSENT_ENGINES),$(SWTRACE_SOURCES))
SWTRACE_OBJECTS := $(call objects,$(SWTRACE_SOURCES))
SWTRACE_LIBS := $(SYMBOLS_LIBS) $(AGENT_LIBS)
ALL += $(BUILD)/bin/swtrace

$(BUILD)/bin/swtrace: $(SWTRACE_OBJECTS) $(AGENT_OBJECTS) $(SYMBOLS_ARCHIVE) $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o %.a,$^) $(SWTRACE_LIBS) $(COMMON_LIBS)

COLLECTOR_SCRIPTS := $(BUILD)/bin/it_setup $(BUILD)/bin/it_teardown
ALL += $(COLLECTOR_SCRIPTS)

$(COLLECTOR_SCRIPTS): $(BUILD)/bin/%: scripts/%
	install -D $< $@

$(BUILD)/tests/unit/test_bpf: $(BUILD)/obj/swtrace/tracer/bpf.o
$(BUILD)/tests/unit/test_message: $(BUILD)/obj/swtrace/collector/message.o
$(BUILD)/tests/unit/test_sampling: $(SYMBOLS_ARCHIVE) $(call objects, \
	swtrace/images/regions.c swtrace/system/perf_events.c swtrace/system/proc.c \
	$(addprefix swtrace/engines/sampler/,events.c record.c thinner.c watcher.c))
