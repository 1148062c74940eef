// SPDX-License-Identifier: GPL-2.0-only
// The user's choices, which the browser keeps, and the wording that depends on them.

import { byId } from "./dom.js";
import { formatBytes, formatCount, formatDuration, formatMoment } from "./format.js";

const KEY = "memprof.view";
const form = /** @type {HTMLFormElement} */ (byId("choices"));
const menus = [...form.querySelectorAll("select")];

/** @param {"theme" | "units" | "time" | "scale" | "height"} name */
export function setting(name) {
	return /** @type {HTMLSelectElement} */ (form.elements.namedItem(name)).value;
}

/** @param {() => void} changed */
export function startSettings(changed) {
	const dark = matchMedia("(prefers-color-scheme: dark)");
	const apply = () => {
		const system = dark.matches ? "dark" : "light";

		document.documentElement.dataset.theme = setting("theme").replace("system", system);
		document.documentElement.dataset.height = setting("height");
		changed();
	};
	/** @param {() => void} use */
	const withStorage = use => {
		try {
			use();
		} catch (error) {
			byId("kept").textContent = "This browser cannot save settings for this page.";
		}
	};

	withStorage(() => {
		const stored = new URLSearchParams(localStorage.getItem(KEY) || "");

		for (const menu of menus) {
			menu.selectedIndex = Math.max(0,
				[...menu.options].findIndex(option => option.value === stored.get(menu.name)));
		}
	});
	apply();
	form.addEventListener("change", () => {
		withStorage(() => localStorage.setItem(KEY,
			String(new URLSearchParams(menus.map(menu => [menu.name, menu.value])))));
		apply();
	});
	dark.addEventListener("change", apply);
}

/** @param {number} value @param {import("./model.js").Unit} unit */
export function shown(value, unit = "bytes") {
	if (Number.isNaN(value))
		return "n/a";
	if (unit !== "bytes")
		return unit === "time" ? formatDuration(value) : formatCount(value);
	return setting("units") === "exact" ? `${formatCount(value)} B` : formatBytes(value);
}

/** @param {import("./model.js").Capture} capture @param {number} time */
export function shownMoment(capture, time, step = 1000) {
	return formatMoment(capture, time, step, setting("time") === "clock");
}

/** @param {import("./model.js").Capture} capture @param {number} length */
export function shownLength(capture, length) {
	return capture.countsLines ? `${formatCount(length)} lines` : formatDuration(length);
}
