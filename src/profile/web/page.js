// Ties the controls to the graph, the timeline and the tables. Everything is drawn from `settings`.
const byId = (id) => document.getElementById(id);
const graph = new Graph(byId("graph"), byId("scroller"), byId("extent"));
const timeline = profiles[0].times && new Timeline(byId("timeline"), (range) => change({ range }), chooseThread);
const choose = ({ label }) => change({ chosen: label });
const functionTable = new Table(byId("functions"), "Function", "self", choose);
const callerTable = new Table(byId("callers"), "Called by", "total", choose);
const calleeTable = new Table(byId("callees"), "Calls", "total", choose);
const lineTable = new Table(byId("hot-lines"), "Line", "self");
const FILTERS = ["where", "thread", "state", "idle"], TREE = [...FILTERS, "view", "lines", "groups", "range", "compare"];
let settings = {}, tree, threadMenu, matchList = null;

const whole = () => tree.total[0][0];
const press = (id, pressed) => byId(id).setAttribute("aria-pressed", pressed);

function describe({ entity, total }) {
	const change = tree.compares ? `, base ${amountText(total[1])}, change ${changeText(total)}` : "";
	const waiting = hasStates && total[WAITING] ? `, ${percentText(total[WAITING], total[0])} of it waiting` : "";
	return `${entity.label}\n${KINDS[entity.kind]}, ${amountText(total[0])}, ${percentText(total[0], whole())}${waiting}${change}`;
}

const isListed = ({ frame, self, total }) => self[0] || self[1] || (frame && (total[0] || total[1]));

function showFunction() {
	const listed = tree.entities.filter(isListed), { chosen } = settings;
	const entity = chosen ? listed.find(({ label }) => label === chosen) ?? listed.find(({ label }) => sameFunction(label, chosen))
		: functionTable.rows.find(({ frame }) => frame?.line) ?? functionTable.rows[0];
	const { callers = [], callees = [] } = entity ? tree.neighboursOf(entity) : {};
	const lines = entity?.frame ? tree.linesOf(entity.frame) : [];
	byId("function").textContent = entity?.label ?? "Choose a function to see its callers, callees and lines";
	for (const [table, rows] of [[callerTable, callers], [calleeTable, callees], [lineTable, lines]]) {
		table.show(rows, whole(), tree.compares);
		table.table.hidden = !rows.length;
	}
	byId("source").tBodies[0].replaceChildren(...sourceLines(lines, whole()));
	if (byId("source").rows.length && !tree.compares) byId("hot-lines").hidden = true;
	byId("inspector").scrollTop = 0;
	functionTable.mark(entity);
	graph.chosen = chosen && entity ? entity.id : -1;
}

function matcher(query) {
	let pattern = null;
	try {
		pattern = new RegExp(query, "i");
	} catch {
		// It is still looked for as plain text.
	}
	return ({ label }) => label.toLowerCase().includes(query.toLowerCase()) || !!pattern?.test(label);
}

function showFunctions() {
	const query = settings.search;
	const matches = graph.matches = query ? tree.entities.map(matcher(query)).fill(false, 0, 1) : [];
	functionTable.show(tree.entities.filter((entity, id) => isListed(entity) && (!query || matches[id])), whole(), tree.compares);
	byId("more").hidden = functionTable.rows.length <= functionTable.limit;
}

function showMatched() {
	const inside = settings.search && tree.nodesInside(graph.matches), { root, zoomed } = graph;
	const share = (box) => percentText(box.weightOf(inside), box.total[0]);
	byId("matched").textContent = inside &&
		`${share(root)} of ${amountText(whole())} matched${zoomed === root ? "" : `, ${share(zoomed)} of the zoomed frame`}`;
	byId("next").hidden = !inside;
}

function showSummary() {
	const all = profiles[0].weights.reduce((sum, weight) => sum + weight, 0), { range } = settings;
	byId("summary").textContent = whole() === all ? data.summary
		: `${amountText(whole())}, ${percentText(whole(), all)} of ${data.summary}`;
	const present = new Set(tree.entities.filter(({ total }) => total[0]).map(({ kind }) => KINDS[kind]));
	const keys = tree.compares ? ["faster", "same", "slower"]
		: [...KINDS.filter((kind) => present.has(kind)), ...hasStates ? ["waiting"] : []];
	byId("legend").replaceChildren(...keys.map((key) => element("span", {}, swatch(key), key)));
	byId("range").textContent = range ? `From ${range[0].toFixed(2)} s to ${range[1].toFixed(2)} s`
		: "Drag over the timeline to look at a part of it.";
}

function showControls() {
	for (const view of Object.keys(VIEWS)) press(view, view === settings.view);
	for (const [id, name] of [["lines", "lines"], ["bottom-up", "bottomUp"], ["idle", "idle"], ["compare", "compare"]])
		press(id, settings[name]);
	byId("thread").selectedIndex = threadMenu.findIndex(({ conditions }) => `${conditions}` === `${settings.thread}`);
	byId("state").value = settings.state;
	byId("group").value = settings.groups[0] ?? "";
	if (byId("search").value !== settings.search) byId("search").value = settings.search;
	byId("conditions").replaceChildren(...settings.where.map((condition) => element("button",
		{ title: "Remove", onclick: () => change({ where: settings.where.filter((other) => other !== condition) }) },
		`${condition} ×`)));
	byId("compare").hidden = byId("all-time").hidden = !settings.range;
	byId("reset").disabled = graph.zoomed === graph.root;
}

// Redoes only what the new settings affect.
function show(next) {
	const old = settings, differs = (...names) => names.some((name) => JSON.stringify(old[name]) !== JSON.stringify(next[name]));
	const regrows = differs(...TREE), redraws = regrows || differs("bottomUp");
	settings = next;
	if (timeline && differs(...FILTERS)) timeline.show(filtered(profiles[0], settings));
	timeline?.mark(settings.range);
	if (regrows) {
		tree = new Tree(settings);
		showSummary();
	}
	if (redraws) {
		graph.show(settings.bottomUp ? CalleeBox.root(tree) : new CallerBox(tree));
		byId("details").textContent = tree.width[0] ? "Click a frame to zoom." : "There are no samples.";
	}
	if (redraws || differs("zoom")) graph.zoom(boxAt(graph.root, settings.zoom));
	if (regrows || differs("search")) {
		showFunctions();
		byId("listing").scrollTop = 0;
	}
	if (redraws || differs("search")) matchList = null;
	if (redraws || differs("search", "zoom")) showMatched();
	if (regrows || differs("chosen")) showFunction();
	showControls();
	graph.draw();
}

function change(changes, replaces = false) {
	show({ ...settings, ...changes });
	writeAddress(settings, replaces);
}

function point(box) {
	graph.point(box);
	byId("details").textContent = describe(box).replace("\n", " — ");
}

// A match that is too narrow to see is zoomed to.
function goToNextMatch() {
	matchList ??= graph.root.outermost(graph.matches);
	const box = matchList[(matchList.indexOf(graph.cursor) + 1) % matchList.length];
	if (!box) return;
	const isInView = graph.rows[box.depth]?.some((placed) => placed.box === box && placed.width >= 20);
	change({ chosen: box.entity.label, ...isInView ? {} : { zoom: box.trail } }, true);
	point(box);
	byId("details").textContent = `Match ${matchList.indexOf(box) + 1} of ${matchList.length}: ${byId("details").textContent}`;
}

// A base has other ids, so a comparison of two files goes by names.
const conditionFor = (labels, id, name) =>
	labels.get(id) && profiles.length === 1 ? `${id}=${labels.get(id)}` : `${name}=${labels.get(name)}`;
const conditionsOf = (labels) => [conditionFor(labels, "pid", "comm"), conditionFor(labels, "tid", "thread")];

function chooseThread(labels) {
	const thread = labels ? conditionsOf(labels) : [];
	change({ thread: `${thread}` === `${settings.thread}` ? [] : thread });
}

// Everything, and each process with its threads, the busiest first.
function threadChoices(weights) {
	const processes = new Map();
	const choice = (parent, conditions, text) => parent.get(`${conditions}`) ??
		parent.set(`${conditions}`, { text, conditions, weight: 0, threads: new Map() }).get(`${conditions}`);
	profiles[0].labels.forEach((labels, id) => {
		const conditions = conditionsOf(labels), named = (name, index) =>
			`${labels.get(name)} ${/^.id=/.test(conditions[index]) ? conditions[index].slice(4) : ""}`.trim();
		if (!named("comm", 0) && !named("thread", 1)) return;
		const process = choice(processes, conditions.slice(0, 1), named("comm", 0) || "process");
		process.weight += weights[id];
		choice(process.threads, conditions, `\u2003${named("thread", 1)}`).weight += weights[id];
	});
	const busiest = (map) => [...map.values()].sort((a, b) => b.weight - a.weight);
	return [{ text: "All threads", conditions: [] }, ...busiest(processes).flatMap((process) =>
		[process, ...busiest(process.threads)])];
}

function fillMenus() {
	const [profile] = profiles, weights = new Float64Array(profile.labels.length);
	profile.weights.forEach((weight, stack) => weights[profile.labelsOf(stack)] += weight);
	threadMenu = threadChoices(weights);
	for (const { text } of threadMenu) byId("thread").add(new Option(text));
	const valuesOf = (key) => [...new Set(profile.labels.map((labels) => labels.get(key)))].filter(Boolean);
	const STATES = { "on-cpu": "Running", "off-cpu": "Waiting", runnable: "Waiting for a CPU", suspended: "Suspended tasks" };
	byId("state").append(new Option("Every state", ""), ...valuesOf("state").map((state) => new Option(STATES[state], state)));
	byId("state").hidden = valuesOf("state").length < 2;
	const keys = [...new Set([...profile.keys.filter((key) => key !== "comm" && key !== "incomplete"), ...data.groups])];
	byId("group").append(new Option("No grouping", ""), ...keys.map((key) => new Option(`By ${key}`, key)));
	byId("labels").append(...keys.flatMap((key) => valuesOf(key).slice(0, 50).map((value) => new Option(`${key}=${value}`))));
	const idle = profile.threads.filter(({ isIdle }) => isIdle).length;
	byId("idle").textContent = `${idle} idle thread${idle === 1 ? "" : "s"}`;
	byId("idle").hidden = !idle;
}

function showTooltip(event) {
	const box = graph.boxAt(event), tooltip = byId("tooltip");
	tooltip.hidden = !box;
	graph.canvas.style.cursor = box ? "pointer" : "";
	if (!box) return;
	tooltip.textContent = describe(box);
	tooltip.style.left = 0; // so that it is measured with room to spare
	tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8), 0)}px`;
	tooltip.style.top = `${event.clientY + 18}px`;
}

const SHORTCUTS = { 0: "app", 1: "mixed", 2: "script", 3: "native", b: "bottom-up", l: "lines", t: "theme", n: "next", c: "compare", i: "idle" };

function onKey(event) {
	const { key, target } = event, onGraph = target === document.body || target === graph.canvas;
	if (key === "Escape") {
		change({ search: "", zoom: [] });
		graph.canvas.focus();
	} else if (key === "Enter" && target === byId("search")) {
		graph.canvas.focus();
		if (settings.search) goToNextMatch();
	} else if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) {
		return;
	} else if (key === "/") {
		byId("search").focus();
	} else if (Object.hasOwn(SHORTCUTS, key)) {
		if (!byId(SHORTCUTS[key]).hidden) byId(SHORTCUTS[key]).click();
	} else if (key.startsWith("Arrow") && (onGraph || target.matches("button"))) {
		const box = graph.neighbour(key) ?? graph.cursor;
		graph.canvas.focus();
		change({ chosen: box.entity.label }, true);
		point(box);
	} else if (key === "Enter" && onGraph && graph.cursor) {
		change({ zoom: graph.cursor.trail });
	} else {
		return;
	}
	event.preventDefault();
}

function setDark(dark) {
	document.documentElement.classList.toggle("dark", dark);
	graph.draw();
	timeline?.draw();
}

function wireControls() {
	const toggles = { lines: "lines", idle: "idle", compare: "compare" };
	for (const view of Object.keys(VIEWS)) byId(view).onclick = () => change({ view });
	for (const [id, name] of Object.entries(toggles)) byId(id).onclick = () => change({ [name]: !settings[name] });
	byId("bottom-up").onclick = () => change({ bottomUp: !settings.bottomUp, zoom: settings.zoom.slice(settings.bottomUp ? 0 : -1).slice(0, 1) });
	byId("thread").onchange = ({ target }) => change({ thread: threadMenu[target.selectedIndex].conditions });
	byId("state").onchange = ({ target }) => change({ state: target.value });
	byId("group").onchange = ({ target }) => change({ groups: target.value ? [target.value] : [] });
	byId("where").onchange = ({ target }) => {
		if (!/^[^=]+=/.test(target.value)) return;
		change({ where: [...new Set([...settings.where, target.value])] });
		target.value = "";
	};
	byId("more").onclick = () => {
		functionTable.limit += 5 * PAGE_OF_ROWS;
		showFunctions();
	};
	byId("reset").onclick = () => change({ zoom: [] });
	byId("all-time").onclick = () => change({ range: null, compare: false });
	byId("next").onclick = goToNextMatch;
	byId("search").oninput = ({ target }) => change({ search: target.value }, !!settings.search);
	byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
	graph.canvas.onmousemove = showTooltip;
	graph.canvas.onmouseleave = () => byId("tooltip").hidden = true;
	graph.canvas.onclick = (event) => {
		const box = graph.boxAt(event);
		if (!box) return;
		change({ zoom: box.trail, chosen: box.parent ? box.entity.label : "" });
		point(box);
	};
	document.onkeydown = onKey;
}

function start() {
	document.title = byId("title").textContent = data.title;
	byId("time").hidden = !timeline;
	fillMenus();
	wireControls();
	const prefersDark = matchMedia("(prefers-color-scheme: dark)");
	prefersDark.onchange = ({ matches }) => setDark(matches);
	setDark(prefersDark.matches);
	for (const event of ["popstate", "pageshow"]) addEventListener(event, () => show(readAddress()));
	show(readAddress());
}

start();
