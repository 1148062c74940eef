// SPDX-License-Identifier: GPL-2.0-only
// The nodes of a flame graph that match a search.

import { only } from "./tree.js";

/** @typedef {import("./tree.js").Span} Span */
/** @typedef {import("./tree.js").Tree} Tree */

export class Search {
	/** @param {Tree} tree @param {(node: number) => boolean} matches */
	constructor(tree, matches) {
		this.tree = tree;
		/** The weight by which each node ranks among the matches. */
		this.weights = tree.total;
		this.visited = 0;
		/** How many matches come before each node. */
		this.before = new Uint32Array(tree.size + 1);
		for (let node = 1; node < tree.size; node++)
			this.before[node + 1] = this.before[node] + Number(matches(node));
	}

	/** @param {number} first @param {number} end */
	hasMatch(first, end) {
		return this.before[end] > this.before[first];
	}

	/**
	 * The matches that are under no other, so that no stack counts twice.
	 * @param {Span} span
	 */
	outermost(span) {
		const nodes = [];

		for (let node = span.first; node < this.tree.end[span.last];) {
			const matches = this.hasMatch(node, node + 1);

			if (matches)
				nodes.push(node);
			node = matches ? this.tree.end[node] : node + 1;
		}
		return nodes;
	}

	/**
	 * The weight of the span's stacks that hold a match.
	 * @param {Span} span
	 */
	weight(span) {
		for (let node = this.tree.parent[span.first]; node; node = this.tree.parent[node]) {
			if (this.hasMatch(node, node + 1))
				return this.tree.weight(span);
		}
		return this.outermost(span).reduce((sum, node) => sum + this.tree.total[node], 0);
	}

	/** Each match in turn, heaviest first. @returns {number|undefined} */
	next() {
		const nodes = this.outermost(only(0)).sort((a, b) => this.weights[b] - this.weights[a]);

		return nodes[this.visited++ % nodes.length];
	}
}
