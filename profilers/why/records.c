// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/row_fields.h"
#include "profilers/why/why.h"

#define ROW struct finding
static const struct mp_field finding_fields[] = {
	COUNT_FIELD(ROW, rank, "1 for the most important finding"),
	{ "cause",
	  "leak, retained, fragmentation, mappings, file, shmem, stacks, huge-pages, managed-heap, page-cache, kernel, stalls, heap, anonymous, processes, peak or none",
	  offsetof(ROW, cause_name), sizeof(char *), MP_STRING, .flags = MP_FIELD_POINTER },
	TEXT_FIELD(ROW, text, "The finding in one sentence"),
	BYTES_FIELD(ROW, bytes, "The size of the memory that the finding is about"),
	REAL_FIELD(ROW, bytes_per_second,
		   "The growth. It is 0 if the size is steady, and missing if there is no trend"),
	BYTES_FIELD(ROW, explained_bytes,
		    "The part of the target's memory that only this finding explains"),
	MP_FIELD(ROW, estimated, MP_BOOL, 0, "Whether bytes is an estimate"),
	MP_FIELD(ROW, problem, MP_BOOL, 0,
		 "False if the finding only describes what the target holds"),
	TEXT_FIELD(ROW, subject, "The variable, the type, the file or the runtime"),
	TEXT_FIELD(ROW, evidence, "The evidence, in sentences"),
	TEXT_FIELD(ROW, advice, "What to do"),
	BYTES_FIELD(ROW, gain_bytes, "The memory that the advice is expected to save"),
	TEXT_FIELD(ROW, command, "The command that shows more, quoted for a shell"),
};
#undef ROW

#define ROW struct why_evidence
static const struct mp_field evidence_fields[] = {
	COUNT_FIELD(ROW, finding, "The rank of the finding that this evidence supports"),
	TEXT_FIELD(ROW, kind, "holder, leak, pin, part, fault or stall"),
	TEXT_FIELD(ROW, name,
		   "A holder's path, a type, a file or a mapping, a function, or a kind of stall"),
	BYTES_FIELD(ROW, bytes, "The size. For a pin, the free memory that cannot be returned"),
	REAL_FIELD(ROW, bytes_per_second, "The mean growth"),
	COUNT_FIELD(ROW, count, "The number of blocks, sampled faults or stalls"),
	REAL_FIELD(ROW, share,
		   "The share of the sampled faults or of the stalled time, from 0 to 1"),
	TIME_FIELD(ROW, duration_ns, "How long the stalls took"),
	TEXT_FIELD(ROW, file, "The source file that declares the holder, or that has the code"),
	COUNT_FIELD(ROW, line, "The line in that file"),
};
#undef ROW

#define ROW struct why_sample
static const struct mp_field sample_fields[] = {
	BYTES_FIELD(ROW, bytes, "The target's memory, as usage gives it"),
	BYTES_FIELD(ROW, anonymous_bytes, "Anonymous memory"),
	BYTES_FIELD(ROW, file_bytes, "Page cache, or the mapped files of processes"),
	BYTES_FIELD(ROW, shmem_bytes, "tmpfs and shared memory"),
	BYTES_FIELD(ROW, kernel_bytes, "Kernel memory"),
	BYTES_FIELD(ROW, swap_bytes, "The memory in swap, which bytes does not include"),
	BYTES_FIELD(ROW, limit_bytes, "The memory limit of the target's cgroup"),
};
#undef ROW

#define ROW struct why_summary
static const struct mp_field summary_fields[] = {
	TEXT_FIELD(ROW, name, "The cgroup, or the name of the first process"),
	TEXT_FIELD(ROW, text, "The summary, in sentences"),
	BYTES_FIELD(ROW, bytes, "The target's memory, including swap"),
	BYTES_FIELD(ROW, explained_bytes, "The part of bytes that the findings explain"),
	REAL_FIELD(ROW, bytes_per_second,
		   "The growth. It is 0 if the size is steady, and missing if there is no trend"),
	BYTES_FIELD(ROW, limit_bytes, "The memory limit of the target's cgroup"),
	REAL_FIELD(ROW, seconds_to_limit,
		   "The time until the cgroup or the machine runs out of memory at this rate"),
	TIME_FIELD(ROW, watched_ns, "How long the target was watched"),
	TIME_FIELD(ROW, pause_ns, "The longest total pause of any one process"),
	COUNT_FIELD(ROW, problems, "How many findings are problems"),
	TEXT_FIELD(ROW, unseen, "What memprof could not see, and the remedy"),
};
#undef ROW

const struct mp_event finding_event = { "finding", finding_fields, ARRAY_SIZE(finding_fields) };
const struct mp_event why_evidence_event = { "why-evidence", evidence_fields,
					     ARRAY_SIZE(evidence_fields) };
const struct mp_event why_sample_event = { "why-sample", sample_fields, ARRAY_SIZE(sample_fields) };
const struct mp_event why_summary_event = { "why-summary", summary_fields,
					    ARRAY_SIZE(summary_fields) };

int why_emit(struct why *why, const struct mp_record *record)
{
	return why->emits_evidence ? mp_emit_total(why->node, record) : 0;
}
