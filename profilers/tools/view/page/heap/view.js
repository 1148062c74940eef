// SPDX-License-Identifier: GPL-2.0-only
// What a heap recording has besides its charts: the call sites, the flame graph and the blocks.
// They follow one selection: a pool, a measure, a moment or range, a search, a call site, a frame.

import { address } from "../address.js";
import { Curve } from "../curve.js";
import { checkbox, clipped, html, select, svg } from "../dom.js";
import { Flame } from "../flame.js";
import { baseName, counted, quoted, signed } from "../format.js";
import { frameMatcher, matchingOwners } from "../search.js";
import { shown, shownMoment } from "../settings.js";
import { Sites } from "./sites.js";
import { Stacks } from "./stacks.js";
import {
	GROWTH, LIVE, MEASURES, knownMoment, knownRange, liveOverTime, signOf, until, weigh,
} from "./weights.js";

/**
 * @typedef {import("../model.js").HeapCapture} HeapCapture
 * @typedef {import("./stacks.js").Entry} Entry
 * @typedef {import("./weights.js").Range} Range
 * @typedef {import("./weights.js").Measure} Measure
 */

const NOUNS = ["Block", "Mapping", "Object"]; // by pool
const TRACE_STEPS = 400;

/**
 * As heap's --from and --to take it.
 * @param {number} time
 */
const seconds = time => String(+(time / 1e9).toFixed(6));

/** @param {Entry[]} entries @param {"weight" | "old" | "bytes" | "count"} key */
const sum = (entries, key) => entries.reduce((total, entry) => total + entry[key], 0);

/** @param {HeapCapture} capture @param {number} pool */
const plotOf = (capture, pool) => capture.sections[0].plots.find(plot => plot.pool === pool);

export class HeapView {
	/**
	 * @param {HeapCapture} capture @param {HeapCapture[]} others Those of the other recordings.
	 * @param {import("../charts.js").Charts} charts
	 * @param {import("../block_list.js").BlockList} list
	 * @param {() => void} save Puts state() in the address bar.
	 */
	constructor(capture, others, charts, list, save) {
		this.capture = capture;
		this.others = others;
		this.timeline = charts.timeline;
		this.charts = [...charts.charts.values()].filter(chart => chart.plot.pool !== undefined);
		this.list = list;
		this.save = save;
		this.pool = capture.heap.pool;
		/**
		 * Until the user picks a measure, a range shows its growth.
		 * @type {?Measure}
		 */
		this.picked = null;
		/** @type {?number} */
		this.site = null;
		/** @type {?number} */
		this.moment = null;
		this.isStale = false;
		this.stacks = new Stacks([capture.ledger.owners], false);
		/**
		 * The measure's stacks, and those of them that match the search.
		 * @type {Entry[]}
		 */
		this.entries = [];
		/** @type {Entry[]} */
		this.found = [];
		/** @type {Range} */
		this.range = until(0);

		this.poolMenu = select("Pool", this.charts.map(chart => chart.plot.title),
			index => this.choosePool(Number(this.charts[index].plot.pool)));
		this.poolMenu.hidden = this.charts.length < 2;
		this.measureMenu = select("Measure", MEASURES.map(measure => measure.name),
			index => this.pick(MEASURES[index]));
		this.compareMenu = select("Compare", ["No comparison",
			...others.map(other => `Compare with ${other.title}`)], () => this.restack());
		this.compareMenu.hidden = !others.length;
		this.libraries = checkbox("libraries", "Library frames", () => this.restack(this.site),
			"Show the frames of the C library and of the standard libraries of C++ and Rust");
		this.chips = html("span", { id: "chips" });
		this.controls = [this.poolMenu, this.measureMenu, this.compareMenu, list.search];
		this.sites = new Sites(site => this.chooseSite(site === this.site ? null : site));
		this.flame = new Flame(weight => this.format(weight), () => {
			this.showSites();
			this.showNarrowed();
			save();
		}, this.chips, this.libraries.label);
		this.overlay = svg("svg",
			{ id: "overlay", viewBox: `0 0 ${TRACE_STEPS} 1`, preserveAspectRatio: "none" });
		this.peakLine = html("div", { class: "line peak" });
		this.listen();
		this.choosePool(this.pool);
	}

	/**
	 * What goes under the toolbar.
	 * @param {HTMLElement} charts
	 */
	layOut(charts) {
		return [
			html("div", { class: "panes" },
				charts, this.sites.element, this.flame.element, this.list.element),
			html("ul", { id: "footnotes" },
				...this.capture.heap.footnotes.map(note => html("li", {}, note))),
		];
	}

	listen() {
		for (const { area, plot } of this.charts) {
			for (const type of ["pointerdown", "keydown"]) {
				area.addEventListener(type, event => {
					if (plot.pool !== this.pool && !["Tab", "Shift"].includes(Object(event).key))
						this.choosePool(Number(plot.pool));
				}, { capture: true });
			}
		}
		this.list.search.addEventListener("input", () => this.change());
		this.timeline.listeners.push(change => {
			const { moment } = this.timeline;

			if (change === "selection")
				this.timeline.choose(null);
			// A new moment shows what is live, and a new range does not.
			if (change === "selection" ? this.picked === LIVE :
				moment !== null && moment !== this.moment)
				this.picked = null;
			this.moment = this.timeline.moment;
			if (change !== "cursor")
				this.change();
		});
	}

	get measure() {
		const { moment, isZoomed } = this.timeline;

		return this.picked && !this.whyMissing(this.picked) ? this.picked :
			moment === null && isZoomed ? GROWTH : LIVE;
	}

	/** @returns {HeapCapture[]} The capture, and the old one if there is a comparison. */
	get sides() {
		const old = this.others[this.compareMenu.selectedIndex - 1];

		return old ? [this.capture, old] : [this.capture];
	}

	/** @param {Measure} measure @returns {string} "" if the measure can be shown. */
	whyMissing({ id }) {
		if (id === "failed")
			return this.sides.some(side => side.heap.hasFailures) ? "" : "none";
		if (this.pool && (id === "short-lived" || id === "unreachable"))
			return "only for the heap";
		return id === "unreachable" && !this.sides.every(side => side.heap.isMarked) ?
			"not recorded" : "";
	}

	/** @param {number} weight @returns {string} */
	format(weight) {
		return shown(weight, this.measure.counts ? "count" : "bytes");
	}

	/** @param {number} pool */
	choosePool(pool) {
		const chart = this.charts.find(each => each.plot.pool === pool) || this.charts[0];

		if (chart.plot.pool !== this.pool)
			this.site = null;
		this.pool = Number(chart.plot.pool);
		this.poolMenu.selectedIndex = this.charts.indexOf(chart);
		this.charts.forEach(each => each.element.classList.toggle("chosen", each === chart));
		chart.area.prepend(this.overlay, this.peakLine);
		this.timeline.lead(chart.curve);
	}

	/** @param {?Measure} measure */
	pick(measure) {
		if (measure !== LIVE)
			this.timeline.choose(null);
		this.picked = measure;
		this.change();
	}

	/**
	 * Shows what stands behind one of the figures at the top.
	 * @param {import("../model.js").Fact} fact
	 */
	showFact({ pool, measure, time }) {
		this.site = null;
		this.flame.wanted = [];
		this.choosePool(pool ?? this.pool);
		this.pick(MEASURES.find(each => each.id === measure) || null);
		if (time === undefined)
			this.timeline.reset();
		else
			this.timeline.choose(time);
	}

	/** @param {?number} site */
	chooseSite(site) {
		const wasZoomed = this.flame.path.length > 0;

		this.site = site;
		this.flame.wanted = [];
		this.showFlame();
		if (wasZoomed)
			this.showSites();
		this.showNarrowed();
		this.save();
	}

	/**
	 * The stacks get other frames, so the flame graph's zoom is dropped.
	 * @param {?number} site The call site to keep, if its number stays the same.
	 */
	restack(site = null) {
		this.stacks = new Stacks(this.sides.map(side => side.ledger.owners),
			this.libraries.input.checked);
		this.site = site;
		this.flame.wanted = [];
		this.change();
	}

	/** For Esc. Returns whether there was a frame or a call site to let go of. */
	widen() {
		const isNarrowed = this.site !== null || this.flame.path.length > 0;

		if (isNarrowed)
			this.chooseSite(this.flame.path.length ? this.site : null);
		return isNarrowed;
	}

	state() {
		return {
			pool: this.pool === this.capture.heap.pool ? null : this.pool,
			measure: this.picked && this.picked.id, site: this.site,
			compare: this.compareMenu.selectedIndex || null,
			libraries: this.libraries.input.checked ? 1 : null, ...this.flame.state(),
		};
	}

	/** After the timeline has been restored. */
	restore() {
		const site = address.number("site");

		this.compareMenu.selectedIndex =
			Math.min(address.number("compare") || 0, this.others.length);
		this.libraries.input.checked = address.get("libraries") !== "";
		this.restack();
		this.choosePool(address.number("pool") ?? this.capture.heap.pool);
		this.picked = MEASURES.find(measure => measure.id === address.get("measure")) || null;
		this.site = site !== null && site in this.stacks.frames ? site : null;
		this.flame.restore();
	}

	/** One gesture makes several changes, and they are shown together. */
	change() {
		if (!this.isStale)
			queueMicrotask(() => this.update());
		this.isStale = true;
		this.save();
	}

	/**
	 * The old side has the same times, except that a peak or an end stands for its own.
	 * @param {HeapCapture} side @returns {Range}
	 */
	rangeOf(side) {
		const { from, to, moment, peak, isZoomed } = this.timeline, plot = plotOf(side, this.pool);
		const whole = { from: side.start, to: side.end + 1 };

		if (this.measure !== LIVE)
			return knownRange(side.ledger, isZoomed ? { from, to } : whole);
		let time = moment ?? peak;

		if (side !== this.capture && time === this.capture.end)
			time = side.end;
		else if (side !== this.capture && time === peak && plot)
			time = new Curve(plot).peakFrom(isZoomed ? from : 0, isZoomed ? to : side.end);
		return until(knownMoment(side.ledger, time));
	}

	update() {
		const { measure, pool, sides, stacks } = this, typed = this.list.search.value;
		const ranges = sides.map(side => this.rangeOf(side));
		const matches = sides.map(side => matchingOwners(side.ledger, typed));
		let shrunk = 0;

		this.isStale = false;
		this.range = ranges[0];
		this.entries = [];
		sides.forEach(({ ledger }, side) => {
			const { bytes, counts } = weigh(ledger, pool, measure, ranges[side]);

			(measure.counts ? counts : bytes).forEach((weight, owner) => {
				if (weight > 0) {
					this.entries.push(stacks.entry(side, owner, bytes[owner],
						Math.max(counts[owner], 0), weight));
				} else {
					shrunk -= weight;
				}
			});
		});
		this.found = this.entries.filter(({ side, owner }) => matches[side]?.[owner] ?? true);
		MEASURES.forEach((each, i) => {
			const option = this.measureMenu.options[i], why = this.whyMissing(each);

			option.text = each.name + (why && ` (${why})`);
			option.disabled = why !== "";
		});
		this.measureMenu.selectedIndex = MEASURES.indexOf(measure);
		this.measureMenu.title = this.sites.title.title = measure.help;
		this.describe(ranges, shrunk, matches.some(owners => owners?.includes(1)));
		this.showFlame();
		this.showSites();
		this.showNarrowed();
	}

	/** @param {Range} range */
	when({ from, to }) {
		if (this.measure === LIVE)
			return `at ${shownMoment(this.capture, to - 1)}`;
		return this.timeline.isZoomed ? `from ${seconds(from)} s to ${seconds(to)} s` :
			"in the whole run";
	}

	/** @param {Range} range That of the old side, whose process may not have lived through it. */
	oldEnding({ to }) {
		const { end } = this.sides[1], isWhole = this.measure !== LIVE && !this.timeline.isZoomed;

		return to <= end + 1 || isWhole ? "" :
			`; it had ended at ${shownMoment(this.capture, end)}`;
	}

	/** @param {Range[]} ranges @param {number} shrunk @param {boolean} hasMatches At any time. */
	describe([range, oldRange], shrunk, hasMatches) {
		const { measure, entries, timeline, sites, capture } = this;
		const asked = Math.floor(timeline.moment ?? timeline.peak), total = sum(entries, "weight");
		const remark = measure !== LIVE ? "" : range.to - 1 !== asked ?
			", the nearest moment for which all blocks are known" :
			asked !== timeline.peak ? "" : timeline.isZoomed ? ", the range's peak" : ", the peak";
		const name = this.poolMenu.value, before = sum(entries, "old");
		const about = this.sides.some(side => plotOf(side, this.pool)?.isEstimate) ? "~" : "";
		const count = Math.round(sum(entries, "count"));

		sites.title.textContent =
			`${name}: ${measure.name.toLowerCase()} ${this.when(range)}${remark}`;
		this.flame.caption.textContent = `${measure.name} ${this.when(range)}${remark}`;
		if (oldRange) {
			sites.summary.textContent = about + signed(total - before, size => this.format(size)) +
				`: ${this.format(total)} against ${this.format(before)} in ` +
				`${this.sides[1].heap.file} ${this.when(oldRange)}${this.oldEnding(oldRange)}`;
		} else if (measure.id === "failed") {
			sites.summary.textContent = counted(count, "failed allocation");
		} else {
			sites.summary.textContent = `${about}${shown(sum(entries, "bytes"))} in ${about}` +
				`${counted(count, NOUNS[this.pool].toLowerCase())}, from ` +
				counted(entries.length, "stack") +
				(measure === GROWTH && shrunk ? `. Other stacks shrank by ${shown(shrunk)}` : "");
		}
		if (hasMatches && !this.found.length) {
			sites.summary.append(
				". The search has matches only at other moments, or in another pool or process");
		} else if (this.found.length < entries.length) {
			const found = sum(this.found, "weight") - sum(this.found, "old");

			sites.summary.append(`. The search matches ${counted(this.found.length, "stack")}: `,
				about, oldRange ? signed(found, size => this.format(size)) : this.format(found));
		}
		const hint = timeline.isZoomed ? "" :
			"Drag across a chart to see what grew, or click it to see what was live.";

		sites.footer.replaceChildren(measure !== GROWTH || oldRange ? hint : html("code",
			{ title: "This command prints the same figures, with a row for each stack" },
			`memprof heap --load ${quoted(capture.heap.file)} --growth ` +
			`--from ${seconds(range.from)} --to ${seconds(range.to)}`));
	}

	/** The stacks that the search and the call site leave. */
	get chosen() {
		return this.found.filter(({ site }) => this.site === null || site === this.site);
	}

	showFlame() {
		const { frames, compares } = this.stacks, typed = this.list.search.value.trim();

		this.flame.show(this.chosen, frames,
			typed ? this.stacks.matching(frameMatcher(typed)) : null, compares);
	}

	showSites() {
		this.sites.show(this.found.filter(entry => this.flame.holds(entry)), this.stacks,
			this.measure, sum(this.entries, "weight"), NOUNS[this.pool]);
	}

	/** @param {string} kind @param {number} number Of a frame. @param {() => void} remove */
	chip(kind, number, remove) {
		const { name, short_name: shortName, place } = this.stacks.frames[number];

		return html("button", { class: "chip", title: "Remove this filter", click: remove },
			html("span", {}, `${kind} ${clipped(shortName || name, 80)} ${baseName(place)}`), "×");
	}

	/** The list and the chart show what all of the selection leaves. */
	showNarrowed() {
		const { measure, range, pool, site, flame, capture: { ledger } } = this;
		const entries = this.chosen.filter(entry => flame.holds(entry));
		const isChosen = new Uint8Array(ledger.owners.parent.length);

		for (const { side, owner } of entries) {
			if (!side)
				isChosen[owner] = 1;
		}
		this.sites.mark(site);
		this.chips.replaceChildren(
			site === null ? "" : this.chip("Only", site, () => this.chooseSite(null)),
			...flame.path.slice(-1).map(frame => this.chip("Through", frame, () => this.widen())));
		this.list.follow({
			title: `${measure.adjective} ${NOUNS[pool].toLowerCase()}s ${this.when(range)}`,
			time: range.to - 1,
			holds: block => ledger.blocks.pool[block] === pool &&
				isChosen[ledger.blocks.owner[block]] > 0 &&
				signOf(ledger.blocks, block, measure, range) > 0,
		});
		this.list.element.hidden = pool >= ledger.pools.length || measure.id === "failed";
		this.drawOverlay(entries.length < this.entries.length ? isChosen : null);
	}

	/**
	 * Marks the peak, and draws the live bytes of the chosen stacks.
	 * @param {?Uint8Array} isChosen
	 */
	drawOverlay(isChosen) {
		const { timeline } = this, chart = this.charts[this.poolMenu.selectedIndex];

		chart.place(this.peakLine,
			this.measure === LIVE && timeline.moment === null ? timeline.peak : null);
		this.overlay.replaceChildren();
		this.charts.forEach(each => each.remark.textContent = "");
		if (isChosen) {
			const live =
				liveOverTime(this.capture.ledger, this.pool, isChosen, timeline, TRACE_STEPS);
			const steps = Array.from(live, bytes => `V${1 - bytes / chart.ceiling}h1`);

			chart.remark.textContent = "selected stacks";
			this.overlay.append(svg("path", { d: `M0 1${steps.join("")}V1` }));
		}
	}
}
