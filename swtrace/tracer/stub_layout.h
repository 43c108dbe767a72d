/* SPDX-License-Identifier: MIT */
/* Where each arch/NAME/stub.S finds the members of struct stub_step and struct stub_frame. */
#ifndef SWTRACE_TRACER_STUB_LAYOUT_H
#define SWTRACE_TRACER_STUB_LAYOUT_H

#define STEP_NUMBER 0
#define STEP_ARGUMENTS 8
#define STEP_EXPECTED 56
#define STEP_WEIGHT 64
#define STEP_IF_ZERO 72
#define STEP_FRAME 80
#define STEP_FATAL_EVENTS 88
#define STEP_EVENTS_SEEN 102
#define STEP_SIZE 112

#define FRAME_PC 0
#define FRAME_SP 8
#define FRAME_KEPT 16
#define FRAME_NUMBER 32
#define FRAME_ARGUMENTS 40
#define FRAME_DONE 88

#endif
