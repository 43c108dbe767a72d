/* SPDX-License-Identifier: MIT */
/* Reaching programs, staying in touch with them, and taking in what they send. */
#ifndef PERFOMETER_SERVER_CONNECTION_H
#define PERFOMETER_SERVER_CONNECTION_H

#include "perfometer/server/program.h"

/* A program that is out of reach for `patience` seconds is given up. */
NRM_MUST_CHECK struct nrm_error *connections_start(double patience);
NRM_MUST_CHECK struct nrm_error *connections_accept(struct wire_address *address);
NRM_MUST_CHECK struct nrm_error *connections_add(const struct wire_address *address,
						 struct program **ret);
/* Whether any program is, or may again be, in touch. */
bool connections_active(void);

/* Consumes the message. Returns whether the program is connected. */
bool connection_send(struct program *program, json_t *message);
/* Stops watching it, and leaves it running. */
void connection_give_up(struct program *program, const char *why);
/* For one that is lost. */
void connection_retry(struct program *program);

/* Switches a metric in every program, also in those that come later. */
void connections_select(const char *metric, bool on);
/* After a change to the alarms. */
void connections_send_alarms(void);

#endif
