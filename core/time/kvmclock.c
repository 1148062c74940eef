// SPDX-License-Identifier: GPL-2.0-only
#include <glob.h>
#include <poll.h>
#include <uuid.h>

#include "core/capture/ring.h"
#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/perf/perf_open.h"
#include "core/time/kvmclock.h"
#include "events/decode.h"
#include "events/tracepoints/tracepoint.h"

enum {
	RING_PAGES = 16,
	/* Kernels that update a guest's clock unasked do so every five minutes. */
	WAIT_SECONDS = 310,
};

struct kvmclock {
	struct kvm_guest guest;
	struct tracepoints *tracepoints;
	struct mp_tracepoint *update;
	struct layout layout;
	struct ring ring;
};

static bool has_uuid(const char *proc, int pid, const char *uuid)
{
	auto_buf struct buf words = {};
	const char *previous = "";

	if (file_read(&words, "%s/%d/cmdline", proc, pid))
		return false;
	for (const char *word = buf_string(&words); word < words.data + words.size;
	     word += strlen(word) + 1) {
		if (ends_with(previous, "-uuid") && strcasecmp(word, uuid) == 0)
			return true;
		previous = word;
	}
	return false;
}

/* Older kernels do not say which thread runs a CPU, but under libvirt its name does. */
static int find_thread(struct kvm_guest *guest, const char *proc, int pid)
{
	guarded(globfree) glob_t threads = {};
	auto_buf struct buf text = {};

	guest->tid = (int)file_read_number(0, "%s/pid", guest->folder);
	buf_printf(&text, "%s/%d/task/*", proc, pid);
	glob(buf_string(&text), 0, NULL, &threads);
	for (size_t i = 0; !guest->tid && i < threads.gl_pathc; i++) {
		if (!file_read(&text, "%s/comm", threads.gl_pathv[i]) &&
		    strcmp(buf_string(&text), "CPU 0/KVM\n") == 0)
			guest->tid = (int)strtol(basename(threads.gl_pathv[i]), NULL, 10);
	}
	if (!guest->tid)
		return mp_error(
			ESRCH,
			"cannot find the thread of process %d that runs the guest's CPU 0; start QEMU with -name debug-threads=on",
			pid);
	return 0;
}

int kvm_guest_find(struct kvm_guest *guest, const char *uuid, const char *proc, const char *debugfs)
{
	guarded(globfree) glob_t folders = {};
	auto_buf struct buf pattern = {};
	uuid_t parsed;

	*guest = (struct kvm_guest){};
	if (uuid_parse(uuid, parsed))
		return mp_usage_error(
			"--kvmclock takes a guest's UUID, as 'virsh domuuid NAME' prints it, not '%s'",
			uuid);
	buf_printf(&pattern, "%s/kvm", debugfs);
	if (access(buf_string(&pattern), R_OK))
		return mp_error(
			errno,
			"cannot read %s: %m; --kvmclock needs root on an x86 KVM host, with debugfs mounted",
			pattern.data);
	/* Each guest has a folder PID-DESCRIPTOR. */
	buf_puts(&pattern, "/*-*/vcpu0");
	glob(buf_string(&pattern), 0, NULL, &folders);
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		int pid = (int)strtol(folders.gl_pathv[i] + strlen(debugfs) + strlen("/kvm/"), NULL,
				      10);

		if (has_uuid(proc, pid, uuid)) {
			copy_string(guest->folder, folders.gl_pathv[i]);
			return find_thread(guest, proc, pid);
		}
	}
	return mp_error(
		ESRCH,
		"no running KVM guest has the UUID %s; 'virsh list --uuid' lists the running guests",
		uuid);
}

/* The offset is signed and the ratio unsigned; both fit modulo 2^64. */
static int read_setting(const struct kvm_guest *guest, const char *name, u64 *value)
{
	auto_buf struct buf text = {};
	int err = file_read(&text, "%s/%s", guest->folder, name);

	if (!err)
		*value = strtoull(buf_string(&text), NULL, 10);
	return err;
}

static u64 field_named(const struct mp_record *record, const char *name)
{
	const struct mp_field *field = mp_event_field(record->event, name);

	return field ? mp_field_integer(field, record) : 0;
}

int kvm_guest_update(struct kvm_guest *guest, const struct mp_record *record)
{
	int err = read_setting(guest, "tsc-offset", &guest->tsc_offset);
	u64 ratio = 1, bits = 0;

	if (err)
		return mp_error(-err, "cannot read %s/tsc-offset: %m", guest->folder);
	/* These files exist only if the processor can scale the TSC. */
	read_setting(guest, "tsc-scaling-ratio", &ratio);
	read_setting(guest, "tsc-scaling-ratio-frac-bits", &bits);
	guest->tsc_ratio = ratio;
	guest->tsc_ratio_bits = bits;
	guest->tsc_timestamp = field_named(record, "tsc_timestamp");
	guest->system_time_ns = field_named(record, "system_time");
	guest->multiplier = field_named(record, "tsc_to_system_mul");
	guest->shift = (int)field_named(record, "tsc_shift");
	return 0;
}

/* As in Linux's Documentation/virt/kvm/x86/msr.rst. */
u64 kvm_guest_time_ns(const struct kvm_guest *guest, u64 host_tsc)
{
	u64 scaled = (unsigned __int128)host_tsc * guest->tsc_ratio >> guest->tsc_ratio_bits;
	/* An update can be newer than the reading. */
	u64 ticks = MAX((s64)(scaled + guest->tsc_offset - guest->tsc_timestamp), 0);

	ticks = guest->shift < 0 ? ticks >> -guest->shift : ticks << guest->shift;
	return guest->system_time_ns + (u64)((unsigned __int128)ticks * guest->multiplier >> 32);
}

static int take_update(void *context, const struct perf_event_header *header)
{
	struct kvmclock *clock = context;
	struct decoded decoded = {};

	if (header->type != PERF_RECORD_SAMPLE || decode_sample(&clock->layout, header, &decoded))
		return 0;
	decoded.record.event = &clock->update->event;
	return kvm_guest_update(&clock->guest, &decoded.record);
}

static int follow_updates(struct kvmclock *clock)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_TRACEPOINT,
					.config = tracepoint_id(clock->update),
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_RAW,
					.wakeup_events = 1 };
	struct ring *ring = &clock->ring;
	int err;

	clock->layout = layout_of(&attr);
	ring->size = (size_t)RING_PAGES * getpagesize();
	ring->fd = perf_open(&attr, clock->guest.tid, -1, 0);
	if (ring->fd < 0)
		return perf_open_error(ring->fd, clock->update->event.name, clock->guest.tid);
	err = ring_map(ring);
	return err ? mp_error(-err, "cannot map a ring buffer for --kvmclock: %m") : 0;
}

/* Only the guest's own process may ask KVM for the clock; others see it when it changes. */
static int await_update(struct kvmclock *clock)
{
	struct pollfd ring = { clock->ring.fd, POLLIN };
	int err;

	mp_note("waiting up to %d s for KVM to update the guest's clock; to force an update, run 'virsh suspend' and then 'virsh resume'",
		WAIT_SECONDS);
	poll(&ring, 1, WAIT_SECONDS * 1000);
	err = ring_drain(&clock->ring, take_update, clock);
	if (!err && !clock->guest.multiplier)
		return mp_error(
			ENODATA,
			"KVM did not update the guest's clock; if the guest does not use kvm-clock, use --tsc with --clock-offset");
	return err;
}

int kvmclock_new(const char *uuid, struct kvmclock **out)
{
	struct kvmclock *clock = calloc(1, sizeof(*clock));
	int err;

	if (!clock)
		return -ENOMEM;
	clock->ring.fd = -1;
	clock->tracepoints = tracepoints_new();
	err = clock->tracepoints ? 0 : -ENOMEM;
	err = err ?: kvm_guest_find(&clock->guest, uuid, "/proc", "/sys/kernel/debug");
	err = err ?: tracepoints_get(clock->tracepoints, "kvm:kvm_pvclock_update", &clock->update);
	err = err ?: follow_updates(clock);
	err = err ?: await_update(clock);
	if (err)
		kvmclock_free(take(clock));
	*out = clock;
	return err;
}

u64 kvmclock_at(struct kvmclock *clock, u64 host_tsc)
{
	/* Once the guest is gone, its clock runs on as it last did. */
	if (ring_drain(&clock->ring, take_update, clock))
		error_clear();
	return kvm_guest_time_ns(&clock->guest, host_tsc);
}

void kvmclock_free(struct kvmclock *clock)
{
	if (!clock)
		return;
	ring_close(&clock->ring);
	tracepoints_free(clock->tracepoints);
	free(clock);
}
