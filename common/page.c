/* SPDX-License-Identifier: MIT */
#include "common/page.h"

#include <string.h>

static void append_styles(GString *html, const struct page *page, const char *nonce)
{
	g_string_append_printf(html, "<style nonce=\"%s\">\n", nonce);
	for (const struct embedded_file *file = page->files; file->path; file++)
		if (g_str_has_suffix(file->path, ".css"))
			g_string_append_len(html, (const char *)file->bytes, (gssize)file->size);
	g_string_append(html, "</style>\n");
}

/* An import map lets modules import each other inside one file, so no bundler is needed. */
static void append_modules(GString *html, const struct page *page, const char *nonce)
{
	const char *separator = "";

	g_string_append_printf(html, "<script type=\"importmap\" nonce=\"%s\">{\"imports\":{",
			       nonce);
	for (const struct embedded_file *file = page->files; file->path; file++) {
		if (!g_str_has_suffix(file->path, ".js"))
			continue;
		g_autofree char *source = g_strdup_printf("%.*s\n//# sourceURL=%s", (int)file->size,
							  file->bytes, file->path);
		g_autofree char *encoded = g_base64_encode((guchar *)source, strlen(source));

		g_string_append_printf(html, "%s\n\"%s\":\"data:text/javascript;base64,%s\"",
				       separator, file->path, encoded);
		separator = ",";
	}
	g_string_append(html, "}}</script>\n");
	g_string_append_printf(html,
			       "<script type=\"module\" nonce=\"%s\">import \"%s\";</script>\n",
			       nonce, page->main_module);
}

/* JSON has a '<' only inside strings, where its escape means the same and cannot end the script. */
static void append_data(GString *html, const char *json)
{
	g_string_append(html, "<script type=\"application/json\" id=\"page-data\">");
	for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1) {
		g_string_append_len(html, json, bracket - json);
		g_string_append(html, "\\u003c");
	}
	g_string_append(html, json);
	g_string_append(html, "</script>\n");
}

GString *page_render(const struct page *page, char **policy_ret)
{
	const char *json = page->json ? page->json : "null";
	g_autofree char *valid_title = g_utf8_make_valid(page->title, -1);
	g_autofree char *title = g_markup_escape_text(valid_title, -1);
	/* No text can hold its own digest, and the same trace gives the same file. */
	g_autofree char *content = g_strconcat(title, json, NULL);
	g_autofree char *nonce = g_compute_checksum_for_string(G_CHECKSUM_SHA256, content, -1);
	g_autofree char *policy = g_strdup_printf(
		"default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; "
		"connect-src 'self'; base-uri 'none'; form-action 'none'",
		nonce, nonce);
	GString *html = g_string_new(NULL);

	g_string_append_printf(
		html,
		"<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<link rel=\"icon\" href=\"data:,\">\n<title>%s</title>\n",
		policy, title);
	append_styles(html, page, nonce);
	append_data(html, json);
	append_modules(html, page, nonce);
	g_string_append(html, "</head>\n<body><noscript>This page needs JavaScript.</noscript>"
			      "</body>\n</html>\n");
	if (policy_ret)
		*policy_ret = g_steal_pointer(&policy);
	return html;
}
