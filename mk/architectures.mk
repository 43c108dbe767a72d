# SPDX-License-Identifier: MIT
# The qemu engine's plugin, on hosts where it knows how to find the emulated registers.
QEMU_PLUGIN_FOLDER := swtrace/engines/qemu/standalone
QEMU_PLUGIN_HOST := $(wildcard $(QEMU_PLUGIN_FOLDER)/arch/$(HOST_ARCH))
QEMU_PLUGIN_SOURCES := $(call sources,$(QEMU_PLUGIN_FOLDER)) $(wildcard libnrm/isa/*.c)
QEMU_PLUGIN_OBJECTS := $(patsubst %.c,$(BUILD)/obj/plugin/%.o,$(QEMU_PLUGIN_SOURCES))
ALL += $(if $(QEMU_PLUGIN_HOST),$(BUILD)/lib/pitrace/qemu-plugin.so)

$(BUILD)/tidy/$(QEMU_PLUGIN_FOLDER)/%: PROJECT_CPPFLAGS += -I$(QEMU_PLUGIN_HOST)
$(QEMU_PLUGIN_OBJECTS): PROJECT_CPPFLAGS += -I$(QEMU_PLUGIN_HOST)
# The emulator has no sanitizer's run time, so the plugin has its own copies of the decoders.
$(QEMU_PLUGIN_OBJECTS) $(BUILD)/lib/pitrace/qemu-plugin.so: PROJECT_CFLAGS := \
	$(filter-out $(SANITIZE),$(PROJECT_CFLAGS))

$(BUILD)/obj/plugin/%.o: %.c
	$(compile)

# Its fork handlers and its threads' variables must outlive any unloading.
$(BUILD)/lib/pitrace/qemu-plugin.so: $(QEMU_PLUGIN_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete -o $@ $^ -lZydis

# Cross-builds swtrace and libperfutil into $(BUILD)/cross/ppc64le.
.PHONY: ppc64le
ppc64le:
	scripts/install-deps.sh build test
	$(GUEST_PYTHON) -m guest.power

# clang-tidy reads ppc64le code with the cross compiler's headers, and the host's for libraries.
$(foreach file,$(wildcard swtrace/*/arch/powerpc64le/*.c swtrace/engines/*/arch/powerpc64le/*.c),$(BUILD)/tidy/$(file).ok): \
	TIDY_FLAGS += --target=powerpc64le-linux-gnu
NO_TIDY += tests/subjects/foreign/%
