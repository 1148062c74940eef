// SPDX-License-Identifier: GPL-2.0-only
// The findings of why or oom, the timeline, and the evidence of the chosen finding.

import { address } from "../address.js";
import { clipped, html } from "../dom.js";
import { indexAt } from "../model.js";
import { shown, shownMoment } from "../settings.js";
import { evidenceTable, stackList } from "./parts.js";

/**
 * @typedef {import("./model.js").Finding} Finding
 * @typedef {import("./model.js").Evidence} Evidence
 */

const PIN_WIDTH = 24; // pixels

/** @param {Finding} finding @param {number} index */
const badge = ({ isProblem }, index) =>
	html("span", { class: isProblem ? "rank problem" : "rank" }, String(index + 1));

export class Findings {
	/**
	 * @param {import("./model.js").Report} report
	 * @param {import("../charts.js").Charts} charts @param {import("./parts.js").Go} go
	 */
	constructor(report, charts, go) {
		const { timeline } = charts;

		this.report = report;
		this.timeline = timeline;
		this.go = go;
		this.chosen = 0;
		/** Missing if there are no measurements. */
		this.chart = [...charts.charts.values()][0];
		this.cards = this.report.findings.map((finding, index) => this.card(finding, index));
		this.evidence = html("section", { id: "evidence", class: "card" });
		this.marks = html("div", { class: "marks" });
		this.reading = html("span", { id: "range", class: "faint" });
		this.reset = html("button", { id: "reset", click: () => timeline.reset() }, "Reset zoom");
		this.element = html("div", { class: "findings" },
			html("ol", { id: "findings" }, ...this.cards,
				!this.cards.length && html("li", { class: "card nothing" }, "No findings.")),
			html("div", { class: "beside" }, this.chart ? charts.element : false, this.evidence));
		if (!this.chart)
			return;
		this.chart.area.append(this.marks);
		charts.element.children[0].append(html("div", { class: "bar" }, this.reading, this.reset));
		timeline.listeners.push(change => change === "range" ? this.mark() : this.showReading());
		new ResizeObserver(() => this.mark()).observe(this.chart.area);
	}

	/** @param {number} index */
	choose(index) {
		const { time, snapshot } = this.report.findings[index];

		this.go({
			finding: index + 1, row: null, at: Math.floor(time), from: null, to: null,
			...snapshot === undefined ? {} : this.snapshotChanges(snapshot),
		});
	}

	/**
	 * The view of one snapshot says nothing about another.
	 * @param {number} index @returns {import("../address.js").Values}
	 */
	snapshotChanges(index) {
		return index === (address.number("snapshot") || 0) ? {} :
			{ snapshot: index || null, holder: null, open: null, frame: null };
	}

	/** @param {Finding} finding @param {number} index */
	card(finding, index) {
		const { label, text, evidence, advice, command } = finding;
		const details = [["Evidence", evidence], ["To do", advice], ["More", command]];

		return html("li", { class: "card finding" },
			html("button", { click: () => this.choose(index) }, badge(finding, index),
				html("b", {}, label), html("span", {}, clipped(text))),
			html("dl", {}, ...details.flatMap(([name = "", value]) => value ? [html("dt", {}, name),
				html("dd", {}, name === "More" ? html("code", {}, value) : value)] : [])));
	}

	showReading() {
		const { capture, reading, peak, width, isZoomed, cursor, moment } = this.timeline;
		const isAtRest = cursor === null && moment === null && reading === peak;

		this.reading.textContent = `Values at ${isAtRest ? "the peak, " : ""}` +
			`${shownMoment(capture, reading, width / 1000)} · drag to zoom`;
		this.reset.hidden = !isZoomed;
	}

	/** The limit, the chosen finding's stretch, and a number for each finding. */
	mark() {
		const { chart, timeline, report: { findings } } = this, { limit } = chart.plot;
		const { from, time } = findings[this.chosen] || {}, width = chart.area.clientWidth;
		/** @type {HTMLElement[]} */
		const marks = [];
		let free = width;

		if (limit) {
			marks.push(html("div",
				{ class: "limit", style: `bottom: ${100 * limit / chart.ceiling}%` },
				`limit ${shown(limit)}`));
		}
		if (from !== undefined && time > timeline.from && from < timeline.to) {
			marks.push(html("div", {
				class: "stretch", style: `left: ${chart.percent(Math.max(from, timeline.from))}; ` +
					`right: calc(100% - ${chart.percent(Math.min(time, timeline.to))})`,
			}));
		}
		// From the right, since most are of the last moment. Those that would overlap move left.
		for (const [index, finding] of [...findings.entries()]
			.sort(([i, a], [j, b]) => b.time - a.time || j - i)) {
			if (!timeline.contains(finding.time))
				continue;
			free = Math.min(free, width * (finding.time - timeline.from) / timeline.width +
				PIN_WIDTH / 2) - PIN_WIDTH;
			marks.push(html("button", {
				class: "pin", style: `left: ${free}px`, title: finding.label, tabindex: -1,
				"aria-current": String(index === this.chosen), click: () => this.choose(index),
				pointerdown: event => event.stopPropagation(),
			}, badge(finding, index)));
		}
		this.marks.replaceChildren(...marks);
		this.showReading();
	}

	/**
	 * What the chart says of a finding, with links to those moments.
	 * @param {Finding} finding
	 */
	onTimeline({ time, from, moment, series: name }) {
		const { timeline, chart: { plot } } = this, { capture } = timeline;
		const values = plot.series.find(series => series.name === name)?.values;
		/** @param {number} at */
		const link = at => html("button", { class: "link", click: () => timeline.choose(at) },
			shownMoment(capture, at, capture.end / 1000));
		/** @param {number} at */
		const size = at => shown(values?.[indexAt(plot.times, at)] ?? NaN);
		const memory = name === "files" ? "memory of files" : `${name} memory`;

		return html("p", { id: "when" }, `${moment} was at `, link(time),
			values ? `, when all ${memory} took ${size(time)}.` : ".",
			...from === undefined ? [] : [" The shaded stretch starts at ", link(from),
				values ? `, with ${size(from)}.` : "."]);
	}

	/**
	 * The view of the snapshot that has this evidence.
	 * @param {Finding} finding @param {Evidence} row @returns {?import("../address.js").Values}
	 */
	targetOf({ snapshot = -1 }, { kind, name }) {
		const holders = this.report.snapshots[snapshot]?.holders;
		const holder = kind === "holder" && holders?.find(({ path }) => path === name);
		const table = kind === "leak" ? "leaks" : kind === "pin" ? "free" : holder && "holders";

		return holders && table ? {
			...this.snapshotChanges(snapshot), table, search: null,
			holder: holder ? holder.index : null,
		} : null;
	}

	/** @param {Finding} finding */
	showEvidence(finding) {
		const { rows } = finding, stacks = rows.filter(row => row.stack?.length);
		const chosen = stacks[address.number("row") || 0] || stacks[0];
		const table = evidenceTable(rows, row => {
			const target = this.targetOf(finding, row);

			if (target) {
				this.go(target);
				document.getElementById("snapshot")?.scrollIntoView();
			} else if (stacks.includes(row)) {
				this.go({ row: stacks.indexOf(row) || null });
			}
		}, row => !!this.targetOf(finding, row) || (stacks.length > 1 && stacks.includes(row)));

		table.select(row => stacks.length > 1 && row === chosen);
		this.evidence.replaceChildren(html("h2", {}, badge(finding, this.chosen), "Evidence"),
			this.chart ? this.onTimeline(finding) : "", rows.length ? table.element : "",
			chosen?.stack ? stackList(chosen.stack) : "");
	}

	/** Shows what the address bar says. */
	show() {
		const { findings } = this.report, wanted = (address.number("finding") || 1) - 1;

		this.chosen = wanted in findings ? wanted : 0;
		for (const [index, card] of this.cards.entries())
			card.setAttribute("aria-current", String(index === this.chosen));
		this.evidence.hidden = !findings.length || !(this.chart || findings[this.chosen].rows[0]);
		if (findings.length)
			this.showEvidence(findings[this.chosen]);
		if (this.chart)
			this.mark();
	}
}
