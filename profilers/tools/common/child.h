/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A program, or another memprof, that a standalone command runs and waits for. Unlike the PROGRAM
 * after "--" it is ours to end: it leads a process group, none of which outlives it or memprof.
 */
#ifndef MEMPROF_PROFILERS_TOOLS_COMMON_CHILD_H
#define MEMPROF_PROFILERS_TOOLS_COMMON_CHILD_H

#include <sys/resource.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/format.h"
#include "core/lib/base/vec.h"

#define SELF "/proc/self/exe"
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define SECONDS_OPTION(name, time_ns) TEXTF("--" name "=%.9f", (double)(time_ns) / 1e9)

/* Joins lists of words, of which any may be NULL, into an array to free(). NULL if memory ran out.
 */
const char **join_word_lists(const char *const *const *lists, size_t nr);
#define join_words(...)                                              \
	join_word_lists((const char *const *const[]){ __VA_ARGS__ }, \
			ARRAY_SIZE(((const char *const *const[]){ __VA_ARGS__ })))

struct child_plan {
	const char *const *argv; /* ends with NULL; argv[0] is sought in PATH */
	bool is_memprof;	 /* this very program runs, whatever argv[0] is */
	const char *folder;	 /* to run in, or NULL */
	const char *errors;	 /* a file to append to. Its input and output are /dev/null */
	int stop_signal;	 /* SIGTERM if 0. SIGKILL follows if it is not heeded */
};

struct child {
	int pid, stop_signal;
	u64 start_ns;

	/* Results */
	int status; /* as a shell gives it */
	bool timed_out;
	u64 wall_ns;
	struct rusage usage; /* with that of the descendants that it waited for */
};

/*
 * Waits for its end, and stops it @limit_ns after its start unless that is 0. Neither that nor its
 * own failure is an error: see @timed_out and @status. From the first call on, Ctrl-C does not end
 * memprof: it stops the child, and makes this fail with -EINTR.
 */
int child_run(struct child *child, const struct child_plan *plan, u64 limit_ns);

/* Appends the messages that a child memprof wrote to @log. */
int child_read_notes(string_vec *notes, const char *log);

/* Prints the messages in @log as notes of this process. */
void child_relay_notes(const char *log);

/* User and system time. */
u64 child_cpu_ns(const struct child *child);

#endif
