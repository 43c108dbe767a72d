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

# Cross-builds into $(BUILD)/cross/NAME.
.PHONY: ppc64le aarch64
ppc64le aarch64:
	scripts/install-deps.sh build test
	$(GUEST_PYTHON) -m guest.cross $@

# clang-tidy reads foreign code with the cross compiler's headers, and the host's for libraries.
tidied_for = $(patsubst %,$(BUILD)/tidy/%.ok,\
	$(wildcard swtrace/*/arch/$(1)/*.c swtrace/engines/*/arch/$(1)/*.c))
$(call tidied_for,powerpc64le): TIDY_FLAGS += --target=powerpc64le-linux-gnu
$(call tidied_for,aarch64): TIDY_FLAGS += --target=aarch64-linux-gnu
NO_TIDY += tests/subjects/foreign/%
