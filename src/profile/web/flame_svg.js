// Zoom and search for the SVG flame graph. Names reach the page only through textContent.
"use strict";
const LEFT = 16, WIDTH = 1168, CHARACTER = 6.7, PADDING = 4, SLACK = 0.001;
const byId = (id) => document.getElementById(id);

// In document order: a caller comes before its callees.
const frames = new Map([...byId("frames").children].map((group) => {
	const [title, rect, text] = group.children;
	const [x, y, width] = ["x", "y", "width"].map((name) => Number(rect.getAttribute(name)));
	const tooltip = title.textContent;
	const name = tooltip.slice(0, tooltip.lastIndexOf(" ("));
	return [group, { group, rect, text, x, y, width, tooltip, name }];
}));

function fitted(name, width) {
	const room = Math.floor((width - 2 * PADDING) / CHARACTER), letters = [...name];
	if (letters.length <= room) return name;
	return room < 3 ? "" : letters.slice(0, room - 1).join("") + "…";
}

function zoom(target) {
	const { x, y, width } = target ?? { x: LEFT, y: Infinity, width: WIDTH };
	for (const frame of frames.values()) {
		const start = Math.max(frame.x, x), end = Math.min(frame.x + frame.width, x + width);
		frame.group.classList.toggle("away", end - start < SLACK);
		frame.group.classList.toggle("outer", frame.y > y);
		if (end - start < SLACK) continue;
		const left = LEFT + (start - x) * WIDTH / width, shown = (end - start) * WIDTH / width;
		frame.rect.setAttribute("x", left);
		frame.rect.setAttribute("width", shown);
		frame.text.setAttribute("x", left + PADDING);
		frame.text.textContent = fitted(frame.name, shown);
	}
	byId("reset").textContent = target ? "Reset zoom" : "";
}

function search(query) {
	let pattern = null, matched = 0, matchedUntil = 0;
	try {
		pattern = new RegExp(query, "i");
	} catch {
		// It is still looked for as plain text.
	}
	const fits = (name) => query !== "" && (name.includes(query) || !!pattern?.test(name));
	for (const frame of frames.values()) {
		const matches = fits(frame.name);
		frame.group.classList.toggle("match", matches);
		if (matches && frame.x > matchedUntil - SLACK) {
			matched += frame.width;
			matchedUntil = frame.x + frame.width;
		}
	}
	// Where several functions match, those that are not drawn may or may not lie inside each other.
	let least = 100 * matched / WIDTH, most = least;
	for (const [, total, part, name] of byId("undrawn").textContent.matchAll(/^(\S+) (\S+) (.*)$/gm)) {
		if (!fits(name)) continue;
		least = Math.max(least, Number(total));
		most += Number(part);
	}
	const bounds = new Set([least, Math.min(Math.max(most, least), 100)].map((share) => `${share.toFixed(1)}%`));
	byId("search").textContent = query ? `Matched ${[...bounds].join(" to ")}` : "Search";
}

function ask() {
	search(prompt("Search for text or a regular expression") ?? "");
}

const frameAt = (event) => frames.get(event.target.parentNode);
byId("frames").onclick = (event) => zoom(frameAt(event));
byId("reset").onclick = () => zoom(null);
byId("search").onclick = ask;
document.onmouseover = (event) => {
	const frame = frameAt(event);
	byId("details").textContent = frame ? `${frame.group.classList[0]}: ${frame.tooltip}`
		: "Click a frame to zoom. Press / to search and Esc to reset.";
};
document.onkeydown = (event) => {
	if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
		event.preventDefault();
		ask();
	} else if (event.key === "Escape") {
		zoom(null);
		search("");
	}
};
search("");

// One deep stack makes the graph tall, so it opens at the root, and the header stays in view.
byId("frames").after(byId("header"));
document.onscroll = window.onresize = () => {
	const scale = document.documentElement.getBoundingClientRect().width / (WIDTH + 2 * LEFT);
	byId("header").setAttribute("transform", `translate(${scrollX / scale} ${scrollY / scale})`);
};
addEventListener("load", () => scrollTo(0, document.documentElement.scrollHeight));
