/* SPDX-License-Identifier: GPL-2.0-only */
/* The PROGRAM after "--": forked first, held until all is ready, and measured from its exec on. */
#ifndef MEMPROF_CORE_TARGET_PROGRAM_H
#define MEMPROF_CORE_TARGET_PROGRAM_H

#include "core/base/buf.h"
#include "core/target/witness.h"

struct program {
	const char *name;
	int pid;	/* 0 if there is none */
	int channel;	/* while it is held */
	bool is_loaded; /* it is held after its exec, and not before */
	struct witness witness;
	/* Shared with it: the peak RSS of the copy of memprof that it was until its exec. */
	_Atomic u64 *inherited_peak_bytes;
};

/* What the kernel keeps of a program that has exited. */
struct program_outcome {
	int wait_status;
	/* The peak RSS of the largest of the program and the descendants that were waited for. */
	u64 peak_bytes; /* MP_MISSING if it is so small that it may be memprof's own */
	bool has_waited_for_children;
};

/* Whether it is still a copy of memprof, so that measuring must wait for its exec. */
static inline bool program_awaits_exec(const struct program *program)
{
	return program->pid && program->channel >= 0 && !program->is_loaded;
}

static inline bool program_is_released(const struct program *program)
{
	return program->pid && program->channel < 0;
}

/* Appends the file that execvp() would run for @name. Returns 0 or an errno. */
int program_find(struct buf *path, const char *name);

/* Call it before changing signals or limits, which the program must not inherit. */
int program_fork(struct program *program, char **argv);

/*
 * For a setup() that needs its addresses: executes it, and holds it again once its libraries are
 * mapped and before any constructor has run. Does nothing if there is none, or it is loaded.
 */
int program_load(struct program *program);

/* Returns once it has been executed, or with the reason why it cannot be. */
int program_release(struct program *program);

/* For setup(), while it awaits its exec. */
int program_set_environment(struct program *program, const char *name, const char *value);
int program_send_output_to_stderr(struct program *program);

/* Waits for the exec that it has been told to make. Returns 0, or why that failed. */
int program_exec_failure(const struct program *program);

/* It stays a zombie, with its figures in /proc, until program_end(). */
bool program_has_exited(const struct program *program);

/* Returns false unless it has exited. */
bool program_read_outcome(const struct program *program, struct program_outcome *outcome);

/* What a shell makes of a status from waitpid(). */
int exit_status_of(int wait_status);

/* Waits for it, and returns its exit status as a shell would. One that is still held never runs. */
int program_end(struct program *program);

/* The same, and frees all else. */
void program_fini(struct program *program);

/* Sends it SIGTERM, says so with @reason, and waits for it. */
void program_terminate(struct program *program, const char *reason);

#endif
