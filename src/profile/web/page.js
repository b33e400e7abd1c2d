// Ties the controls to the graph and the tables.
const byId = (id) => document.getElementById(id);
const settings = { view: data.view, lines: !!data.lines, bottomUp: false, keeps: () => true };
const graph = new Graph(byId("graph"), byId("scroller"), byId("extent"));
const functionTable = new Table(byId("functions"), "Function", showLines);
const lineTable = new Table(byId("hot-lines"), "Line");
let tree;

const whole = () => tree.total[0][0];
const press = (id, pressed) => byId(id).setAttribute("aria-pressed", pressed);

function describe({ entity, total }) {
	const weight = `${weightText(total[0])}${data.unitNs ? "" : ` ${data.noun}`}`;
	const change = compares ? `, change ${changeText(total)}` : "";
	return `${entity.label}\n${KINDS[entity.kind]}, ${weight}, ${percentText(total[0], whole())}${change}`;
}

function showLines(entity) {
	const rows = entity?.frame ? linesOf(entity.frame, settings) : [];
	byId("function").textContent = !entity?.frame ? "Choose a function to see its hottest lines"
		: `${rows.length ? "Hottest lines of" : "No lines are known for"} ${labelOf(entity.frame, false)}`;
	byId("hot-lines").hidden = !rows.length;
	lineTable.show(rows, whole());
	functionTable.mark(entity);
}

function point(box) {
	graph.point(box);
	byId("details").textContent = describe(box).replace("\n", " — ");
	showLines(box.entity);
}

function zoom(box) {
	graph.zoom(box);
	byId("reset").disabled = box === graph.root;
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

const isListed = ({ frame, self, total }) => self[0] || self[1] || (frame && (total[0] || total[1]));

function search() {
	const query = byId("search").value;
	const matches = graph.matches = query ? tree.entities.map(matcher(query)).fill(false, 0, 1) : [];
	byId("matched").textContent = query && `${percentText(tree.weightMatching(matches), whole())} matched`;
	functionTable.show(tree.entities.filter((entity, id) => isListed(entity) && (!query || matches[id])), whole());
	byId("more").hidden = functionTable.rows.length <= functionTable.limit;
	graph.draw();
}

function showGraph() {
	press("bottom-up", settings.bottomUp);
	graph.show(settings.bottomUp ? CalleeBox.root(tree) : new CallerBox(tree));
	byId("reset").disabled = true;
	byId("details").textContent = tree.width[0] ? "Click a frame to zoom." : "There are no samples.";
}

function showLegend() {
	const present = new Set(tree.entities.filter(({ total }) => total[0]).map(({ kind }) => KINDS[kind]));
	const keys = compares ? ["faster", "same", "slower"] : KINDS.filter((kind) => present.has(kind));
	byId("legend").replaceChildren(...keys.flatMap((key) => [swatch(key), key]));
}

function change(changes) {
	tree = new Tree(Object.assign(settings, changes));
	for (const view of Object.keys(VIEWS)) press(view, view === settings.view);
	press("lines", settings.lines);
	showGraph();
	showLegend();
	search();
	showLines(functionTable.rows[0]);
}

// Everything, each state, and each process with its threads, the busiest first.
function threadChoices() {
	const choices = new Map(), [profile] = profiles;
	const choice = (parent, key, text, keeps) =>
		parent.get(key) ?? parent.set(key, { text, keeps, weight: 0, threads: new Map() }).get(key);
	const weights = new Float64Array(profile.labels.length);
	profile.forEachStack((path, labels, weight) => weights[labels] += weight);
	profile.labels.forEach(({ comm, thread, pid, tid }, id) => {
		if (!comm && !pid && !tid && !thread) return;
		// A base has other pids, so a comparison goes by names.
		const byPid = pid && !compares, byTid = tid && !compares;
		const inProcess = (labels) => byPid ? labels.pid === pid : labels.comm === comm;
		const process = choice(choices, byPid ? pid : comm, byPid ? `${comm} ${pid}` : comm || "process", inProcess);
		process.weight += weights[id];
		choice(process.threads, byTid ? tid : thread, `\u2003${thread || comm} ${byTid ? tid : ""}`,
			(labels) => inProcess(labels) && (byTid ? labels.tid === tid : labels.thread === thread))
			.weight += weights[id];
	});
	const busiest = (map) => [...map.values()].sort((a, b) => b.weight - a.weight);
	const states = new Set(profile.labels.map(({ offCpu }) => offCpu)).size < 2 ? [] : [
		{ text: "Running", keeps: ({ offCpu }) => !offCpu },
		{ text: "Waiting", keeps: ({ offCpu }) => offCpu },
	];
	return [{ text: "All threads", keeps: () => true }, ...states, ...busiest(choices).flatMap((process) =>
		[process, ...process.threads.size > 1 ? busiest(process.threads) : []])];
}

function showTooltip(event) {
	const box = graph.boxAt(event), tooltip = byId("tooltip");
	tooltip.hidden = !box;
	graph.canvas.style.cursor = box ? "pointer" : "";
	if (!box) return;
	tooltip.textContent = describe(box);
	tooltip.style.left = 0; // so that it is measured with room to spare
	tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
	tooltip.style.top = `${event.clientY + 18}px`;
}

function onKey(event) {
	const { key, target } = event, buttons = { 1: "mixed", 2: "script", 3: "native", b: "bottom-up", l: "lines", t: "theme" };
	const onGraph = target === document.body || target === graph.canvas;
	if (key === "Escape") {
		byId("search").value = "";
		search();
		zoom(graph.root);
		graph.canvas.focus();
	} else if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) {
		return;
	} else if (key === "/") {
		byId("search").focus();
	} else if (Object.hasOwn(buttons, key)) {
		byId(buttons[key]).click();
	} else if (key.startsWith("Arrow") && (onGraph || target.matches("button"))) {
		graph.canvas.focus();
		point(graph.neighbour(key) ?? graph.cursor);
	} else if (key === "Enter" && onGraph && graph.cursor) {
		zoom(graph.cursor);
	} else {
		return;
	}
	event.preventDefault();
}

function setDark(dark) {
	document.documentElement.classList.toggle("dark", dark);
	graph.draw();
}

function start() {
	document.title = byId("title").textContent = data.title;
	byId("summary").textContent = data.summary;
	const choices = threadChoices();
	for (const { text } of choices) byId("thread").add(new Option(text));
	byId("thread").onchange = ({ target }) => change({ keeps: choices[target.selectedIndex].keeps });
	for (const view of Object.keys(VIEWS)) byId(view).onclick = () => change({ view });
	byId("lines").onclick = () => change({ lines: !settings.lines });
	byId("bottom-up").onclick = () => {
		settings.bottomUp = !settings.bottomUp;
		showGraph();
	};
	byId("more").onclick = () => {
		functionTable.limit += 5 * PAGE_OF_ROWS;
		search();
	};
	byId("reset").onclick = () => zoom(graph.root);
	byId("search").oninput = search;
	byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
	graph.canvas.onmousemove = showTooltip;
	graph.canvas.onmouseleave = () => byId("tooltip").hidden = true;
	graph.canvas.onclick = (event) => {
		const box = graph.boxAt(event);
		if (!box) return;
		zoom(box);
		point(box);
	};
	document.onkeydown = onKey;
	const prefersDark = matchMedia("(prefers-color-scheme: dark)");
	prefersDark.onchange = ({ matches }) => setDark(matches);
	setDark(prefersDark.matches);
	change({});
}

start();
