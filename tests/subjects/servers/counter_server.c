// SPDX-License-Identifier: MIT
/*
 * A server with a thread for each connection, which counts the words that it is sent, and a client
 * that checks every answer.
 *
 *   counter_server serve PORT           answers on loopback until it is killed
 *   counter_server load PORT REQUESTS   prints the requests answered in a second
 */
#include "../hard/hard.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <time.h>

#define CONNECTIONS 8
#define BUCKETS 4096
#define MESSAGE 64

static struct sockaddr_in address = { .sin_family = AF_INET };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long counts[BUCKETS];
static long requests_each;

static unsigned int hash(const char *word)
{
	unsigned int value = 5381;

	while (*word)
		value = value * 33 + *word++;
	return value;
}

static NOT_INLINED void answer(const char *request, char *reply)
{
	unsigned int value = hash(request);
	long count;

	pthread_mutex_lock(&lock);
	count = ++counts[value % BUCKETS];
	pthread_mutex_unlock(&lock);
	snprintf(reply, MESSAGE, "%u %ld", value, count);
}

static void *converse(void *argument)
{
	char request[MESSAGE + 1] = "", reply[MESSAGE] = "";
	int peer = (int)(intptr_t)argument;

	while (recv(peer, request, MESSAGE, MSG_WAITALL) == MESSAGE) {
		answer(request, reply);
		REQUIRE(write(peer, reply, MESSAGE) == MESSAGE);
	}
	close(peer);
	return NULL;
}

static int open_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	REQUIRE(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	return fd;
}

static void serve(void)
{
	int listener = open_socket();

	REQUIRE(!bind(listener, (struct sockaddr *)&address, sizeof(address)));
	REQUIRE(!listen(listener, CONNECTIONS));
	for (;;) {
		intptr_t peer = accept(listener, NULL, NULL);
		pthread_t thread;

		REQUIRE(peer >= 0 && !pthread_create(&thread, NULL, converse, (void *)peer));
		pthread_detach(thread);
	}
}

static void *ask(void *unused)
{
	char request[MESSAGE] = "", reply[MESSAGE];
	int server = open_socket();

	REQUIRE(!connect(server, (struct sockaddr *)&address, sizeof(address)));
	for (long i = 0; i < requests_each; i++) {
		snprintf(request, sizeof(request), "word number %ld", i * i % 1009);
		REQUIRE(write(server, request, MESSAGE) == MESSAGE);
		REQUIRE(recv(server, reply, MESSAGE, MSG_WAITALL) == MESSAGE);
		REQUIRE(strtoul(reply, NULL, 10) == hash(request));
	}
	return unused;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void load(long requests)
{
	pthread_t threads[CONNECTIONS];
	double start = now();

	requests_each = requests / CONNECTIONS;
	for (int i = 0; i < CONNECTIONS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, ask, NULL));
	for (int i = 0; i < CONNECTIONS; i++)
		pthread_join(threads[i], NULL);
	printf("%.0f\n", (double)requests / (now() - start));
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 2);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = htons(strtol(argv[2], NULL, 10));
	if (argc == 3)
		serve();
	else
		load(strtol(argv[3], NULL, 10));
	return 0;
}
