// A track for each thread, whose height is how busy it was. Dragging chooses a range.
const TRACK = 18, AXIS = 14, MAX_TRACKS = 200, SLOT = 2; // pixels for each bar

class Timeline {
	range = null;
	tracks = [];

	constructor(canvas, chooseRange, chooseThread) {
		Object.assign(this, { canvas, context: canvas.getContext("2d"), times: profiles[0].times });
		let anchor = null;
		canvas.onpointerdown = (event) => {
			const track = this.tracks[Math.floor((event.offsetY - AXIS) / TRACK)];
			if (event.offsetX < this.left) return track && chooseThread(track.labels);
			anchor = event.offsetX;
			canvas.setPointerCapture(event.pointerId);
		};
		const dragged = ({ offsetX }) => Math.abs(offsetX - anchor) < 3 ? null
			: [anchor, offsetX].map((x) => this.timeAt(x)).sort((a, b) => a - b);
		canvas.onpointermove = (event) => anchor !== null && this.mark(dragged(event));
		canvas.onpointerup = (event) => {
			if (anchor !== null) chooseRange(dragged(event));
			anchor = null;
		};
		canvas.onkeydown = (event) => {
			const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * this.times.end / 20;
			if (!step) return;
			const [from, to] = this.range ?? [-Math.abs(step), 0], moved = [event.shiftKey ? from : from + step, to + step];
			const [start, end] = moved.map((time) => this.rounded(time));
			if (start < end) chooseRange([start, end]);
			event.preventDefault();
			event.stopPropagation();
		};
		new ResizeObserver(() => this.weights && canvas.clientWidth !== this.width && this.sumUp()).observe(canvas.parentNode);
	}

	rounded(time) {
		return Number(Math.min(Math.max(time, 0), this.times.end).toFixed(4));
	}

	timeAt(x) {
		return this.rounded((x - this.left) / (this.width - this.left) * this.times.end);
	}

	// `weights` is by stack, and 0 for those that are filtered out.
	show(weights) {
		const [profile] = profiles, threads = new Map();
		weights.forEach((weight, stack) => {
			if (!weight) return;
			const id = profile.threadOf(stack), labels = profile.labels[profile.labelsOf(stack)];
			if (!threads.has(id)) threads.set(id, { id, name: profile.threads[id].name, labels, running: 0 });
			threads.get(id).running += labels.waits ? weight / 1e6 : weight;
		});
		const busiest = [...threads.values()].sort((a, b) => b.running - a.running).slice(0, MAX_TRACKS);
		this.tracks = threads.size > 1 ? [{ name: `All ${threads.size} threads` }, ...busiest] : busiest;
		this.weights = weights;
		this.sumUp();
	}

	// Each track gets, for each bar, the weight that ran and the weight that waited.
	sumUp() {
		const [profile] = profiles, { starts, stacks, weights, unit, end, count } = this.times;
		this.canvas.style.height = `${AXIS + this.tracks.length * TRACK}px`;
		this.width = this.canvas.clientWidth;
		this.left = Math.min(170, Math.round(this.width / 3));
		const slots = this.slots = Math.max(Math.min(Math.floor((this.width - this.left) / SLOT), Math.ceil(count / 2)), 1);
		const byThread = [], perSecond = slots / end;
		for (const track of this.tracks) byThread[track.id ?? profile.threads.length] = track.sums = new Float64Array(2 * slots);
		const all = byThread[profile.threads.length];
		for (let i = 0; i < count; i++) {
			const stack = stacks[i];
			if (!this.weights[stack]) continue;
			const own = byThread[profile.threadOf(stack)], labels = profile.labels[profile.labelsOf(stack)];
			const waits = +labels.waits, from = starts[i] * perSecond, length = labels.isInstant ? 0 : weights[i] * unit * perSecond;
			for (let slot = Math.min(Math.floor(from), slots - 1); slot < slots && slot <= from + length; slot++) {
				const part = length ? Math.max(Math.min(slot + 1, from + length) - Math.max(slot, from), 0) / length : 1;
				if (own) own[2 * slot + waits] += weights[i] * part;
				if (all) all[2 * slot + waits] += weights[i] * part;
			}
		}
		for (const track of this.tracks)
			track.peak = track.sums.reduce((peak, sum, i) => i % 2 ? Math.max(peak, sum + track.sums[i - 1]) : peak, 0);
		this.draw();
	}

	mark(range) {
		this.range = range;
		this.draw();
	}

	drawTrack({ name, sums, peak }, y, scale) {
		const { context, colours, left, slots } = this, width = (this.width - left) / slots;
		context.fillStyle = colours.panel;
		context.fillRect(left, y, this.width - left, TRACK - 2);
		for (let slot = 0; slot < slots; slot++) {
			const [ran, waited] = [0, 1].map((state) => sums[2 * slot + state] / (scale || peak) * (TRACK - 2));
			context.fillStyle = colours.waiting;
			if (waited) context.fillRect(left + slot * width, y + TRACK - 2 - ran - waited, width + 0.5, waited);
			context.fillStyle = colours.running;
			if (ran) context.fillRect(left + slot * width, y + TRACK - 2 - ran, width + 0.5, ran);
		}
		const room = Math.floor((left - 6) / context.measureText("m").width);
		context.fillStyle = colours.ink;
		context.fillText(name.length > room ? `…${name.slice(1 - room)}` : name, 0, y + TRACK - 6);
	}

	draw() {
		if (!this.weights) return;
		const { canvas, context, left, times } = this, height = AXIS + this.tracks.length * TRACK;
		const xOf = (time) => left + time / times.end * (this.width - left);
		canvas.width = this.width * devicePixelRatio;
		canvas.height = height * devicePixelRatio;
		context.scale(devicePixelRatio, devicePixelRatio);
		context.font = FONT;
		const colours = this.colours = coloursOf(canvas);
		const least = times.end * 70 / (this.width - left), power = 10 ** Math.floor(Math.log10(least));
		const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
		context.fillStyle = colours.faint;
		for (let time = 0; xOf(time) < this.width - 30; time += step) {
			context.fillRect(xOf(time), 3, 1, AXIS - 3);
			context.fillText(`${Number(time.toPrecision(6))} s`, xOf(time) + 3, 10);
		}
		// Threads share a scale, and their sum has its own.
		const scale = Math.max(...this.tracks.map(({ labels, peak }) => labels ? peak : 0));
		this.tracks.forEach((track, row) => this.drawTrack(track, AXIS + row * TRACK, track.labels && scale));
		if (!this.range) return;
		const [from, to] = this.range.map(xOf);
		context.fillStyle = context.strokeStyle = colours.accent;
		context.strokeRect(from, 0.5, to - from, height - 1);
		context.globalAlpha = 0.15;
		context.fillRect(from, 0, to - from, height);
	}
}
