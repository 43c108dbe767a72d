# SPDX-License-Identifier: MIT
# perf_server and the library for MPI programs. swtrace links AGENT_OBJECTS and AGENT_LIBS.

WIRE_LIBS := $(call package_libs,libsodium jansson)
WIRE_OBJECTS := $(call objects,$(wildcard perfometer/wire/*.c))
AGENT_OBJECTS := $(call objects,$(call sources,perfometer/agent)) $(WIRE_OBJECTS)
AGENT_LIBS = $(WIRE_LIBS) $(if $(PAPI),-lpapi)

ALL += $(BUILD)/bin/perf_server
$(BUILD)/generated/perfometer_page_files.c: \
	$(wildcard web/*.css web/*.js perfometer/page/*.css perfometer/page/*.js)
$(BUILD)/bin/perf_server: $(call objects,$(wildcard perfometer/server/*.c)) $(WIRE_OBJECTS) \
		$(BUILD)/obj/generated/perfometer_page_files.o $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(COMMON_ARCHIVES) $(HTTP_LIBS) $(WIRE_LIBS) $(COMMON_LIBS)

# Whether $(CC) can link with these flags, which is not so for this host's libraries in a cross build.
links_with = $(shell echo 'int main(void) { return 0; }' | \
	$(CC) -x c - -o /dev/null $(LDFLAGS) $(1) 2>/dev/null && echo yes)

# `make PAPI=` builds without it.
ifeq ($(origin PAPI),undefined)
PAPI := $(call links_with,-include papi.h -lpapi)
endif
ifneq ($(PAPI),)
$(BUILD)/obj/perfometer/agent/papi_presets.o: PROJECT_CPPFLAGS += -DHAVE_PAPI
TIDY_FLAGS += -DHAVE_PAPI
endif

# So that installing PAPI after a first build takes effect.
$(BUILD)/obj/perfometer/agent/papi_presets.o: $(BUILD)/obj/papi-$(PAPI).choice
$(BUILD)/obj/papi-$(PAPI).choice: $(if $(wildcard $(BUILD)/obj/papi-$(PAPI).choice),,FORCE)
	@mkdir -p $(@D) && rm -f $(@D)/papi-*.choice && touch $@

# `make MPICC=` builds no library for MPI.
ifeq ($(origin MPICC),undefined)
MPICC := $(if $(filter $(shell uname -m | sed s/^ppc/powerpc/),$(HOST_ARCH)),$(shell command -v mpicc))
endif
ifneq ($(MPICC),)
ALL += $(BUILD)/lib/libmpiperfometer.a
MPI_INCLUDES = $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))
TIDY_FLAGS += $(MPI_INCLUDES)
$(BUILD)/obj/perfometer/mpi/perfometer.o: PROJECT_CPPFLAGS += $(MPI_INCLUDES)
$(BUILD)/obj/perfometer/mpi/perfometer.o: PROJECT_CFLAGS := $(filter-out $(SANITIZE),$(PROJECT_CFLAGS))
$(BUILD)/lib/libmpiperfometer.a: $(call objects,perfometer/mpi/perfometer.c \
	$(filter-out %/perfometer.c,$(wildcard libperfutil/perfometer/*.c)))
else
NO_TIDY += perfometer/mpi/% tests/subjects/perfometer_mpi.c
endif

$(BUILD)/tests/unit/test_perfometer: UNIT_LIBS += $(WIRE_LIBS)
$(BUILD)/bin/fuzz_perfometer: $(WIRE_OBJECTS)
$(BUILD)/tests/unit/test_perfometer: $(WIRE_OBJECTS) \
	$(call objects,perfometer/server/history.c perfometer/server/alarm.c perfometer/agent/event_counter.c \
		swtrace/system/perf_events.c)
