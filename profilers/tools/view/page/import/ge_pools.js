// SPDX-License-Identifier: GPL-2.0-only
// The bytes of GE's pools over time, and the extents that level 2 has from level 1.

import { ensure } from "../model.js";

/**
 * @typedef {import("../model.js").Plot} Plot
 * @typedef {{start: bigint, end: bigint, size: number, pool: Pool}} Extent
 */

export const USED = 0, LENT = 1, FREE = 2, BORROWED = 3;

/** Level 1 keeps in this column what it has handed to level 2. */
const IN_LEVEL_2 = 1;

const LEVEL_2 = [
	{ name: "used", color: "blue", help: "Blocks from this pool that are in use" },
	{ name: "lent", color: "violet", help: "This pool's blocks, kept by another stream for reuse" },
	{ name: "free", color: "green", help: "Held by this pool, and ready for new blocks" },
	{ name: "borrowed", color: "orange", help: "Other pools' blocks, kept here for reuse",
		isExtra: true },
];
const LEVEL_1 = [
	{ name: "used", color: "blue", help: "Blocks that come straight from this pool" },
	{ name: "in level 2", color: "teal", help: "Handed to the streams' own pools" },
];
const UNKNOWN_FREE = {
	name: "free", color: "green", values: null, help: "The log does not give this pool's capacity",
};

/** @type {Record<string, string>} */
const POOL_HELP = {
	"Level 1": "All device memory that GE has handed out. The model's streams share this pool",
	Host: "Memory of the host, not of the device",
};

export class Pool {
	/** @param {number} number @param {string} name @param {typeof LEVEL_1} series */
	constructor(number, name, series) {
		this.number = number;
		this.name = name;
		this.series = series;
		this.times = [0];
		this.columns = series.map(() => [0]);
	}

	/** @param {number} time @param {number} column @param {number} bytes */
	add(time, column, bytes) {
		let last = this.times.length - 1;

		if (this.times[last] !== time) {
			for (const values of this.columns)
				values.push(values[last]);
			last = this.times.push(time) - 1;
		}
		this.columns[column][last] += bytes;
	}

	/** @returns {Plot} */
	plot() {
		const series = this.series.map((about, i) =>
			({ ...about, values: new Float64Array(this.columns[i]) }));

		return {
			title: this.series === LEVEL_2 ? `Level 2 · ${this.name}` : this.name,
			help: POOL_HELP[this.name] || "The stream's own pool, which gets memory from level 1",
			scale: "pools", peers: this.series === LEVEL_2 ? "streams" : this.name,
			unit: "bytes", stacked: true, times: new Float64Array(this.times),
			series: this.series === LEVEL_2 ? series : [...series, UNKNOWN_FREE],
		};
	}
}

export class Pools {
	/** @param {boolean} hasLevel2 */
	constructor(hasLevel2) {
		this.level1 = new Pool(0, "Level 1", LEVEL_1.slice(0, hasLevel2 ? 2 : 1));
		this.host = new Pool(1, "Host", LEVEL_1.slice(0, 1));
		this.all = [this.level1, this.host];
		/** @type {Map<number | string, Pool>} */
		this.byStream = new Map();
		/**
		 * By address.
		 * @type {Extent[]}
		 */
		this.extents = [];
	}

	/** @param {number | string} stream Its number, or failing that its pointer. */
	of(stream) {
		return ensure(this.byStream, stream, () => {
			this.all.push(new Pool(this.all.length, `Stream ${stream}`, LEVEL_2));
			return this.all[this.all.length - 1];
		});
	}

	/**
	 * The index of the first extent that ends after `address`.
	 * @param {bigint} address
	 */
	position(address) {
		let low = 0;

		for (let high = this.extents.length; low < high;) {
			const middle = (low + high) >>> 1;

			if (this.extents[middle].end <= address)
				low = middle + 1;
			else
				high = middle;
		}
		return low;
	}

	/**
	 * The first extent with a part in [start, end).
	 * @param {bigint} start @param {bigint} end
	 */
	extentIn(start, end = start + 1n) {
		const extent = this.extents[this.position(start)];

		return extent && extent.start < end ? extent : null;
	}

	/** @param {number} time @param {Pool} pool @param {number} bytes */
	resize(time, pool, bytes) {
		this.level1.add(time, IN_LEVEL_2, bytes);
		pool.add(time, FREE, bytes);
	}

	/** @param {number} time @param {Extent} extent */
	expand(time, extent) {
		this.extents.splice(this.position(extent.start), 0, extent);
		this.resize(time, extent.pool, extent.size);
	}

	/** @param {number} time @param {Extent} extent */
	shrink(time, extent) {
		this.extents.splice(this.position(extent.start), 1);
		this.resize(time, extent.pool, -extent.size);
	}

	plots() {
		const streams = this.all.slice(2)
			.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));

		return [this.level1, ...streams, ...this.host.times.length > 1 ? [this.host] : []]
			.map(pool => pool.plot());
	}
}
