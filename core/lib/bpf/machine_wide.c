// SPDX-License-Identifier: GPL-2.0-only
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "core/lib/base/error.h"
#include "core/lib/bpf/machine_wide.h"
#include "core/lib/proc/cgroup_memory.h"

const struct perf_event_attr machine_wide_output = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_BPF_OUTPUT,
	.sample_period = 1,
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_RAW | PERF_SAMPLE_CALLCHAIN,
};

int machine_wide_connect(void *map, int fd, int cpu)
{
	if (bpf_map_update_elem(bpf_map__fd(map), &cpu, &fd, BPF_ANY))
		return mp_error(errno, "cannot connect BPF to the ring buffer of CPU %d: %m", cpu);
	return 0;
}

static int choose(const struct bpf_map *map, const char *path)
{
	auto_memcg struct memcg memcg = {};
	int err = memcg_open(&memcg, path);

	if (!err && bpf_map_update_elem(bpf_map__fd(map), &memcg.id, &(u8){ 1 }, BPF_ANY))
		return mp_error(errno, "cannot pass the cgroup %s to the BPF program: %m", path);
	return err;
}

int machine_wide_choose_cgroups(const struct bpf_map *map, const struct mp_cgroups *cgroups)
{
	int err = 0;

	if (cgroups->nr > bpf_map__max_entries(map) / 2)
		return mp_usage_error(
			"--cgroups names %zu cgroups, which is too many; choose a parent cgroup that contains them",
			cgroups->nr);
	vec_for_each(cgroup, cgroups)
		err = err ?: choose(map, cgroup->path);
	return err;
}

void machine_wide_renew_cgroups(const struct bpf_map *map, const struct mp_cgroups *cgroups)
{
	vec_for_each(cgroup, cgroups) {
		if (choose(map, cgroup->path))
			error_clear();
	}
}

int machine_wide_error(int err, const char *command)
{
	if (err == -EPERM || err == -EACCES)
		return mp_error(
			-err,
			"%s needs BPF; run memprof as root, or use 'memprof usage', which needs no privilege",
			command);
	return mp_error(
		-err,
		"the kernel refuses the BPF programs of %s: %m; they need Linux 5.10 or later, with BTF and the memory controller",
		command);
}
