# SPDX-License-Identifier: MIT
# The plugins of the qemu and vm engines, on hosts where they can find the emulated registers.
EMULATOR_FOLDER := swtrace/engines/emulator/standalone
EMULATOR_HOST := $(wildcard $(EMULATOR_FOLDER)/arch/$(HOST_ARCH))
OWN_FILES := $(BUILD)/lib/pitrace
plugin_objects = $(patsubst %.c,$(BUILD)/obj/plugin/%.o,$(call sources,$(1)))
ALL += $(if $(EMULATOR_HOST),$(OWN_FILES)/qemu-plugin.so)

$(BUILD)/obj/plugin/%.o $(BUILD)/tidy/swtrace/engines/%: PROJECT_CPPFLAGS += $(EMULATOR_HOST:%=-I%)
# The emulator has no sanitizer's run time, so the plugins have their own copies of the decoders.
$(BUILD)/obj/plugin/%.o $(OWN_FILES)/%-plugin.so: PROJECT_CFLAGS := \
	$(filter-out $(SANITIZE),$(PROJECT_CFLAGS))

$(BUILD)/obj/plugin/%.o: %.c
	$(compile)

$(OWN_FILES)/qemu-plugin.so: $(call plugin_objects,swtrace/engines/qemu/standalone)

# Their fork handlers and their threads' variables must outlive any unloading.
$(OWN_FILES)/%-plugin.so: $(call plugin_objects,$(EMULATOR_FOLDER) libnrm/isa)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete -o $@ $^ -lZydis $(call package_libs,glib-2.0)

# Cross-builds swtrace and libperfutil into $(BUILD)/cross/ppc64le.
.PHONY: ppc64le
ppc64le:
	scripts/install-deps.sh build test
	$(GUEST_PYTHON) -m guest.power

# clang-tidy reads ppc64le code with the cross compiler's headers, and the host's for libraries.
$(foreach file,$(wildcard swtrace/*/arch/powerpc64le/*.c swtrace/engines/*/arch/powerpc64le/*.c),$(BUILD)/tidy/$(file).ok): \
	TIDY_FLAGS += --target=powerpc64le-linux-gnu
NO_TIDY += tests/subjects/foreign/%
