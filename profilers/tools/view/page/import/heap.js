// SPDX-License-Identifier: GPL-2.0-only
// What `memprof view` keeps of a heap recording: a capture for each process.
// heap_summary.c writes it, and its lists of numbers are rows laid end to end.

import { formatBytes, formatDuration, quoted } from "../format.js";
import { highest } from "../model.js";
import { chunksOf } from "./text.js";

/**
 * @typedef {import("../model.js").Plot} Plot
 * @typedef {import("../model.js").Owners} Owners
 *
 * @typedef {object} Process
 * @property {string} command
 * @property {number} pid
 * @property {number} start
 * @property {number} end
 * @property {number | null} ending
 * @property {number} sample_bytes
 * @property {number} allocations
 * @property {number} older_frees
 * @property {number} lost
 * @property {number | null} unreachable_bytes
 * @property {number | null} resident_mappings The most that was measured.
 * @property {boolean} has_go
 * @property {boolean} has_only_go So the other pools were not recorded.
 * @property {number[]} go_track The time and the bytes.
 * @property {number} failures
 * @property {number} signal That ended it, or 0.
 * @property {string | null} signal_name
 * @property {number | null} missed_rss_peak The kernel's, if no sample is near it.
 * @property {boolean} rss_peak_is_lower_bound
 * @property {boolean} is_thinned
 * @property {number[][]} tracks By pool: the time and the bytes.
 * @property {(number | null)[]} rss The time, and each of RSS_PARTS.
 * @property {(number | string)[]} blocks The address, size, birth, death or -1, pool and owner,
 *     the bytes and allocations that it stands for, and whether it is unreachable.
 * @property {{count: number, size: number, lifetime: number}} left_out_freed
 * @property {{count: number, size: number}} left_out_live
 * @property {number[]} slices The times of the first and the last event.
 * @property {import("../model.js").LeftOut["sums"]} sums
 *
 * @typedef {{is_partial: boolean, frames: import("../model.js").Frame[], nodes: number[],
 *     sites: number[], processes: Process[]}} Summary
 */

const POOLS = ["Heap", "Mappings"], GO_POOL = 2;
const BLOCK = 9; // the numbers in a block's row
const RSS_PARTS = [
	{ name: "live", color: "blue", help: "The resident part of live blocks" },
	{ name: "kept by allocator", color: "orange", help: "Resident, but not in a live block" },
	{ name: "anonymous", color: "violet", help: "Other anonymous mappings" },
	{ name: "shared", color: "red", help: "Shared memory: tmpfs, memfds and shared mappings" },
	{ name: "files", color: "green", help: "Mapped files, code included" },
	{ name: "stacks", color: "teal", help: "The threads' stacks" },
	{ name: "profiler", color: "gray", help: "memprof's own library and ring" },
	{ name: "never touched", color: "pale", help: "Allocated, but not resident", isExtra: true },
];
const ENDINGS = [
	"Live at exit", "Live at exec", "Live at the end", "Live when killed", "Live at the end",
];

/** @param {unknown[]} rows @param {number} width @param {number} index */
function column(rows, width, index) {
	const values = new Float64Array(rows.length / width);

	for (let i = 0; i < values.length; i++)
		values[i] = rows[i * width + index] === null ? NaN : Number(rows[i * width + index]);
	return values;
}

/** @param {string} command */
function shortened(command) {
	return command.replace(/^\/\S*\//, "").replace(/^(.{32}).{2,}/su, "$1…");
}

/** @param {Process} process @returns {Plot[]} */
function plotsOf({ tracks, rss, sample_bytes: isSampled }) {
	const width = RSS_PARTS.length + 1;
	const parts = RSS_PARTS.map((part, i) => {
		const values = column(rss, width, i + 1);

		return { ...part, values: values.some(value => value >= 0) ? values : null };
	});
	/** @type {Omit<Plot, "unit" | "stacked">[]} */
	const plots = tracks.map((track, pool) => ({
		title: POOLS[pool] + (isSampled && !pool ? " (estimate)" : ""),
		scale: POOLS[pool], pool, isEstimate: isSampled > 0 && !pool, times: column(track, 2, 0),
		series: [{
			name: "used", color: pool ? "violet" : "blue",
			values: /** @type {Float64Array | null} */ (column(track, 2, 1)),
		}],
	}));

	if (parts.some(part => part.values)) {
		plots.push({
			title: "RSS", scale: "RSS", isPolled: true, times: column(rss, width, 0), series: parts,
		});
	}
	return plots.map(plot => ({ ...plot, unit: "bytes", stacked: true }));
}

/** @param {number} number */
const exact = number => number.toLocaleString("en");

/**
 * How the recording was reduced.
 * @param {Process} process
 */
function footnotesOf(process) {
	const { left_out_freed: freed, left_out_live: live } = process;
	const leftOut = [
		freed.count && `${exact(freed.count)} freed blocks of at most ${exact(freed.size)} bytes ` +
			`that lived at most ${formatDuration(freed.lifetime)}`,
		live.count && `${exact(live.count)} unfreed blocks of at most ${exact(live.size)} bytes`,
	].filter(Boolean).join(", and ");

	return /** @type {string[]} */ ([
		leftOut && `The list leaves out ${leftOut}. The charts, the call sites and the flame ` +
			"graph count them.",
		process.is_thinned && "The charts keep the highest and the last value of each short " +
			"stretch, so peaks are exact.",
		process.older_frees && `${exact(process.older_frees)} frees were of blocks older than ` +
			"the recording, and are not counted.",
		process.tracks[1].length > 2 && process.resident_mappings !== null && "Mappings count " +
			`with their whole size. At most ${formatBytes(process.resident_mappings)} of them ` +
			"was measured as resident.",
		!process.rss.length && "The parts of the RSS were not measured.",
	].filter(Boolean));
}

/** @param {Process} process @param {boolean} isPartial */
function notesOf(process, isPartial) {
	return /** @type {string[]} */ ([
		isPartial && "This recording is partial: it was cut short, and what is live at its end " +
			"may not be a leak.",
		process.has_go && !process.go_track.length &&
			"The Go heap is n/a. To see why, run: memprof heap --load FILE",
		process.has_only_go && "Blocks of malloc() and mappings were not recorded.",
		process.signal && "The process was ended by " +
			(process.signal_name ? `SIG${process.signal_name}.` : `signal ${process.signal}.`),
		process.missed_rss_peak && "The kernel counted a peak RSS of " +
			`${process.rss_peak_is_lower_bound ? "at least " : ""}` +
			`${exact(process.missed_rss_peak)} bytes. The peak fell between samples, so the ` +
			"chart does not show it.",
		process.lost && `${exact(process.lost)} events were lost, so no figure is exact.`,
		process.sample_bytes && "The heap's figures are estimates, from a sample in every " +
			`${exact(process.sample_bytes)} bytes. Only the sampled blocks are listed.`,
	].filter(Boolean));
}

/** @param {Process} process @param {Owners} owners @returns {import("../model.js").Ledger} */
function ledgerOf({ blocks, sums, slices, left_out_freed: freed, left_out_live: live }, owners) {
	/** @param {number} index */
	const field = index => column(blocks, BLOCK, index);
	const size = field(1), address = new BigUint64Array(size.length);

	for (let i = 0; i < size.length; i++)
		address[i] = BigInt(blocks[i * BLOCK]);
	return {
		pools: POOLS, owners,
		leftOut: Object.values(sums).some(rows => rows.length) ? {
			omitsBlocks: freed.count + live.count > 0,
			starts: column(slices, 2, 0), ends: column(slices, 2, 1), sums,
		} : undefined,
		blocks: {
			address, size, born: field(2), died: field(3).map(time => time < 0 ? Infinity : time),
			pool: new Int32Array(field(4)), owner: new Int32Array(field(5)),
			bytes: field(6), count: field(7), isUnreachable: new Uint8Array(field(8)),
		},
	};
}

/**
 * @param {Process} process @param {Owners} owners @param {boolean} isPartial
 * @param {string} file @param {number} recording
 * @returns {[number, import("../model.js").Capture]} Also what its largest pool holds.
 */
function captureOf(process, owners, isPartial, file, recording) {
	const plots = plotsOf(process), about = process.sample_bytes ? " (estimate)" : "";
	const [heap, mappings] = process.tracks.map(track => column(track, 2, 1));
	const go = column(process.go_track, 2, 1), goTimes = column(process.go_track, 2, 0);
	/** @param {Float64Array} times @param {Float64Array} values */
	const peak = (times, values) =>
		({ value: values[highest(values)], time: times[highest(values)] });
	/** @type {import("../model.js").Capture["facts"]} */
	const facts = process.has_only_go ? [] : [
		{ name: `Heap peak${about}`, unit: "bytes", pool: 0, ...peak(plots[0].times, heap) },
		{
			name: ENDINGS[process.ending === null ? 2 : process.ending] + about,
			unit: "bytes", value: heap[heap.length - 1], time: process.end, pool: 0,
		},
		{
			name: "Mappings peak", unit: "bytes", value: 0,
			...mappings.length > 1 && { pool: 1, ...peak(plots[1].times, mappings) },
		}, {
			name: `Allocations${about}`, unit: "count", value: process.allocations, pool: 0,
			measure: "allocations",
		},
	];
	const hasMappings = mappings.length > 1 || column(process.sums.failed, 5, 1).includes(1);
	const shown = plots.filter((_, i) =>
		i >= POOLS.length || (!process.has_only_go && (!i || hasMappings)));
	// A runtime may reserve gigabytes that it never touches. A pool with no event comes last.
	const held = [
		heap.length > 1 ? heap[highest(heap)] : -1,
		mappings.length > 1 ? process.resident_mappings ?? mappings[highest(mappings)] : -1,
		go.length ? go[highest(go)] : -1,
	];

	if (process.unreachable_bytes !== null) {
		facts.splice(2, 0, {
			name: "Unreachable at exit", unit: "bytes", value: process.unreachable_bytes, pool: 0,
			measure: "unreachable",
		});
	}
	if (process.failures) {
		facts.push({
			name: "Failed allocations", unit: "count", value: process.failures,
			pool: process.sums.failed[1], measure: "failed",
		});
	}
	if (go.length) {
		facts.unshift({
			name: "Go heap peak (estimate)", unit: "bytes", pool: GO_POOL, ...peak(goTimes, go),
		});
		shown.unshift({
			title: "Go heap (estimate)", scale: "Go", pool: GO_POOL, isEstimate: true,
			times: goTimes, unit: "bytes", stacked: true,
			series: [{ name: "used", color: "teal", values: go }],
		});
	}
	if (!shown.some(plot => plot.pool !== undefined))
		shown.unshift(plots[0]);
	return [Math.max(...held), {
		title: `${shortened(process.command)} (${process.pid})`, kind: "Heap recording",
		start: process.start, end: process.end,
		countsLines: false, clockMs: NaN, runs: [], problems: [],
		notes: notesOf(process, isPartial),
		facts, sections: [{ title: "", plots: shown }],
		ledger: ledgerOf(process, owners),
		heap: {
			file, recording, pool: highest(held), footnotes: footnotesOf(process),
			isMarked: process.unreachable_bytes !== null, hasFailures: process.failures > 0,
		},
	}];
}

/**
 * A browser cannot unpack a recording, so the command has to.
 * @param {string} name
 */
export function adviceForRecording(name) {
	return `${name} is a heap recording. To make its page, go to its folder and run: ` +
		`memprof view ${quoted(name)} -o ${quoted(`${name.replace(/\.heap$/, "")}.html`)}`;
}

/** @type {import("./worker.js").Importer} */
export async function importHeaps(inputs, advance, warn) {
	const captures = [];
	// Recordings from different folders may have one name.
	const names = inputs.map(({ name }, i) =>
		inputs.some((other, j) => j !== i && other.name === name) ? `${name} (${i + 1})` : name);

	for (const [recording, input] of inputs.entries()) {
		let text = "";

		for await (const chunk of chunksOf(input, advance))
			text += chunk;
		const summary = /** @type {Summary} */ (JSON.parse(text));
		const owners = {
			parent: new Int32Array(column(summary.nodes, 2, 0)),
			frame: new Int32Array(column(summary.nodes, 2, 1)),
			site: new Int32Array(summary.nodes.length / 2), frames: summary.frames, areStacks: true,
		};

		owners.site.set(owners.frame);
		for (let i = 0; i < summary.sites.length; i += 2)
			owners.site[summary.sites[i]] = summary.sites[i + 1];
		const ranked = summary.processes
			.map(process => captureOf(process, owners, summary.is_partial, input.name, recording))
			.sort((a, b) => b[0] - a[0]);

		for (const [, capture] of ranked) {
			if (inputs.length > 1)
				capture.title = `${names[recording]}: ${capture.title}`;
			captures.push(capture);
		}
		if (!summary.processes.length)
			warn(`${input.name} ends before its first process.`);
	}
	return captures;
}
