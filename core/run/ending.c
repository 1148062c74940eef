// SPDX-License-Identifier: GPL-2.0-only
#include <sys/mman.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/run/ending.h"
#include "core/target/signals.h"

/* Freed at a failure, to make room for the results. It is never touched, so it is not resident. */
#define SPARE_BYTES (32 << 20)
#define POLL_MS 50
/* A program that ends within this time needs no comment. */
#define QUIET_WAIT_NS (200 * NS_PER_MS)

void ending_begin(struct ending *ending, u64 deadline_ns)
{
	void *spare =
		mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ending->deadline_ns = deadline_ns;
	ending->spare_memory = spare == MAP_FAILED ? NULL : spare;
}

void ending_fini(struct ending *ending)
{
	if (ending->spare_memory)
		munmap(take(ending->spare_memory), SPARE_BYTES);
}

void ending_note_failure(struct ending *ending, int err)
{
	if (!err)
		return;
	ending_fini(ending);
	if (ending->first_failure && !ending->has_failed)
		buf_puts(ending->first_failure, error_message(err));
	else if (!ending->first_failure && (err != -ENOMEM || !ending->has_noted_memory))
		error_report(err);
	error_clear();
	ending->has_noted_memory |= err == -ENOMEM;
	ending->has_failed = true;
}

/* Appends nothing while the program may go on. */
static void put_reason_to_terminate(struct buf *out, const struct ending *ending)
{
	if (ending->why_terminated)
		buf_puts(out, ending->why_terminated);
	else if (now_ns() >= ending->deadline_ns)
		buf_puts(out, "the time of --duration has passed");
	else if (signals_sent_to_memprof_alone())
		buf_printf(out, "memprof got SIG%s", sigabbrev_np(signals_sent_to_memprof_alone()));
}

int ending_await_program(const struct ending *ending, struct mp_program *program)
{
	u64 note_ns = now_ns() + QUIET_WAIT_NS;
	auto_buf struct buf reason = {};
	struct mp_program_outcome outcome;
	int status;

	signals_await_program();
	while (!mp_program_has_exited(program)) {
		put_reason_to_terminate(&reason, ending);
		if (reason.size) {
			program_terminate(program, buf_string(&reason));
			return ending->has_failed;
		}
		if (now_ns() >= note_ns) {
			mp_note("the measurement has ended; waiting for %s (pid %d) to finish",
				program->name, program->pid);
			note_ns = UINT64_MAX;
		}
		mp_wait(-1, POLL_MS);
	}
	if (mp_program_read_outcome(program, &outcome) && WIFSIGNALED(outcome.wait_status) &&
	    WTERMSIG(outcome.wait_status) == SIGINT && !ending->has_failed)
		signals_note_program_was_interrupted();
	status = program_end(program);
	return ending->has_failed ? 1 : status;
}
