// SPDX-License-Identifier: GPL-2.0-only
#include "core/base/escape.h"
#include "core/output/text.h"
#include "events/field_text.h"
#include "events/print_format.h"

u64 wall_time_ns(u64 monotonic_ns)
{
	/* The clocks can be set or suspended apart at any time, so the offset is not kept. */
	return monotonic_ns + (clock_ns(CLOCK_REALTIME) - now_ns());
}

void text_put_time(struct buf *out, u64 wall_ns, const char *format)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_SEC);
	struct tm local;
	char text[64];

	localtime_r(&seconds, &local);
	buf_put(out, text, strftime(text, sizeof(text), format, &local));
}

static void put_wall_time(struct text_cache *cache, struct buf *out, u64 time_ns)
{
	if (unlikely(time_ns < cache->second_start_ns || time_ns >= cache->second_end_ns)) {
		u64 wall_ns = wall_time_ns(time_ns);

		cache->second_start_ns = time_ns - wall_ns % NS_PER_SEC;
		cache->second_end_ns = cache->second_start_ns + NS_PER_SEC;
		cache->date.size = 0;
		text_put_time(&cache->date, wall_ns, "%F %T.");
	}
	buf_put(out, cache->date.data, cache->date.size);
	buf_put_decimal(out, (time_ns - cache->second_start_ns) / NS_PER_US, 6);
}

static void cache_origin(struct text_cache *cache, const struct mp_record *record, const char *comm)
{
	struct buf *origin = &cache->origin;
	size_t start;

	cache->tid = record->tid;
	cache->cpu = record->cpu;
	cache->seconds = record->time_ns / NS_PER_SEC;
	memcpy(cache->comm, comm, MIN(strlen(comm) + 1, MP_COMM_SIZE));

	origin->size = 0;
	buf_putc(origin, ' ');
	escape_column(origin, comm, 16);
	buf_putc(origin, ' ');
	start = origin->size;
	buf_put_signed(origin, record->tid);
	buf_pad(origin, start, 6);
	buf_puts(origin, " [");
	if (record->cpu >= 0)
		buf_put_decimal(origin, record->cpu, 3);
	else
		buf_puts(origin, "---");
	buf_puts(origin, "] ");
	buf_put_decimal(origin, cache->seconds, 0);
	buf_putc(origin, '.');
}

static void put_origin(struct text_cache *cache, struct buf *out, const struct mp_record *record)
{
	const char *comm = record->comm ?: "<...>";

	if (!cache->origin.size || cache->tid != record->tid || cache->cpu != record->cpu ||
	    cache->seconds != record->time_ns / NS_PER_SEC ||
	    strncmp(cache->comm, comm, MP_COMM_SIZE) != 0)
		cache_origin(cache, record, comm);
	buf_put(out, cache->origin.data, cache->origin.size);
	buf_put_decimal(out, record->time_ns % NS_PER_SEC / NS_PER_US, 6);
}

void text_record(struct text_cache *cache, struct buf *out, const struct mp_record *record)
{
	const struct mp_tracepoint *tracepoint = record->event->tracepoint;

	put_wall_time(cache, out, record->time_ns);
	put_origin(cache, out, record);
	buf_puts(out, ": ");
	buf_puts(out, record->event->name);
	buf_puts(out, ": ");
	if (tracepoint && tracepoint->print)
		print_format_run(tracepoint->print, record, out);
	else
		fields_put_text(out, record);
	buf_putc(out, '\n');
}

void text_fini(struct text_cache *cache)
{
	buf_fini(&cache->date);
	buf_fini(&cache->origin);
}
