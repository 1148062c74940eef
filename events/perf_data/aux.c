// SPDX-License-Identifier: GPL-2.0-only
#include "events/perf_data/aux.h"
#include "events/perf_data/format.h"
#include "events/perf_data/writer.h"

enum {
	AUXTRACE_INTEL_PT = 1
};

bool perf_read_intel_pt_info(struct cursor body, struct intel_pt_info *info)
{
	if (cursor_u32(&body) != AUXTRACE_INTEL_PT)
		return false;
	cursor_u32(&body);
	*info = (struct intel_pt_info){};
	cursor_copy(&body, info, MIN(body.left, sizeof(*info)));
	return true;
}

void perf_write_intel_pt_info(struct buf *out, const struct intel_pt_info *info, const char *filter)
{
	size_t start = perf_begin_record(out, RECORD_TIME_CONV, 0);
	struct intel_pt_info written = *info;

	buf_put(out, ((u64[]){ info->time_shift, info->time_mult, info->time_zero }),
		3 * sizeof(u64));
	perf_end_record(out, start);

	start = perf_begin_record(out, RECORD_AUXTRACE_INFO, 0);
	written.filter_size = strnlen(filter, RECORD_MAX_SIZE / 2);
	buf_put(out, &(u64){ AUXTRACE_INTEL_PT }, sizeof(u64));
	buf_put(out, &written, sizeof(written));
	if (written.filter_size)
		perf_put_string(out, filter, written.filter_size);
	perf_end_record(out, start);
}

size_t perf_write_aux_block(struct buf *out, struct aux_block block)
{
	size_t start = perf_begin_record(out, RECORD_AUXTRACE, 0);
	size_t padding = -block.size % sizeof(u64);

	block.size += padding;
	buf_put(out, &block, sizeof(block));
	perf_end_record(out, start);
	return padding;
}
