# SPDX-License-Identifier: MIT
$(BUILD)/tests/unit/test_sampling: $(call objects, \
	$(addprefix swtrace/images/,jit_map.c kernel.c regions.c symbols.c) \
	$(addprefix swtrace/engines/sampler/,events.c record.c thinner.c watcher.c) swtrace/system/proc.c \
	$(call sources,swtrace/engines/sampler/arch))
