// SPDX-License-Identifier: GPL-2.0-only
// One plot as a chart, with its values under the cursor.

import { Curve } from "./curve.js";
import { html, swatch } from "./dom.js";
import { formatBytes, formatShortCount } from "./format.js";
import { followPointer } from "./gestures.js";
import { indexAt } from "./model.js";
import { shown, shownMoment } from "./settings.js";

const AXIS_WIDTH = 62;

// The others are not used, and its legend would force a layout for each chart that is drawn.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

/**
 * A round step that is at least `least`.
 * @param {number} least
 */
function decimalStep(least) {
	const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));

	return power * ([1, 2, 5].find(factor => power * factor >= least) || 10);
}

/**
 * @param {number} from @param {number} to @param {number} step
 * @param {(value: number) => string} label
 */
function ticks(from, to, step, label) {
	const first = Math.ceil(from / step);

	return Array.from({ length: Math.floor(to / step) - first + 1 },
		(_, i) => ({ v: (first + i) * step, label: label((first + i) * step) }));
}

export class Chart {
	/**
	 * @param {import("./model.js").Plot} plot
	 * @param {import("./timeline.js").Timeline} timeline
	 */
	constructor(plot, timeline) {
		this.plot = plot;
		this.timeline = timeline;
		this.curve = new Curve(plot);
		this.top = 0;
		this.width = 0;
		this.height = 0;
		this.isStale = true;
		this.isInSight = false;
		/** @type {Dygraph | null} */
		this.graph = null;
		this.values = plot.series.map(() => html("b"));
		this.total = html("b");
		this.remark = html("span", { class: "remark" });
		this.polled = html("small", { class: "polled", title: "When these values were measured" });
		this.canvas = html("div", { class: "canvas" });
		this.cursor = html("div", { class: "line cursor" }, html("span"));
		this.moment = html("div", { class: "line moment" });
		this.runs = html("div", { class: "runs" });
		this.area = html("div", {
			class: "area", tabindex: 0, role: "application",
			"aria-label": `${plot.title}. The arrow keys choose a moment, and ? lists all keys.`,
		}, this.runs, this.moment, this.cursor);
		this.element = html("figure", { class: "chart" },
			html("figcaption", {}, html("h3", { title: plot.help || false }, plot.title),
				this.remark, !!plot.isPolled && this.polled, this.legend()),
			html("div", { class: "plot" }, this.canvas, this.area));
		followPointer(this.area, timeline, this.curve);
	}

	/** The value at the top edge. */
	get ceiling() {
		return Math.max(this.top, 4) * 1.08;
	}

	/** Apart from draw(), so that many charts cost one layout. */
	measure() {
		const { clientWidth, clientHeight } = this.canvas;

		// A graph keeps the size that it was made with.
		if (clientWidth && (clientWidth !== this.width || clientHeight !== this.height))
			this.destroy();
		this.width = clientWidth;
		this.height = clientHeight;
	}

	legend() {
		const items = this.plot.series.map(({ name, color, help }, i) =>
			html("li", { title: help || false }, swatch(color), `${name} `, this.values[i]));

		if (this.plot.stacked && this.curve.columns.length > 1) {
			items.splice(this.plot.series.filter(series => !series.isExtra).length, 0,
				html("li", {}, "total ", this.total));
		}
		return html("ul", { class: "legend" }, ...items);
	}

	options() {
		const { plot, timeline } = this, style = getComputedStyle(document.documentElement);
		/** @param {string} name */
		const color = name => style.getPropertyValue(`--${name}`).trim();
		// dygraphs puts the last series at the bottom of a stack.
		const colors = plot.series.flatMap(series => series.values ? [color(series.color)] : []);
		const top = this.ceiling, least = top / (this.height / 26);
		const step = decimalStep(timeline.width / (this.width / 100));
		const margin = timeline.width * 45 / this.width; // room for half of the last label

		return {
			labels: ["time", ...colors.map((_, i) => `series ${i}`)], colors: colors.reverse(),
			dateWindow: [timeline.from, timeline.to], valueRange: [0, top], rightGap: 0,
			stepPlot: !plot.isSloped, stackedGraph: plot.stacked, stackedGraphNaNFill: "none",
			fillGraph: plot.stacked, fillAlpha: 0.5, strokeWidth: plot.stacked ? 1 : 1.5,
			gridLineColor: color("grid"), gridLineWidth: 1, axisLineColor: color("rule"),
			axisLabelFontSize: 11, interactionModel: {},
			axes: {
				x: {
					drawGrid: false, axisLabelWidth: 0,
					ticker: () => ticks(timeline.from, timeline.to - margin, step,
						time => shownMoment(timeline.capture, time, step)),
				},
				y: {
					axisLabelWidth: AXIS_WIDTH,
					ticker: () => plot.unit === "bytes" ?
						ticks(1, top, 2 ** Math.max(0, Math.ceil(Math.log2(least))), formatBytes) :
						ticks(1, top, decimalStep(least), formatShortCount),
				},
			},
		};
	}

	/** Charts out of sight are drawn when they come into it. */
	draw() {
		if (!this.isStale || !this.isInSight || !this.width)
			return;
		const { from, to } = this.timeline;
		const file = this.curve.rows(from, to, this.width / 2)
			.map(([time, ...values]) => [time, ...values.reverse()]);

		if (this.graph)
			this.graph.updateOptions({ ...this.options(), file });
		else
			this.graph = new Dygraph(this.canvas, file, this.options());
		const { x, y, w, h } = this.graph.getArea();

		this.area.style.cssText = `left: ${x}px; top: ${y}px; width: ${w}px; height: ${h}px`;
		this.isStale = false;
		this.drawRuns();
	}

	/** @param {number} time */
	percent(time) {
		return `${100 * (time - this.timeline.from) / this.timeline.width}%`;
	}

	/** A strip along the top for each run that is wide enough to see. */
	drawRuns() {
		const { capture, from, to, width } = this.timeline;
		const runs = capture.runs.filter(run =>
			Math.min(run.end, to) - Math.max(run.start, from) > width / 100);

		this.runs.replaceChildren(...runs.map(({ name, start, end }) => html("span", {
			style: `left: ${this.percent(Math.max(start, from))}; ` +
				`right: calc(100% - ${this.percent(Math.min(end, to))})`,
		}, end - start > width / 14 && name)));
	}

	/** @param {HTMLElement} line @param {number | null} time */
	place(line, time) {
		line.hidden = time === null || !this.timeline.contains(time);
		line.style.left = this.percent(time || 0);
	}

	mark() {
		const { cursor, moment, capture, from, width, reading: time } = this.timeline;
		// A window's values end with it, where a pool's last on.
		const last = this.plot.stacked ? capture.end : capture.end - 1;
		const index = indexAt(this.plot.times, Math.min(time, last));
		const values = this.plot.series.map(series =>
			series.values && index >= 0 ? series.values[index] : NaN);
		const parts = values.filter((value, i) => value >= 0 && !this.plot.series[i].isExtra);

		values.forEach((value, i) => this.values[i].textContent = shown(value, this.plot.unit));
		this.total.textContent = shown(parts.length ? parts.reduce((a, b) => a + b) : NaN);
		if (this.plot.isPolled) {
			this.polled.textContent = index < 0 ? "" :
				`at ${shownMoment(capture, this.plot.times[index], Math.max(width / 1000, 1e6))}`;
		}
		this.place(this.cursor, cursor);
		this.place(this.moment, moment);
		this.cursor.classList.toggle("flipped", time > from + width * 0.8);
		this.cursor.children[0].textContent = shownMoment(capture, time, width / 1000);
	}

	destroy() {
		if (this.graph)
			this.graph.destroy();
		this.graph = null;
	}
}
