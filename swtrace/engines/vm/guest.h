/* SPDX-License-Identifier: MIT */
/* What the guest's first process tells the collector of its kernel. */
#ifndef SWTRACE_ENGINES_VM_GUEST_H
#define SWTRACE_ENGINES_VM_GUEST_H

#include <glib.h>

#include "swtrace/engines/vm/shared.h"
#include "swtrace/recording/recording.h"

struct vm_guest {
	GString *files[VM_FILE_COUNT];
	bool known; /* The images have its symbols, and the plugin its hooks. */
};

void vm_guest_init(struct vm_guest *guest);
void vm_guest_deinit(struct vm_guest *guest);
/* Makes the guest known, if its symbols have been `sent` or are kept from an earlier run. */
NRM_MUST_CHECK struct nrm_error *vm_guest_settle(struct vm_guest *guest, bool sent,
						 struct recording *recording,
						 struct vm_shared *shared);

#endif
