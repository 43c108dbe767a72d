/* SPDX-License-Identifier: GPL-3.0-or-later */
#ifndef POST_VIEWER_PAGE_H
#define POST_VIEWER_PAGE_H

#include "common/page.h"
#include "post/io/output.h"

#define VIEWER_MODULE "post/viewer/page/main.js"
#define COMPARISON_MODULE "post/viewer/page/compare.js"

/* mk/viewer.mk makes this from web/ and page/. */
extern const struct embedded_file viewer_page_files[];

static inline void output_page(struct output *out, const struct page *page)
{
	g_autoptr(GString) html = page_render(page, NULL);

	output_write(out, html->str, html->len);
}

#endif
