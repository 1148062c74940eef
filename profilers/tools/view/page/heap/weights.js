// SPDX-License-Identifier: GPL-2.0-only
// The measures of a heap: what each stack had live at a moment, or did in a range.

import { indexAt } from "../model.js";

/**
 * @typedef {import("../model.js").Ledger} Ledger
 * @typedef {import("../model.js").LeftOut} LeftOut
 *
 * @typedef {{from: number, to: number}} Range It has the events at `from`, and not those at `to`.
 *
 * @typedef {object} Measure
 * @property {string} id Its name in the address bar.
 * @property {string} name
 * @property {string} adjective For its blocks.
 * @property {string} help
 * @property {keyof LeftOut["sums"]} sums
 * @property {(blocks: Ledger["blocks"], block: number) => boolean} [takes] Of the blocks born in
 *     the range. Without it, the measure is the change in what is live.
 * @property {boolean} [counts] Whether it ranks by the number of blocks.
 */

const MICROSECOND = 1000, SHORT_LIFE = 1e6;
const [SLICE, POOL, OWNER, BYTES, COUNT, ROW] = [0, 1, 2, 3, 4, 5];

/** @param {Ledger["blocks"]} blocks @param {number} block */
const isNew = ({ count }, block) => !count || count[block] > 0;

/** @type {Measure[]} */
export const MEASURES = [
	{
		id: "live", name: "Live", adjective: "Live", sums: "growth",
		help: "The memory that was allocated and not yet freed",
	}, {
		id: "growth", name: "Growth", adjective: "New", sums: "growth",
		help: "The stacks that had more live bytes at the end of the range than at its start",
	}, {
		id: "allocated", name: "Allocated bytes", adjective: "Allocated", sums: "allocated",
		takes: isNew, help: "All that was allocated in the range, freed or not",
	}, {
		id: "allocations", name: "Allocations", adjective: "Allocated", sums: "allocated",
		takes: isNew, counts: true, help: "The number of allocations in the range",
	}, {
		id: "short-lived", name: "Short-lived", adjective: "Short-lived", sums: "short_lived",
		counts: true, takes: ({ pool, born, died }, block) =>
			!pool[block] && died[block] - born[block] <= SHORT_LIFE,
		help: "The number of blocks that were freed within 1 ms",
	}, {
		id: "unreachable", name: "Unreachable", adjective: "Unreachable", sums: "unreachable",
		takes: ({ isUnreachable }, block) => !!isUnreachable && isUnreachable[block] > 0,
		help: "The lost blocks, to which no pointer was left at the exit",
	}, {
		id: "failed", name: "Failed", adjective: "Failed", sums: "failed", takes: () => false,
		counts: true, help: "The number of allocations that failed",
	},
];
export const [LIVE, GROWTH] = MEASURES;

/**
 * The blocks that were left out are known by the slice only, so a moment within a slice moves to
 * the nearer end of that. The peaks and the end of the process are such ends.
 * @param {Ledger} ledger @param {number} time
 */
export function knownMoment({ leftOut }, time) {
	if (!leftOut)
		return time;
	const { starts, ends } = leftOut, last = indexAt(ends, time);

	if (ends[last] === time || !(starts[last + 1] <= time))
		return time;
	const before = Math.max(starts[last + 1] - 1, ends[last] || 0);

	return time - before < ends[last + 1] - time ? before : ends[last + 1];
}

/**
 * The nearest whole microsecond between two slices. `time` is a whole microsecond.
 * @param {LeftOut} leftOut @param {number} time
 */
function knownEdge({ starts, ends }, time) {
	let best = Infinity;

	for (let next = 0; next <= ends.length; next++) {
		const first = next ? Math.ceil((ends[next - 1] + 1) / MICROSECOND) * MICROSECOND : 0;
		const last = Math.floor((starts[next] ?? Infinity) / MICROSECOND) * MICROSECOND;
		const edge = Math.min(Math.max(time, first), last);

		if (first <= last && Math.abs(edge - time) < Math.abs(best - time))
			best = edge;
	}
	return best;
}

/**
 * A range near the one that is given, in round figures, for which every sum is exact.
 * @param {Ledger} ledger @param {Range} range @returns {Range}
 */
export function knownRange({ leftOut }, { from, to }) {
	const step = Math.max(10 ** Math.floor(Math.log10((to - from) / 200)), MICROSECOND);
	const round = { from: Math.floor(from / step) * step, to: Math.ceil(to / step) * step };

	if (!leftOut)
		return round;
	const near = { from: knownEdge(leftOut, round.from), to: knownEdge(leftOut, round.to) };

	// A range within one slice becomes that slice.
	for (let reach = MICROSECOND; near.from === near.to; reach *= 2) {
		if (round.to > near.to)
			near.to = knownEdge(leftOut, round.to + reach);
		else
			near.from = knownEdge(leftOut, round.from - reach);
	}
	return near;
}

/**
 * What is live at a moment is what has grown until then.
 * @param {number} time @returns {Range}
 */
export const until = time => ({ from: 0, to: Math.floor(time) + 1 });

/**
 * 1 if a block adds to a measure, -1 if it takes away from it, or 0.
 * @param {Ledger["blocks"]} blocks @param {number} block
 * @param {Measure} measure @param {Range} range
 */
export function signOf(blocks, block, { takes }, { from, to }) {
	const born = blocks.born[block], died = blocks.died[block];

	if (takes)
		return Number(born >= from && born < to && takes(blocks, block));
	return Number(born < to && died >= to) - Number(born < from && died >= from);
}

/**
 * The bytes and blocks of each owner. `range` must be known, in the sense above.
 * @param {Ledger} ledger @param {number} pool @param {Measure} measure @param {Range} range
 */
export function weigh({ blocks, owners, leftOut }, pool, measure, range) {
	const bytes = new Float64Array(owners.parent.length), counts = bytes.slice();
	const rows = leftOut ? leftOut.sums[measure.sums] : [], ends = leftOut ? leftOut.ends : [];

	for (let i = 0; i < rows.length; i += ROW) {
		const time = ends[rows[i + SLICE]];

		if (rows[i + POOL] === pool && time >= range.from && time < range.to) {
			bytes[rows[i + OWNER]] += rows[i + BYTES];
			counts[rows[i + OWNER]] += rows[i + COUNT];
		}
	}
	for (let block = 0; block < blocks.size.length; block++) {
		const sign = blocks.pool[block] === pool ? signOf(blocks, block, measure, range) : 0;

		if (sign) {
			bytes[blocks.owner[block]] += sign * (blocks.bytes || blocks.size)[block];
			counts[blocks.owner[block]] += sign * (blocks.count?.[block] || 1);
		}
	}
	return { bytes, counts };
}

/**
 * The live bytes of some owners, at the ends of `nrSteps` equal parts of a range.
 * @param {Ledger} ledger @param {number} pool @param {Uint8Array} isChosen By owner.
 * @param {Range} range @param {number} nrSteps
 */
export function liveOverTime({ blocks, leftOut }, pool, isChosen, { from, to }, nrSteps) {
	const live = new Float64Array(nrSteps);
	const rows = leftOut ? leftOut.sums.growth : [], ends = leftOut ? leftOut.ends : [];
	/** @param {number} time @param {number} bytes */
	const add = (time, bytes) => {
		if (time < to)
			live[Math.max(Math.floor((time - from) / (to - from) * nrSteps), 0)] += bytes;
	};

	for (let i = 0; i < rows.length; i += ROW) {
		if (rows[i + POOL] === pool && isChosen[rows[i + OWNER]])
			add(ends[rows[i + SLICE]], rows[i + BYTES]);
	}
	(blocks.bytes || blocks.size).forEach((bytes, block) => {
		if (blocks.pool[block] === pool && isChosen[blocks.owner[block]]) {
			add(blocks.born[block], bytes);
			add(blocks.died[block], -bytes);
		}
	});
	for (let step = 1; step < nrSteps; step++)
		live[step] += live[step - 1];
	return live;
}
