/* SPDX-License-Identifier: GPL-2.0-only */
/* What the verbs share in finding and reading their files. */
#ifndef MEMPROF_PROFILERS_TOOLS_DATASET_FILES_H
#define MEMPROF_PROFILERS_TOOLS_DATASET_FILES_H

#include "core/lib/base/destination.h"
#include "core/lib/tables/csv_reader.h"
#include "core/lib/tables/table.h"

bool strings_contain(const string_vec *strings, const char *text);

/* The cell of a column, or NULL if there is no such column or the cell is empty. */
const char *csv_text(const struct csv_file *file, size_t row, const char *column);

/* Appends, in order, what lies between @prefix and @suffix in the names of a folder's entries. */
int list_variants(string_vec *variants, const char *folder, const char *prefix, const char *suffix);

bool has_manifests(const char *root, const char *start);
bool is_folder(const char *path);

/* A usage error if the file that is to be written is the one that is read. */
int check_not_input(const char *output, const char *input);

/* "PROGRAM VARIANT: ", for a terminal. */
void put_run_name(struct buf *out, const char *program, const char *variant);

#endif
