// SPDX-License-Identifier: GPL-2.0-only
// calls [WORDS]: for pt_record, which traces it from one int3 to the next. It prints its true call
// counts. With a second argument it only waits for its input to end.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <pthread.h>

#define FUNCTION extern "C" __attribute__((noipa))
#define COUNT(name) __atomic_add_fetch(&name##_calls, 1, __ATOMIC_RELAXED)
#define NAMES(X) \
	X(fibonacci) X(ping) X(pong) X(dive) X(after_jump) X(thrower) X(after_catch) X(leaf) X(compare)
#define DEFINE(name) static long name##_calls;
#define PRINT(name) printf(#name " %ld\n", name##_calls);

NAMES(DEFINE)
static volatile long sink;
static jmp_buf surface;

// A time comes only with every sixth conditional branch, and a graph has no frame without time.
static inline void spend_time()
{
	for (int i = 0; i < 20; i++)
		sink++;
}

FUNCTION long fibonacci(int n)
{
	long sum = n;

	COUNT(fibonacci);
	if (n > 1)
		sum = fibonacci(n - 1) + fibonacci(n - 2);
	sink = sum;
	return sum;
}

FUNCTION void pong(int n);

FUNCTION void ping(int n)
{
	COUNT(ping);
	if (n)
		pong(n - 1);
}

FUNCTION void pong(int n)
{
	COUNT(pong);
	if (n)
		ping(n - 1);
}

FUNCTION void dive(int depth)
{
	COUNT(dive);
	if (depth)
		dive(depth - 1);
	else if (sink >= 0)
		longjmp(surface, 1);
	sink++;
}

FUNCTION void after_jump()
{
	COUNT(after_jump);
	spend_time();
}

FUNCTION void jumper()
{
	if (!setjmp(surface))
		dive(5);
	after_jump();
	sink++;
}

FUNCTION void thrower(int depth)
{
	COUNT(thrower);
	if (depth)
		thrower(depth - 1);
	else if (sink >= 0)
		throw 1;
	sink++;
}

FUNCTION void after_catch()
{
	COUNT(after_catch);
	spend_time();
}

FUNCTION void catcher()
{
	try {
		thrower(2);
	} catch (int) {
	}
	after_catch();
	sink++;
}

FUNCTION void leaf()
{
	COUNT(leaf);
}

FUNCTION void *second_thread(void *)
{
	for (int i = 0; i < 1000; i++)
		leaf();
	fibonacci(10);
	return nullptr;
}

FUNCTION int compare(const void *a, const void *b)
{
	COUNT(compare);
	return strcmp(*(char *const *)a, *(char *const *)b);
}

// What programs mostly do: allocate, format, compare.
FUNCTION void sort_words(int count)
{
	char **words = (char **)malloc(count * sizeof(*words));

	for (int i = 0; i < count; i++) {
		words[i] = (char *)malloc(24);
		snprintf(words[i], 24, "word %d", i * 7919 % 1009);
	}
	qsort(words, count, sizeof(*words), compare);
	for (int i = 0; i < count; i++)
		free(words[i]);
	free(words);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 2)
		return getchar() != EOF;
	asm volatile("int3");
	if (argc > 1) {
		sort_words(atoi(argv[1]));
	} else {
		pthread_create(&thread, nullptr, second_thread, nullptr);
		fibonacci(13);
		ping(100);
		for (int i = 0; i < 3; i++)
			jumper();
		catcher();
		sort_words(10);
		sink = time(nullptr);
		pthread_join(thread, nullptr);
	}
	asm volatile("int3");
	NAMES(PRINT)
}
