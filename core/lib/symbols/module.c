// SPDX-License-Identifier: GPL-2.0-only
#include <sys/resource.h>
#include <sys/stat.h>

#include <memprof/error.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/address_space.h"
#include "core/lib/symbols/go_table.h"
#include "core/lib/symbols/module.h"
#include "core/lib/symbols/naming.h"
#include "core/lib/symbols/rule.h"

/* Each holds a descriptor or two, and its debug information. */
#define MAX_OPEN_IMAGES 256
/* A file is copied while the loop waits, which takes about a millisecond for 2 MiB. */
#define MAX_COPY_BYTES (32 << 20)
#define MAX_ALL_COPIES_BYTES (128 << 20)
#define OPEN_ATTEMPTS 3
#define JIT_REFRESH_NS (20 * NS_PER_MS)

static struct mp_module *new_module(struct modules *modules, enum module_kind kind,
				    const char *name)
{
	struct mp_module *module = calloc(1, sizeof(*module));

	name = intern_string(&modules->names, name);
	if (!module || !name || vec_push(&modules->all, module)) {
		free(module);
		return NULL;
	}
	*module = (struct mp_module){ .owner = modules, .kind = kind, .name = name };
	return module;
}

/* @identity is anything that tells it from others of that name. */
static struct mp_module *find_module(struct modules *modules, enum module_kind kind,
				     const char *name, const void *identity, size_t identity_size)
{
	auto_buf struct buf text = {};
	struct mp_module *module;
	const void *key;

	buf_printf(&text, "%d%s%c", kind, name, '\0');
	buf_put(&text, identity, identity_size);
	key = text.failed ? NULL : intern_bytes(&modules->names, text.data, text.size);
	module = map_get(&modules->by_identity, (uintptr_t)key);
	if (module || !key)
		return module;
	module = new_module(modules, kind, name);
	return module && !map_put(&modules->by_identity, (uintptr_t)key, module) ? module : NULL;
}

struct mp_module *modules_bare(struct modules *modules, const char *name)
{
	return find_module(modules, MODULE_BARE, name, "", 0);
}

struct mp_module *modules_kernel(struct modules *modules)
{
	if (unlikely(!modules->kernel))
		modules->kernel = new_module(
			modules, modules->is_foreign_kernel ? MODULE_BARE : MODULE_KERNEL,
			"[kernel]");
	return modules->kernel;
}

struct mp_module *modules_new_jit(struct modules *modules, int pid,
				  const struct mapping_origin *origin)
{
	struct mp_module *module = new_module(modules, MODULE_JIT, "[jit]");

	if (module)
		jit_init(&module->jit, pid, origin);
	return module;
}

static void close_least_used(struct modules *modules)
{
	struct mp_module **least = modules->open.items;
	struct site *site;

	vec_for_each(module, &modules->open) {
		if ((*module)->last_use < (*least)->last_use)
			least = module;
	}
	/* The file may be gone by the time that a kept stack is printed. */
	(*least)->is_lost = true;
	map_for_each(site, &(*least)->sites)
		site_name(site);
	image_close(take((*least)->image));
	(*least)->is_lost = false;
	*least = modules->open.items[--modules->open.nr];
}

static size_t max_open(struct modules *modules)
{
	const size_t spare = 16;
	struct rlimit limit;

	if (!modules->max_open && !getrlimit(RLIMIT_NOFILE, &limit)) {
		size_t taken = MIN(proc_count_own_descriptors() + spare, limit.rlim_cur);

		modules->max_open = MAX(MIN((limit.rlim_cur - taken) / 2, MAX_OPEN_IMAGES), 1);
	}
	return modules->max_open;
}

static void adopt_image(struct mp_module *module, struct image *image)
{
	struct modules *modules = module->owner;

	if (image && !module->image && modules->open.nr >= max_open(modules))
		close_least_used(modules);
	if (image && !module->image && vec_push(&modules->open, module))
		image_close(take(image));
	module->is_lost = !image;
	if (!image)
		return;
	image_close(module->image);
	module->image = image;
	module->nr_openings++;
	modules->files_opened += module->kind == MODULE_FILE;
}

/* A file that was touched, or installed again, is the same if its build id is. */
static bool needs_opening(const struct mp_module *module)
{
	if (module->is_lost)
		return false;
	return !module->image || (module->mapping.build_id_size && !image_is_intact(module->image));
}

/* A build or an install may write into a file once its program has exited. Packages never do. */
static bool deserves_copy(const struct mp_module *module, size_t size)
{
	size_t total = size;

	if (!module->origin.tid || size > MAX_COPY_BYTES || starts_with(module->name, "/lib") ||
	    (starts_with(module->name, "/usr/") && !starts_with(module->name, "/usr/local/")))
		return false;
	vec_for_each(open, &module->owner->open)
		total += image_copy_size((*open)->image);
	return total <= MAX_ALL_COPIES_BYTES;
}

static struct image *try_file(struct mp_module *module)
{
	auto_buf struct buf path = {};
	int fd = mapped_file_open(&module->mapping, &module->origin, &path);
	struct stat status = {};
	struct image *image;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &status))
		module->file_owner = module->file_owner ?: status.st_uid;
	image = image_open(fd, buf_string(&path), module->origin.symfs);
	if (image && deserves_copy(module, status.st_size) && !image_keep_copy(image))
		image_close(take(image));
	return image;
}

/* The same program may be in the middle of being installed again. */
static struct image *open_file(struct mp_module *module)
{
	bool may_return = module->origin.tid && module->mapping.build_id_size;
	struct image *image = NULL;

	for (int attempt = 0; !image && attempt < (may_return ? OPEN_ATTEMPTS : 1); attempt++) {
		/* The file at that path need not be the mapped one, so it is tried in any case. */
		if (may_return && !mapped_file_await_writer(&module->mapping))
			may_return = false;
		image = try_file(module);
	}
	return image;
}

struct image *module_image(struct mp_module *module)
{
	module->last_use = ++module->owner->uses;
	if (!needs_opening(module))
		return module->image;
	if (module->kind == MODULE_VDSO)
		adopt_image(module, image_open_vdso());
	else if (module->kind == MODULE_FILE)
		adopt_image(module, open_file(module));
	return module->image;
}

/* Completes @mapping with a build id if the file has one. */
static struct mp_module *identify_file(struct modules *modules, struct mp_mapping *mapping,
				       const struct mapping_origin *origin)
{
	auto_close int fd = mapping->build_id_size ? -1 : mapped_file_open(mapping, origin, NULL);
	struct stat status = {};

	if (fd >= 0 && !fstat(fd, &status))
		mapped_file_read_build_id(fd, mapping);
	if (mapping->build_id_size)
		return find_module(modules, MODULE_FILE, mapping->path, mapping->build_id,
				   MP_BUILD_ID_SIZE);
	if (fd < 0)
		return modules_bare(modules, mapping->path);
	return find_module(modules, MODULE_FILE, mapping->path,
			   (u64[]){ status.st_dev, status.st_ino, status.st_size,
				    status.st_mtim.tv_sec, status.st_mtim.tv_nsec },
			   5 * sizeof(u64));
}

static void note_user(struct mp_module *module)
{
	const struct mapping_origin *origin = &module->origin;
	struct modules *modules = module->owner;
	auto_buf struct buf status = {};

	if (!origin->tid || module->user)
		return;
	/* A process may change its user and then run another program. */
	if (origin->tid != modules->last_tid || origin->wall_ns > modules->last_user_wall_ns) {
		modules->last_tid = origin->tid;
		modules->last_user_wall_ns = clock_ns(CLOCK_REALTIME);
		modules->last_user = file_read(&status, "/proc/%d/status", origin->tid) ?
					     MP_MISSING :
					     proc_value(&status, "Uid");
	}
	if (modules->last_user != MP_MISSING) {
		module->user = modules->last_user;
		module->has_user = true;
	}
}

static uid_t source_reader(const struct mp_module *module)
{
	if (module->has_user)
		return module->user;
	/* The process ended too soon. Anyone may have run a program that belongs to root. */
	if (module->origin.tid && !module->file_owner)
		return UNKNOWN_USER;
	return module->file_owner;
}

uid_t modules_source_reader(const struct modules *modules, const char *name)
{
	uid_t reader = 0;

	vec_for_each(module, &modules->all) {
		if (!reader && name && strcmp((*module)->name, name) == 0)
			reader = source_reader(*module);
	}
	return reader;
}

struct mp_module *modules_for_mapping(struct modules *modules, const struct mp_mapping *mapping,
				      const struct mapping_origin *origin)
{
	struct mp_mapping completed = *mapping;
	struct mp_module *module;

	/* A 32-bit program has another vDSO, below 4 GiB. */
	if (strcmp(mapping->path, "[vdso]") == 0 && mapping->start >> 32 &&
	    !modules->has_other_vdso)
		return find_module(modules, MODULE_VDSO, mapping->path, "", 0);
	if (mapping_is_anonymous(mapping))
		return modules_bare(modules, mapping->path);

	module = identify_file(modules, &completed, origin);
	if (!module || module->kind != MODULE_FILE)
		return module;
	module->mapping = completed;
	module->mapping.path = module->name;
	module->origin = *origin;
	note_user(module);
	module->is_lost = false;
	/*
	 * What was running before the run is likely to stay, and there may be thousands of files.
	 */
	if (origin->tid && (origin->wall_ns || modules->open.nr < max_open(modules)))
		module_image(module);
	return module;
}

struct site *module_add_site(struct mp_module *module, u64 offset, bool is_return)
{
	struct site *site = map_ensure(&module->sites, offset << 1 | is_return, sizeof(*site));

	if (!site)
		return NULL;
	*site = (struct site){ module, offset, is_return };
	/* Other code may get this address later. Unlisted code is looked up again. */
	if (module->kind == MODULE_JIT &&
	    symbol_table_find(&module->jit.symbols, offset - is_return))
		site_name(site);
	return site;
}

void module_refresh_jit(struct mp_module *module, u64 time_ns)
{
	struct modules *modules = module->owner;
	struct site *site;

	if (time_ns < module->jit_read_ns + JIT_REFRESH_NS)
		return;
	module->jit_read_ns = time_ns;
	if (!jit_refresh(&module->jit, &modules->names))
		return;
	/* Stacks that were kept still point at the sites of replaced code. */
	for (size_t i = 0; i < module->sites.capacity; i++) {
		const struct symbol *symbol;

		site = module->sites.slots[i].value;
		if (!site || !site->frames)
			continue;
		symbol = symbol_table_find(&module->jit.symbols, site->offset - site->is_return);
		if ((symbol ? symbol->name : NULL) != site->frames->function &&
		    !vec_push(&modules->outdated_sites, site))
			map_remove(&module->sites, module->sites.slots[i--].key);
	}
}

struct site *modules_named_site(struct modules *modules, const struct mp_frame *frame)
{
	struct interns *names = &modules->names;
	const struct mp_frame named = {
		.function = intern_string(names, frame->function),
		.module = intern_string(names, frame->module),
		.offset = frame->offset,
		.file = intern_string(names, frame->file),
		.line = frame->line,
		.flags = frame->flags,
	};
	const struct mp_frame *kept = intern_bytes(names, &named, sizeof(named));
	struct site *site =
		kept ? map_ensure(&modules->named_sites, (uintptr_t)kept, sizeof(*site)) : NULL;

	if (site)
		*site = (struct site){ .has_rule = true,
				       .nr_frames = 1,
				       .frames = (struct mp_frame *)kept };
	return site;
}

void site_find_rule(struct site *site)
{
	struct image *image = module_image(site->module);
	auto_free Dwarf_Frame *frame = NULL;
	u64 address;

	site->has_rule = true;
	if (!image || !image_address_of(image, site->offset - site->is_return, &address))
		return;
	/* Go's .debug_frame says nothing of the frame pointer, or of where a stack ends. */
	if (image_go_table(image) && go_table_rule(image_go_table(image), address, &site->rule))
		return;
	frame = image_frame(image, address);
	if (frame)
		site->rule = rule_compile(frame);
}

static void free_site(void *value)
{
	struct site *site = value;

	free(site->rule);
	free(site->frames);
	free(site);
}

/* Only at the end is it known that no list will come, or that it came too late. */
static bool note_unnamed_jit_code(struct mp_module *module)
{
	struct jit *jit = &module->jit;
	bool was_listed = jit->symbols.nr;
	size_t nr_unnamed = 0, nr_late = 0;
	const struct site *site;

	map_for_each(site, &module->sites) {
		if (!site->frames || site->frames->function)
			continue;
		if (!nr_unnamed++)
			jit_refresh(jit, &module->owner->names);
		nr_late += !!symbol_table_find(&jit->symbols, site->offset - site->is_return);
	}
	if (nr_unnamed && !jit->symbols.nr && !jit->is_explained) {
		mp_note("process %d ran generated code, which has no names without /tmp/perf-%d.map; give node --perf-basic-prof, or java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
			jit->pid, jit->pid);
		return true;
	}
	/* A JIT that lists its code as it goes is sometimes a moment late. */
	if (!nr_late || (was_listed && nr_late * 2 < module->sites.nr))
		return false;
	mp_note("process %d listed its generated code after the frames were printed; for their names, use --flame-graph, or --record and then --input",
		jit->pid);
	return true;
}

void modules_fini(struct modules *modules)
{
	vec_for_each(module, &modules->all) {
		if ((*module)->kind == MODULE_JIT && note_unnamed_jit_code(*module))
			break;
	}
	vec_for_each(module, &modules->all) {
		map_fini(&(*module)->sites, free_site);
		image_close((*module)->image);
		jit_fini(&(*module)->jit);
		free(*module);
	}
	vec_for_each(site, &modules->outdated_sites)
		free_site(*site);
	vec_fini(&modules->outdated_sites);
	vec_fini(&modules->all);
	vec_fini(&modules->open);
	map_fini(&modules->by_identity, NULL);
	map_fini(&modules->named_sites, free);
	interns_fini(&modules->names);
}
