// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <sys/mman.h>

#include <memprof/symbols.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/exports.h"
#include "core/lib/symbols/kallsyms.h"
#include "core/lib/symbols/demangle.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/bp-watch/path.h"
#include "profilers/bp-watch/spelling.h"

/* A program or a library in a process. */
struct loaded_file {
	struct mp_module *module;
	u64 start, offset; /* of its executable mapping */
	bool is_program;
};

struct symbol_search {
	struct modules *modules;
	const struct watch_request *request;
	char *name; /* without members and indexes */
	struct suggestion suggestion;
	int preview_pid;
	struct anchors *anchors;

	int tid; /* of the process that is being searched */
	char program[PATH_MAX];
	VEC(struct loaded_file) files;
	struct mp_module *home; /* of what was found */
};

static int add_file(void *context, const struct mp_mapping *mapping)
{
	struct symbol_search *search = context;
	struct loaded_file file = { .start = mapping->start,
				    .offset = mapping->offset,
				    .is_program = strcmp(mapping->path, search->program) == 0 };

	if (!(mapping->prot & PROT_EXEC) || mapping_is_anonymous(mapping))
		return 0;
	file.module = modules_for_mapping(search->modules, mapping,
					  &(struct mapping_origin){ .tid = search->tid });
	if (!file.module)
		return -ENOMEM;
	vec_for_each(known, &search->files) {
		if (known->module == file.module)
			return 0;
	}
	return vec_push(&search->files, file);
}

static int list_files(struct symbol_search *search, int pid)
{
	char link[32];
	ssize_t size;

	search->tid = proc_live_thread(pid);
	snprintf(link, sizeof(link), "/proc/%d/exe", search->tid);
	size = readlink(link, search->program, sizeof(search->program) - 1);
	if (size < 0 && errno == EACCES)
		return mp_error(
			EACCES,
			"cannot read the mappings of process %d, which belongs to another user or forbids debugging; run as root",
			pid);
	search->program[MAX(size, 0)] = '\0';
	search->files.nr = 0;
	return proc_for_each_mapping(search->tid, add_file, search);
}

/* libc.so.6 matches "libc.so.6", "libc", "c" and its path. */
static bool is_library(const struct loaded_file *file, const char *wanted)
{
	const char *name = basename(file->module->name);
	auto_free char *path = strchr(wanted, '/') ? realpath(wanted, NULL) : NULL;

	if (strchr(wanted, '/'))
		return strcmp(file->module->name, path ?: wanted) == 0;
	if (!starts_with(name, wanted) && starts_with(name, "lib"))
		name += strlen("lib");
	return starts_with(name, wanted) && strchr(".- ", name[strlen(wanted)]);
}

static int refuse_overloads(const char *one, const char *other)
{
	auto_free char *first = symbol_demangle(one, DEMANGLE_PARAMETERS),
		       *second = symbol_demangle(other, DEMANGLE_PARAMETERS);

	if (first && second && strcmp(first, second) != 0)
		return mp_usage_error(
			"several functions have that name, such as '%s' and '%s'; write one of them in full",
			first, second);
	return mp_usage_error(
		"several functions have that name, such as %s and %s; give the symbol or the address of one of them",
		one, other);
}

/* If the user typed the wrong parameters, suggests the function's real signature. */
static void offer_function(struct symbol_search *search, const char *symbol)
{
	const char *what = search->request->what, *parameters = strchr(what, '(');
	auto_free char *name = parameters ? strndup(what, parameters - what) : NULL;
	auto_free char *signature = name && symbol_is_spelled(symbol, name) ?
					    symbol_demangle(symbol, DEMANGLE_PARAMETERS) :
					    NULL;

	if (signature) {
		copy_string(search->suggestion.nearest, signature);
		search->suggestion.distance = 1;
	} else if (!ends_with(symbol, "@plt")) {
		suggest_offer(&search->suggestion, symbol);
	}
}

static int find_function(struct symbol_search *search, struct image *image,
			 struct watch_object *object)
{
	const struct symbol *found = NULL;

	vec_for_each(symbol, image_functions(image)) {
		if (!symbol_is_spelled(symbol->name, search->request->what))
			offer_function(search, symbol->name);
		else if (found)
			return refuse_overloads(found->name, symbol->name);
		else
			found = symbol;
	}
	if (!found)
		return -ENOENT;
	*object = (struct watch_object){ .address = found->start,
					 .size = found->end - found->start,
					 .is_code = true };
	return 0;
}

/* Debug information has "P<long unsigned int>" where the symbol has "P<unsigned long>". */
static int find_respelled(struct symbol_search *search, struct image *image,
			  const struct variables *index, const struct variable **found)
{
	struct suggestion unused = { .typed = search->name };
	const char *other = search->suggestion.nearest;

	if (!name_is_spelled(other, search->name))
		other = object_symbol_spelled(image_elf(image), search->name);
	return other ? variables_find(index, other, &unused, found) : -ENOENT;
}

static int find_variable(struct symbol_search *search, struct image *image, const GElf_Sym *export,
			 struct watch_object *object)
{
	const struct variables *index = image_typed_variables(image);
	const struct variable *variable;
	int err;

	if (!index)
		return -ENOMEM;
	err = variables_find(index, search->name, &search->suggestion, &variable);
	if (err == -ENOENT && strpbrk(search->name, "<("))
		err = find_respelled(search, image, index, &variable);
	/* Only one of the names of an address is in the index. */
	if (err == -ENOENT && export && (variable = variables_at(index, export->st_value)))
		err = 0;
	if (err)
		return err;
	*object = (struct watch_object){ .address = variable->address, .variable = *variable };
	return 0;
}

static int find_in_image(struct symbol_search *search, struct image *image,
			 struct watch_object *object)
{
	bool wants_code = search->request->access == HW_BREAKPOINT_X;
	GElf_Sym export;
	bool is_exported = elf_find_export(image_elf(image), search->name, &export);
	int type = is_exported ? GELF_ST_TYPE(export.st_info) : STT_NOTYPE, err = -ENOENT;

	if (type == STT_GNU_IFUNC)
		return mp_usage_error(
			"this function only selects an implementation (it is an IFUNC); watch an implementation, or a caller");
	if (type == STT_FUNC && strcmp(search->name, search->request->what) == 0) {
		*object = (struct watch_object){ .address = export.st_value,
						 .size = export.st_size,
						 .is_code = true };
		return 0;
	}
	if (!wants_code)
		err = find_variable(search, image, type == STT_OBJECT ? &export : NULL, object);
	return err == -ENOENT ? find_function(search, image, object) : err;
}

static int find_in_file(struct symbol_search *search, const struct loaded_file *file,
			struct watch_object *object)
{
	struct image *image = module_image(file->module);
	int err = image ? find_in_image(search, image, object) : -ENOENT;
	struct thread_local_file own = { .is_program = file->is_program, .tid = search->tid };
	struct anchored place = {};

	if (err)
		return err;
	search->home = file->module;
	if (!image_bias(image, file->start, file->offset, &own.bias))
		own.bias = 0;
	if (!object->variable.is_thread_local) {
		object->address += own.bias;
		return 0;
	}
	own.elf = image_elf(image);
	vec_for_each(other, &search->files)
		own.has_glibc |= is_glibc(other->module->name);
	err = thread_local_locate(&own, object->address, search->anchors, &place);
	object->anchor = place.anchor;
	object->address = place.offset;
	return err;
}

static bool exports(const struct loaded_file *file, const char *name, int type)
{
	struct image *image = module_image(file->module);
	GElf_Sym export;

	return image && elf_find_export(image_elf(image), name, &export) &&
	       (type == STT_NOTYPE || GELF_ST_TYPE(export.st_info) == type);
}

static const struct loaded_file *program_file(const struct symbol_search *search)
{
	vec_for_each(file, &search->files) {
		if (file->is_program)
			return file;
	}
	return NULL;
}

static int find_in_named_library(struct symbol_search *search, struct watch_object *object)
{
	const struct loaded_file *program = program_file(search);
	const char *wanted = search->request->library;
	struct suggestion suggestion = { .typed = wanted };

	vec_for_each(file, &search->files) {
		suggest_offer(&suggestion, basename(file->module->name));
		if (!is_library(file, wanted))
			continue;
		/* The library then uses the program's copy, and never touches its own. */
		if (program && exports(file, search->name, STT_OBJECT) &&
		    exports(program, search->name, STT_OBJECT))
			return find_in_file(search, program, object);
		return find_in_file(search, file, object);
	}
	return mp_usage_error(
		"the target has not loaded '%s'; %s", wanted,
		suggest_phrase(&suggestion, "",
			       "if dlopen() loads it later, attach with -p after that"));
}

/* Libraries that export the name are searched first, so most debug information is never read. */
static int find_in_libraries(struct symbol_search *search, bool exported,
			     struct watch_object *object)
{
	const struct suggestion of_program = search->suggestion;
	const struct loaded_file *found = NULL;

	vec_for_each(file, &search->files) {
		int err;

		if (file->is_program || exports(file, search->name, STT_NOTYPE) != exported)
			continue;
		err = find_in_file(search, file, object);
		if (err == -ENOENT)
			continue;
		if (err)
			return err;
		if (found)
			return mp_usage_error(
				"several libraries have that name; write %s@%s or %s@%s",
				search->request->what, basename(found->module->name),
				search->request->what, basename(file->module->name));
		found = file;
	}
	/* Libraries have so many names that only a very close match is worth suggesting. */
	if (search->suggestion.distance > 1)
		search->suggestion = of_program;
	/* Search the file again: with very many files, its image may have been closed since. */
	return found ? find_in_file(search, found, object) : -ENOENT;
}

static int find_in_process(struct symbol_search *search, int pid, struct watch_object *object)
{
	int err = list_files(search, pid);

	if (err)
		return err;
	if (search->request->library)
		return find_in_named_library(search, object);
	err = program_file(search) ? find_in_file(search, program_file(search), object) : -ENOENT;
	if (err == -ENOENT)
		err = find_in_libraries(search, true, object);
	return err == -ENOENT ? find_in_libraries(search, false, object) : err;
}

/* All processes get the same breakpoint, so the address must be equal, as it is after a fork. */
static int find_in_processes(struct symbol_search *search, const int_vec *pids,
			     struct watch_object *object)
{
	u64 address = 0;

	vec_for_each(pid, pids) {
		int err = find_in_process(search, *pid, object);

		if (address && (err == -ENOENT || (!err && object->address != address)))
			return mp_usage_error(
				"the address differs between processes %d and %d; watch one process at a time",
				pids->items[0], *pid);
		if (err)
			return err;
		address = object->address;
	}
	return pids->nr ? 0 : -ENOENT;
}

static int find_in_kernel(struct symbol_search *search, struct watch_object *object)
{
	u64 address = kallsyms_address_of(search->request->what);
	const struct symbol *symbol = address ? kallsyms_find(address) : NULL;

	if (!symbol)
		return -ENOENT;
	if (!address_is_in_kernel(address))
		return mp_usage_error(
			"this is a per-CPU variable; give the address of one CPU's copy");
	vec_for_each(other, kallsyms_table()) {
		if (other->start != address && strcmp(other->name, search->request->what) == 0)
			return mp_usage_error(
				"the kernel has several symbols of that name; give an address from /proc/kallsyms");
	}
	object->address = address;
	object->is_code =
		address >= kallsyms_address_of("_stext") && address < kallsyms_address_of("_etext");
	return 0;
}

static int refuse_in_kernel(struct symbol_search *search)
{
	bool lists_data = kallsyms_address_of("init_task");

	vec_for_each(symbol, kallsyms_table())
		suggest_offer(&search->suggestion, symbol->name);
	return mp_usage_error(
		"%s/proc/kallsyms has no such symbol%s; %s",
		search->request->library ?
			"" :
			"without -p PID or -- PROGRAM names are looked up in the kernel, and ",
		lists_data || !kallsyms_table()->nr ? "" :
						      ", nor any variable (CONFIG_KALLSYMS_ALL)",
		suggest_phrase(&search->suggestion, "", "check the name, or give the address"));
}

static int refuse_in_target(struct symbol_search *search)
{
	const char *library = search->request->library;

	return mp_usage_error(
		"there is no %s '%s' in %s%s; %s",
		search->request->access == HW_BREAKPOINT_X ? "function" : "variable or function",
		search->name, library ?: search->program, library ? "" : " or its libraries",
		suggest_phrase(
			&search->suggestion, "",
			library ?
				"check the name, and that the file is not stripped" :
				"check that the program is not stripped, and put a wrapper such as env before memprof"));
}

static bool is_variable(const struct symbol_search *search, const int_vec *pids)
{
	struct watch_request request = *search->request;
	struct symbol_search again = { search->modules,
				       &request,
				       search->name,
				       { .typed = search->name },
				       .anchors = search->anchors };
	struct watch_object object = {};
	int err;

	request.access = HW_BREAKPOINT_W;
	err = find_in_processes(&again, pids, &object);
	vec_fini(&again.files);
	error_clear();
	return !err;
}

static int find_by_name(struct symbol_search *search, const struct mp_target *target,
			struct watch_object *object)
{
	const char *library = search->request->library;
	auto_ints int_vec pids = {};
	int err;

	if (library ? strcmp(library, "kernel") == 0 : !mp_target_is_tasks(target)) {
		err = find_in_kernel(search, object);
		return err == -ENOENT ? refuse_in_kernel(search) : err;
	}
	if (!mp_target_is_tasks(target))
		return mp_usage_error("a library's symbol needs -p PID or -- PROGRAM");
	err = search->preview_pid ? vec_push(&pids, search->preview_pid) :
				    mp_target_list_processes(target, &pids);
	err = err ?: find_in_processes(search, &pids, object);
	if (err != -ENOENT)
		return err;
	if (search->request->access == HW_BREAKPOINT_X && is_variable(search, &pids))
		return mp_usage_error(
			"this is a variable, and :x is for code; write :w, :r or :rw");
	if (library || geteuid() != 0 || search->suggestion.distance == 1 ||
	    find_in_kernel(search, object))
		return refuse_in_target(search);
	if (!search->preview_pid)
		mp_note("%s has no '%s', so the kernel's symbol of that name is watched",
			search->program, search->name);
	return 0;
}

static int take_if_covering(void *context, const struct mp_mapping *mapping)
{
	struct mp_mapping *wanted = context;

	if (wanted->start >= mapping->start && wanted->start < mapping->end)
		*wanted = *mapping;
	return 0;
}

static int look_at_mapping(const struct mp_target *target, u64 address, struct watch_object *object)
{
	int pid = mp_target_is_tasks(target) ? proc_live_thread(target->tasks.items[0].id.pid) : 0;
	struct mp_mapping mapping = { .start = address };

	if (address_is_in_kernel(address))
		return 0;
	if (mp_target_is_everything(target))
		return mp_usage_error("an address in user space needs -p PID or -- PROGRAM");
	if (!pid || proc_is_foreign(pid))
		return 0;
	proc_for_each_mapping(pid, take_if_covering, &mapping);
	object->is_shared = mapping.shared;
	if (!mapping.end)
		mp_note("nothing is mapped at %#" PRIx64
			" now, so there are no hits until something is; addresses differ from run to run, so check /proc/%d/maps",
			address, pid);
	return 0;
}

static int add_block(const struct symbol_search *search, struct watch_object *object)
{
	struct anchor block = { .kind = ANCHOR_BLOCK, .base.offset = search->request->block_line };
	int anchor;

	copy_string(block.name, search->request->block_file);
	anchor = anchors_add(search->anchors, &block);
	object->anchor = MAX(anchor, 0);
	return MIN(anchor, 0);
}

/* Types are sought in the variable's own file, then in the program, and then in the libraries. */
static int list_images(struct symbol_search *search, const struct mp_target *target,
		       struct types *types)
{
	bool has_casts = false;
	int err = 0;

	for (u32 i = 0; i < search->request->nr_operators; i++)
		has_casts |= search->request->operators[i].kind == PATH_CAST;
	if (has_casts && !search->files.nr && mp_target_is_tasks(target))
		err = list_files(search, search->preview_pid ?: target->tasks.items[0].id.pid);
	for (int rank = 0; rank < (has_casts ? 3 : 2); rank++) {
		vec_for_each(file, &search->files) {
			int own_rank = file->module == search->home ? 0 : file->is_program ? 1 : 2;
			struct image *image = own_rank == rank ? module_image(file->module) : NULL;

			/* More would make the run close images that are still in use. */
			if (!err && image &&
			    types->index.images.nr <= search->modules->max_open / 2)
				err = type_index_add_image(&types->index, image);
		}
	}
	return err;
}

static int follow_path(struct symbol_search *search, const struct mp_target *target,
		       struct watch_object *object)
{
	const struct watch_request *request = search->request;
	const char *members = object->variable.name ? request->what + strlen(search->name) : "";
	guarded(types_fini) struct types types = {};
	int err;

	if (object->is_code)
		return request->nr_operators ?
			       mp_usage_error("'%s' is a function; write only its name",
					      request->what) :
			       0;
	err = list_images(search, target, &types);
	return err ?: path_follow(object, request, members, search->anchors, &types);
}

int object_find(struct watch_object *object, struct mp_node *node, int preview_pid,
		const struct watch_request *request, struct anchors *anchors)
{
	auto_free char *name = strndup(request->what, path_name_length(request->what));
	struct symbol_search search = { mp_modules(node),  request,	name,
					{ .typed = name }, preview_pid, anchors };
	int err;

	*object = (struct watch_object){ .address = request->address };
	if (!name)
		return -ENOMEM;
	if (request->block_line)
		err = add_block(&search, object);
	else
		err = request->is_address ? 0 : find_by_name(&search, mp_target(node), object);
	err = err ?: follow_path(&search, mp_target(node), object);
	vec_fini(&search.files);
	if (err || preview_pid || object->anchor)
		return err;
	return look_at_mapping(mp_target(node), object->address + request->offset, object);
}
