// The profile, and the trees made of it. Nothing here touches the page.
//
// data.profiles holds the profile and then its base, if it has one. Each has these tables:
//   frames  [name, file, line, kind, replaced], with names as indexes into `strings`
//   labels  [comm, thread, incomplete, pid, tid, off CPU, comm may be a frame]
//   paths   flat pairs: how far back the caller's path is, and a frame
//   stacks  flat triples: a path (-1 has no frames), labels, and a weight
"use strict";
const KINDS = ["native", "inlined", "kernel", "script", "JIT", "process", "incomplete"];
const [SCRIPT, JIT, PROCESS, INCOMPLETE] = [3, 4, 5, 6];
const data = JSON.parse(document.getElementById("data").textContent);
const compares = data.profiles.length > 1;

const profiles = data.profiles.map(({ frames, labels, paths, stacks, strings }) => ({
	frames: frames.map(([name, file, line, kind, replaced]) =>
		({ name: strings[name], file: strings[file], line, kind, replaced })),
	labels: labels.map(([comm, thread, incomplete, pid, tid, offCpu, mayBeFrame]) => ({
		comm: strings[comm], thread: strings[thread], incomplete: strings[incomplete],
		pid, tid, offCpu, mayBeFrame,
	})),
	pathCount: paths.length / 2,
	callerOf: (path) => path - paths[2 * path],
	frameOf: (path) => paths[2 * path + 1],
	forEachStack(visit) {
		for (let i = 0; i < stacks.length; i += 3) visit(stacks[i], stacks[i + 1], stacks[i + 2]);
	},
}));

const isScript = (frame) => frame.kind === SCRIPT || frame.kind === JIT;
const VIEWS = {
	mixed: (frame) => !frame.replaced,
	script: (frame) => !frame.replaced && isScript(frame),
	native: (frame) => frame.kind !== SCRIPT,
};

function labelOf(frame, lines) {
	const line = lines && frame.line && !/:\d+$/.test(frame.file) ? `:${frame.line}` : "";
	return frame.file && (line || isScript(frame)) ? `${frame.name} (${frame.file}${line})` : frame.name;
}

// Nodes are indexes into typed arrays, as there may be millions. Node 0 is the root, and a caller
// comes before its callees. self and total hold one array for each profile.
class Tree {
	constructor({ view, lines, keeps }) {
		this.entities = [];
		this.entityIds = new Map();
		this.allocate(1024);
		this.count = 1;
		this.entity[0] = this.entityFor("all", PROCESS);
		profiles.forEach((profile, side) => this.add(profile, side, VIEWS[view], lines, keeps));
		this.sumNodes();
		this.sumEntities();
	}

	allocate(capacity) {
		const grown = (Type, old) => {
			const array = new Type(capacity);
			array.set(old ?? []);
			return array;
		};
		this.parent = grown(Int32Array, this.parent);
		this.entity = grown(Int32Array, this.entity);
		this.self = [0, 1].map((side) => grown(Float64Array, this.self?.[side]));
		this.slots = new Int32Array(2 * capacity);
		for (let node = 1; node < this.count; node++)
			if (this.parent[node] !== node - 1)
				this.slots[this.slotOf(this.parent[node], this.entity[node])] = node;
	}

	slotOf(parent, entity) {
		const hash = Math.imul(parent, 0x9e3779b1) ^ Math.imul(entity, 0x85ebca6b);
		for (let i = hash ^ hash >>> 15; ; i++) {
			const slot = i & this.slots.length - 1, node = this.slots[slot];
			if (!node || (this.parent[node] === parent && this.entity[node] === entity)) return slot;
		}
	}

	// A child that comes right after its parent, as most do, is found there and has no slot.
	childOf(parent, entity) {
		if (this.count === this.parent.length) this.allocate(4 * this.count);
		const next = parent + 1;
		if (next === this.count) return this.append(parent, entity);
		if (this.parent[next] === parent && this.entity[next] === entity) return next;
		return this.slots[this.slotOf(parent, entity)] ||= this.append(parent, entity);
	}

	append(parent, entity) {
		this.parent[this.count] = parent;
		this.entity[this.count] = entity;
		return this.count++;
	}

	// `frame` is one frame of the function, if it is one.
	entityFor(label, kind, frame) {
		const key = `${kind === JIT ? SCRIPT : kind} ${label}`;
		if (!this.entityIds.has(key)) {
			this.entityIds.set(key, this.entities.length);
			this.entities.push({ label, kind, frame, self: [0, 0], total: [0, 0] });
		}
		return this.entityIds.get(key);
	}

	rootFor({ comm, incomplete, mayBeFrame }) {
		const frame = mayBeFrame ? { name: comm, file: "", kind: PROCESS } : undefined;
		const node = comm ? this.childOf(0, this.entityFor(comm, PROCESS, frame)) : 0;
		if (!incomplete) return node;
		return this.childOf(node, this.entityFor(`[incomplete: ${incomplete}]`, INCOMPLETE));
	}

	add(profile, side, shows, lines, keeps) {
		const entities = profile.frames.map((frame) =>
			shows(frame) ? this.entityFor(labelOf(frame, lines), frame.kind, frame) : -1);
		const roots = profile.labels.map((labels) => keeps(labels) ? this.rootFor(labels) : -1);
		// Where each path led, and under which root.
		const placed = new Int32Array(profile.pathCount);
		const placedUnder = new Int32Array(profile.pathCount).fill(-1);
		const pending = [];
		profile.forEachStack((path, labels, weight) => {
			const root = roots[labels];
			if (root < 0) return;
			for (; path >= 0 && placedUnder[path] !== root; path = profile.callerOf(path))
				pending.push(path);
			let node = path < 0 ? root : placed[path];
			while (pending.length) {
				path = pending.pop();
				const entity = entities[profile.frameOf(path)];
				if (entity >= 0) node = this.childOf(node, entity);
				placed[path] = node;
				placedUnder[path] = root;
			}
			this.self[side][node] += weight;
		});
	}

	// Against a base, a stack is as wide as it is in either profile, so that what has gone shows too.
	ownWidth(node) {
		return Math.max(this.self[0][node], this.self[1][node]);
	}

	sumNodes() {
		const [now, base] = this.total = this.self.map((self) => self.slice(0, this.count));
		this.width = new Float64Array(this.count);
		this.firstChild = new Int32Array(this.count);
		this.nextSibling = new Int32Array(this.count);
		for (let node = this.count - 1; node > 0; node--) {
			const parent = this.parent[node];
			now[parent] += now[node];
			base[parent] += base[node];
			this.width[parent] += this.width[node] += this.ownWidth(node);
			this.nextSibling[node] = this.firstChild[parent];
			this.firstChild[parent] = node;
		}
		this.width[0] += this.ownWidth(0);
	}

	// A recursive call counts once.
	sumEntities() {
		const active = new Int32Array(this.entities.length);
		for (let node = this.firstChild[0]; node;) {
			const entity = this.entities[this.entity[node]], isOutermost = !active[this.entity[node]]++;
			for (let side = 0; side < profiles.length; side++) {
				entity.self[side] += this.self[side][node];
				if (isOutermost) entity.total[side] += this.total[side][node];
			}
			let next = this.firstChild[node];
			for (; !next && node; node = this.parent[node]) {
				active[this.entity[node]]--;
				next = this.nextSibling[node];
			}
			node = next;
		}
	}

	// The weight of the stacks in which some entity matches.
	weightMatching(matches) {
		const inside = new Uint8Array(this.count);
		let weight = 0;
		for (let node = 1; node < this.count; node++) {
			inside[node] = inside[this.parent[node]] || matches[this.entity[node]];
			if (inside[node]) weight += this.self[0][node];
		}
		return weight;
	}
}

// A frame of the flame graph. Its children are made when they are first drawn.
class Box {
	constructor(tree, entityId, parent) {
		Object.assign(this, { tree, entityId, parent, entity: tree.entities[entityId] });
		this.depth = parent ? parent.depth + 1 : 0;
	}

	get children() {
		return this.made ??= this.makeChildren().sort((a, b) => this.order(a, b));
	}
}

class CallerBox extends Box {
	constructor(tree, node = 0, parent = null) {
		super(tree, tree.entity[node], parent);
		this.node = node;
		this.width = tree.width[node];
		this.total = [tree.total[0][node], tree.total[1][node]];
	}

	makeChildren() {
		const children = [];
		for (let node = this.tree.firstChild[this.node]; node; node = this.tree.nextSibling[node])
			children.push(new CallerBox(this.tree, node, this));
		return children;
	}

	order(a, b) {
		return a.entity.label < b.entity.label ? -1 : 1;
	}
}

// Bottom-up: the stacks that end in one run of frames.
class CalleeBox extends Box {
	width = 0;
	total = [0, 0];
	members = []; // flat pairs: the node where a stack ends, and its next frame outwards

	static root(tree) {
		const root = new CalleeBox(tree, tree.entity[0], null);
		for (let node = 0; node < tree.count; node++)
			if (tree.ownWidth(node)) root.add(node, node);
		return root;
	}

	add(leaf, next) {
		this.members.push(leaf, next);
		this.width += this.tree.ownWidth(leaf);
		this.total[0] += this.tree.self[0][leaf];
		this.total[1] += this.tree.self[1][leaf];
	}

	makeChildren() {
		const { tree, members } = this, children = new Map();
		for (let i = 0; i < members.length; i += 2) {
			const node = members[i + 1], entity = tree.entity[node];
			if (!node) continue;
			if (!children.has(entity)) children.set(entity, new CalleeBox(tree, entity, this));
			children.get(entity).add(members[i], tree.parent[node]);
		}
		this.members = null;
		return [...children.values()];
	}

	order(a, b) {
		return b.width - a.width;
	}
}

// The lines of the function that `wanted` is a frame of, as rows like entities.
function linesOf(wanted, { view, keeps }) {
	const rows = new Map(), name = labelOf(wanted, false);
	const rowFor = (frame) => {
		if (!frame.line || frame.name !== wanted.name || labelOf(frame, false) !== name) return null;
		const label = `${frame.file.replace(/^.*\/|:\d+$/g, "")}:${frame.line}`;
		if (!rows.has(label)) rows.set(label, { label, self: [0, 0], total: [0, 0] });
		return rows.get(label);
	};
	profiles.forEach((profile, side) => {
		const shown = profile.frames.map(VIEWS[view]), kept = profile.labels.map(keeps);
		const frameRows = profile.frames.map((frame, i) => shown[i] ? rowFor(frame) : null);
		let stack = 0;
		if (rows.size) profile.forEachStack((path, labels, weight) => {
			stack++;
			for (let isLeaf = true; kept[labels] && path >= 0; path = profile.callerOf(path)) {
				const frame = profile.frameOf(path), row = frameRows[frame];
				if (row && isLeaf) row.self[side] += weight;
				if (row && row.countedIn !== stack) row.total[side] += weight;
				if (row) row.countedIn = stack;
				isLeaf &&= !shown[frame];
			}
		});
		for (const row of rows.values()) row.countedIn = 0;
	});
	return [...rows.values()].filter((row) => row.total[0] || row.total[1]);
}

const GROUPED = new Intl.NumberFormat("en");

function weightText(weight) {
	if (!data.unitNs || !weight) return GROUPED.format(weight);
	const ns = weight * data.unitNs;
	const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
	return `${(ns / size).toFixed(size > 1e3 ? 2 : 0)} ${unit}`;
}

const percentText = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;

function changeText([now, base]) {
	if (now === base) return "0";
	const sign = now > base ? "+" : "−", change = Math.abs(now - base);
	return `${sign}${weightText(change)} · ${!base ? "new" : !now ? "gone" : sign + percentText(change, base)}`;
}
