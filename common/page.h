/* SPDX-License-Identifier: MIT */
/* One self-contained HTML page, assembled from files that are embedded in the command. */
#ifndef COMMON_PAGE_H
#define COMMON_PAGE_H

#include <glib.h>

/* mk/web.mk makes tables of these. One ends with an entry that has no path. */
struct embedded_file {
	const char *path; /* From the root of the source tree. */
	const unsigned char *bytes;
	size_t size;
};

/*
 * Every .css file applies, in order. Every .js file is a module that others import by its path, as
 * in `import { el } from "web/dom.js"`. The body starts empty.
 */
struct page {
	const char *title;
	const struct embedded_file *files;
	const char *main_module;
	const char *json; /* What pageData() of web/dom.js returns. May be NULL. */
};

/*
 * The page carries a content security policy under which only its own scripts run and only its own
 * server can be reached. The caller owns the result, and *policy_ret unless that is NULL.
 */
GString *page_render(const struct page *page, char **policy_ret);

#endif
