// SPDX-License-Identifier: GPL-2.0-only
/* The layouts are bucket and memRecord in Go's runtime/mprof.go, from Go 1.18 to 1.26. */
#include "core/lib/proc/tracee.h"
#include "core/lib/symbols/go_table.h"
#include "profilers/heap/go_process.h"
#include "profilers/heap/go_profile.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/ring.h"

#define MEMORY_BUCKET 1
#define MAX_DEPTH 2048
/* No version of Go cuts a stack that has fewer frames. */
#define GO_SHALLOWEST_LIMIT 31
#define MAX_TRIES 8
#define MAX_FAILED_READINGS 4

/* Its stack follows, and then its cycles. Only the cycles ever change. */
struct bucket_header {
	u64 next_in_hash, next, type, hash, size, depth;
};

/* The runtime adds to the first when a collection's results are complete. pprof shows only that. */
struct bucket_cycles {
	struct {
		u64 allocations, frees, allocated_bytes, freed_bytes;
	} of[4];
};

/* The objects of one size from one stack. */
struct bucket {
	u64 cycles_at, size;
	struct call_site *site;
	u64 nr_allocated, nr_live, nr_survived; /* samples, as last read */
	struct heap_site_figures reported;
};

struct go_reading {
	VEC(struct bucket) buckets;
	struct map by_address; /* says only which buckets are known */
	bool has_collected;
	int nr_failures; /* in a row */
};

void go_reading_free(struct go_reading *reading)
{
	if (!reading)
		return;
	vec_fini(&reading->buckets);
	map_fini(&reading->by_address, NULL);
	free(reading);
}

/* Inlined calls have addresses of their own in such a stack, so each address is one frame. */
static struct mp_frame frame_at(const struct go_process *go, u64 address)
{
	struct source_place places[MAX_INLINE_DEPTH];
	size_t count = go_table_find(image_go_table(go->image), address - go->bias - 1, places);

	if (!count)
		return (struct mp_frame){ address };
	return (struct mp_frame){
		address,
		places->function,
		go->path,
		go_table_offset(image_go_table(go->image), address - go->bias - 1) + 1,
		places->file,
		places->line,
		count > 1 ? MP_FRAME_INLINED : 0
	};
}

static bool is_in_runtime(const struct mp_frame *frame)
{
	return starts_with(frame->function ?: "", "runtime.") ||
	       starts_with(frame->function ?: "", "internal/runtime/");
}

/* As in pprof, a stack begins at the first function outside the runtime, if it has one. */
static int find_site(struct heap_process *process, const u64 *addresses, size_t depth,
		     struct call_site **site)
{
	auto_free struct mp_frame *frames = calloc(depth + 1, sizeof(*frames));
	const struct mp_stack *stack;
	size_t first = 0;
	bool is_whole;

	if (!frames)
		return -ENOMEM;
	for (size_t i = 0; i < depth; i++)
		frames[i] = frame_at(process->ring->go, addresses[i]);
	is_whole = depth && strcmp(frames[depth - 1].function ?: "", "runtime.goexit") == 0;
	depth -= is_whole && depth > 1;
	while (first < depth && is_in_runtime(&frames[first]))
		first++;
	first = first == depth ? 0 : first;
	is_whole |= depth < GO_SHALLOWEST_LIMIT;
	stack = mp_stack_from_frames(
		process->heap->node,
		&(struct mp_frames){ frames + first, depth - first, !is_whole });
	*site = stack ? heap_find_site(process, stack, HEAP_GO) : NULL;
	return *site ? 0 : -ENOMEM;
}

/* New buckets go to the front of the list. Returns -EIO if the list cannot be read. */
static int add_new_buckets(struct heap_process *process)
{
	const struct go_process *go = process->ring->go;
	struct go_reading *reading = process->go_reading;
	u64 address, stack[MAX_DEPTH];
	struct bucket_header header;

	if (!process_memory_read(go->memory_fd, go->addresses.buckets, &address, sizeof(address)))
		return -EIO;
	for (; address && !map_get(&reading->by_address, address); address = header.next) {
		struct bucket bucket = {};
		int err;

		if (!process_memory_read(go->memory_fd, address, &header, sizeof(header)) ||
		    header.type != MEMORY_BUCKET || header.depth > MAX_DEPTH ||
		    !process_memory_read(go->memory_fd, address + sizeof(header), stack,
					 header.depth * sizeof(*stack)))
			return -EIO;
		bucket.cycles_at = address + sizeof(header) + header.depth * sizeof(*stack);
		bucket.size = header.size;
		err = find_site(process, stack, header.depth, &bucket.site);
		err = err ?: vec_push(&reading->buckets, bucket);
		err = err ?: map_put(&reading->by_address, address, reading);
		if (err)
			return err;
	}
	return 0;
}

/* Returns false if the runtime was in the middle of a change, or has another layout. */
static bool sum_cycles(const struct bucket_cycles *cycles, struct bucket *bucket)
{
	u64 nr_freed = 0;

	bucket->nr_allocated = 0;
	array_for_each(cycle, cycles->of) {
		if (cycle->allocated_bytes != cycle->allocations * bucket->size ||
		    cycle->freed_bytes != cycle->frees * bucket->size)
			return false;
		bucket->nr_allocated += cycle->allocations;
		nr_freed += cycle->frees;
	}
	bucket->nr_live = bucket->nr_allocated - MIN(nr_freed, bucket->nr_allocated);
	bucket->nr_survived =
		cycles->of->allocations - MIN(cycles->of->frees, cycles->of->allocations);
	return true;
}

/* A cycle that is being moved to the first may be seen twice or not at all, so a change is read
 * again. */
static bool read_bucket(const struct go_process *go, struct go_reading *reading,
			struct bucket *bucket)
{
	struct bucket latest = *bucket;
	struct bucket_cycles cycles;
	u64 nr_published = MP_MISSING;

	for (int i = 0; i < MAX_TRIES && process_memory_read(go->memory_fd, bucket->cycles_at,
							     &cycles, sizeof(cycles));
	     i++) {
		if (!sum_cycles(&cycles, &latest))
			continue;
		if (nr_published == cycles.of->allocations ||
		    memcmp(&latest, bucket, sizeof(latest)) == 0) {
			reading->has_collected |= cycles.of->allocations;
			*bucket = latest;
			return true;
		}
		nr_published = cycles.of->allocations;
	}
	return false;
}

static u64 scaled(u64 nr_samples, double factor)
{
	return (u64)fmin((double)nr_samples * factor, 0x1p62);
}

/* pprof's scale is that of heap's own sampler. */
static struct heap_site_figures figures_of(const struct bucket *bucket, u64 sample_bytes)
{
	double weight = heap_weight(bucket->size, sample_bytes > 1 ? sample_bytes : 0);
	double bytes = weight * (double)bucket->size, count = weight * ONE_BLOCK;

	return (struct heap_site_figures){ .footprint_bytes = scaled(bucket->nr_survived, bytes),
					   .allocated_bytes = scaled(bucket->nr_allocated, bytes),
					   .allocated_count = scaled(bucket->nr_allocated, count),
					   .live_bytes = scaled(bucket->nr_live, bytes),
					   .live_count = scaled(bucket->nr_live, count) };
}

/* Stacks that shrink come first, so that the total does not pass a false peak. */
static int report_changes(struct heap_process *process, u64 time_ns, u64 sample_bytes,
			  bool of_growing)
{
	vec_for_each(bucket, &process->go_reading->buckets) {
		struct heap_site_figures now = figures_of(bucket, sample_bytes),
					 old = bucket->reported;
		struct heap_item item = {
			HEAP_GO_SITE, 0, time_ns,
			.site = { .footprint_bytes = now.footprint_bytes - old.footprint_bytes,
				  .is_managed = true,
				  .allocated_bytes = now.allocated_bytes - old.allocated_bytes,
				  .allocated_count = now.allocated_count - old.allocated_count,
				  .live_bytes = now.live_bytes - old.live_bytes,
				  .live_count = now.live_count - old.live_count }
		};
		int err;

		if (memcmp(&now, &old, sizeof(now)) == 0 ||
		    (now.live_bytes > old.live_bytes) != of_growing)
			continue;
		bucket->reported = now;
		err = heap_consume(process, &item, bucket->site);
		if (err)
			return err;
	}
	return 0;
}

static int end_reading(struct heap_process *process, u64 time_ns, u64 flags, u64 sample_bytes)
{
	flags |= process->ring->go->flags | (process->ring->lacks_recorder ? GO_LACKS_RECORDER : 0);
	return heap_consume(
		process,
		&(struct heap_item){ HEAP_GO_PROFILE, 0, time_ns, .go = { flags, sample_bytes } },
		NULL);
}

int go_profile_read(struct heap_process *process)
{
	struct go_reading *reading = process->go_reading;
	struct go_process *go = process->ring->go;
	u64 sample_bytes, time_ns = now_ns();
	int err;

	if (!reading || go->flags & GO_IS_UNKNOWN || !go_process_read_rate(go, &sample_bytes))
		return 0;
	if (!sample_bytes)
		return end_reading(process, time_ns, GO_IS_OFF, 0);
	err = add_new_buckets(process);
	vec_for_each(bucket, &reading->buckets) {
		if (!err && !read_bucket(go, reading, bucket))
			err = -EIO;
	}
	if (err == -EIO && !process_memory_is_gone(go->memory_fd) &&
	    ++reading->nr_failures >= MAX_FAILED_READINGS)
		return end_reading(process, time_ns, GO_IS_UNKNOWN, 0);
	if (err)
		return err == -EIO ? 0 : err;
	reading->nr_failures = 0;
	err = report_changes(process, time_ns, sample_bytes, false) ?:
		      report_changes(process, time_ns, sample_bytes, true);
	return err   ?:
		       end_reading(process, time_ns, reading->has_collected ? GO_HAS_COLLECTED : 0,
				   sample_bytes);
}

int go_profile_begin(struct heap_process *process)
{
	const struct go_process *go = process->ring->go;

	if (!go || !heap_reports_or_saves(process->heap))
		return 0;
	process->go_reading = calloc(1, sizeof(*process->go_reading));
	return process->go_reading ? end_reading(process, process->time_ns, GO_IS_UNREAD, 0) :
				     -ENOMEM;
}
