// SPDX-License-Identifier: MIT
/* Only the parser: carrying out a request would trace whatever process it named. */
#include "swtrace/collector/message.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree struct message *message = g_new(struct message, 1);
	struct nrm_error *error = message_parse(data, size, message);

	if (!error)
		g_assert_true(sizeof(message->header) + message->header.pid_count * sizeof(pid_t) +
				      strlen(message->text) ==
			      size);
	nrm_error_free(error);
	return 0;
}
