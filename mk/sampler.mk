# SPDX-License-Identifier: MIT
SWTRACE_LIBS += -llzma -lz -Wl,--gc-sections
