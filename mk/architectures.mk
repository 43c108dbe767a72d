# SPDX-License-Identifier: MIT
# The plugins of the qemu and vm engines, on hosts where they can find the emulated registers.
EMULATOR_FOLDER := swtrace/engines/emulator/standalone
EMULATOR_HOST := $(wildcard $(EMULATOR_FOLDER)/arch/$(HOST_ARCH))
OWN_FILES := $(BUILD)/lib/pitrace
plugin_objects = $(patsubst %.c,$(BUILD)/obj/plugin/%.o,$(call sources,$(1)))
VM_FOLDER := swtrace/engines/vm/standalone
# The compiler of the first process of each guest. A guest without one, or its C library, is left out.
VM_CC_x86_64 = $(CC)
VM_CC_ppc64le = powerpc64le-linux-gnu-gcc
VM_CC_aarch64 = aarch64-linux-gnu-gcc
VM_GUESTS := $(foreach guest,x86_64 ppc64le aarch64,$(if $(filter /%, \
	$(shell $(VM_CC_$(guest)) -print-file-name=libc.a 2>/dev/null)),$(guest)))
ALL += $(if $(EMULATOR_HOST),$(addprefix $(OWN_FILES)/,qemu-plugin.so vm-plugin.so vm-relay \
	$(VM_GUESTS:%=vm-init-%)) $(BUILD)/bin/pi_fetch_kernel.sh)

$(BUILD)/obj/plugin/%.o $(BUILD)/tidy/swtrace/engines/%: PROJECT_CPPFLAGS += $(EMULATOR_HOST:%=-I%)
# The emulator has no sanitizer's run time, so the plugins have their own copies of the decoders.
$(BUILD)/obj/plugin/%.o $(OWN_FILES)/%-plugin.so: PROJECT_CFLAGS := \
	$(filter-out $(SANITIZE),$(PROJECT_CFLAGS))

$(BUILD)/obj/plugin/%.o: %.c
	$(compile)

$(OWN_FILES)/qemu-plugin.so: $(call plugin_objects,swtrace/engines/qemu/standalone)
$(OWN_FILES)/vm-plugin.so: $(call plugin_objects,$(VM_FOLDER)/plugin)

# Their fork handlers and their threads' variables must outlive any unloading.
$(OWN_FILES)/%-plugin.so: $(call plugin_objects,$(EMULATOR_FOLDER) libnrm/isa) \
			  $(addprefix $(BUILD)/obj/plugin/libnrm/,bytes.o write/calls.o)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete -o $@ $^ -lZydis $(call package_libs,glib-2.0)

$(OWN_FILES)/vm-relay: $(call objects,$(call sources,$(VM_FOLDER)/relay))
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(call package_libs,glib-2.0)

# The host's flags may not suit another compiler.
$(OWN_FILES)/vm-init-%: $(wildcard $(VM_FOLDER)/init/*.[ch]) swtrace/engines/vm/hypercall.h \
			swtrace/engines/vm/port.h
	@mkdir -p $(@D)
	$(VM_CC_$*) -I. -Iinclude -D_GNU_SOURCE $(filter -std=% -W%,$(PROJECT_CFLAGS)) -Os -static \
		-o $@ $(filter %.c,$^)

$(BUILD)/bin/pi_fetch_kernel.sh: scripts/pi_fetch_kernel.sh
	install -D $< $@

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
