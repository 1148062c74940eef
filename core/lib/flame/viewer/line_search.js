// SPDX-License-Identifier: GPL-2.0-only
// A search for FILE:LINE. A node merges all lines of a function, so it can match in part.

import { Search } from "./search.js";

/** @typedef {import("./tree.js").Tree} Tree */

export class LineSearch extends Search {
	/** @param {Tree} tree @param {Float64Array} weights Each node's weight at the line. */
	constructor(tree, weights) {
		super(tree, node => weights[node] > 0);
		this.weights = weights;
		/** False if a recursive call matches too: its stacks may or may not be the caller's. */
		this.isExact = true;

		const below = new Float64Array(tree.size);
		for (let node = tree.size - 1; node > 0; node--) {
			if (weights[node] && below[node] && weights[node] < tree.total[node])
				this.isExact = false;
			below[tree.parent[node]] += Math.max(weights[node], below[node]);
		}
		/** The weight of the stacks that have the line, or a lower bound if it is not exact. */
		this.total = below[0];
	}
}

/**
 * Returns null unless the text is FILE:LINE, and a frame has that line. FILE is a whole path, or
 * the part of a path after any slash.
 * @param {Tree} tree @param {string} text
 * @param {number[]} otherLines Three numbers for each line that is not the heaviest of its node:
 *     the node, the frame and the weight.
 */
export function searchForLine(tree, text, otherLines) {
	const [, file, line] = /^(.+):(\d+)$/.exec(text.trim()) || [];

	if (!file)
		return null;
	const ignoresCase = file === file.toLowerCase();
	const matching = tree.frames.map(frame => {
		const path = ignoresCase ? frame.file.toLowerCase() : frame.file;

		return frame.line === Number(line) && (path === file || path.endsWith(`/${file}`));
	});

	if (!matching.includes(true))
		return null;
	const weights = tree.total.map((total, node) =>
		node && matching[tree.frameNumber(node)] ? total - tree.atOtherLines(node) : 0);

	for (let i = 0; i < otherLines.length; i += 3) {
		if (matching[otherLines[i + 1]])
			weights[otherLines[i]] += otherLines[i + 2];
	}
	return new LineSearch(tree, weights);
}
