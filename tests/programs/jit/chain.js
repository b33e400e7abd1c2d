// chain.js SECONDS: prints its own backtrace in each case, outermost first, and spins there.
const seconds = Number(process.argv[2]) / 2;

function spin() {
	const names = [...new Error().stack.matchAll(/at (?:Object\.)?(\w+) \(\//g)].map((found) => found[1]);
	console.log(names.reverse().join(';'));
	const end = process.cpuUsage().user + seconds * 1e6;
	let sum = 0;
	while (process.cpuUsage().user < end)
		for (let i = 0; i < 1e6; i++)
			sum = (sum + i) % 1009;
	return sum;
}

function revive(key, value) { return spin() + value; }
function parsing() { return JSON.parse('1', revive) + 1; }
function handling() { return spin() + 1; }
function throwing() { try { throw new Error(); } catch { return handling() + 1; } }

parsing();
throwing();
