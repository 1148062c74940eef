/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Divides the CPUs' counters among threads, by reading them at each switch. Counters that threads
 * inherit give only one sum for a whole family.
 */
#ifndef MEMPROF_MEM_WINDOW_BPF_HARDWARE_H
#define MEMPROF_MEM_WINDOW_BPF_HARDWARE_H

#include "profilers/mem-window/bpf/threads.h"

/* At cpu * NR_HARDWARE_COUNTS + count. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} cpu_counters SEC(".maps");

struct last_readings {
	struct bpf_perf_event_value of[NR_HARDWARE_COUNTS];
	__u64 time_ns;
	volatile bool busy;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct last_readings);
} last_readings SEC(".maps");

/* Gives @thread, if there is one, what this CPU has counted since the last call. */
static __always_inline void settle_hardware(struct thread *thread)
{
	struct last_readings *last = bpf_map_lookup_elem(&last_readings, &(__u32){ 0 });
	__u32 first = bpf_get_smp_processor_id() * NR_HARDWARE_COUNTS;
	__u64 now_ns = bpf_ktime_get_ns();

	/* The end of a window arrives as an interrupt, possibly in the middle of this. */
	if (!last || last->busy)
		return;
	last->busy = true;
#pragma unroll
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		struct bpf_perf_event_value now;

		if (!(config.hardware >> i & 1))
			continue;
		/* This kind of core lacks the counter, so the time is not covered. */
		if (bpf_perf_event_read_value(&cpu_counters, first + i, &now, sizeof(now))) {
			now = last->of[i];
			now.enabled += now_ns - last->time_ns;
		}
		if (thread && last->time_ns) {
			thread->report.hardware[i].value += now.counter - last->of[i].counter;
			thread->report.hardware[i].enabled_ns += now.enabled - last->of[i].enabled;
			thread->report.hardware[i].running_ns += now.running - last->of[i].running;
		}
		last->of[i] = now;
	}
	last->time_ns = now_ns;
	last->busy = false;
}

#endif
