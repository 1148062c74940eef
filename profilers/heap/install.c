// SPDX-License-Identifier: GPL-2.0-only
#include <linux/falloc.h>

#include "core/lib/base/error.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/hooks/injection.h"
#include "profilers/heap/install.h"
#include "profilers/heap/ring_code.h"

#define RING_NAME SHARED_NAME "-attached"
/* Nobody waits for room in these, so they are larger than the rings of preloaded processes. */
#define EXACT_SLOTS (1 << 19)
#define SAMPLED_SLOTS (1 << 14)
#define NR_TRIES 20
#define RETRY_US 5000

/* One try. The ring lies right after the recorder, and marks it as complete. */
struct installer {
	struct installation *installation;
	struct hook_plan *plan;
	const struct recorder_file *recorder;
	struct ring_reader *ring;
	u64 sample_bytes;
	struct tracee *tracee;
	struct injector injector;
	struct heap_control control;
	bool is_island_new[HEAP_MAX_ALLOCATORS];
	bool must_avoid_calls;
};

static u64 ring_room(void)
{
	return roundup(sizeof(struct heap_ring) + EXACT_SLOTS * sizeof(struct slot), getpagesize());
}

static int write_to(int memory_fd, u64 address, const void *data, size_t size)
{
	return process_memory_write(memory_fd, address, data, size) ?
		       0 :
		       mp_error(EIO, "memprof cannot write to its memory at %#" PRIx64, address);
}

static int read_state(int memory_fd, const struct installation *installation)
{
	int state;

	return process_memory_read(memory_fd,
				   installation->base + installation->plan.recorder->session,
				   &state, sizeof(state)) ?
		       state :
		       -1;
}

static int write_state(const struct installation *installation, int state)
{
	return write_to(installation->memory_fd,
			installation->base + installation->plan.recorder->session, &state,
			sizeof(state));
}

int installation_state(const struct installation *installation)
{
	return read_state(installation->memory_fd, installation);
}

static int check_call(void *call, const struct sock_fprog *filter)
{
	return filter_allows(filter, call) ?
		       0 :
		       mp_error(EPERM,
				"its seccomp filter forbids system call %d, which attaching needs",
				((struct seccomp_data *)call)->nr);
}

static int check_recorder_calls(void *context, const struct sock_fprog *filter)
{
	struct installer *installer = context;

	installer->must_avoid_calls |=
		sandbox_of_filter(filter, installer->sample_bytes) == SANDBOX_NO_CALLS;
	return 0;
}

/* The calls are checked again with their real arguments, but by then some have been made. */
static int check_injected_calls(void *context, const struct sock_fprog *filter)
{
	struct seccomp_data calls[] = {
		injector_own_call,
		CALL(SYS_mmap, ANY_ADDRESS, 4096, EXECUTABLE, ANONYMOUS | MAP_FIXED_NOREPLACE,
		     NO_FD),
		CALL(SYS_mmap, 0, 4096, EXECUTABLE, ANONYMOUS, NO_FD),
		CALL(SYS_mmap, ANY_ADDRESS, 4096, WRITABLE, ANONYMOUS | MAP_FIXED, NO_FD),
		CALL(SYS_mmap, ANY_ADDRESS, 4096, WRITABLE, MAP_SHARED | MAP_FIXED, ANY_FD),
		CALL(SYS_madvise, ANY_ADDRESS, 4096, MADV_WIPEONFORK),
		CALL(SYS_madvise, ANY_ADDRESS, 4096, MADV_DONTNEED),
		CALL(SYS_memfd_create, ANY_ADDRESS, MFD_CLOEXEC | MFD_ALLOW_SEALING),
		CALL(SYS_close, ANY_FD),
	};
	int err = 0;

	calls->arch = OWN_AUDIT_ARCH;
	array_for_each(call, calls)
		err = err ?: check_call(call, filter);
	return err;
}

static int check_real_call(const struct injector *injector, struct seccomp_data *call)
{
	return tracee_for_each_filter(injector->tracee, injector->thread->tid, check_call, call);
}

static int check_sandbox(struct installer *installer)
{
	const struct tracee *tracee = installer->tracee;
	int err = 0;

	installer->injector.check = check_real_call;
	vec_for_each(thread, &tracee->threads)
		err = err   ?:
			      tracee_for_each_filter(tracee, thread->tid, check_recorder_calls,
						     installer);
	return err   ?:
		       tracee_for_each_filter(tracee, installer->injector.thread->tid,
					      check_injected_calls, NULL);
}

static int status_of(s64 result)
{
	return (int)MIN(result, 0);
}

static int find_recorder(void *context, const struct mp_mapping *mapping)
{
	struct installer *installer = context;
	u64 base = mapping->start - installer->recorder->size;
	struct heap_control control;

	if (starts_with(mapping->path, "/memfd:" RING_NAME) &&
	    process_memory_read(installer->tracee->memory_fd, base + installer->recorder->control,
				&control, sizeof(control)) &&
	    control.recorder_hash == installer->recorder->hash &&
	    (uintptr_t)control.ring == mapping->start) {
		installer->installation->base = base;
		memcpy(&installer->control, &control, sizeof(control));
	}
	return 0;
}

static int check_unused(const struct installer *installer)
{
	u32 listener = 0;

	process_memory_read(installer->tracee->memory_fd,
			    (uintptr_t)installer->control.wakeup +
				    offsetof(struct heap_wakeup, listener),
			    &listener, sizeof(listener));
	return listener & FUTEX_TID_MASK &&
			       installation_state(installer->installation) == SESSION_OPEN ?
		       mp_error(EBUSY, "another memprof is recording its heap") :
		       0;
}

static bool holds(int memory_fd, u64 address, const void *expected, size_t size)
{
	auto_free void *found = malloc(size + 1);

	return found && process_memory_read(memory_fd, address, found, size) &&
	       memcmp(found, expected, size) == 0;
}

static bool has_jump(int memory_fd, const struct heap_planned_hook *hook)
{
	return holds(memory_fd, hook->address, hook->jump, hook->jump_size);
}

static void find_old_island(struct installer *installer, struct hooked_file *hooked)
{
	array_for_each(island, installer->control.islands) {
		hooked->island = *island;
		if (*island &&
		    !hook_plan_try_island(installer->plan, hooked, installer->installation->base) &&
		    holds(installer->tracee->memory_fd, *island, hooked->island_code.data,
			  hooked->island_code.size))
			return;
	}
	error_clear();
	hooked->island = 0;
}

/* A memprof that was killed has left its jumps. Any other change is another tool's. */
static int check_code(const struct installer *installer)
{
	const struct heap_plan *out = &installer->plan->out;
	int fd = installer->tracee->memory_fd;

	for (const struct heap_planned_hook *hook = out->hooks; hook < out->hooks + out->nr_hooks;
	     hook++) {
		/* If memprof is killed, the kernel may stop a write between two pages. */
		if (hook->address % getpagesize() + hook->jump_size > (u64)getpagesize())
			return mp_error(ENOTSUP, "a hook at %#" PRIx64 " would span two pages",
					hook->address);
		if (!holds(fd, hook->address, hook->original, hook->jump_size) &&
		    !(installer->installation->base && has_jump(fd, hook)))
			return mp_error(
				EBUSY,
				"a debugger, a probe or another profiler has changed its code at %#" PRIx64,
				hook->address);
	}
	return 0;
}

/* Everything that can be known without a change to the process. */
static int prepare(struct installer *installer)
{
	struct installation *installation = installer->installation;
	struct hook_plan *plan = installer->plan;
	int err = injector_init(&installer->injector, installer->tracee);

	installation->base = 0;
	err = err ?: check_sandbox(installer);
	err = err   ?:
		      proc_for_each_mapping(installer->injector.thread->tid, find_recorder,
					    installer);
	err = err || !installation->base ? err : check_unused(installer);
	for (size_t i = 0; !err && i < plan->nr_files; i++) {
		find_old_island(installer, &plan->files[i]);
		installer->is_island_new[i] = !plan->files[i].island;
	}
	err = err ?: hook_plan_place_islands(plan);
	err = err ?: hook_plan_emit(plan, installation->base);
	err = err ?: check_code(installer);
	return err || plan->spare_code ?
		       err :
		       mp_error(
			       ENOSPC,
			       "its code has no unused bytes in which memprof could put the instructions that load the recorder");
}

static int map_islands(struct installer *installer)
{
	u64 *free_entry = installer->control.islands;
	int err = 0;

	for (size_t i = 0; !err && i < installer->plan->nr_files; i++) {
		const struct hooked_file *hooked = &installer->plan->files[i];

		if (!installer->is_island_new[i])
			continue;
		while (*free_entry &&
		       free_entry < installer->control.islands + HEAP_MAX_OLD_ISLANDS - 1)
			free_entry++;
		*free_entry = hooked->island;
		err = status_of(INJECT(&installer->injector, mmap, hooked->island,
				       hooked->island_size, EXECUTABLE,
				       ANONYMOUS | MAP_FIXED_NOREPLACE, NO_FD));
	}
	return err;
}

static int load_recorder(struct installer *installer)
{
	s64 base = inject_recorder(&installer->injector, installer->recorder, ring_room());

	installer->installation->base = MAX(base, 0);
	return status_of(base);
}

/* A thread of the earlier attach may still use these, so they stay mapped. */
static int clear_tables(struct installer *installer)
{
	u64 session = installer->recorder->session, levels[SAMPLE_LEVELS] = {};
	size_t tables_at = offsetof(struct heap_session, tables);
	int err = write_state(installer->installation, SESSION_CLOSED);

	process_memory_read(installer->tracee->memory_fd,
			    installer->installation->base + session +
				    offsetof(struct heap_session, sampled),
			    levels, sizeof(levels));
	/* This fails for locked memory. A stale entry only sends a free that matches nothing. */
	for (int i = 0; !err && i < SAMPLE_LEVELS && levels[i]; i++)
		INJECT(&installer->injector, madvise, levels[i], SAMPLE_LEVEL_SIZE(i),
		       MADV_DONTNEED);
	return err   ?:
		       status_of(INJECT(&installer->injector, mmap,
					installer->installation->base + session + tables_at,
					sizeof(struct heap_session) - tables_at, WRITABLE,
					ANONYMOUS | MAP_FIXED, NO_FD));
}

static int open_ring(struct installer *installer, int number)
{
	struct installation *installation = installer->installation;
	struct ring_reader *ring = installer->ring;
	u64 head = 0;
	int err;

	installation->ring_fd = copy_descriptor(ring->pid, installer->injector.thread->tid, number);
	if (installation->ring_fd < 0)
		return mp_error(errno, "memprof cannot share memory with it: %m");
	err = ring_reader_open(ring, installer->sample_bytes ? SAMPLED_SLOTS : EXACT_SLOTS,
			       ring_room(), &installation->ring_fd);
	if (err)
		return err;
	/* Continue the earlier attach's positions, so that its unfilled slots stay unused. */
	process_memory_read(installer->tracee->memory_fd, (uintptr_t)installer->control.ring, &head,
			    sizeof(head));
	ring->shared->head = ring->shared->tail = ring->tail = head;
	if (installer->must_avoid_calls || installer->plan->out.may_hide_filter)
		ring->shared->avoids_calls = ring->shared->own_wakeup.nr_polled = 1;
	return wakeup_open(&installation->wakeup, &ring->shared->own_wakeup);
}

static int map_ring(struct installer *installer)
{
	s64 number = INJECT(&installer->injector, memfd_create, installer->injector.text,
			    MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err = number < 0 ? (int)number : open_ring(installer, (int)number);

	err = err   ?:
		      status_of(INJECT(&installer->injector, mmap,
				       installer->installation->base + installer->recorder->size,
				       ring_room(), WRITABLE, MAP_SHARED | MAP_FIXED, number));
	/* After a timeout the thread is no longer under control. */
	if (number >= 0 && err != -ETIMEDOUT)
		INJECT(&installer->injector, close, number);
	return err;
}

static int write_control(struct installer *installer)
{
	u64 base = installer->installation->base;
	struct heap_control *control = &installer->control;
	struct heap_settings *settings = &installer->plan->out.settings;
	u64 ring = base + installer->recorder->size;

	control->ring = (struct heap_ring *)ring;
	control->wakeup = (struct heap_wakeup *)(ring + offsetof(struct heap_ring, own_wakeup));
	control->sample_bytes = installer->sample_bytes;
	control->filters_frees = installer->sample_bytes;
	control->slot_mask = installer->ring->nr_slots - 1;
	control->is_attached = true;
	control->has_called_dlclose = false;
	control->nr_unloads += 1024; /* no hook has counted them meanwhile */
	/* The pointers that a killed memprof has left still need the real functions. */
	if (!settings->python.layout.minor)
		memcpy(settings->python.real, control->settings.python.real,
		       sizeof(settings->python.real));
	control->settings = *settings;
	control->recorder_hash = installer->recorder->hash;
	return write_to(installer->tracee->memory_fd, base + installer->recorder->control, control,
			sizeof(*control));
}

/* The first plan takes the new hooks too, so that they are removed with its own. */
static int write_late_control(struct installer *installer)
{
	struct heap_plan *all = &installer->installation->plan.out;
	const struct heap_plan *late = &installer->plan->out;
	int fd = installer->tracee->memory_fd;
	size_t nr = 0;

	for (size_t i = 0; i < all->nr_hooks; i++) {
		if (has_jump(fd, &all->hooks[i]))
			all->hooks[nr++] = all->hooks[i];
	}
	all->nr_hooks = nr;
	if (nr + late->nr_hooks > HEAP_MAX_HOOKS)
		return mp_error(ENOTSUP, "it has too many allocators");
	memcpy(all->hooks + nr, late->hooks, late->nr_hooks * sizeof(*late->hooks));
	all->nr_hooks += late->nr_hooks;
	installer->control.settings = all->settings = late->settings;
	return write_to(fd, installer->installation->base + installer->recorder->control,
			&installer->control, sizeof(installer->control));
}

static int map_everything(struct installer *installer)
{
	struct installation *installation = installer->installation;
	int err = injector_begin(&installer->injector, installer->plan->spare_code, RING_NAME);

	/* The islands come first, since their places were chosen from the present gaps. */
	err = err ?: map_islands(installer);
	err = err ?: installation->base ? clear_tables(installer) : load_recorder(installer);
	err = err   ?:
		      status_of(INJECT(&installer->injector, madvise,
				       installation->base + installer->recorder->session,
				       sizeof(struct heap_session), MADV_WIPEONFORK));
	return err ?: map_ring(installer);
}

/* Each jump is one write, which memprof's death cannot cut. */
static int write_hooks(struct installer *installer)
{
	struct hook_plan *plan = installer->plan;
	int fd = installer->tracee->memory_fd,
	    err = hook_plan_emit(plan, installer->installation->base);

	for (size_t i = 0; !err && i < plan->nr_files; i++) {
		const struct hooked_file *hooked = &plan->files[i];

		if (installer->is_island_new[i])
			err = write_to(fd, hooked->island, hooked->island_code.data,
				       hooked->island_code.size);
	}
	err = err ?: plan->is_late ? write_late_control(installer) : write_control(installer);
	err = err ?: tracee_move_threads(installer->tracee, plan->moves.items, plan->moves.nr);
	installer->installation->has_hooks |= !err;
	for (size_t i = 0; !err && i < plan->out.nr_hooks; i++)
		err = write_to(fd, plan->out.hooks[i].address, plan->out.hooks[i].jump,
			       plan->out.hooks[i].jump_size);
	if (!err && !plan->is_late)
		python_write_hooks(fd, &plan->out.settings.python, true);
	return err;
}

static int install(struct tracee *tracee, void *context)
{
	struct installer *installer = context;
	struct ring_reader *ring = installer->ring;
	int err, end_err;

	installer->tracee = tracee;
	err = prepare(installer) ?: map_everything(installer);
	end_err = err == -ETIMEDOUT ? 0 : injector_end(&installer->injector);
	err = err ?: end_err ?: write_hooks(installer);
	if (err)
		return err;
	ring->recorder_start = installer->installation->base;
	ring->recorder_end = ring->recorder_start + installer->recorder->size;
	ring->nr_unloads = installer->control.nr_unloads;
	ring->indexed_program = installer->plan->indexed_program;
	ring->shared->wants_objects = !installer->control.settings.find_object;
	ring_code_list_objects(ring);
	return write_state(installer->installation, SESSION_OPEN);
}

int installation_add(struct installation *installation, struct ring_reader *ring, u64 sample_bytes)
{
	int err = -EAGAIN;

	for (int i = 0; err == -EAGAIN && !ring->shared && i < NR_TRIES; i++) {
		struct installer installer = { installation, &installation->plan,
					       installation->plan.recorder, ring, sample_bytes };

		usleep(i ? RETRY_US : 0);
		err = tracee_pause(ring->pid, installation->memory_fd, install, &installer);
	}
	return err;
}

static int install_late(struct tracee *tracee, void *context)
{
	struct installer *installer = context;
	const struct installation *installation = installer->installation;
	int err = injector_init(&installer->injector, tracee), end_err;

	installer->tracee = tracee;
	memset(installer->is_island_new, true, sizeof(installer->is_island_new));
	if (!process_memory_read(tracee->memory_fd,
				 installation->base + installer->recorder->control,
				 &installer->control, sizeof(installer->control)))
		return -ESRCH;
	err = err ?: check_sandbox(installer);
	err = err ?: hook_plan_place_islands(installer->plan);
	err = err ?: hook_plan_emit(installer->plan, installation->base);
	err = err ?: check_code(installer);
	err = err ?: injector_begin(&installer->injector, installation->plan.spare_code, "");
	err = err ?: map_islands(installer);
	end_err = err == -ETIMEDOUT ? 0 : injector_end(&installer->injector);
	return err ?: end_err ?: write_hooks(installer);
}

int installation_add_late(struct installation *installation, struct ring_reader *ring,
			  struct hook_plan *plan)
{
	int err = plan->nr_files ? -EAGAIN : 0;

	installation->plan.out.settings = plan->kept;
	for (int i = 0; err == -EAGAIN && i < NR_TRIES; i++) {
		struct installer installer = { installation, plan, plan->recorder, ring };

		usleep(i ? RETRY_US : 0);
		err = tracee_pause(ring->pid, installation->memory_fd, install_late, &installer);
	}
	return err;
}

static int restore_code(struct tracee *tracee, void *context)
{
	const struct heap_plan *out = context;
	int err = 0;

	python_write_hooks(tracee->memory_fd, &out->settings.python, false);
	for (const struct heap_planned_hook *hook = out->hooks;
	     !err && hook < out->hooks + out->nr_hooks; hook++) {
		if (has_jump(tracee->memory_fd, hook))
			err = write_to(tracee->memory_fd, hook->address, hook->original,
				       hook->jump_size);
	}
	return err;
}

int installation_remove(struct installation *installation)
{
	bool has_hooks = installation->has_hooks;
	int err;

	installation->has_hooks = false;
	if (!has_hooks || installation_state(installation) < 0)
		return 0;
	write_state(installation, SESSION_CLOSED);
	err = tracee_pause(installation->plan.pid, installation->memory_fd, restore_code,
			   &installation->plan.out);
	return installation_state(installation) < 0 ? 0 : err;
}

int installation_remove_from_child(const struct installation *installation, int pid)
{
	const struct heap_plan *out = &installation->plan.out;
	auto_close int fd = process_memory_open(pid);
	int err;

	/* A child's state is zero, unless it has been attached to, or is a child of vfork(). */
	if (fd < 0 || !out->nr_hooks || !has_jump(fd, out->hooks) ||
	    read_state(fd, installation) != SESSION_NEW)
		return 0;
	err = tracee_pause(pid, fd, restore_code, (void *)out);
	return read_state(fd, installation) < 0 ? 0 : err;
}

void installation_fini(struct installation *installation)
{
	off_t header_size = roundup(sizeof(struct heap_ring), getpagesize());

	wakeup_close(&installation->wakeup);
	/* The process keeps the ring's addresses, but need not keep its pages. */
	if (installation->ring_fd >= 0)
		fallocate(installation->ring_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  header_size, (off_t)ring_room() - header_size);
	close_fd(&installation->ring_fd);
	close_fd(&installation->memory_fd);
	hook_plan_fini(&installation->plan);
}
