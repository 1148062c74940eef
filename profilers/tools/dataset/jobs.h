/* SPDX-License-Identifier: GPL-2.0-only */
/* What collect runs: a job is one variant of one program. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_JOBS_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_JOBS_H

#include "core/lib/base/buf.h"
#include "core/lib/base/intern.h"
#include "profilers/tools/dataset/dataset.h"

struct job {
	const char *program, *variant;
	const char *folder;		/* to run in */
	const char *command, *prepare;	/* for sh. The second may be NULL */
	const char *binary, *test_file; /* or NULL */
};

/* A zeroed struct is empty and ready for use. */
struct jobs {
	VEC(struct job) all;
	struct interns texts;
};

/* By program and then by variant, so that a machine's drift falls on all variants alike. */
int jobs_find(struct jobs *jobs, const struct dataset *dataset);
void jobs_fini(struct jobs *jobs);

/* A .test file of llvm-test-suite, as scripts for sh. */

/* A zeroed struct is empty and ready for use. */
struct test_file {
	char *folder;		 /* absolute */
	char *executable;	 /* what the first RUN: line starts, if it is in @folder */
	struct buf prepare, run; /* C strings. The first may be empty */
};

/* @binary, unless it is NULL, runs in place of the test's executable. */
int test_file_read(struct test_file *test, const char *path, const char *binary);
void test_file_fini(struct test_file *test);

/* Appends @path as text to sh, within the @quote that is open, or 0. */
void put_shell_word(struct buf *out, const char *path, char quote);

#endif
