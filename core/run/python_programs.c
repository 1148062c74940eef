// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <fcntl.h>

#include "core/lib/python/interpreter.h"
#include "core/run/python_programs.h"

#include "core/run/python.skel.h"

static int configure(struct python_bpf *bpf, const struct python_bpf *first, const struct run *run)
{
	struct bpf_program *program;

	memcpy((void *)bpf->rodata->layouts, python_layouts, sizeof(python_layouts));
	bpf->rodata->targets_tasks = mp_target_is_tasks(&run->target);
	bpf_object__for_each_program(program, bpf->obj) bpf_program__set_autoload(
		program, (program == bpf->progs.before_program) == !!first);
	if (!first)
		return bpf_map__set_max_entries(bpf->maps.scratches, libbpf_num_possible_cpus());
	return bpf_map__reuse_fd(bpf->maps.scratches, bpf_map__fd(first->maps.scratches)) ?:
		       bpf_map__reuse_fd(bpf->maps.outputs, bpf_map__fd(first->maps.outputs));
}

static int load(struct python_programs *programs, const struct run *run, struct python_bpf **out)
{
	struct python_bpf *first = programs->loaded.nr ? *programs->loaded.items : NULL;
	struct python_bpf *bpf = *out = python_bpf__open();
	int err;

	if (!bpf || vec_push(&programs->loaded, bpf)) {
		python_bpf__destroy(bpf);
		return -ENOMEM;
	}
	err = configure(bpf, first, run) ?: python_bpf__load(bpf);
	if (err == -EPERM)
		return mp_error(
			EPERM,
			"reading Python's frames at each sample uses BPF, which needs root, or CAP_BPF and CAP_PERFMON; 'memprof heap' shows Python's frames without privilege");
	return err ? mp_error(
			     -err,
			     "the kernel refuses the BPF program that reads Python's frames: %m; it needs a kernel with BTF") :
		     0;
}

/* An event has room for one program. Returns one that reads the frames and then runs @fd. */
static int put_before(struct python_programs *programs, const struct run *run, int fd)
{
	struct python_bpf *bpf;
	int err = load(programs, run, &bpf);

	if (err)
		return err;
	if (bpf_map_update_elem(bpf_map__fd(bpf->maps.next_program), &(u32){ 0 }, &fd, BPF_ANY))
		return mp_error(errno, "cannot chain the BPF programs of --python-callchain: %m");
	return bpf_program__fd(bpf->progs.before_program);
}

/* Such a source has no samples of its own. Its program writes them to another of its node's. */
static bool feeds_stacks(const struct run *run, const struct source *source)
{
	vec_for_each(other, &run->capture.sources.list) {
		if ((*other)->node == source->node && source_has_user_stacks(*other) &&
		    is_bpf_output(&(*other)->attr))
			return true;
	}
	return false;
}

static int attach_to(struct python_programs *programs, const struct run *run, struct source *source)
{
	const struct python_bpf *first = *programs->loaded.items;
	int fd, filter_fd = source->kernel_filter.program_fd;

	if (source->bpf_fd >= 0 && feeds_stacks(run, source)) {
		source->bpf_fd = put_before(programs, run, source->bpf_fd);
		return MIN(source->bpf_fd, 0);
	}
	if (!source_has_user_stacks(source) || is_bpf_output(&source->attr))
		return 0;
	if (!IS_X86 && source->attr.type == PERF_TYPE_BREAKPOINT)
		return mp_error(
			ENOTSUP,
			"on arm64, BPF can make a watchpoint trap forever; leave out --python-callchain");
	if (filter_fd) {
		fd = put_before(programs, run, filter_fd);
		return fd < 0 ? fd : dup3(fd, filter_fd, O_CLOEXEC) < 0 ? -errno : 0;
	}
	source->observers[0] = bpf_program__fd(first->progs.before_sample);
	source->observers[1] = bpf_program__fd(first->progs.before_tracepoint);
	source->observers[2] = bpf_program__fd(first->progs.before_probe);
	return 0;
}

int python_programs_attach(struct python_programs *programs, struct run *run)
{
	struct python_bpf *first;
	int err = load(programs, run, &first);

	vec_for_each(source, &run->capture.sources.list)
		err = err ?: attach_to(programs, run, *source);
	return err;
}

int python_programs_connect(void *programs, int fd, int cpu)
{
	const struct python_bpf *first = *((struct python_programs *)programs)->loaded.items;

	if (bpf_map_update_elem(bpf_map__fd(first->maps.outputs), &cpu, &fd, BPF_ANY))
		return mp_error(errno, "cannot connect BPF to the ring buffer of CPU %d: %m", cpu);
	return 0;
}

void python_programs_fini(struct python_programs *programs)
{
	vec_for_each(bpf, &programs->loaded)
		python_bpf__destroy(*bpf);
	vec_fini(&programs->loaded);
}
