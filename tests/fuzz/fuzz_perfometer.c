// SPDX-License-Identifier: MIT
#include "perfometer/wire/message.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(json_t) message = NULL;
	g_autoptr(json_t) again = NULL;
	enum wire_type type, type_again;
	struct nrm_error *error = wire_message_parse((const char *)data, size, &type, &message);

	if (!error) {
		/* A relay passes messages on, so what is accepted must be accepted again. */
		g_autofree char *text = wire_message_text(message);

		g_assert_null(wire_message_parse(text, strlen(text), &type_again, &again));
		g_assert_true(type == type_again);
	}
	nrm_error_free(error);
	return 0;
}
