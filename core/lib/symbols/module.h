/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The code that a run has met. A module is a file, known by its identity and not by its path, or
 * the kernel, or a JIT's memory. A site is one address in it, with all that has been worked out for
 * that address. Both last as long as the run; the files behind them are closed and opened again.
 */
#ifndef MEMPROF_CORE_LIB_SYMBOLS_MODULE_H
#define MEMPROF_CORE_LIB_SYMBOLS_MODULE_H

#include <memprof/stack.h>

#include "core/lib/symbols/image.h"
#include "core/lib/symbols/jit.h"
#include "core/lib/symbols/kallsyms.h"

enum module_kind {
	MODULE_FILE,
	MODULE_VDSO,
	MODULE_JIT,
	MODULE_KERNEL,
	MODULE_BARE, /* only its name is known */
};

struct mp_module {
	struct modules *owner;
	enum module_kind kind;
	const char *name;
	struct map sites;

	/* Of a file: the latest mapping, through which it may be found again. */
	struct mp_mapping mapping;
	struct mapping_origin origin;
	struct image *image;
	bool is_lost; /* it was sought in vain since that mapping */
	u64 last_use;
	u64 nr_openings;	/* what was read from an earlier image is gone */
	uid_t file_owner, user; /* @user ran it, and is root only if no one else did */
	bool has_user, has_noted_merging;

	struct jit jit;
	u64 jit_read_ns;
};

struct site {
	struct mp_module *module; /* NULL if its frame came ready-named */
	u64 offset;		  /* in a file; for other code, its address */
	bool is_return;		  /* it follows a call, and stands for the call */
	bool has_rule;
	u8 nr_frames;
	struct rule *rule;
	struct mp_frame *frames; /* with no address; NULL until it is named */
};

/* All zeros is an empty set, for a live run. */
struct modules {
	const char *symfs;
	bool has_other_vdso;	/* the recording is of another kernel release */
	bool is_foreign_kernel; /* the recording is not of this boot */

	struct map by_identity, named_sites;
	VEC(struct mp_module *) all, open;
	VEC(struct site *) outdated_sites;
	struct mp_module *kernel;
	struct interns names;
	int last_tid; /* a program's mappings come together */
	u64 last_user, last_user_wall_ns;
	size_t max_open;
	u64 uses, files_opened;
};

/* What these return is NULL only if memory has run out. */

/* The module of an executable mapping. Its file is opened now, while it can still be reached. */
struct mp_module *modules_for_mapping(struct modules *modules, const struct mp_mapping *mapping,
				      const struct mapping_origin *origin);
struct mp_module *modules_new_jit(struct modules *modules, int pid,
				  const struct mapping_origin *origin);
struct mp_module *modules_kernel(struct modules *modules);
struct mp_module *modules_bare(struct modules *modules, const char *name);

/* The site of a frame that needs no naming: an interpreter's, or one from another machine. */
struct site *modules_named_site(struct modules *modules, const struct mp_frame *frame);

/*
 * Whose rights apply to the source files that the module @name names: its process's user, or where
 * that is not known, its file's owner. In a live run, UNKNOWN_USER takes the place of root as the
 * owner.
 */
uid_t modules_source_reader(const struct modules *modules, const char *name);

void modules_fini(struct modules *modules);

/* NULL if the file cannot be had. It is valid until another module's is asked for. */
struct image *module_image(struct mp_module *module);

struct site *module_add_site(struct mp_module *module, u64 offset, bool is_return);

/* JIT code is replaced as time passes. */
void module_refresh_jit(struct mp_module *module, u64 time_ns);

static inline struct site *module_site(struct mp_module *module, u64 offset, bool is_return)
{
	return map_get(&module->sites, offset << 1 | is_return) ?:
		       module_add_site(module, offset, is_return);
}

void site_find_rule(struct site *site);

/* NULL if no unwind table covers it. */
static inline const struct rule *site_rule(struct site *site)
{
	if (unlikely(!site->has_rule))
		site_find_rule(site);
	return site->rule;
}

#endif
