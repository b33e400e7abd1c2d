// What the page shows, kept in its address so that it can be reloaded, sent, and gone back to.
const DEFAULTS = {
	view: data.view, lines: !!data.lines, bottomUp: false, idle: !!data.idle,
	thread: [], state: "", where: [], groups: data.groups, // the first and third are KEY=GLOB
	range: null, compare: false, search: "", zoom: [], chosen: "",
};

function readAddress() {
	const parameters = new URLSearchParams(location.hash.slice(1)), read = { ...DEFAULTS };
	for (const [name, usual] of Object.entries(DEFAULTS)) {
		if (!parameters.has(name)) continue;
		const text = parameters.get(name);
		read[name] = Array.isArray(usual) ? parameters.getAll(name).filter(Boolean)
			: typeof usual === "boolean" ? text === "1" : name === "range" ? text.split("-").map(Number) : text;
	}
	if (!Object.hasOwn(VIEWS, read.view)) read.view = DEFAULTS.view;
	if (!(read.range?.[0] < read.range?.[1]) || !profiles[0].times) read.range = null;
	return read;
}

// A step that `replaces` is no place of its own in the history, as while a search is typed.
function writeAddress(settings, replaces) {
	const parameters = new URLSearchParams();
	for (const [name, usual] of Object.entries(DEFAULTS)) {
		const value = settings[name];
		if (JSON.stringify(value) === JSON.stringify(usual)) continue;
		if (Array.isArray(usual)) for (const item of value.length ? value : [""]) parameters.append(name, item);
		else parameters.set(name, name === "range" ? value.join("-") : typeof usual === "boolean" ? +value : value);
	}
	if (location.hash.slice(1) !== `${parameters}`)
		history[replaces ? "replaceState" : "pushState"](null, "", `#${parameters}`);
}
