/* SPDX-License-Identifier: GPL-3.0-or-later */
/* bfd.h refuses to be read unless a package is named first. */
#ifndef POST_CODE_BINUTILS_H
#define POST_CODE_BINUTILS_H

#define PACKAGE "pitrace"
#include <bfd.h>
#include <dis-asm.h>

#endif
