# SPDX-License-Identifier: MIT
# The program that `swtrace doctor --self-test` traces, embedded in swtrace. It takes none of the
# user's flags, which could ask for a C library.
KNOWN_PROGRAM := $(BUILD)/obj/known_program

$(KNOWN_PROGRAM): $(call sources,swtrace/commands/standalone) swtrace/commands/known_program.h
	@mkdir -p $(@D)
	$(CC) -I. -O1 -s -static -nostdlib -ffreestanding -fno-pie -fno-stack-protector \
		$(if $(filter aarch64,$(HOST_ARCH)),-mno-outline-atomics) -o $@ $(filter-out %.h,$^)

$(KNOWN_PROGRAM)_file.c: $(KNOWN_PROGRAM) scripts/embed.sh
	scripts/embed.sh known_program $< | sed 's|$(BUILD)/obj/||' >$@

$(KNOWN_PROGRAM)_file.o: $(KNOWN_PROGRAM)_file.c
	$(compile)

$(BUILD)/bin/swtrace: $(KNOWN_PROGRAM)_file.o
