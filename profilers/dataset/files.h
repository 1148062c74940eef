/* SPDX-License-Identifier: GPL-2.0-only */
/* What the verbs share in finding and writing their files. */
#ifndef MEMPROF_PROFILERS_DATASET_FILES_H
#define MEMPROF_PROFILERS_DATASET_FILES_H

#include <json-c/json.h>

#include "core/base/destination.h"
#include "core/tables/csv_reader.h"

bool strings_contain(const string_vec *strings, const char *text);

/* The cell of a column, or NULL if there is no such column or the cell is empty. */
const char *csv_text(const struct csv_file *file, size_t row, const char *column);

/* Appends, in order, what lies between @prefix and @suffix in the names of a folder's entries. */
int list_variants(string_vec *variants, const char *folder, const char *prefix, const char *suffix);

bool has_manifests(const char *root, const char *start);
bool is_folder(const char *path);

/* A usage error if the file that is to be written is the one that is read. */
int check_not_input(const char *output, const char *input);
int append_records(const struct table *records, const char *path);

/* "PROGRAM VARIANT: ", for a terminal. */
void put_run_name(struct buf *out, const char *program, const char *variant);

/* A summary is a tree of JSON, built from its root down. A NULL @key appends to an array. */
#define auto_summary guarded(summary_free)

void summary_free(struct json_object **root);
struct json_object *summary_object(struct json_object *parent, const char *key);
struct json_object *summary_array(struct json_object *parent, const char *key);
void summary_text(struct json_object *parent, const char *key, const char *text);
void summary_count(struct json_object *parent, const char *key, u64 count);
/* NAN is null. */
void summary_real(struct json_object *parent, const char *key, double real);
void summary_rounded(struct json_object *parent, const char *key, double real, int places);
int summary_save(struct json_object *root, const char *start, const char *ending);

/*
 * Writes @table to @path, and @summary to that path with @ending in place of ".csv". The summary is
 * left out if @path is no plain file.
 */
int save_with_summary(const struct table *table, const char *path, struct json_object *summary,
		      const char *ending);

#endif
