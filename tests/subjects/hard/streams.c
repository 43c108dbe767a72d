// SPDX-License-Identifier: MIT
/*
 * Streams numbered words through a pipe, a Unix socket and TCP until a file named stop exists.
 * Like many programs it takes a blocking transfer to be whole. Readers check every word.
 */
#include "hard.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define STREAMS 3
#define WORDS 40000
#define BYTES (WORDS * sizeof(uint64_t))

struct stream {
	int ends[2];
	int is_pipe;
	uint64_t sent, received;
	uint64_t out[WORDS], in[WORDS];
};

static struct stream streams[STREAMS];

static void *produce(void *argument)
{
	struct stream *stream = argument;
	struct iovec halves[] = { { stream->out, 1001 },
				  { (char *)stream->out + 1001, BYTES - 1001 } };

	for (int round = 0; access("stop", F_OK); round++) {
		for (int i = 0; i < WORDS; i++)
			stream->out[i] = stream->sent++;
		REQUIRE((round % 2 ? write(stream->ends[1], stream->out, BYTES)
				   : writev(stream->ends[1], halves, 2)) == BYTES);
		usleep(round % 3 * 1000);
	}
	close(stream->ends[1]);
	return NULL;
}

static size_t receive(struct stream *stream)
{
	size_t size = 0;
	ssize_t got;

	if (!stream->is_pipe)
		return recv(stream->ends[0], stream->in, BYTES, MSG_WAITALL);
	while (size < BYTES &&
	       (got = read(stream->ends[0], (char *)stream->in + size, BYTES - size)) > 0)
		size += got;
	return size;
}

static void *consume(void *argument)
{
	struct stream *stream = argument;

	for (size_t size; (size = receive(stream));) {
		REQUIRE(size == BYTES);
		for (int i = 0; i < WORDS; i++)
			REQUIRE(stream->in[i] == stream->received++);
		usleep(1000);
	}
	return NULL;
}

static void connect_over_tcp(int ends[2])
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), size = 1 << 16;

	REQUIRE(!setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)));
	REQUIRE(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1));
	REQUIRE(!getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }));
	ends[1] = socket(AF_INET, SOCK_STREAM, 0);
	REQUIRE(!setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)));
	REQUIRE(!connect(ends[1], (void *)&address, sizeof(address)));
	ends[0] = accept(listener, NULL, NULL);
}

int main(void)
{
	pthread_t threads[STREAMS][2];

	streams[0].is_pipe = 1;
	REQUIRE(!pipe(streams[0].ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, streams[1].ends));
	connect_over_tcp(streams[2].ends);
	for (int i = 0; i < STREAMS; i++) {
		REQUIRE(!pthread_create(&threads[i][0], NULL, produce, &streams[i]));
		REQUIRE(!pthread_create(&threads[i][1], NULL, consume, &streams[i]));
	}
	touch("pid");
	for (int i = 0; i < STREAMS; i++) {
		pthread_join(threads[i][0], NULL);
		pthread_join(threads[i][1], NULL);
		REQUIRE(streams[i].sent && streams[i].received == streams[i].sent);
	}
	puts("untraced");
	return 0;
}
