/* SPDX-License-Identifier: GPL-2.0-only */
/* The manifests of a data set: ROOT/PREFIX_VARIANT.jsonl, with a line for each run. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_MANIFESTS_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_MANIFESTS_H

#include "core/lib/base/intern.h"
#include "profilers/tools/dataset/dataset.h"
#include "profilers/tools/dataset/repeat.h"

struct entry {
	const char *program, *variant;
	const char *command; /* or NULL */
	const char *folder;  /* where output_dir is now */
	const char *json;    /* the whole line */
	const char *stamp;   /* the date and time in the folder's name, or "" */
	size_t order;
	u64 completed; /* or MP_MISSING */
	enum ending ending;
	bool has_files;
	bool is_chosen; /* its program's newest complete run of the variant, or else the newest */
};

/* A zeroed struct is empty and ready for use. */
struct manifests {
	string_vec variants;
	VEC(struct entry) entries; /* by variant, and then by program */
	struct interns texts;
};

#define auto_manifests guarded(manifests_fini)

/* Reads the manifests of the wanted variants. There may be none. */
int manifests_read(struct manifests *manifests, const struct dataset *dataset);

/* As manifests_read(), but fails if there is no manifest, or none for a variant of --variants. */
int manifests_require(struct manifests *manifests, const struct dataset *dataset);

/* The chosen run, or NULL. */
const struct entry *manifests_find(const struct manifests *manifests, const char *program,
				   const char *variant);

void manifests_fini(struct manifests *manifests);

static inline bool entry_is_complete(const struct entry *entry)
{
	return entry->has_files && entry->ending == ENDED_OK;
}

#endif
