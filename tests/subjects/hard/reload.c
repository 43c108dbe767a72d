// SPDX-License-Identifier: MIT
/* Unloads a library, and loads another at its address. */
#include "hard.h"

#include <dlfcn.h>

static void *use(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	REQUIRE(function);
	printf("%d\n", ((int (*)(void))function)());
	dlclose(library);
	return function;
}

static NOT_INLINED void use_both(void)
{
	void *first = use("./plugin1", "plugin_1");

	printf("same address %d\n", first == use("./plugin2", "plugin_2"));
}

MODES({ "both", use_both })
