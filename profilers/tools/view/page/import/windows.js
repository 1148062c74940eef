// SPDX-License-Identifier: GPL-2.0-only
// mem-window's folders: a capture for each run, and in it a section for each process.

import { ensure } from "../model.js";
import { readLines } from "./text.js";

/**
 * @typedef {import("../model.js").Plot} Plot
 * @typedef {{start: number, end: number, values: number[], files?: Map<unknown, object>}} Row
 *     A window, summed over threads. The last has the file that gave each thread's record.
 * @typedef {{comm: string, rows: Map<number, Row>}} Process
 * @typedef {{about: Record<string, any>, processes: Map<number, Process>, notes: Set<string>,
 *     problems: import("../model.js").Problem[], start: number, end: number}} WindowRun
 */

const FORMAT_VERSION = 1;
const COLORS = ["blue", "orange", "green", "violet", "teal", "red"];
const CHARTS = [
	{ title: "Resident", isLevel: true, metrics: ["rss_bytes", "rss_anon_bytes", "rss_file_bytes",
		"rss_shmem_bytes", "swap_bytes", "wss_bytes"] },
	{ title: "Faults", metrics: ["minor_faults", "major_faults"] },
	{ title: "Calls", metrics: ["mmap_calls", "munmap_calls", "mprotect_calls", "brk_calls",
		"mremap_calls", "madvise_calls"] },
	{ title: "Mapped and unmapped",
		metrics: ["mmap_bytes", "munmap_bytes", "brk_growth_bytes", "brk_shrink_bytes"] },
	{ title: "LLC misses", metrics: ["llc_load_misses", "llc_store_misses", "llc_misses"] },
	{ title: "TLB misses", metrics: ["dtlb_misses", "itlb_load_misses"] },
	{ title: "CPU", metrics: ["cycles", "instructions"] },
];
/** @type {Record<string, string>} */
const HELP = {
	rss_bytes: "All resident memory",
	rss_anon_bytes: "Resident memory with no file behind it, such as the heap",
	rss_file_bytes: "Resident pages of mapped files",
	rss_shmem_bytes: "Resident shared memory",
	swap_bytes: "Memory that is swapped out",
	wss_bytes: "The working set: resident memory that was used in the window",
	minor_faults: "Page faults that needed no I/O",
	major_faults: "Page faults that had to wait for I/O",
};
const METRICS = CHARTS.flatMap(chart => chart.metrics);
const NR_LEVELS = CHARTS[0].metrics.length;
const FAULTS = METRICS.indexOf("minor_faults");

/** @param {WindowRun} run @param {Record<string, any>} record @param {object} file */
function addRecord(run, record, file) {
	const process = ensure(run.processes, record.pid, () => ({ comm: "", rows: new Map() }));
	const row = ensure(process.rows, record.start_ns,
		() => ({ start: record.start_ns, end: record.end_ns, values: METRICS.map(() => NaN) }));

	if (ensure(row.files = row.files || new Map(), record.tid, () => file) !== file) {
		run.notes.add("Some windows are in more than one file. Each is counted once.");
		return;
	}
	if (!process.comm || !record.tid || record.tid === record.pid)
		process.comm = String(record.comm || "");
	run.start = Math.min(run.start, row.start);
	run.end = Math.max(run.end, row.end);
	METRICS.forEach((metric, i) => {
		const value = record[metric];

		if (value === null || value === undefined)
			return;
		// Each thread repeats the levels of its process.
		row.values[i] = i < NR_LEVELS ? value : (row.values[i] || 0) + value;
		if (record[`${metric}_coverage`] < 1 && record[`${metric}_coverage`] !== null)
			run.notes.add("Hardware counters ran part of the time, so their counts are estimates.");
	});
}

/**
 * What keeps a record from being a window's, or "".
 * @param {Record<string, any>} record
 */
function faultOf(record) {
	const key = ["start_ns", "end_ns", "pid"].find(name => typeof record[name] !== "number") ||
		METRICS.find(name => typeof (record[name] || 0) !== "number");

	return key ? `${key} is not a number.` : "";
}

/** @param {Process} process @param {number} origin @returns {Plot[]} */
function plotsOf(process, origin) {
	const all = [...process.rows.values()].sort((a, b) => a.start - b.start);
	// Nothing is known of a window without a record.
	const rows = all.flatMap((row, i) =>
		i + 1 < all.length && all[i + 1].start - row.end < (row.end - row.start) / 2 ?
			[row] : [row, { start: row.end, end: row.end, values: METRICS.map(() => NaN) }]);
	const times = Float64Array.from(rows, row => row.start - origin);

	return CHARTS.map(({ title, isLevel, metrics }) => /** @type {Plot} */ ({
		title: isLevel ? title : `${title} per window`, scale: title, stacked: false, times,
		unit: metrics[0].endsWith("_bytes") ? "bytes" : "count",
		series: metrics.map((metric, i) => ({
			name: metric.replace(/^rss_(?=\w+_)|^llc_|_(bytes|faults|calls|misses)$/g, "")
				.replace("_", " ").replace(/^misses$/, "all"),
			help: HELP[metric] ? `${HELP[metric]} (${metric})` : metric,
			color: COLORS[i % COLORS.length],
			values: Float64Array.from(rows, row => row.values[METRICS.indexOf(metric)]),
		})).filter(({ values }) => values.some(value => value >= 0)),
	})).filter(plot => plot.series.length);
}

/** @param {string} id @param {WindowRun} run @returns {import("../model.js").Capture} */
function captureOf(id, { about, processes, notes, problems, start, end }) {
	const ranked = [...processes].map(([pid, process]) => ({
		pid, process,
		faults: [...process.rows.values()].reduce((sum, row) => sum + (row.values[FAULTS] || 0), 0),
	})).sort((a, b) => b.faults - a.faults);
	const sections = ranked.map(({ pid, process }) =>
		({ title: `${process.comm} (${pid})`, plots: plotsOf(process, start) }));
	const shown = new Set(sections.flatMap(section => section.plots.map(plot => plot.scale)));
	const missing = CHARTS.map(chart => chart.title).filter(title => !shown.has(title));
	const windows = new Set(ranked.flatMap(({ process }) => [...process.rows.keys()]));
	const target = String(about.target_comm || about.target_program || ranked[0].process.comm);
	const clockMs = Date.parse(about.start_ts_iso);
	const when = clockMs ? `${new Date(clockMs).toISOString().slice(0, 19).replace("T", " ")} UTC` :
		id.slice(0, 8);

	if (missing.length)
		notes.add(`Not measured in this run: ${missing.join(", ")}.`);
	if (about.lost > 0)
		notes.add(`${about.lost} records were lost, so the counts are too low.`);
	return {
		title: `${target.split("/").pop()} · ${when}`,
		kind: "mem-window", end: end - start, countsLines: false,
		clockMs, notes: [...notes], runs: [], sections, problems,
		facts: [
			{ name: "Processes", value: processes.size, unit: "count" },
			{ name: "Windows", value: windows.size, unit: "count" },
			{ name: "Duration", value: end - start, unit: "time" },
		],
	};
}

/** @param {string} text @returns {Record<string, any> | null} */
function parse(text) {
	try {
		// Two files that were joined leave a BOM in mid-file, which trim() takes for a space.
		const record = JSON.parse(text.trim());

		return record instanceof Object ? record : null;
	} catch (error) {
		return null;
	}
}

/** @type {import("./worker.js").Importer} */
export async function importWindows(inputs, advance, warn) {
	/** @type {Map<string, WindowRun>} */
	const runs = new Map();

	for (const input of inputs) {
		/** @type {Set<WindowRun>} */
		const touched = new Set();
		/** @type {import("../model.js").Problem[]} */
		const problems = [];

		await readLines(input, advance, (text, line) => {
			const record = parse(text), isWindow = record && "window_id" in record;
			const fault = record ? isWindow && faultOf(record) :
				text.trim() && `This is not a JSON record: ${text.slice(0, 200)}`;

			if (fault)
				problems.push({ kind: "malformed", place: `${input.name}:${line}`, text: fault });
			if (fault || !record)
				return;
			const run = ensure(runs, String(record.run_id), () => ({
				about: {}, processes: new Map(), notes: new Set(), problems: [],
				start: Infinity, end: 0,
			}));

			touched.add(run);
			if (isWindow)
				addRecord(run, record, input);
			else
				Object.assign(run.about, record);
		});
		for (const run of touched)
			run.problems = run.problems.concat(problems);
		if (!touched.size && problems.length)
			warn(`${problems[0].place}: ${problems[0].text}`);
	}
	if (![...runs.values()].some(run => run.processes.size))
		warn("No window was found. Open the window_metrics.jsonl that mem-window wrote.");
	return [...runs].flatMap(([id, run]) => {
		const version = run.about.format_version;

		if (version > FORMAT_VERSION)
			warn(`Run ${id} has format version ${version}; it needs a newer memprof.`);
		return version > FORMAT_VERSION || !run.processes.size ? [] : [captureOf(id, run)];
	});
}
