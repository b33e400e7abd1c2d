// The profile, and which of its samples count. Nothing here touches the page.
//
// data.profiles holds the profile and then its base, if it has one. Texts are indexes into data.strings.
//   full, app  the frames and paths of the mixed and of the app view:
//     frames   [label, label with its line, file, line, kind, replaced]
//     paths    flat pairs: how far back the caller's path is, and a frame
//   labels     [comm may be a frame, then a value for each of `keys`]
//   threads    [name, is idle]
//   stacks     flat fives: a full path (-1 has no frames), an app path, labels, a thread and a weight
//   times      its samples are flat triples: ticks since the one before, a stack and a weight
"use strict";
const KINDS = ["native", "inlined", "kernel", "script", "JIT", "process", "incomplete", "label"];
const [SCRIPT, JIT, PROCESS, INCOMPLETE, LABEL] = [3, 4, 5, 6, 7];
const data = JSON.parse(document.getElementById("data").textContent);

function pathsOf({ frames, paths }, column, stacks) {
	const { strings } = data;
	return {
		frames: frames.map(([label, withLine, file, line, kind, replaced]) =>
			({ label: strings[label], withLine: strings[withLine], file: strings[file], line, kind, replaced })),
		count: paths.length / 2,
		callerOf: (path) => path - paths[2 * path],
		frameOf: (path) => paths[2 * path + 1],
		ofStack: (stack) => stacks[5 * stack + column],
	};
}

// In seconds from the start of the recording. A wait has a length, and any other sample has none.
function timesOf({ originNs, tickNs, durationNs, samples }) {
	const count = samples.length / 3, starts = new Float64Array(count);
	const stacks = new Int32Array(count), weights = new Float64Array(count), unit = data.spanUnitNs / 1e9;
	let end = durationNs / 1e9;
	for (let i = 0, tick = 0; i < count; i++) {
		starts[i] = Math.max((originNs + (tick += samples[3 * i]) * tickNs) / 1e9, 0);
		stacks[i] = samples[3 * i + 1];
		weights[i] = samples[3 * i + 2];
		end = Math.max(end, starts[i] + tickNs / 1e9);
	}
	return { count, starts, stacks, weights, unit, end };
}

const profiles = data.profiles.map(({ full, app, keys, labels, threads, stacks, times }) => ({
	full: pathsOf(full, 0, stacks),
	app: pathsOf(app, 1, stacks),
	keys,
	labels: labels.map(([mayBeFrame, ...values]) => {
		const byKey = new Map(keys.map((key, i) => [key, data.strings[values[i]]]));
		return { mayBeFrame, get: (key) => byKey.get(key) ?? "", waits: byKey.get("state") !== "on-cpu",
			isInstant: byKey.get("state") === "suspended" };
	}),
	threads: threads.map(([name, isIdle]) => ({ name: data.strings[name], isIdle })),
	count: stacks.length / 5,
	labelsOf: (stack) => stacks[5 * stack + 2],
	threadOf: (stack) => stacks[5 * stack + 3],
	weights: Float64Array.from({ length: stacks.length / 5 }, (_, stack) => stacks[5 * stack + 4]),
	times: times && timesOf(times),
}));

const isScript = (frame) => frame.kind === SCRIPT || frame.kind === JIT;
const VIEWS = {
	app: () => true,
	mixed: (frame) => !frame.replaced,
	script: (frame) => !frame.replaced && isScript(frame),
	native: (frame) => frame.kind !== SCRIPT,
};

function globPattern(glob) {
	const source = glob.replace(/[^\w\s]/g, (sign) => ({ "*": ".*", "?": "." })[sign] ?? `\\u${
		sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
	return new RegExp(`^${source}$`, "s");
}

// Conditions are KEY=GLOB. One of those for each key has to hold.
function labelTest(conditions) {
	const byKey = new Map();
	for (const condition of conditions) {
		const [, key, glob] = condition.match(/^([^=]*)=?(.*)$/s), pattern = globPattern(glob);
		byKey.set(key, [...byKey.get(key) ?? [], (value) => value === glob || (value && pattern.test(value))]);
	}
	return (labels) => [...byKey].every(([key, tests]) => tests.some((test) => test(labels.get(key))));
}

// By stack: its weight if it passes the filters, or 0.
function filtered(profile, { where, thread, state, idle }, weights = profile.weights) {
	const passes = profile.labels.map(labelTest([...where, ...thread, ...state ? [`state=${state}`] : []]));
	const showsIdle = idle || thread.some((condition) => /^(tid|thread)=/.test(condition));
	return weights.map((weight, stack) => passes[profile.labelsOf(stack)] &&
		(showsIdle || !profile.threads[profile.threadOf(stack)].isIdle) ? weight : 0);
}

function weightsBetween(profile, [from, to]) {
	const { times, count } = profile;
	const { starts, stacks, weights, unit } = times, sums = new Float64Array(count);
	for (let i = 0; i < times.count && starts[i] < to; i++) {
		if (unit && !profile.labels[profile.labelsOf(stacks[i])].isInstant) {
			const part = Math.min((to - starts[i]) / unit, weights[i]) - Math.max((from - starts[i]) / unit, 0);
			sums[stacks[i]] += Math.max(Math.round(part), 0);
		} else if (starts[i] >= from) {
			sums[stacks[i]] += weights[i];
		}
	}
	return sums;
}

// What is shown, and then what it is compared with, if anything. The rest of a recording is scaled
// to the length of the range.
function sidesFor(settings) {
	const [profile] = profiles, { range } = settings;
	if (!range || !profile.times)
		return profiles.map((each) => ({ profile: each, weights: filtered(each, settings) }));
	const inside = weightsBetween(profile, range), sides = [inside];
	const length = range[1] - range[0], scale = length / Math.max(profile.times.end - length, 1e-9);
	if (settings.compare) sides.push(profile.weights.map((all, stack) => (all - inside[stack]) * scale));
	return sides.map((weights) => ({ profile, weights: filtered(profile, settings, weights) }));
}

const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

function weightText(weight) {
	if (!data.unitNs || !weight) return GROUPED.format(weight);
	const ns = weight * data.unitNs;
	const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
	return `${(ns / size).toFixed(size > 1e3 ? 2 : 0)} ${unit}`;
}

const amountText = (weight) => `${weightText(weight)}${data.unitNs ? "" : ` ${data.noun}`}`;
const percentText = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;

function changeText([now, base]) {
	if (now === base) return "0";
	const sign = now > base ? "+" : "−", change = Math.abs(now - base);
	return `${sign}${weightText(change)} · ${!base ? "new" : !now ? "gone" : sign + percentText(change, base)}`;
}
