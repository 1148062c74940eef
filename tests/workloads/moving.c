// SPDX-License-Identifier: GPL-2.0-only
/* Data behind pointers, in threads and in freed blocks, whose every access is known. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/workloads/common.h"

#define NR_THREADS 8

struct account {
	char name[24];
	volatile long balance;
	struct account *volatile next;
	double rate;
};

typedef struct {
	int length;
	volatile short items[];
} list_t;

struct account *volatile account;
volatile int *volatile numbers;
list_t *volatile list;
void *volatile untyped;
__thread volatile long depth = 5;
__thread struct account *volatile own_account;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static long rounds, sequence;
static atomic_bool is_done;

static struct account *new_account(void)
{
	return calloc(1, sizeof(struct account));
}

static void await_if_asked(char **arguments)
{
	if (*arguments)
		await_test();
}

/* The objects that it leaves behind are written too, and are never freed. */
static VISIBLE void move_once(long value)
{
	struct account *old = account;

	account = new_account();  /* the move */
	account->balance = value; /* the deposit */
	if (old)
		old->balance = -1;
}

static void moves(long count, char **arguments)
{
	await_if_asked(arguments);
	for (long i = 1; i <= count; i++)
		move_once(i);
}

static void chain(long count, char **arguments)
{
	struct account *first = new_account(), *second = new_account(), *other = new_account();

	account = first;
	first->next = second;
	second->balance = 1;
	first->next = other;
	second->balance = -1;
	other->balance = 2;
	second->next = first;
	account = second;
	first->next = second;
	first->balance = 3;
	account = NULL;
	first->balance = -1;
	/* Neither is an address. */
	account = (void *)-8L;
	account = (void *)16L;

	numbers = calloc(8, sizeof(int));
	numbers[0] = 4;
	numbers[5] = 5;
	list = calloc(1, 64);
	list->items[9] = 6;
	untyped = other;
	other->rate = 0.5;
}

static void run_threads(void *(*work)(void *), char **arguments)
{
	pthread_t threads[NR_THREADS];

	pthread_barrier_init(&barrier, NULL, NR_THREADS + 1);
	for (int i = 0; i < NR_THREADS; i++) {
		if (i == NR_THREADS / 2)
			await_if_asked(arguments);
		pthread_create(&threads[i], NULL, work, NULL);
	}
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* A thread also writes to the object that another thread has put there. */
static void *take_turns(void *unused)
{
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < rounds; i++) {
		pthread_mutex_lock(&lock);
		if (sequence++ % 2)
			account->balance = sequence;
		else
			move_once(sequence);
		pthread_mutex_unlock(&lock);
		sched_yield();
	}
	return NULL;
}

static void threads(long count, char **arguments)
{
	rounds = count;
	run_threads(take_turns, arguments);
}

static void *descend(void *unused)
{
	pthread_barrier_wait(&barrier);
	for (long i = 1; i <= rounds; i++) {
		depth = 5 + i;
		own_account = new_account();
		own_account->balance = i;
	}
	errno = 77;
	return NULL;
}

static void locals(long count, char **arguments)
{
	rounds = count;
	run_threads(descend, arguments);
	depth = 6;
}

static void blocked(long count, char **arguments)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	await_test();
	account = new_account();
	await_test();
	account->balance = 1;
}

static VISIBLE void close_account(struct account *closed)
{
	free(closed); /* the free */
	asm volatile("");
}

static void freed(long count, char **arguments)
{
	struct account *volatile stale;

	await_if_asked(arguments);
	untyped = malloc(sizeof(*stale));
	stale = malloc(sizeof(*stale)); /* the allocation */
	stale->balance = 1;
	/* This does not move the block. */
	stale = realloc(stale, sizeof(*stale) - 1);
	stale->balance = 2;
	close_account(stale);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the planted fault */
	stale->balance = 3; /* the use after free */
	account = malloc(sizeof(*stale));
	account->balance = 4;
}

/* At -O2, the first two are jumps, which leave no frame. */
static VISIBLE void set_name(char *name, const char *text, size_t size, char way)
{
	if (way == 'm') {
		memcpy(name, text, size); /* by memcpy */
	} else if (way == 's') {
		/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.strcpy): the planted fault */
		strcpy(name, text); /* by strcpy */
	} else if (way == 'p') {
		if (sprintf(name, "%s%c", text, way) < 0) /* by printf */
			abort();
	} else if (way == 'r') {
		if (read(open("/dev/zero", O_RDONLY), name, size) < 0) /* by read */
			abort();
	} else {
		for (size_t i = 0; i < size; i++)
			((volatile char *)name)[i] = text[i]; /* by loop */
	}
}

static void overflow(long count, char **arguments)
{
	account = new_account();
	set_name((char *)account, arguments[1], strlen(arguments[1]), *arguments[0]);
	asm volatile("");
}

static void *churn(void *unused)
{
	static struct account accounts[2];

	for (long i = 0; i < 20; i++) {
		account = &accounts[i % 2];
		depth++;
	}
	return NULL;
}

static void *start_threads(void *unused)
{
	for (pthread_t thread; !is_done; pthread_join(thread, NULL))
		pthread_create(&thread, NULL, churn, NULL);
	return NULL;
}

/* Moves the pointer and starts threads until the test says so. Nothing may interrupt its wait. */
static void storm(long count, char **arguments)
{
	struct epoll_event event = { EPOLLIN };
	int fd = epoll_create1(0);
	pthread_t starters[2];

	for (int i = 0; i < 2; i++)
		pthread_create(&starters[i], NULL, start_threads, NULL);
	epoll_ctl(fd, EPOLL_CTL_ADD, STDIN_FILENO, &event);
	printf("%d\n", getpid());
	fflush(stdout);
	if (epoll_wait(fd, &event, 1, -1) != 1)
		err(1, "epoll_wait");
	is_done = true;
	for (int i = 0; i < 2; i++)
		pthread_join(starters[i], NULL);
	puts("finished");
}

static volatile long nr_signals;

static void count_signal(int number)
{
	nr_signals++;
}

static void *execute(void *command)
{
	execlp("sh", "sh", "-c", command, NULL);
	return NULL;
}

/* It gets its own signals and no others, is stopped by a child, and ends in a thread's exec. */
static void signals(long count, char **arguments)
{
	pthread_t thread;

	signal(SIGURG, count_signal);
	signal(SIGTRAP, count_signal);
	for (long i = 1; i <= count; i++) {
		move_once(i);
		raise(i % 2 ? SIGURG : SIGTRAP);
	}
	if (!fork())
		execute("kill -STOP $PPID; until grep -q '^State:.[tT]' /proc/$PPID/status; do :; done;"
			"kill -CONT $PPID");
	wait(NULL);
	move_once(count + 1);
	printf("%ld signals\n", nr_signals);
	fflush(stdout);
	pthread_create(&thread, NULL, execute,
		       "while grep -q 'TracerPid:.[1-9]' /proc/$$/status; do :; done; exit 7");
	pthread_join(thread, NULL);
}

/* The next thread often starts just as the previous one ends. */
static void *descend_once(void *unused)
{
	depth = 6;
	return NULL;
}

static void relay(long count, char **arguments)
{
	for (pthread_t thread; count--; pthread_join(thread, NULL))
		pthread_create(&thread, NULL, descend_once, NULL);
}

static void *await_crowd(void *unused)
{
	pthread_barrier_wait(&barrier);
	depth = 6;
	return NULL;
}

static void crowd(long count, char **arguments)
{
	pthread_barrier_init(&barrier, NULL, count + 1);
	while (count--)
		pthread_create(&(pthread_t){ 0 }, NULL, await_crowd, NULL);
	pthread_barrier_wait(&barrier);
}

static void *pester(void *waiter)
{
	while (!is_done && !pthread_kill(*(pthread_t *)waiter, SIGWINCH))
		usleep(1000);
	return NULL;
}

/* Each wait must time out, and not early, under a stream of signals that are ignored. */
static void timeouts(long count, char **arguments)
{
	const struct timeval limit = { .tv_usec = 100000 };
	pthread_t self = pthread_self(), thread;
	int fd = epoll_create1(0), pair[2];
	sigset_t none;

	sigemptyset(&none);
	socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
	setsockopt(*pair, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	pthread_create(&thread, NULL, pester, &self);
	for (int i = 0; i < 4; i++) {
		double start = seconds_now();
		long result;

		errno = 0;
		if (i < 2)
			result = epoll_wait(fd, &(struct epoll_event){}, 1, 100);
		else if (i == 2)
			result = sigtimedwait(&none, NULL, &(struct timespec){ 0, 100000000 });
		else
			result = read(*pair, &(char){ 0 }, 1);
		printf("%ld %d %d\n", result, errno, seconds_now() - start > 0.09);
	}
	is_done = true;
	pthread_join(thread, NULL);
}

/* The child's copy of the block outlives the parent's. */
static void forked(long count, char **arguments)
{
	struct account *volatile copied = malloc(sizeof(*copied)); /* the forked allocation */

	copied->balance = 1;
	if (!fork()) {
		raise(SIGSTOP);
		copied->balance = 2;
		_exit(0);
	}
	int child = waitpid(-1, NULL, WUNTRACED);

	free(copied);
	kill(child, SIGCONT);
	wait(NULL);
}

/* It ends before memprof can notice that it was not held. */
static void unheld(long count, char **arguments)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	move_once(1);
}

static volatile long *depths[NR_THREADS + 1];

/* The threads take turns. Each writes to the copy of every thread, and the main thread is first. */
static void *write_all_copies(void *number)
{
	long own = (long)number;

	depths[own] = &depth;
	for (long writer = 0; writer < rounds; writer++) {
		pthread_barrier_wait(&barrier);
		for (long i = 0; writer == own && i < rounds; i++)
			*depths[i] = 100 * (own + 1) + i;
	}
	pthread_barrier_wait(&barrier);
	return NULL;
}

/* The second set of threads reuses the stacks of the first, where their copies lay. */
static void neighbours(long count, char **arguments)
{
	pthread_t threads[NR_THREADS + 1];

	rounds = count = MIN(count, NR_THREADS + 1);
	pthread_barrier_init(&barrier, NULL, rounds);
	for (int set = 0; set < 2; set++) {
		for (long i = 1; i < count; i++)
			pthread_create(&threads[i], NULL, write_all_copies, (void *)i);
		if (!set)
			await_if_asked(arguments);
		write_all_copies(NULL);
		for (long i = 1; i < count; i++)
			pthread_join(threads[i], NULL);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "moves", moves },	      { "chain", chain },
		{ "threads", threads },	      { "locals", locals },
		{ "blocked", blocked },	      { "freed", freed },
		{ "overflow", overflow },     { "storm", storm },
		{ "signals", signals },	      { "relay", relay },
		{ "crowd", crowd },	      { "timeouts", timeouts },
		{ "forked", forked },	      { "unheld", unheld },
		{ "neighbours", neighbours }, {},
	};

	return run_mode(modes, argc, argv);
}
