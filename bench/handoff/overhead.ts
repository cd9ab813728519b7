// Measures the time, memory and tokens that the extension adds to the real Pi. See docs/benchmarks.md.
// Usage: node bench/handoff/overhead.ts [SESSION.jsonl]
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { writeExtension } from "../../test/support/gate.ts";
import { createScratchHome, ROOT, writeFixture } from "../../test/support/home.ts";
import { startScriptedModel } from "../../test/support/model.ts";
import { startPi } from "../../test/support/pi.ts";
import { adaptSession, generateSession } from "../support/sessions.ts";
import { measureMedians, measureMs } from "../support/timing.ts";
import { readMemoryUsage, writeMemoryProbe } from "./probe.ts";

const model = await startScriptedModel();
// The large context window prevents Pi's automatic compaction.
const options = { url: model.url, contextWindow: 100_000_000 };
const [home, configuredHome] = [
	createScratchHome(options),
	createScratchHome({ ...options, config: { auto: { enabled: true } } }),
];
const emptyExtension = writeExtension(home, "");
const memoryProbeExtension = writeMemoryProbe(home);

/** Wraps the extension to time its event handlers. `/spent` reports the total in milliseconds and resets it. */
const timingExtension = writeFixture(
	join(home.root, "stopwatch.ts"),
	`import extension from ${JSON.stringify(join(ROOT, "extensions/pi-blitz-handoff/index.ts"))};
	export default function (pi) {
		let spent = 0;
		const timed = (handler) => async (...args) => {
			const start = performance.now();
			return Promise.resolve(handler(...args)).finally(() => (spent += performance.now() - start));
		};
		extension({ ...pi, on: (event, handler) => pi.on(event, timed(handler)) });
		pi.registerCommand("spent", { handler: async (_, ctx) => { ctx.ui.notify("spent " + spent); spent = 0; } });
	}`,
);

const generateSessionText = (characters) => String(generateSession(3, { characters }));
const sessions = {
	small: adaptSession(process.argv[2] ? readFileSync(process.argv[2], "utf8") : generateSessionText(2e6), home.project),
	large: adaptSession(generateSessionText(2e7), home.project),
};
const formatMegabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const getSessionBytes = (name) => Buffer.byteLength(sessions[name]);

/** Starts Pi, calls `action(pi, startupMs)`, and kills Pi. `session` is a key of `sessions`. */
async function withPi({ piHome = home, session, extensions = [ROOT] }, action) {
	// Deletes the successors that earlier runs created, which Pi would otherwise announce.
	const sessionDirectory = join(home.root, "sessions");
	rmSync(sessionDirectory, { recursive: true, force: true });
	const args = session ? ["--session", writeFixture(join(sessionDirectory, "session.jsonl"), sessions[session])] : [];
	const start = performance.now();
	const pi = startPi(piHome, { extensions, args });
	try {
		await pi.getState();
		return await action(pi, performance.now() - start);
	} finally {
		await pi.kill();
	}
}

const createStartupBenchmark = (setup) => () => withPi(setup, (_, milliseconds) => milliseconds);
const createHandoffBenchmark = (setup) => () => withPi(setup, (pi) => measureMs(() => pi.handOff("/sh --now")));
const TYPING_MS = 1500;
/** Leaves Pi idle for as long as a user takes to type the command. */
const createTypedHandoffBenchmark = (setup) => () =>
	withPi(setup, (pi) => setTimeout(TYPING_MS).then(() => measureMs(() => pi.handOff("/sh --now"))));
/** Like `createTypedHandoffBenchmark`, but Pi is idle only after a prompt that it received at its start. */
const createPromptedHandoffBenchmark = (setup) => () =>
	withPi(setup, async (pi) => {
		await pi.promptAndWait("Go on.");
		model.requests.length = 0;
		await setTimeout(TYPING_MS);
		return measureMs(() => pi.handOff("/sh --now"));
	});
const createMemoryBenchmark = (session) => () =>
	withPi({ session, extensions: [ROOT, memoryProbeExtension] }, async (pi) => {
		const before = await readMemoryUsage(pi);
		await pi.handOff("/sh --now");
		return (await readMemoryUsage(pi)).peak - before.peak;
	});
/** Resolves to the mean time, in milliseconds, that the event handlers take for one prompt and its reply. */
const measurePromptOverhead = (session) =>
	withPi({ piHome: configuredHome, session, extensions: [timingExtension] }, async (pi) => {
		const times = [];
		for (let promptIndex = 0; promptIndex < 21; promptIndex++) {
			await pi.promptAndWait("Go on.");
			times.push(Number((await pi.runCommand("/spent", /^spent/)).slice("spent ".length)));
			model.requests.length = 0;
		}
		// The mean includes amortized work. The first prompt is excluded, because it loads modules.
		return times.slice(1).reduce((sum, time) => sum + time) / (times.length - 1);
	});
const measureRequestTokens = (extension) =>
	withPi({ extensions: [extension] }, (pi) => pi.promptAndWait("Hello.").then(() => model.requests.at(-1).input));
const formatRelativeTime = (timeMs, baselineMs) => `${timeMs.toFixed(0)} ms, ${(timeMs / baselineMs).toFixed(2)}×`;

try {
	const startupMs = await measureMedians(
		{
			empty: createStartupBenchmark({ extensions: [emptyExtension] }),
			withExtension: createStartupBenchmark({}),
			configured: createStartupBenchmark({ piHome: configuredHome }),
		},
		21,
	);
	console.log(`Pi's start with an empty extension: ${startupMs.empty.toFixed(0)} ms (median of 21)`);
	console.log(
		`  with this extension: ${formatRelativeTime(startupMs.withExtension, startupMs.empty)}; with a config.json too: ${formatRelativeTime(startupMs.configured, startupMs.empty)}`,
	);
	console.log(
		`Tokens added to each request: ${(await measureRequestTokens(ROOT)) - (await measureRequestTokens(emptyExtension))}`,
	);

	const handoffResults = await measureMedians(
		{
			start: createStartupBenchmark({ session: "small", extensions: [emptyExtension] }),
			small: createHandoffBenchmark({ session: "small" }),
			configured: createHandoffBenchmark({ session: "small", piHome: configuredHome }),
			typed: createTypedHandoffBenchmark({ session: "small" }),
			prompted: createPromptedHandoffBenchmark({ session: "small" }),
			large: createHandoffBenchmark({ session: "large" }),
			memory: createMemoryBenchmark("large"),
		},
		7,
	);
	console.log(
		`/sh --now, first use, on ${formatMegabytes(getSessionBytes("small"))} (median of 7): ${formatRelativeTime(handoffResults.small, startupMs.empty)} baseline`,
	);
	console.log(
		`  relative to Pi's start on that session: ${formatRelativeTime(handoffResults.small, handoffResults.start)}; with a config.json: ${formatRelativeTime(handoffResults.configured, handoffResults.start)}`,
	);
	console.log(`  1.5 s after Pi's start: ${formatRelativeTime(handoffResults.typed, handoffResults.start)}`);
	console.log(`  1.5 s after a reply: ${formatRelativeTime(handoffResults.prompted, handoffResults.start)}`);
	console.log(
		`  on ${formatMegabytes(getSessionBytes("large"))}: ${formatRelativeTime(handoffResults.large, handoffResults.small)} that time`,
	);
	console.log(
		`  which adds ${formatMegabytes(handoffResults.memory)} to the peak memory, ${(handoffResults.memory / getSessionBytes("large")).toFixed(2)}× the file`,
	);

	for (const session of [undefined, "small", "large"]) {
		console.log(
			`Event handlers for one prompt and reply, on ${formatMegabytes(session ? getSessionBytes(session) : 0)}: ${(await measurePromptOverhead(session)).toFixed(2)} ms`,
		);
	}
} finally {
	model.close();
	home.remove();
	configuredHome.remove();
}
