// Call trees of the profile, and the boxes of a flame graph. Nothing here touches the page.

const WAITING = 2;

// Nodes are indexes into typed arrays, as there may be millions. Node 0 is the root, and a caller
// comes before its callees. self and total hold one array for each side, and a third for the time
// that the first spent waiting.
class Tree {
	constructor(settings) {
		this.settings = { ...settings };
		this.sides = sidesFor(settings);
		this.compares = this.sides.length > 1;
		this.entities = [];
		this.entityIds = new Map();
		this.allocate(1024);
		this.count = 1;
		this.entity[0] = this.entityFor("all", PROCESS);
		this.sides.forEach((side, index) => this.add(side, index));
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
		this.self = [0, 1, WAITING].map((side) => grown(Float64Array, this.self?.[side]));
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
			this.entities.push({ id: this.entities.length, label, kind, frame, self: [0, 0], total: [0, 0] });
		}
		return this.entityIds.get(key);
	}

	rootFor(labels) {
		const comm = labels.get("comm"), frame = labels.mayBeFrame ? { label: comm, kind: PROCESS } : undefined;
		let node = comm ? this.childOf(0, this.entityFor(comm, PROCESS, frame)) : 0;
		for (const key of this.settings.groups) {
			const label = `[${key}=${labels.get(key)}]`;
			if (labels.get(key)) node = this.childOf(node, this.entityFor(label, LABEL, { label, kind: LABEL }));
		}
		if (!labels.get("incomplete")) return node;
		return this.childOf(node, this.entityFor(`[incomplete: ${labels.get("incomplete")}]`, INCOMPLETE));
	}

	pathsOf(profile) {
		return this.settings.view === "app" ? profile.app : profile.full;
	}

	add({ profile, weights }, side) {
		const { view, lines } = this.settings, paths = this.pathsOf(profile), roots = [], pending = [];
		const entities = paths.frames.map((frame) =>
			VIEWS[view](frame) ? this.entityFor(lines ? frame.withLine : frame.label, frame.kind, frame) : -1);
		// Where each path led, and under which root.
		const placed = new Int32Array(paths.count), placedUnder = new Int32Array(paths.count).fill(-1);
		for (let stack = 0; stack < profile.count; stack++) {
			if (!weights[stack]) continue;
			const labels = profile.labelsOf(stack), root = roots[labels] ??= this.rootFor(profile.labels[labels]);
			let path = paths.ofStack(stack);
			for (; path >= 0 && placedUnder[path] !== root; path = paths.callerOf(path)) pending.push(path);
			let node = path < 0 ? root : placed[path];
			while (pending.length) {
				path = pending.pop();
				const entity = entities[paths.frameOf(path)];
				if (entity >= 0) node = this.childOf(node, entity);
				placed[path] = node;
				placedUnder[path] = root;
			}
			this.self[side][node] += weights[stack];
			if (!side && profile.labels[labels].waits) this.self[WAITING][node] += weights[stack];
		}
	}

	// Against a base, a stack is as wide as it is in either profile, so that what has gone shows too.
	ownWidth(node) {
		return Math.max(this.self[0][node], this.self[1][node]);
	}

	sumNodes() {
		const [now, base, waiting] = this.total = this.self.map((self) => self.slice(0, this.count));
		this.width = new Float64Array(this.count);
		this.firstChild = new Int32Array(this.count);
		this.nextSibling = new Int32Array(this.count);
		for (let node = this.count - 1; node > 0; node--) {
			const parent = this.parent[node];
			now[parent] += now[node];
			base[parent] += base[node];
			waiting[parent] += waiting[node];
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
			for (let side = 0; side < this.sides.length; side++) {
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

	// By node: whether some entity matches from the root up to it.
	nodesInside(matches) {
		const inside = new Uint8Array(this.count);
		for (let node = 1; node < this.count; node++)
			inside[node] = inside[this.parent[node]] || matches[this.entity[node]];
		return inside;
	}

	// The functions next to one, as rows like entities. In a recursion, callers are those of the
	// outermost call, and callees those of the innermost, so that each stack counts once.
	neighboursOf({ id }) {
		const callers = new Map(), callees = new Map(), below = new Int32Array(this.count);
		const count = (rows, node, weights, at) => {
			const entity = this.entities[this.entity[node]];
			if (!rows.has(entity)) rows.set(entity, { ...entity, entity, total: [0, 0] });
			for (const side of [0, 1]) rows.get(entity).total[side] += weights[side][at];
		};
		// `below` is 0 outside the function, -1 in it, and else the callee that a node lies under.
		for (let node = 1; node < this.count; node++) {
			const parent = this.parent[node];
			below[node] = this.entity[node] === id ? -1 : below[parent] < 0 ? node : below[parent];
			if (below[node] < 0 && !below[parent] && parent) count(callers, parent, this.total, node);
			if (below[node] > 0 && this.ownWidth(node)) count(callees, below[node], this.self, node);
		}
		return { callers: [...callers.values()], callees: [...callees.values()] };
	}

	// The lines of the function that `wanted` is a frame of, as rows like entities.
	linesOf(wanted) {
		const rows = new Map();
		const rowFor = ({ label, file, line }) => {
			if (!line || label !== wanted.label) return null;
			const place = `${file.replace(/^.*\/|:\d+$/g, "")}:${line}`;
			if (!rows.has(place)) rows.set(place, { label: place, file, line, self: [0, 0], total: [0, 0] });
			return rows.get(place);
		};
		this.sides.forEach(({ profile, weights }, side) => {
			const paths = this.pathsOf(profile), shown = paths.frames.map(VIEWS[this.settings.view]);
			const frameRows = paths.frames.map((frame, i) => shown[i] ? rowFor(frame) : null);
			for (let stack = 0; rows.size && stack < profile.count; stack++) {
				const weight = weights[stack], mark = 2 * stack + side;
				for (let path = paths.ofStack(stack), isLeaf = true; weight && path >= 0; path = paths.callerOf(path)) {
					const frame = paths.frameOf(path), row = frameRows[frame];
					if (row && isLeaf) row.self[side] += weight;
					if (row && row.countedIn !== mark) row.total[side] += weight;
					if (row) row.countedIn = mark;
					isLeaf &&= !shown[frame];
				}
			}
		});
		return [...rows.values()].filter((row) => row.total[0] || row.total[1]);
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

	// The labels from below the root down to it.
	get trail() {
		const labels = [];
		for (let box = this; box.parent; box = box.parent) labels.push(box.entity.label);
		return labels.reverse();
	}

	// The boxes below it that match and have no such caller there, the widest first.
	outermost(matches) {
		const found = [], leads = this.leadsTo(matches);
		for (const pending = [this]; pending.length && found.length < 1000;) {
			const box = pending.pop();
			if (box !== this && matches[box.entityId]) found.push(box);
			else for (const child of box.children) if (leads(child)) pending.push(child);
		}
		return found.sort((a, b) => b.width - a.width);
	}
}

class CallerBox extends Box {
	constructor(tree, node = 0, parent = null) {
		super(tree, tree.entity[node], parent);
		this.node = node;
		this.width = tree.width[node];
		this.total = tree.total.map((totals) => totals[node]);
	}

	makeChildren() {
		const children = [];
		for (let node = this.tree.firstChild[this.node]; node; node = this.tree.nextSibling[node])
			children.push(new CallerBox(this.tree, node, this));
		return children;
	}

	leadsTo(matches) {
		const { tree } = this, leads = new Uint8Array(tree.count);
		for (let node = tree.count - 1; node > 0; node--)
			leads[tree.parent[node]] |= leads[node] |= matches[tree.entity[node]];
		return (box) => leads[box.node];
	}

	// Of its stacks, the weight of those that end at a node which is `inside`.
	weightOf(inside) {
		const { tree } = this, under = new Uint8Array(tree.count);
		let weight = 0;
		for (let node = this.node; node < tree.count; node++)
			if ((under[node] = node === this.node || under[tree.parent[node]]) && inside[node])
				weight += tree.self[0][node];
		return weight;
	}

	order(a, b) {
		return a.entity.label < b.entity.label ? -1 : 1;
	}
}

// Bottom-up: the stacks that end in one run of frames.
class CalleeBox extends Box {
	width = 0;
	total = [0, 0, 0];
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
		for (let side = 0; side <= WAITING; side++) this.total[side] += this.tree.self[side][leaf];
	}

	makeChildren() {
		const { tree, members } = this, children = new Map();
		for (let i = 0; i < members.length; i += 2) {
			const node = members[i + 1], entity = tree.entity[node];
			if (!node) continue;
			if (!children.has(entity)) children.set(entity, new CalleeBox(tree, entity, this));
			children.get(entity).add(members[i], tree.parent[node]);
		}
		return [...children.values()];
	}

	leadsTo(matches) {
		const inside = this.tree.nodesInside(matches);
		return ({ entityId, members }) => matches[entityId] || members.some((node, i) => i % 2 && inside[node]);
	}

	weightOf(inside) {
		return this.members.reduce((sum, leaf, i) => sum + (i % 2 || !inside[leaf] ? 0 : this.tree.self[0][leaf]), 0);
	}

	order(a, b) {
		return b.width - a.width;
	}
}

// The box at the end of those labels. In another view some are gone and others lie between, so that
// is the widest box of the innermost one that is still there.
function boxAt(root, trail) {
	let box = root;
	for (const label of trail) box = box?.children.find((child) => child.entity.label === label);
	for (let i = trail.length; !box && i--;) {
		const matches = root.tree.entities.map((entity) => sameFunction(entity.label, trail[i]));
		if (matches.includes(true)) [box] = root.outermost(matches);
	}
	return box ?? root;
}

// Views differ in how much of a path they show, and in whether they have lines.
function sameFunction(a, b) {
	const bare = (label) => label.replace(/ \((?:.*\/)?([^/]*?)(?::\d+)?\)$/, " $1");
	return a === b || (a[0] === b[0] && (bare(a) === bare(b) || a.startsWith(`${b} (`) || b.startsWith(`${a} (`)));
}
