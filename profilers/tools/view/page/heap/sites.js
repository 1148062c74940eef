// SPDX-License-Identifier: GPL-2.0-only
// The table of call sites: the stacks of a measure, added up by the line that is to blame.

import { clipped, html } from "../dom.js";
import { baseName, counted, formatCount, signed } from "../format.js";
import { ensure } from "../model.js";
import { shown } from "../settings.js";
import { Table, heading, shareBar } from "../table.js";

/**
 * @typedef {import("./stacks.js").Entry} Entry
 * @typedef {{heaviest: Entry, nrStacks: number, bytes: number, count: number, weight: number,
 *     old: number}} Site
 */

const MOST_CALLERS = 4, MOST_SEARCHED = 100; // in a row, and the frames that are read for them

/** @param {Entry[]} entries @returns {Site[]} The largest first, or the largest change. */
function sitesOf(entries) {
	/** @type {Map<number, Site>} */
	const sites = new Map();
	const olds = new Set(entries.flatMap(({ side, site, old }) => side ? [`${site} ${old}`] : []));
	/**
	 * In a comparison, a function is shown with the heaviest of its lines that changed. An
	 * unchanged line ranks between 0 and 1, and a line of the old side between -1 and 0.
	 * @param {Entry} entry
	 */
	const rank = ({ side, site, weight, old }) => side ? -1 / old :
		olds.size && olds.has(`${site} ${weight}`) ? weight / (weight + 1) : weight;

	for (const entry of entries) {
		const site = ensure(sites, entry.site,
			() => ({ heaviest: entry, nrStacks: 0, bytes: 0, count: 0, weight: 0, old: 0 }));

		if (rank(entry) > rank(site.heaviest))
			site.heaviest = entry;
		site.nrStacks++;
		site.bytes += entry.bytes;
		site.count += entry.count;
		site.weight += entry.weight;
		site.old += entry.old;
	}
	return [...sites.values()].sort((a, b) =>
		Math.abs(b.weight - b.old) - Math.abs(a.weight - a.old) || b.weight - a.weight);
}

export class Sites {
	/** @param {(site: number) => void} choose */
	constructor(choose) {
		this.choose = choose;
		this.title = html("h2");
		this.summary = html("p", { id: "measured", role: "status" });
		this.footer = html("p", { id: "command" });
		this.body = html("div", { class: "table" });
		/** @type {?Table<Site>} */
		this.table = null;
		this.element = html("section", { id: "sites", class: "card" },
			this.title, this.summary, this.body, this.footer);
	}

	/** @param {Site} site @param {import("../model.js").Frame[]} frames */
	names({ heaviest, nrStacks }, frames) {
		const frame = frames[heaviest.site], own = heaviest.frames.lastIndexOf(heaviest.site);
		const name = (/** @type {number} */ number) =>
			clipped(frames[number].short_name || frames[number].name, 100);
		// A recursion is named once.
		const callers = Array.from(heaviest.frames.slice(0, own + 1).slice(-MOST_SEARCHED), name)
			.reverse().filter((each, i, all) => each !== all[i - 1]).slice(1, MOST_CALLERS + 1)
			.map(caller => ` ← ${caller}`);
		const callee = heaviest.frames[own + 1];
		const isWrapper = callee >= 0 && !frames[callee].is_library && /alloc/i.test(name(callee));
		const hint = `${clipped(frame.name)}\n${counted(nrStacks, "stack")}. Click to see ` +
			`${nrStacks > 1 ? "them" : "it"} alone.`;

		return [
			html("button", { title: hint, "data-site": heaviest.site },
				html("b", {}, clipped(frame.short_name || frame.name)),
				html("small", {}, isWrapper && ` via ${name(callee)}`, callers.join(""))),
			html("span", { title: clipped(heaviest.place || `No line is known in ${frame.group}`) },
				html("bdi", {}, clipped(baseName(heaviest.place)) ||
					html("small", {}, clipped(baseName(frame.group))))),
		];
	}

	/**
	 * @param {Entry[]} entries @param {import("./stacks.js").Stacks} stacks
	 * @param {import("./weights.js").Measure} measure @param {number} total Of the weights.
	 * @param {string} noun For a block.
	 */
	show(entries, { frames, compares }, measure, total, noun) {
		const sites = sitesOf(entries), format = measure.counts ? formatCount : shown;
		const figures = compares ? ["Change", "Old", "New"] :
			measure.id === "failed" ? ["Failures", "Share"] : ["Bytes", `${noun}s`, "Share"];
		/** @type {Record<string, (site: Site) => import("../dom.js").Child>} */
		const cells = {
			Change: ({ weight, old }) => html("span",
				{ class: weight > old ? "rise" : weight < old ? "fall" : "faint" },
				signed(weight - old, format)),
			Old: site => format(site.old),
			New: site => format(site.weight),
			Bytes: site => shown(site.bytes),
			Failures: site => formatCount(site.count),
			[`${noun}s`]: site => formatCount(site.count),
			Share: site => shareBar(site.weight / total),
		};

		this.table = new Table([heading("Call site", "owner"), heading("Line", "line"),
			...figures.map(name => heading(name, "number"))],
		site => [...this.names(site, frames), ...figures.map(name => cells[name](site))],
		site => this.choose(site.heaviest.site));
		this.body.replaceChildren(sites.length ? this.table.show(sites) :
			html("p", { class: "nothing" }, measure.id === "growth" && !total ?
				"Nothing grew here." : "No call site has anything to show here."));
	}

	/** @param {?number} chosen */
	mark(chosen) {
		this.table?.select(site => site.heaviest.site === chosen);
	}
}
