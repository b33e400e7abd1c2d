// The flame graph, root at the top. Only what is on the screen and wide enough to see is drawn.
const hasStates = new Set(profiles[0].labels.map(({ waits }) => waits)).size > 1;
const ROW = 20, NARROWEST = 0.4, PADDING = 4;
const FONT = '11px ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace';

function coloursOf(element) {
	const style = getComputedStyle(element);
	const names = [...KINDS, "ink", "faint", "accent", "panel", "match", "same", "slower", "faster", "waiting", "running"];
	return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

class Graph {
	root = null;
	zoomed = null;
	cursor = null; // the box that the keyboard is on
	matches = []; // by entity
	chosen = -1; // an entity, whose boxes are tinted
	rows = []; // by depth: { box, x, width }

	constructor(canvas, scroller, extent) {
		Object.assign(this, { canvas, scroller, extent, context: canvas.getContext("2d") });
		scroller.onscroll = () => this.draw();
		new ResizeObserver(() => this.layOut()).observe(scroller);
	}

	show(root) {
		this.root = root;
		this.cursor = null;
	}

	// Two callers stay in view, and the rest of the room is the callees'.
	zoom(box) {
		this.zoomed = box;
		this.layOut();
		this.scroller.scrollTop = Math.max(box.depth - 2, 0) * ROW;
		this.draw();
	}

	layOut() {
		if (!this.zoomed) return;
		const width = this.scroller.clientWidth, scale = width / (this.zoomed.width || 1);
		this.rows = [];
		for (let box = this.zoomed; box; box = box.parent) this.rows[box.depth] = [{ box, x: 0, width }];
		for (let row = this.rows.at(-1); row.length; this.rows.push(row)) {
			const callers = row;
			row = [];
			for (let { box: caller, x } of callers) {
				for (const box of caller.children) {
					if (box.width * scale >= NARROWEST) row.push({ box, x, width: box.width * scale });
					x += box.width * scale;
				}
			}
		}
		const below = Math.max(this.rows.length * ROW - this.scroller.clientHeight, (this.zoomed.depth - 2) * ROW, 0);
		this.extent.style.height = `${below}px`;
		this.draw();
	}

	draw() {
		const { canvas, context, scroller } = this, top = scroller.scrollTop;
		canvas.width = scroller.clientWidth * devicePixelRatio;
		canvas.height = scroller.clientHeight * devicePixelRatio;
		context.scale(devicePixelRatio, devicePixelRatio);
		context.font = FONT;
		this.colours = coloursOf(canvas);
		this.letter = context.measureText("m").width;
		const end = Math.min(this.rows.length, (top + scroller.clientHeight) / ROW);
		for (let depth = Math.floor(top / ROW); depth < end; depth++)
			for (const placed of this.rows[depth]) this.drawBox(placed, depth * ROW - top);
	}

	drawBox({ box, x, width }, y) {
		const { context, colours } = this, [now, base, waiting] = box.total;
		const fill = (colour, alpha, from = 0) => {
			context.fillStyle = colour;
			context.globalAlpha = alpha * (box.depth < this.zoomed.depth ? 0.5 : 1);
			const shown = width > 2 ? width - 1 : width;
			context.fillRect(x + from * shown, y, (1 - from) * shown, ROW - 1);
		};
		if (this.matches[box.entityId]) {
			fill(colours.match, 1);
		} else if (box.tree.compares) {
			fill(colours.same, 1);
			fill(now > base ? colours.slower : colours.faster, Math.abs(now - base) / Math.max(now, base, 1));
		} else { // a shade of its own tells a function from its neighbours
			fill(colours[KINDS[box.entity.kind]], 1 - box.entityId * 7 % 11 / 36);
			if (waiting && hasStates) fill(colours.waiting, 0.85, 1 - waiting / now);
		}
		context.strokeStyle = colours.ink;
		if (box.entityId === this.chosen && width > 3) fill(colours.accent, 0.35);
		context.globalAlpha = 1;
		context.fillStyle = colours.ink;
		if (box === this.cursor) context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW - 2);
		const room = Math.floor((width - 2 * PADDING) / this.letter), { label } = box.entity;
		if (room >= Math.min(3, label.length))
			context.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label,
				x + PADDING, y + ROW - 6, width - 2 * PADDING);
	}

	boxAt({ offsetX, offsetY }) {
		const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)];
		return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
	}

	// The box that an arrow key leads to.
	neighbour(key) {
		const from = this.cursor;
		if (!from) return this.zoomed;
		const boxesAt = (depth) => (this.rows[depth] ?? []).map(({ box }) => box);
		if (key === "ArrowUp") return from.parent;
		if (key === "ArrowDown")
			return boxesAt(from.depth + 1).filter((box) => box.parent === from)
				.sort((a, b) => b.width - a.width)[0];
		const row = boxesAt(from.depth);
		return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
	}

	point(box) {
		const { scroller } = this, y = box.depth * ROW;
		this.cursor = box;
		scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, y + ROW - scroller.clientHeight));
		this.draw();
	}
}
