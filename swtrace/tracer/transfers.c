// SPDX-License-Identifier: MIT
/*
 * The rest of a transfer is made with the program's own call number, which its seccomp filter
 * allows. On a socket a wait comes first. It keeps the deadline, which no argument could, and it
 * leaves an error such as a reset for the program's next call, as the kernel does.
 */
#include "swtrace/tracer/transfers.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "libnrm/writer.h"
#include "swtrace/system/proc.h"
#include "swtrace/tracer/descriptor.h"
#include "swtrace/tracer/timeouts.h"

#define NONE (-1)

enum shape {
	BUFFER, /* Its address is the argument before the count. */
	VECTOR,
	MESSAGE,
	MESSAGES,
	FROM_FILE,
	FROM_PIPE,
	CONNECTION,
};

/* The last three are indices of arguments, or NONE. */
static const struct transfer {
	int number;
	enum shape shape;
	short direction;
	int fd, count, socket_flags;
} transfers[] = {
	{ SYS_read, BUFFER, POLLIN, 0, 2, NONE },
	{ SYS_pread64, BUFFER, POLLIN, 0, 2, NONE },
	{ SYS_recvfrom, BUFFER, POLLIN, 0, 2, 3 },
	{ SYS_getrandom, BUFFER, POLLIN, NONE, 1, NONE },
	{ SYS_write, BUFFER, POLLOUT, 0, 2, NONE },
	{ SYS_sendto, BUFFER, POLLOUT, 0, 2, 3 },
#ifdef SYS_send
	{ SYS_recv, BUFFER, POLLIN, 0, 2, 3 },
	{ SYS_send, BUFFER, POLLOUT, 0, 2, 3 },
#endif
	{ SYS_readv, VECTOR, POLLIN, 0, 2, NONE },
	{ SYS_preadv, VECTOR, POLLIN, 0, 2, NONE },
	{ SYS_preadv2, VECTOR, POLLIN, 0, 2, NONE },
	{ SYS_writev, VECTOR, POLLOUT, 0, 2, NONE },
	{ SYS_pwritev2, VECTOR, POLLOUT, 0, 2, NONE },
	{ SYS_recvmsg, MESSAGE, POLLIN, 0, NONE, 2 },
	{ SYS_sendmsg, MESSAGE, POLLOUT, 0, NONE, 2 },
	{ SYS_recvmmsg, MESSAGES, POLLIN, 0, 2, 3 },
	{ SYS_sendmmsg, MESSAGES, POLLOUT, 0, 2, 3 },
	{ SYS_sendfile, FROM_FILE, POLLOUT, 0, 3, NONE },
	{ SYS_copy_file_range, FROM_FILE, POLLOUT, 2, 4, NONE },
	{ SYS_splice, FROM_PIPE, POLLOUT, 2, 4, NONE },
	{ SYS_accept, CONNECTION, POLLIN, 0, NONE, NONE },
	{ SYS_accept4, CONNECTION, POLLIN, 0, NONE, NONE },
	{ SYS_connect, CONNECTION, POLLOUT, 0, NONE, NONE },
};

/* One call that is being planned. */
struct job {
	struct stub_plan *plan;
	struct cut_call *call;
	const struct transfer *transfer;
	bool sends;
	int fd;
	unsigned int flags;
	struct descriptor descriptor;
	uint64_t goal; /* The count at which it would end. */
	struct msghdr message;
	struct iovec piece; /* What is left of the buffer at which it stopped. */
	uint64_t later; /* The address of the program's iovecs after that one. */
	uint64_t later_count;
};

static const struct transfer *find(int64_t number)
{
	for (size_t i = 0; i < G_N_ELEMENTS(transfers); i++)
		if (transfers[i].number == number)
			return &transfers[i];
	return NULL;
}

bool transfers_include(int64_t number)
{
	return find(number);
}

static uint64_t timeout_of(const struct descriptor *descriptor, const struct transfer *transfer)
{
	return transfer->direction == POLLOUT ? descriptor->send_timeout
					      : descriptor->receive_timeout;
}

bool transfers_is_timed(pid_t tid, const struct system_call *made)
{
	const struct transfer *transfer = find(made->number);
	struct descriptor descriptor;

	if (!transfer || transfer->fd == NONE)
		return false;
	descriptor_read(tid, (int)made->args[transfer->fd], &descriptor);
	return timeout_of(&descriptor, transfer);
}

static bool fetch(const struct job *job, uint64_t address, void *out, size_t size)
{
	return proc_memory(job->plan->tid, address, out, size) == size;
}

static bool was_woken(const struct job *job)
{
	return cut_call_was_woken(job->plan->tid, job->call);
}

static bool is_socket(const struct job *job)
{
	return job->descriptor.kind >= DESCRIPTOR_STREAM;
}

/* Returns the bytes of the whole vector, and finds the place in it that `done` bytes reach. */
static uint64_t locate(struct job *job, uint64_t address, uint64_t count, uint64_t done)
{
	struct iovec vector[IOV_MAX];
	uint64_t total = 0;

	if (count > IOV_MAX || !fetch(job, address, vector, count * sizeof(*vector)))
		return 0;
	for (uint64_t i = 0; i < count; total += vector[i++].iov_len) {
		if (done < total || done - total >= vector[i].iov_len)
			continue;
		job->piece.iov_base = (char *)vector[i].iov_base + (done - total);
		job->piece.iov_len = vector[i].iov_len - (done - total);
		job->later = address + (i + 1) * sizeof(*vector);
		job->later_count = count - (i + 1);
	}
	return total;
}

static uint64_t amount_asked(struct job *job)
{
	const uint64_t *args = job->call->made.args, done = job->call->done;
	const uint64_t most = INT_MAX & -getpagesize(); /* No call moves more. */
	uint64_t amount = job->transfer->count == NONE ? 0 : args[job->transfer->count];

	if (job->transfer->shape == MESSAGES)
		return MIN((uint32_t)amount, job->sends ? IOV_MAX : UINT32_MAX);
	if (job->transfer->shape == VECTOR)
		amount = locate(job, args[1], amount, done);
	if (job->transfer->shape == MESSAGE &&
	    fetch(job, args[1], &job->message, sizeof(job->message)))
		amount =
			locate(job, (uintptr_t)job->message.msg_iov, job->message.msg_iovlen, done);
	return MIN(amount, most);
}

static bool source_has_more(const struct job *job)
{
	const struct system_call *made = &job->call->made;
	unsigned int input = made->number == SYS_sendfile ? 1 : 0;
	struct descriptor source;

	descriptor_read(job->plan->tid, (int)made->args[input], &source);
	if (job->transfer->shape == FROM_PIPE)
		return source.unread;
	if (made->args[input + 1])
		fetch(job, made->args[input + 1], &source.position, sizeof(source.position));
	return source.position < source.size;
}

/* On a stream, sendmmsg() counts a message of which only a part has gone. */
static bool last_message_is_whole(struct job *job)
{
	struct mmsghdr last;

	return fetch(job, job->call->made.args[1] + (job->call->done - 1) * sizeof(last), &last,
		     sizeof(last)) &&
	       last.msg_len ==
		       locate(job, (uintptr_t)last.msg_hdr.msg_iov, last.msg_hdr.msg_iovlen, 0);
}

static bool sending_goes_on(struct job *job)
{
	enum descriptor_kind kind = job->descriptor.kind;

	switch (job->transfer->shape) {
	case FROM_FILE:
	case FROM_PIPE:
		/* Into a pipe these move only what fits at once. */
		return kind != DESCRIPTOR_PIPE && source_has_more(job) && was_woken(job);
	case MESSAGES:
		return last_message_is_whole(job) && was_woken(job);
	default:
		if (kind == DESCRIPTOR_STREAM)
			return job->descriptor.inspected || was_woken(job);
		return kind == DESCRIPTOR_PIPE || kind == DESCRIPTOR_TERMINAL ||
		       kind == DESCRIPTOR_ENDLESS;
	}
}

static bool was_interrupted_between_messages(const struct job *job)
{
	struct timespec left = { .tv_sec = 1 };
	int code;

	fetch(job, job->call->made.args[4], &left, sizeof(left));
	if (job->flags & MSG_WAITFORONE || (!left.tv_sec && !left.tv_nsec) || !was_woken(job))
		return false;
	if (job->call->done == job->call->done_at_last_look)
		return true;
	/* Some kernels leave the interruption in the socket, as an error for the next call. */
	code = descriptor_take_error(job->plan->tid, job->fd);
	return !code || code == ERESTARTSYS || code == EINTR;
}

static bool receiving_goes_on(struct job *job)
{
	const struct descriptor *descriptor = &job->descriptor;

	if (job->transfer->shape == MESSAGES)
		return was_interrupted_between_messages(job);
	if (descriptor->kind == DESCRIPTOR_ENDLESS)
		return true;
	if (descriptor->kind != DESCRIPTOR_STREAM && descriptor->kind != DESCRIPTOR_TERMINAL)
		return false;
	/*
	 * Passed descriptors end a read. More may come, but the kernel has overwritten the size of
	 * the buffer for them, and a read without that buffer would lose them.
	 */
	if (descriptor->at_urgent_data || job->message.msg_flags & MSG_CTRUNC ||
	    (descriptor->local && job->message.msg_control))
		return false;
	if (job->flags & MSG_WAITALL)
		return (descriptor->inspected && !(job->flags & MSG_PEEK)) || was_woken(job);
	job->goal = MIN(job->goal, (uint64_t)descriptor->least_read);
	return (uint64_t)job->call->done < job->goal && was_woken(job);
}

static bool may_block(const struct job *job)
{
	const struct system_call *made = &job->call->made;

	if ((made->number == SYS_pwritev2 || made->number == SYS_preadv2) &&
	    made->args[5] & RWF_NOWAIT)
		return false;
	return job->descriptor.blocks && !(job->flags & MSG_DONTWAIT);
}

/* Whether a call that has moved something would have gone on. Most are told apart cheaply. */
static bool goes_on(struct job *job)
{
	job->goal = amount_asked(job);
	if ((uint64_t)job->call->done >= job->goal)
		return false;
	if (job->fd == NONE)
		return true;
	if (!job->sends && !(job->flags & MSG_WAITALL) &&
	    !descriptor_is_endless(job->plan->tid, job->fd) && !was_woken(job))
		return false;
	descriptor_read(job->plan->tid, job->fd, &job->descriptor);
	return may_block(job) && (job->sends ? sending_goes_on(job) : receiving_goes_on(job));
}

/* Whether progress since the last look has started the timeout afresh. */
static bool timer_was_reset(const struct job *job)
{
	int64_t moved = job->call->done - job->call->done_at_last_look;

	if (!moved || job->descriptor.kind == DESCRIPTOR_TERMINAL)
		return moved;
	if (job->transfer->shape == MESSAGES)
		return job->call->done_at_last_look;
	/* A Unix socket's does whenever its reader makes room. */
	return job->sends && job->descriptor.local && job->descriptor.unsent < moved &&
	       was_woken(job);
}

static void add_wait(struct job *job)
{
	uint64_t timeout = timeout_of(&job->descriptor, job->transfer);
	struct cut_call *call = job->call;
	struct stub_step *wait;

	if (timeout && timer_was_reset(job))
		call->deadline = nrm_now() + timeout;
	/* sendfile() and splice() may have stopped with room left, which a wait would overlook. */
	if (!timeout && (!is_socket(job) || job->transfer->shape >= FROM_FILE))
		return;
	if (call->ready || (!call->may_poll && proc_has_own_seccomp(job->plan->tid)))
		return;
	wait = stub_add_wait(job->plan, job->fd, job->transfer->direction,
			     timeout ? timeouts_add_left(job->plan, call, timeout) : 0);
	if (call->done)
		wait->fatal_events = job->sends ? POLLHUP : POLLHUP | POLLERR;
	else if (call->made.number == SYS_connect && !job->descriptor.local)
		wait->if_zero = -EINPROGRESS;
	else if (is_socket(job))
		wait->if_zero = -EAGAIN;
}

static struct stub_step *add_vector(struct job *job, struct system_call rest, uint64_t vector,
				    uint64_t count)
{
	struct msghdr message = { .msg_iov = GSIZE_TO_POINTER(vector), .msg_iovlen = count };

	if (job->transfer->shape == VECTOR) {
		rest.args[1] = vector;
		rest.args[2] = count;
	} else {
		rest.args[1] = stub_add_data(job->plan, &message, sizeof(message));
	}
	return stub_add_call(job->plan, &rest);
}

static void add_vectors(struct job *job, const struct system_call *rest, uint64_t left)
{
	struct stub_step *first;

	job->piece.iov_len = MIN(job->piece.iov_len, left);
	first = add_vector(job, *rest, stub_add_data(job->plan, &job->piece, sizeof(job->piece)),
			   1);
	if (job->piece.iov_len == left)
		return;
	first->expected = (int64_t)job->piece.iov_len;
	add_vector(job, *rest, job->later, job->later_count);
}

static void add_rest(struct job *job)
{
	const struct transfer *transfer = job->transfer;
	struct system_call rest = job->call->made;
	uint64_t done = job->call->done;

	if (transfer->socket_flags != NONE)
		rest.args[transfer->socket_flags] &= ~MSG_FASTOPEN;
	if (transfer->shape == VECTOR || transfer->shape == MESSAGE) {
		add_vectors(job, &rest, job->goal - done);
		return;
	}
	rest.args[transfer->count] = job->goal - done;
	if (transfer->shape == BUFFER)
		rest.args[transfer->count - 1] += done;
	if (transfer->shape == MESSAGES)
		rest.args[1] += done * sizeof(struct mmsghdr);
	if (transfer->shape == FROM_PIPE)
		rest.args[5] |= SPLICE_F_NONBLOCK;
	if (rest.number == SYS_sendto || rest.number == SYS_recvfrom)
		rest.args[4] = rest.args[5] = 0;
	stub_add_call(job->plan, &rest);
}

/* With nothing done, only a timeout needs more than a restart. */
static void plan_fresh_start(struct job *job)
{
	if (job->fd == NONE)
		return;
	descriptor_read(job->plan->tid, job->fd, &job->descriptor);
	/* A terminal that waits for some bytes starts its timer with the first. */
	if (!timeout_of(&job->descriptor, job->transfer) ||
	    (!is_socket(job) && job->descriptor.least_read))
		return;
	add_wait(job);
	stub_add_call(job->plan, &job->call->made);
}

void transfers_plan(struct stub_plan *plan, struct cut_call *call)
{
	const struct transfer *transfer = find(call->made.number);
	struct job job = { .plan = plan, .call = call, .transfer = transfer };

	if (!transfer)
		return;
	job.sends = transfer->direction == POLLOUT;
	job.fd = transfer->fd == NONE ? NONE : (int)call->made.args[transfer->fd];
	job.flags = transfer->socket_flags == NONE ? 0 : call->made.args[transfer->socket_flags];
	if (!call->done) {
		plan_fresh_start(&job);
	} else if (!goes_on(&job)) {
		return;
	} else if (job.flags & MSG_PEEK && !job.sends) {
		call->if_handled = (int32_t)call->done;
		call->done = 0;
	} else {
		add_wait(&job);
		add_rest(&job);
	}
	call->done_at_last_look = call->done;
}
