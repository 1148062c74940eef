// SPDX-License-Identifier: GPL-2.0-only
// One snapshot: its totals, its tables and the flame graph of its holders.

import { address } from "../address.js";
import { html, swatch } from "../dom.js";
import { Flame } from "../flame.js";
import { counted, formatCount } from "../format.js";
import { ensure } from "../model.js";
import { shown } from "../settings.js";
import { shareBar } from "../table.js";
import { HolderTree } from "./holders.js";
import { evidenceTable, factList, named, noteList, stackList, tableOf } from "./parts.js";

/**
 * @typedef {import("./model.js").Snapshot} Snapshot
 * @typedef {import("./model.js").Group} Group
 * @typedef {import("./parts.js").Column<Group>} GroupColumn
 * @typedef {{id: string, name: string, count: number, draw: () => HTMLElement[]}} Tab
 */

/** @param {string} text */
const hint = text => html("p", { class: "hint" }, text);
/** @param {string} text */
const nothing = text => html("p", { class: "nothing" }, text);

/**
 * The holders and the leaks as stacks, which add up to the live bytes.
 * @param {Snapshot} snapshot
 */
function stacksOf({ holders, leaks }) {
	/** @type {import("../model.js").Frame[]} */
	const frames = [];
	/** @type {{frames: number[], weight: number}[]} */
	const stacks = [];
	/** @type {Map<string, number>} */
	const numbers = new Map();
	const number = (name = "", place = "", isLeak = false) => ensure(numbers, `${name}\n${place}`,
		() => frames.push({ name, place, group: "", is_library: isLeak }) - 1);

	for (const { parent, step, place, own: weight } of holders)
		stacks.push({ frames: [...stacks[parent]?.frames || [], number(step, place)], weight });
	for (const { type, bytes: weight } of leaks) {
		stacks.push(
			{ frames: [number("[unreachable]", "", true), number(type, "", true)], weight });
	}
	return { frames, stacks: stacks.filter(({ weight }) => weight > 0) };
}

export class SnapshotView {
	/** @param {Snapshot} snapshot @param {import("./parts.js").Go} go @param {HTMLElement} title */
	constructor(snapshot, go, title) {
		const { holders, totals } = snapshot;

		this.snapshot = snapshot;
		this.go = go;
		this.title = title;
		this.total = totals.live || holders.reduce((sum, { own }) => sum + own, 0);
		this.tree = new HolderTree(holders, this.total, go);
		this.graph = stacksOf(snapshot);
		this.flame = new Flame(shown, () => address.set(this.flame.state()));
		this.flame.caption.textContent = "The live bytes, by the path that holds them";
		this.flame.inverted.label.title = "Put the last step of each path on top";
		this.flame.element.hidden = !holders.length;
		/** @type {HTMLInputElement} */
		this.search = html("input", {
			id: "search", type: "search", placeholder: "Variable, type or file",
			"aria-label": "Search the snapshot", input: () => go({ search: this.search.value }),
		});
		this.summary = html("div", { class: "summary" });
		this.tabs = html("nav", { id: "tables" });
		this.body = html("div", { id: "table" });
		this.element = html("div", { id: "snapshot" }, this.summary, noteList(snapshot.notes),
			html("section", { class: "card" },
				html("div", { class: "bar" }, this.tabs, this.search), this.body),
			this.flame.element);
	}

	showSummary() {
		const { live, count, leaked, free, releasable, pause } = this.snapshot.totals;
		/** @type {[string, number, string][]} */
		const parts = [[leaked >= 0 ? "Reachable" : "Live", live - (leaked || 0), "blue"],
			["Unreachable", leaked, "red"], ["Free, but resident", free, "gray"]];

		this.summary.replaceChildren(this.title);
		if (Number.isNaN(live))
			return;
		this.summary.append(
			factList([{ name: "Live", value: live, unit: "bytes" },
				{ name: "Blocks", value: count, unit: "count" },
				{ name: "Free memory that can be returned", value: releasable, unit: "bytes" },
				{ name: "Paused for", value: pause, unit: "time" }]),
			html("div", { class: "split-bar" }, ...parts.map(([name, bytes, color]) => bytes > 0 &&
				html("i", { title: name, style: `flex: ${bytes}; background: var(--${color})` }))),
			html("ul", { class: "legend" }, ...parts.map(([name, bytes, color]) =>
				html("li", {}, swatch(color), `${name} `, html("b", {}, shown(bytes))))));
	}

	/** @param {Group[]} rows @param {GroupColumn[]} more */
	groups(rows, ...more) {
		return tableOf([["Type", "owner", row => named(row.type)],
			["Block size", "number", ({ size }) => size >= 0 ? shown(size) : "various"],
			["Blocks", "number", row => shown(row.count, "count")],
			["Bytes", "number", row => shown(row.bytes)], ...more]).show(rows);
	}

	/** @param {Group[]} leaks @param {GroupColumn} share */
	leaks(leaks, share) {
		if (!this.snapshot.leaks.length) {
			return [nothing(this.snapshot.totals.leaked ? "--leaks lists the unreachable blocks." :
				this.snapshot.totals.leaked === 0 ? "Every block is reachable." :
					"This snapshot cannot show leaks.")];
		}
		return [this.groups(leaks, share, ["Kind", "", ({ isIndirect }) => html("span",
			{ class: `state ${isIndirect ? "freed" : "unreachable"}` },
			isIndirect ? "held by other leaks" : "direct")]),
		hint("No pointer leads to these blocks, so their types are only probable. " +
			"Fix the direct leaks first.")];
	}

	/** @param {import("./model.js").Arena[]} arenas @param {Group[]} pins */
	free(arenas, pins) {
		const { releaseCall, totals } = this.snapshot;
		/** @type {import("./parts.js").Column<import("./model.js").Arena>[]} */
		const columns = [["Arena", "owner", row => named(row.name)],
			["Live", "number", row => shown(row.live)], ["Free", "number", row => shown(row.free)],
			["In threads' caches", "number", row => shown(row.cached)],
			["Resident", "number", row => html("b", {}, shown(row.resident)),
				"Free memory that is resident or in swap"],
			["Can be returned", "number", row => shown(row.releasable)]];

		return [tableOf(columns).show(arenas),
			hint("Only the resident part of the free memory costs anything." + (releaseCall &&
				` ${releaseCall} would return ${shown(totals.releasable)} of it.`)),
			...pins.length ? [html("h3", {}, "Live blocks that keep free memory resident"),
				this.groups(pins,
					["Free memory kept", "number", row => html("b", {}, shown(row.pinned))])] : []];
	}

	/** @param {import("./model.js").Evidence[]} growth */
	growth(growth) {
		const { insertions } = this.snapshot;
		const total = insertions.reduce((sum, { count = 0 }) => sum + count, 0);

		return [evidenceTable(growth).element,
			hint("Growth counts from the earlier snapshot, without the holders below each row."),
			...insertions.flatMap(({ name, count = 0, stack = [] }) => [html("h3", {},
				`${formatCount(count)} of ${counted(total, "watched insertion")} into ${name}`),
			stackList(stack)])];
	}

	/**
	 * @param {(...texts: string[]) => boolean} matches @param {boolean} searches
	 * @returns {Tab[]}
	 */
	listTabs(matches, searches) {
		const { snapshot } = this;
		const [types, leaks, pins] = [snapshot.types, snapshot.leaks, snapshot.pins]
			.map(groups => groups.filter(({ type }) => matches(type)));
		const holders = snapshot.holders.filter(row => matches(row.path, row.type, row.place))
			.sort((a, b) => b.bytes - a.bytes);
		const growth = snapshot.growth.filter(row => matches(row.name, row.place || ""));
		const arenas = snapshot.arenas.filter(({ name }) => pins.length || matches(name));
		/** @type {GroupColumn} */
		const share = ["Of the heap", "number",
			row => this.total > 0 && shareBar(row.bytes / this.total)];
		/** @type {[unknown, string, string, number, Tab["draw"]][]} */
		const all = [
			[snapshot.growth.length, "growth", "Growth", growth.length, () => this.growth(growth)],
			[snapshot.holders.length, "holders", "Holders", holders.length,
				() => [this.tree.show(searches ? holders : null)]],
			[snapshot.types.length, "types", "Types", types.length,
				() => [this.groups(types, share)]],
			[snapshot.leaks.length || snapshot.types.length, "leaks", "Leaks", leaks.length,
				() => this.leaks(leaks, share)],
			[snapshot.arenas.length, "free", "Free memory", pins.length || arenas.length,
				() => this.free(arenas, pins)],
		];

		return all.filter(([exists]) => exists)
			.map(([, id, name, count, draw]) => ({ id, name, count, draw }));
	}

	/** Shows what the address bar says. */
	show() {
		const wanted = address.get("search").trim().toLowerCase(), { frames, stacks } = this.graph;
		/** @param {string[]} texts */
		const matches = (...texts) => texts.some(text => text.toLowerCase().includes(wanted));
		const tabs = this.listTabs(matches, wanted !== "");
		const tab = tabs.find(({ id }) => id === address.get("table")) || tabs[0];

		if (this.search.value !== address.get("search"))
			this.search.value = address.get("search");
		this.showSummary();
		this.tabs.replaceChildren(...tabs.map(({ id, name, count }) => {
			const link = address.link({ table: id }, name,
				wanted !== "" && html("small", {}, ` ${formatCount(count)}`));

			link.setAttribute("aria-current", String(id === tab.id));
			link.dataset.focus = id;
			return link;
		}));
		this.body.replaceChildren(...!tab ? [nothing("There are only totals, or no holder grew.")] :
			wanted && !tab.count ? [nothing("Nothing in this table matches.")] : tab.draw());
		this.flame.restore();
		this.flame.show(stacks, frames,
			wanted ? frames.map(({ name, place }) => matches(name, place)) : null);
	}
}
