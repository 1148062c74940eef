// SPDX-License-Identifier: GPL-2.0-only
#include <dwarf.h>
#include <sys/stat.h>

#include "core/lib/base/error.h"
#include "core/lib/base/hash.h"
#include "core/lib/proc/inject.h"
#include "core/lib/proc/new_code.h"
#include "core/lib/symbols/address_space.h"
#include "core/lib/symbols/mapped_file.h"
#include "profilers/heap/hooks/hook_plan.h"

#define SMALLEST_PAGE 4096
#define LOWEST_ISLAND (UINT64_C(1) << 20)
/* The kernel leaves at least 128 MiB below the main stack. */
#define STACK_ROOM (UINT64_C(120) << 20)
#define FRAME_HEADER_SIZE 12

_Static_assert(DETOUR_CODE_SIZE == HEAP_HOOK_CODE_SIZE, "the recorder copies a detour's code");
_Static_assert(DETOUR_FRAMES_AT == HEAP_HOOK_FRAMES_AT, "the recorder finds a detour's table");

struct survey {
	struct hook_plan *plan;
	int tid;
	const struct code_file *last_file;
	u64 last_bias;
	char unreadable[128];
	bool has_libc;
	/* For late libraries */
	const struct map *known;
	struct map now_known;
	bool is_loaded[HEAP_MAX_ALLOCATORS];
	char refusal[256];
};

static int live_thread(int pid)
{
	return proc_has_ended(pid, pid) ? proc_live_thread(pid) : pid;
}

/* *@out stays NULL if the file cannot be opened. */
static int find_file(struct survey *survey, const struct mp_mapping *mapping,
		     const struct code_file **out)
{
	auto_close int fd =
		mapped_file_open(mapping, &(struct mapping_origin){ .tid = survey->tid }, NULL);
	struct map *known = survey->plan->known_files;
	struct code_file *file;
	struct stat status;
	u64 key;

	if (fd < 0 || fstat(fd, &status))
		return 0;
	key = hash_word(hash_word(hash_word(0, status.st_dev), status.st_ino), status.st_size);
	key = hash_word(key, status.st_ctim.tv_sec * NS_PER_SEC + status.st_ctim.tv_nsec);
	*out = map_get(known, key);
	if (*out)
		return 0;
	*out = file = map_ensure(known, key, sizeof(*file));
	if (file && !code_file_read(file, fd))
		return 0;
	if (file)
		code_file_free(map_remove(known, key));
	return -ENOMEM;
}

/* The rest of the last page of a segment is mapped, and never used. */
static void find_spare_code(struct hook_plan *plan, const struct mp_mapping *mapping, u64 end)
{
	u64 stub = roundup(end, SMALLEST_PAGE) - INJECT_STUB_SIZE;

	if (stub >= end && stub >= mapping->start && stub < mapping->end)
		plan->spare_code = stub;
}

static int add_file(struct survey *survey, const struct code_file *file, const char *path, u64 bias)
{
	struct hook_plan *plan = survey->plan;
	const GElf_Phdr *first = file->code_segments.items;
	const GElf_Phdr *last = first + file->code_segments.nr - 1;

	if (plan->is_late && (file->is_program || file->is_linker))
		return 0;
	/* Only the first C library has hooks on prctl() and syscall(). */
	plan->out.may_hide_filter |= file->may_hide_filter || (file->is_libc && survey->has_libc);
	survey->has_libc |= file->is_libc;
	if (plan->is_late && !file->has_allocator)
		return 0;
	copy_string(plan->late_allocator, path);
	plan->has_go |= file->is_go;
	plan->out.has_unknown_malloc |= file->has_unknown_malloc;
	if (file->python.linked.layout.minor || *file->python.unsupported) {
		plan->python = file;
		plan->python_bias = bias;
		plan->is_python_embedded = !python_is_named(path);
	}
	if (file->is_sanitizer)
		return mp_error(ENOTSUP, "it has a sanitizer's allocator");
	if (file->unhookable)
		return mp_error(ENOTSUP,
				"memprof cannot safely move the first instructions of %s() in %s",
				file->unhookable, path);
	if (!file->hooks.nr)
		return 0;
	if (plan->nr_files == HEAP_MAX_ALLOCATORS)
		return mp_error(ENOTSUP, "it has too many allocators");
	plan->files[plan->nr_files++] = (struct hooked_file){
		file, bias, bias + first->p_vaddr, bias + last->p_vaddr + last->p_memsz,
		.island_size = roundup(file->hooks.nr * DETOUR_CODE_SIZE + FRAME_HEADER_SIZE +
					       (plan->indexes_frames ? file->frames.nr * 8 : 0),
				       getpagesize())
	};
	return 0;
}

static bool is_code_of_file(const struct mp_mapping *mapping)
{
	return mapping->prot & PROT_EXEC && !mapping->shared && !mapping_is_anonymous(mapping);
}

static int inspect_mapping(void *context, const struct mp_mapping *mapping)
{
	struct survey *survey = context;
	const struct code_file *file = NULL;
	int err;

	if (!is_code_of_file(mapping))
		return 0;
	err = find_file(survey, mapping, &file);
	if (!file && !strstr(survey->unreadable, "malloc"))
		copy_string(survey->unreadable, mapping->path);
	if (err || !file)
		return err;
	vec_for_each(segment, &file->code_segments) {
		u64 bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;

		if (mapping->offset >= segment->p_offset + segment->p_filesz)
			continue;
		/* Take spare code only from files that cannot be unloaded. */
		if (file->has_allocator || file->is_program || file->is_linker)
			find_spare_code(survey->plan, mapping,
					bias + segment->p_vaddr + segment->p_memsz);
		if (file == survey->last_file && bias == survey->last_bias)
			return 0;
		survey->last_file = file;
		survey->last_bias = bias;
		return add_file(survey, file, mapping->path, bias);
	}
	return 0;
}

int hook_plan_find(struct hook_plan *plan)
{
	struct survey survey = { plan, live_thread(plan->pid) };
	int err = proc_for_each_mapping(survey.tid, inspect_mapping, &survey);
	bool has_allocator = false;

	for (size_t i = 0; i < plan->nr_files; i++) {
		has_allocator |= plan->files[i].file->has_allocator;
		plan->files[i].slot = i;
	}
	if (err || (has_allocator && !strstr(survey.unreadable, "malloc")))
		return err;
	if (*survey.unreadable)
		return mp_error(ENOENT,
				"memprof cannot read %s; only root can read a replaced file",
				survey.unreadable);
	if (!survey.last_file)
		return mp_error(
			EPERM,
			"it is not a 64-bit program, or this user may not read its mappings");
	return mp_error(
		ENOENT,
		plan->out.has_unknown_malloc ?
			"it has an allocator of its own" :
			"it has no symbol for malloc(): it is static and stripped, or does not use a C library");
}

static u64 mapping_key(const struct mp_mapping *mapping)
{
	return hash_word(hash_word(0, mapping->start), mapping->inode);
}

/* It also notes what is still loaded. Without the memory for that, a file is inspected again. */
static bool was_inspected(void *context, const struct mp_mapping *mapping)
{
	struct survey *survey = context;
	u64 key = mapping_key(mapping);

	if (!mapping->inode)
		return true;
	for (size_t i = 0; i < HEAP_MAX_ALLOCATORS; i++) {
		const struct heap_range *code = &survey->plan->kept.allocators[i];

		if (mapping->start < code->start + code->size && code->start < mapping->end) {
			survey->is_loaded[i] = true;
			return true;
		}
	}
	return map_get(survey->known, key) && !map_put(&survey->now_known, key, survey->plan);
}

static int inspect_late_mapping(void *context, const struct mp_mapping *mapping)
{
	struct survey *survey = context;
	struct hook_plan *plan = survey->plan;
	size_t nr_files = plan->nr_files;
	int err = inspect_mapping(survey, mapping);

	if (err)
		copy_string(survey->refusal, error_message(err));
	error_clear();
	return err || plan->nr_files > nr_files ?
		       0 :
		       map_put(&survey->now_known, mapping_key(mapping), plan);
}

int hook_plan_find_late(struct hook_plan *plan, const struct heap_settings *present,
			struct map *known)
{
	struct survey survey = { plan, live_thread(plan->pid), .has_libc = true, .known = known };
	struct heap_settings *kept = &plan->kept;
	struct new_code_visitor visitor = { was_inspected, inspect_late_mapping, &survey };
	size_t nr_placed = 0;
	int err;

	plan->is_late = true;
	*kept = *present;
	err = proc_for_each_new_code(survey.tid, &visitor);
	map_fini(known, NULL);
	*known = survey.now_known;
	for (size_t i = 0; !err && i < HEAP_MAX_ALLOCATORS; i++) {
		if (kept->allocators[i].size && !survey.is_loaded[i])
			kept->allocators[i] = kept->islands[i] = (struct heap_range){};
		if (!kept->islands[i].size && nr_placed < plan->nr_files)
			plan->files[nr_placed++].slot = i;
	}
	if (!err && nr_placed < plan->nr_files)
		return mp_error(ENOTSUP, "it has too many allocators");
	return err || !*survey.refusal ? err : mp_error(ENOTSUP, "%s", survey.refusal);
}

struct gap_search {
	const struct hook_plan *plan;
	const struct hooked_file *hooked;
	u64 previous_end, best, best_distance;
};

static void consider_gap(struct gap_search *search, u64 lowest, u64 address)
{
	const struct hooked_file *hooked = search->hooked;
	u64 size = hooked->island_size, distance;

	for (size_t i = 0; i < search->plan->nr_files; i++) {
		const struct hooked_file *other = &search->plan->files[i];

		if (address < other->island + other->island_size &&
		    other->island < address + size) {
			address = other->island - size;
			i = -1;
		}
	}
	distance = MAX(address + size, hooked->end) - MIN(address, hooked->start);
	if ((s64)address >= (s64)lowest && distance < search->best_distance) {
		search->best = address;
		search->best_distance = distance;
	}
}

/* An island goes at the top of a gap, out of the way of brk(), or far below the main stack. */
static int visit_gap(void *context, const struct mp_mapping *mapping)
{
	struct gap_search *search = context;
	u64 lowest = search->previous_end, size = search->hooked->island_size;

	if (strcmp(mapping->path, "[stack]") == 0) {
		if (mapping->start - lowest > STACK_ROOM)
			consider_gap(search, lowest, lowest + (1 << 20));
	} else if (!address_is_in_kernel(mapping->start) && mapping->start >= lowest + size) {
		consider_gap(search, lowest, mapping->start - size);
	}
	search->previous_end = MAX(lowest, mapping->end);
	return 0;
}

int hook_plan_place_islands(struct hook_plan *plan)
{
	for (struct hooked_file *hooked = plan->files; hooked < plan->files + plan->nr_files;
	     hooked++) {
		struct gap_search search = { plan, hooked, LOWEST_ISLAND, 0, DETOUR_REACH };
		int err = hooked->island ?
				  0 :
				  proc_for_each_mapping(live_thread(plan->pid), visit_gap, &search);

		hooked->island = hooked->island ?: search.best;
		if (err || !hooked->island)
			return err   ?:
				       mp_error(ENOSPC,
						"it has no free addresses near its allocator");
	}
	return 0;
}

/* After dlmopen() there are several C libraries. The main one is in the program, or is highest. */
static const struct hooked_file *main_libc(const struct hook_plan *plan)
{
	const struct hooked_file *libc = NULL;

	for (size_t i = 0; !plan->is_late && i < plan->nr_files; i++) {
		if (plan->files[i].file->is_libc && !(libc && libc->file->is_program))
			libc = &plan->files[i];
	}
	return libc;
}

/* Where the recorder looks for the real function, if its handler takes six arguments. */
static u64 *real_setting(struct hook_plan *plan, const struct hooked_file *hooked,
			 const struct entry_point *entry, const char **handler)
{
	struct heap_settings *settings = &plan->out.settings;

	if (entry->family == FAMILY_LIBC)
		return &settings->real_syscall;
	if (entry->family == FAMILY_MIMALLOC)
		return &settings->real_heap_recalloc;
	if (hooked == main_libc(plan))
		return &settings->real_mmap;
	*handler = "allocator_mmap";
	return &settings->real_allocator_mmap;
}

static bool is_wanted(const struct hook_plan *plan, const struct hooked_file *hooked,
		      const struct entry_point *entry)
{
	if (plan->is_attached && entry->flags & ENTRY_IF_PRELOADED)
		return false;
	return hooked == main_libc(plan) || !hooked->file->is_libc ||
	       (entry->family != FAMILY_LIBC && entry->family != FAMILY_MAPPINGS);
}

/* True for a shared glibc, musl or jemalloc, whose malloc() calls no other entry point. */
static bool has_plain_malloc(const struct code_file *file)
{
	bool is_plain = file->is_libc;

	vec_for_each(hook, &file->hooks)
		is_plain |= hook->entry->family == FAMILY_JEMALLOC;
	return is_plain && !file->is_program;
}

/*
 * What the handler would do with a call that is not sampled, without the jumps to it and back. Such
 * a malloc() does not return through the recorder, so mmap.c reports its failure.
 */
static bool find_bypass(const struct hook_plan *plan, const struct code_file *file,
			const struct entry_point *entry, u64 base, struct detour_bypass *out)
{
	u64 session = base + plan->recorder->session;

	_Static_assert(sizeof(struct heap_thread) == 64 &&
			       offsetof(struct heap_thread, bytes_to_sample) == sizeof(u64),
		       "BYPASS_WITHIN_BUDGET reads a thread's entry");
	if (strcmp(entry->handler, "free") == 0) {
		*out = (struct detour_bypass){ BYPASS_UNMARKED,
					       session + offsetof(struct heap_session,
								  tables.sample_filter),
					       base + plan->recorder->control +
						       offsetof(struct heap_control, filters_frees),
					       HEAP_HASH_MULTIPLIER, SAMPLE_FILTER_BITS };
		return true;
	}
	*out = (struct detour_bypass){ BYPASS_WITHIN_BUDGET,
				       session + offsetof(struct heap_session, tables.threads),
				       offsetof(struct heap_thread, is_inside),
				       HEAP_HASH_MULTIPLIER, THREAD_BITS };
	return plan->is_attached && strcmp(entry->name, "malloc") == 0 && has_plain_malloc(file);
}

static int emit_hook(struct hook_plan *plan, struct hooked_file *hooked,
		     const struct file_hook *hook, u64 base)
{
	const struct detour *detour = &hook->detour;
	const char *handler = hook->entry->handler;
	bool has_six = hook->entry->flags & ENTRY_SIX_ARGUMENTS;
	u64 *real = has_six ? real_setting(plan, hooked, hook->entry, &handler) : NULL;
	struct detour_link link = { hooked->bias + hook->address,
				    hooked->island + hooked->island_code.size,
				    base + recorder_file_handler(plan->recorder, handler), !has_six,
				    hooked->bias + hook->twin };
	struct heap_planned_hook *out = &plan->out.hooks[plan->out.nr_hooks];
	struct detour_bypass bypass;
	struct detour_code code;
	int err = 0;

	if (strcmp(handler, "begin_exit") == 0 && hooked->file->is_program)
		plan->out.settings.static_exit = link.entry;
	if (find_bypass(plan, hooked->file, hook->entry, base, &bypass))
		link.bypass = &bypass;
	/* The recorder keeps one such function, which may stand for its twin in the same file. */
	if (real && *real && *real - hooked->island >= hooked->island_size)
		return 0;
	if (plan->out.nr_hooks == HEAP_MAX_HOOKS || link.handler == base ||
	    !detour_emit(detour, &link, &code))
		return mp_error(ENOTSUP, "memprof cannot make a hook for its %s()",
				hook->entry->name);
	*out = (struct heap_planned_hook){ link.entry + detour->jump_at, link.address,
					   .jump_size = DETOUR_JUMP_SIZE,
					   .is_optional =
						   hook->entry->family == FAMILY_DEBUG_STATE };
	memcpy(out->jump, code.jump, DETOUR_JUMP_SIZE);
	memcpy(out->original, detour->original + detour->jump_at, DETOUR_JUMP_SIZE);
	memcpy(out->code, code.code, DETOUR_CODE_SIZE);
	buf_put(&hooked->island_code, code.code, DETOUR_CODE_SIZE);
	plan->out.nr_hooks++;
	if (real && !*real)
		*real = link.address + DETOUR_REAL_AT;
	for (int i = 0; !err && i < detour->nr_instructions; i++) {
		if (detour->instructions[i].at > detour->jump_at)
			err = vec_push(&plan->moves,
				       (struct code_move){ link.entry + detour->instructions[i].at,
							   link.address + code.moved_to[i] });
	}
	return err;
}

/* In the form of .eh_frame_hdr. */
static void emit_frame_index(struct hook_plan *plan, struct hooked_file *hooked)
{
	u64 header = hooked->island + hooked->island_code.size;
	u32 start[] = { 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |
				(DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24,
			0, hooked->file->frames.nr };

	buf_put(&hooked->island_code, start, sizeof(start));
	vec_for_each(frame, &hooked->file->frames) {
		u32 pair[] = { hooked->bias + frame->function - header,
			       hooked->bias + frame->description - header };

		buf_put(&hooked->island_code, pair, sizeof(pair));
	}
	plan->indexed_program = (struct heap_object){
		hooked->start, hooked->end, header, { start[0], start[1], start[2] }
	};
}

static int emit_file(struct hook_plan *plan, struct hooked_file *hooked, u64 base)
{
	int err = 0;

	hooked->island_code.size = 0;
	vec_for_each(hook, &hooked->file->hooks) {
		if (!err && is_wanted(plan, hooked, hook->entry))
			err = emit_hook(plan, hooked, hook, base);
	}
	if (plan->indexes_frames && hooked->file->frames.nr)
		emit_frame_index(plan, hooked);
	return hooked->island_code.failed ? -ENOMEM : err;
}

static void begin_output(struct hook_plan *plan)
{
	plan->out.settings = plan->is_late ? plan->kept : (struct heap_settings){ getpagesize() };
	plan->out.nr_hooks = plan->moves.nr = 0;
}

int hook_plan_try_island(struct hook_plan *plan, struct hooked_file *hooked, u64 base)
{
	begin_output(plan);
	return emit_file(plan, hooked, base);
}

static u64 helper_address(const struct hooked_file *libc, enum entry_helper helper)
{
	return libc && libc->file->helpers[helper] ? libc->bias + libc->file->helpers[helper] : 0;
}

int hook_plan_emit(struct hook_plan *plan, u64 base)
{
	struct heap_settings *settings = &plan->out.settings;
	const struct hooked_file *libc = main_libc(plan);
	int err = 0;

	begin_output(plan);
	for (size_t i = 0; !err && i < plan->nr_files; i++) {
		struct hooked_file *hooked = &plan->files[i];
		struct heap_range *code = &settings->allocators[hooked->slot];

		settings->islands[hooked->slot] =
			(struct heap_range){ hooked->island, hooked->island_size };
		if (!hooked->file->is_program && !hooked->file->is_linker) {
			*code = (struct heap_range){ hooked->start, hooked->end - hooked->start };
		} else if (hooked->file->is_program) {
			*code = (struct heap_range){
				helper_address(hooked, HELPER_PTHREAD_CREATE),
				hooked->file->helper_sizes[HELPER_PTHREAD_CREATE]
			};
			settings->arena_start = helper_address(hooked, HELPER_MAIN_ARENA);
			settings->arena_end = settings->arena_start +
					      hooked->file->helper_sizes[HELPER_MAIN_ARENA];
		}
		err = emit_file(plan, hooked, base);
	}
	if (plan->is_late)
		return err;
	if (libc && !libc->file->is_program)
		settings->find_object = helper_address(libc, HELPER_FIND_OBJECT);
	if (plan->python && plan->python->python.linked.layout.minor) {
		settings->python = python_file_settings(&plan->python->python, plan->python_bias,
							plan->recorder, base);
		settings->python.is_program = plan->python->is_program;
		settings->python.is_only_interpreter = !plan->is_python_embedded;
		if (!plan->is_python_embedded && *settings->python.tables)
			settings->python.small_size = PYTHON_SMALL_SIZE;
	}
	settings->clock_gettime = helper_address(libc, HELPER_CLOCK_GETTIME);
	settings->errno_location = helper_address(libc, HELPER_ERRNO_LOCATION);
	settings->is_single_threaded = helper_address(libc, HELPER_IS_SINGLE_THREADED);
	return err;
}

void hook_plan_fini(struct hook_plan *plan)
{
	array_for_each(hooked, plan->files)
		buf_fini(&hooked->island_code);
	vec_fini(&plan->moves);
}

void hook_plan_free(struct hook_plan *plan)
{
	hook_plan_fini(plan);
	free(plan);
}
