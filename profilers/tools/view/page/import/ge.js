// SPDX-License-Identifier: GPL-2.0-only
// GE logs: a capture for each process in them.

import { counted } from "../format.js";
import { STATES, State, ensure, highest, indexAt, totalsOf } from "../model.js";
import { GeLog, nodeOf } from "./ge_lines.js";
import { Prefix } from "./ge_prefix.js";
import { Replay } from "./ge_replay.js";
import { readLines } from "./text.js";

/**
 * @typedef {import("./ge_lines.js").GeProcess} GeProcess
 * @typedef {import("./ge_replay.js").Step} Step
 */

/**
 * A typed array with a value for each item. Their own from() is several times slower.
 * @template T, V
 * @template {{[index: number]: V}} A
 * @param {new (length: number) => A} Type @param {T[]} items @param {(item: T) => V} valueOf
 */
function column(Type, items, valueOf) {
	const values = new Type(items.length);

	for (let i = 0; i < items.length; i++)
		values[i] = valueOf(items[i]);
	return values;
}

/**
 * @param {Replay} replay @param {GeProcess} process
 * @returns {import("../model.js").Ledger}
 */
function ledgerOf(replay, process) {
	const { blocks, steps, log } = replay, kernels = log.kernels.list;
	const types = new Map([...process.types].map(([name, type]) => [nodeOf(kernels[name]), type]));
	/** @type {Map<number, number>} */
	const owners = new Map();
	const owner = column(Int32Array, blocks,
		block => ensure(owners, block.alloc.kernel, () => owners.size));
	const frames = [...owners.keys()].map(number => {
		const kernel = kernels[number], node = nodeOf(kernel);

		return { name: node || kernel, group: (node && types.get(node)) || "", place: kernel };
	});

	return {
		pools: replay.pools.all.map(pool => pool.name),
		owners: {
			parent: new Int32Array(frames.length).fill(-1), frame: Int32Array.from(frames.keys()),
			frames, areStacks: false,
		},
		blocks: {
			address: column(BigUint64Array, blocks, block => replay.addressOf(block.alloc.address)),
			size: column(Float64Array, blocks, block => block.size),
			born: column(Float64Array, blocks, block => block.alloc.time),
			died: column(Float64Array, blocks, block => block.died),
			pool: column(Int32Array, blocks, block => block.pool.number),
			owner,
		},
		steps: {
			first: column(Int32Array, blocks, block => block.firstStep),
			next: column(Int32Array, steps, step => step.next),
			time: column(Float64Array, steps, step => step.event.time),
			action: column(Uint8Array, steps, step => step.action),
			state: column(Uint8Array, steps, step => step.state),
			stream: column(Int32Array, steps, step => step.event.stream),
			other: column(Int32Array, steps, step => step.event.other),
			kernel: column(Int32Array, steps, step => step.event.kernel),
			file: column(Int32Array, steps, step => step.event.file),
			line: column(Int32Array, steps, step => step.event.line),
			kernels, files: log.files,
		},
	};
}

/**
 * The figures of a stretch of the log.
 * @param {Float64Array} times @param {Float64Array} totals Level 1's, at those times.
 * @param {Float64Array} births @param {{start: number, end: number}} stretch
 * @returns {import("../model.js").Fact[]}
 */
function factsOf(times, totals, births, { start, end }) {
	const last = indexAt(times, end), peak = highest(totals, indexAt(times, start), last + 1);

	return [
		{ name: "Device peak", value: totals[peak], unit: "bytes",
			time: Math.max(times[peak], start) },
		{ name: "At the end", value: totals[last], unit: "bytes", time: end },
		{ name: "Blocks", value: indexAt(births, end) - indexAt(births, start - 1), unit: "count" },
	];
}

/**
 * @param {GeLog} log @param {GeProcess} process
 * @returns {import("../model.js").Capture}
 */
function captureOf(log, process) {
	const replay = new Replay(log, process), runs = replay.runs.finish(process.time);
	const plots = replay.pools.plots(), totals = totalsOf(plots[0]), notes = [];
	const ledger = ledgerOf(replay, process), countsLines = Number.isNaN(process.startUs);
	/** @param {{start: number, end: number}} stretch */
	const facts = stretch => factsOf(plots[0].times, totals, ledger.blocks.born, stretch);

	for (const run of runs) {
		run.facts = [...facts(run), {
			name: countsLines ? "Lines" : "Duration", unit: countsLines ? "count" : "time",
			value: run.end - run.start + Number(countsLines),
		}];
	}
	for (const block of replay.live.values()) {
		if (block.state !== State.OUTPUT)
			replay.neverRecycled(block, `It is still ${STATES[block.state]} when the log ends.`);
	}
	if (replay.beginsMidRun) {
		notes.push("The log begins in mid-run. Memory that was allocated earlier is not " +
			"counted, so the totals may be too low.");
	}
	if (countsLines)
		notes.push("The log has no timestamps, so the axis counts the lines that were matched.");
	return {
		title: process.title, kind: "GE log", end: process.time, countsLines,
		clockMs: process.startUs / 1000, notes, runs, problems: replay.problems,
		facts: [
			...facts({ start: 0, end: process.time }),
			{ name: "Runs", value: runs.length, unit: "count" },
		],
		sections: [{ title: "", plots }], ledger,
	};
}

/** @param {string} text */
function firstStamp(text) {
	return new Prefix().read(text, text.length).stampUs;
}

/** @type {import("./worker.js").Importer} */
export async function importLogs(inputs, advance, warn) {
	const log = new GeLog();
	// Rotated files come in any order.
	const sorted = inputs.map(input => ({ input, start: firstStamp(input.head) })).sort((a, b) =>
		a.start - b.start || a.input.name.localeCompare(b.input.name, "en", { numeric: true }));
	const countEvents = () =>
		[...log.processes.values()].reduce((sum, process) => sum + process.events.length, 0);

	for (const { input, start } of sorted) {
		const before = countEvents();

		log.beginFile(input.name);
		// A copy from a web page has no-break spaces.
		await readLines(input, advance, (text, line) =>
			log.read(text.includes("\u00a0") ? text.replace(/\u00a0/g, " ") : text, line));
		for (const [file, count] of log.repeats) {
			warn(`${input.name} repeats ${counted(count, "line")} of ${log.files[file]}. ` +
				"Each is counted once.");
		}
		if (countEvents() === before && !log.repeats.size) {
			input.isSkipped = true;
			if (!input.fault) {
				warn(`${input.name} has none of GE's memory lines. A log must be UTF-8 text, ` +
					"written with ASCEND_GLOBAL_LOG_LEVEL=1.");
			}
		} else if (before && Number.isNaN(log.prefix.stampUs) && Number.isNaN(start)) {
			warn(`${input.name} has no timestamps, so it is taken to follow the other files. ` +
				"If it overlaps one of them, those lines are counted twice.");
		}
	}
	return [...log.processes.values()].filter(process => process.events.length)
		.map(process => captureOf(log, process));
}
