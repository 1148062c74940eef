// SPDX-License-Identifier: GPL-2.0-only
/* Accesses to variables, for bp-watch. The tests find lines by the comments at their ends. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/wait.h>

#include "tests/workloads/common.h"

enum {
	NR_THREADS = 8,
	MAX_BIRTHS = 2000,
};

volatile long counter, constructed = 3;
volatile struct {
	const char *name;
	struct {
		short min;
		int max;
	} limits[4];
	float ratio;
	double scale;
	bool is_on;
	enum {
		IDLE,
		BUSY
	} state;
	unsigned int spare : 5;
	int level : 6;
} config = { .ratio = 0.5F, .level = 1 };
volatile struct __attribute__((packed, aligned(8))) {
	char before[6];
	uint32_t across;
	unsigned char three[3];
} packed;
volatile struct {
	long left, right;
} pair __attribute__((aligned(16)));
char buffer[4096] __attribute__((aligned(64)));
long (*volatile callback)(long number);

static void __attribute__((constructor)) construct(void)
{
	constructed = 4;
}

static VISIBLE void writes(long count, char **arguments)
{
	for (long i = 1; i <= count; i++)
		counter = i; /* the write */
}

/* Once for each line of input, and with other values each time. */
static VISIBLE void rounds(long count, char **arguments)
{
	printf("%p ", (void *)&counter);
	fflush(stdout);
	for (long i = 1; i <= count; i++) {
		await_test();
		counter = i;
	}
	await_test();
}

static VISIBLE void types(long count, char **arguments)
{
	config.limits[2].min = 7;
	config.limits[2].max = -1;
	config.limits[2].max = 150;
	config.name = (const char *)0xabc0;
	config.ratio = 0.1F;
	config.scale = -2.25;
	config.is_on = true;
	config.state = BUSY;
	config.level = -9;
}

static VISIBLE void pieces(long count, char **arguments)
{
	for (long i = 0; i < count; i++)
		packed.across = 0x11223344;
	packed.before[5] = 1;
	packed.three[0] = 0xaa;
	packed.three[2] = 0xcc;
	pair.left = 1;
	pair.right = 2;
}

static VISIBLE long reader(void)
{
	return counter; /* the read */
}

static VISIBLE void mixed(long count, char **arguments)
{
	counter = 40;
	for (long i = 0; i < count; i++)
		counter = reader() + 1;
}

static VISIBLE long parse_header(long number)
{
	return number + constructed;
}

static VISIBLE void calls(long count, char **arguments)
{
	callback = parse_header;
	for (long i = 1; i <= count; i++)
		callback(1000 + i);
}

static VISIBLE void atomics(long count, char **arguments)
{
	for (long i = 0; i < count; i++)
		__atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
	/* Time for a value to be read later. */
	usleep(300000);
}

/* A write through /proc sets off no watchpoint, and so looks like one whose trap is yet to come. */
static void write_unseen(long value)
{
	int memory = open("/proc/self/mem", O_WRONLY);

	if (pwrite(memory, &value, sizeof(value), (long)&counter) < 0)
		err(1, "/proc/self/mem");
	close(memory);
}

static VISIBLE void sums(long count, char **arguments)
{
	for (int step = 0; step < 10; step++) {
		if (step >= 5)
			write_unseen(100);
#ifdef __x86_64__
		if (step % 5 == 0)
			__asm__ volatile("decq %0" : "+m"(counter));
		else if (step % 5 == 1)
			__asm__ volatile("lock addq %1, %0" : "+m"(counter) : "r"(count));
		else if (step % 5 == 2)
			__asm__ volatile("incq %0" : "+m"(counter));
		else if (step % 5 == 3)
			__asm__ volatile("lock subq $-3, %0" : "+m"(counter));
		else
			__asm__ volatile("subq %1, %0" : "+m"(counter) : "r"(count));
#endif
	}
}

static VISIBLE void indirect(long count, char **arguments)
{
	int ends[2];

	memset(buffer, 'a', count);
	if (pipe(ends) || write(ends[1], "kernel's", 8) != 8 ||
	    read(ends[0], buffer + 2048, 8) != 8)
		err(1, "pipe");
	optind = 77;
}

static pthread_barrier_t all_there;

/* Each writes its own values: its id times a million, plus 1 to @count. */
static VISIBLE void *writer(void *count)
{
	long first = gettid() * 1000000L;

	pthread_barrier_wait(&all_there);
	for (long i = 1; i <= (long)count; i++)
		counter = first + i;
	return NULL;
}

static VISIBLE void threads(long count, char **arguments)
{
	pthread_t all[NR_THREADS];

	pthread_barrier_init(&all_there, NULL, NR_THREADS);
	for (int i = 0; i < NR_THREADS; i++) {
		if (i == NR_THREADS / 2)
			await_test();
		pthread_create(&all[i], NULL, writer, (void *)count);
	}
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(all[i], NULL);
}

static volatile bool is_attached;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static VISIBLE void *latecomer(void *count)
{
	pthread_rwlock_rdlock(&gate);
	for (long i = 0; i < (long)count; i++)
		counter = 1;
	return NULL;
}

static void *keep_spawning(void *count)
{
	static pthread_t all[MAX_BIRTHS];
	int nr = 0;

	pthread_rwlock_wrlock(&gate);
	for (; !is_attached; usleep(500)) {
		if (nr < MAX_BIRTHS)
			pthread_create(&all[nr++], NULL, latecomer, count);
	}
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < nr; i++)
		pthread_join(all[i], NULL);
	printf("%d\n", nr);
	return NULL;
}

/* Threads are born all through the attach, and write after it. Prints how many there were. */
static void births(long count, char **arguments)
{
	pthread_t spawner;

	pthread_create(&spawner, NULL, keep_spawning, (void *)count);
	await_test();
	is_attached = true;
	pthread_join(spawner, NULL);
}

/* A child writes its own copy, and then both become a new program that writes as well. */
static VISIBLE void family(long count, char **arguments)
{
	counter = 100;
	if (fork() == 0) {
		counter = 200;
		counter = 201;
	} else {
		wait(NULL);
		counter = 101;
	}
	execl("/proc/self/exe", "watched", "writes", "5", NULL);
	err(1, "exec");
}

static VISIBLE void *adder(void *count)
{
	pthread_barrier_wait(&all_there);
	for (long i = 0; i < (long)count; i++)
		__atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
	return NULL;
}

/* Two threads add at once, each on its own CPU. */
static void contention(long count, char **arguments)
{
	pthread_t adders[2];

	pthread_barrier_init(&all_there, NULL, 2);
	for (int cpu = 0; cpu < 2; cpu++) {
		pthread_attr_t attributes;
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(cpu, &cpus);
		pthread_attr_init(&attributes);
		pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
		if (pthread_create(&adders[cpu], &attributes, adder, (void *)count))
			errx(1, "CPU %d cannot be used", cpu);
	}
	pthread_join(adders[0], NULL);
	pthread_join(adders[1], NULL);
}

static void *survivor(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	await_test();
	counter = 7;
	return NULL;
}

static void headless(long count, char **arguments)
{
	pthread_t thread;

	pthread_create(&thread, NULL, survivor, (void *)pthread_self());
	pthread_exit(NULL);
}

/* The parent ends, and its child goes on writing. */
static VISIBLE void orphan(long count, char **arguments)
{
	if (fork()) {
		usleep(300000);
		return;
	}
	for (long i = 1; i <= count; i++) {
		counter = i;
		usleep(10000);
	}
}

/* One instruction stores both members, twice from the same registers. */
static VISIBLE void both(long count, char **arguments)
{
#ifdef __aarch64__
	__asm__ volatile("mov x9, 1; mov x10, 2; stp x9, x10, [%0]; stp x9, x10, [%0]" ::"r"(&pair)
			 : "x9", "x10", "memory");
#endif
	pair.right = 3;
}

static VISIBLE void announced(long count, char **arguments)
{
	await_test();
	for (long i = 1; i <= count; i++) {
		counter = i;
		mark(i);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "writes", writes },	  { "rounds", rounds },
		{ "types", types },	  { "pieces", pieces },
		{ "mixed", mixed },	  { "calls", calls },
		{ "atomics", atomics },	  { "sums", sums },
		{ "indirect", indirect }, { "threads", threads },
		{ "family", family },	  { "announced", announced },
		{ "births", births },	  { "contention", contention },
		{ "headless", headless }, { "orphan", orphan },
		{ "both", both },	  {},
	};

	return run_mode(modes, argc, argv);
}
