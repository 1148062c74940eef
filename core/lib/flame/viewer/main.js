// SPDX-License-Identifier: GPL-2.0-only
// The script of an SVG file: replaces the still picture with a graph that zooms and searches.

import { Changes } from "./changes.js";
import { byId, svg } from "./dom.js";
import { formatWeight } from "./format.js";
import { SvgPage } from "./svg_page.js";
import { Tree } from "./tree.js";

/**
 * @typedef {object} Data What svg.c writes.
 * @property {string} quantity
 * @property {string} unit
 * @property {number[]} nodes See Tree.
 * @property {number[]} lines See searchForLine().
 * @property {number[]} [calls]
 * @property {number[]} [changes] See Changes.
 * @property {boolean} [estimated]
 * @property {number[][]} frames The name, module, file, line, kind and colour.
 * @property {string[]} strings
 */

function main() {
	/** @type {Data} */
	const data = JSON.parse(`${byId("data").textContent}`), text = data.strings;
	const frames = data.frames.map(([name, module, file, line, kind, color]) => ({
		name: text[name], module: text[module], file: text[file], line, kind: text[kind],
		color: "#" + color.toString(16).padStart(6, "0"),
	}));
	const tree = new Tree(data.nodes, frames, data.calls);
	const format = (/** @type {number} */ weight) => formatWeight(data, weight);
	const page = new SvgPage(tree, format, data.lines,
		data.changes && new Changes(data.changes, format, !!data.estimated));

	document.documentElement.setAttribute("height", "100%");
	byId("picture").replaceWith(
		svg("foreignObject", { width: "100%", height: "100%" }, page.element));
	byId("data").remove();
	page.graph.show(tree);
	page.graph.element.focus();
}

main();
