/* SPDX-License-Identifier: GPL-2.0-only */
/* What a collector asks of its session. Each request is checked against the caller's rights. */
#ifndef PITRACE_CONTROL_H
#define PITRACE_CONTROL_H

#include "session.h"

struct pi_session *pi_session_open(const struct pitrace_create *request);
/* Detaches everything and drops the file's reference. */
void pi_session_close(struct pi_session *session);

int pi_session_attach(struct pi_session *session, const struct pitrace_target *target);
int pi_session_detach(struct pi_session *session, const struct pitrace_target *target);
int pi_session_consume(struct pi_session *session, struct pitrace_consume *request);
int pi_session_set_function(struct pi_session *session, const struct pitrace_function *request);
int pi_session_set_stack(struct pi_session *session, const struct pitrace_stack *request);

#endif
