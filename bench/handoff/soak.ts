// Soak test: kills Pi in every phase of a handoff, then runs consecutive automatic handoffs and compactions.
// See docs/benchmarks.md.
// Usage: npm run soak -- [--kills N] [--hops N] [--seed N]
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { parseArgs } from "node:util";
import { CRASH_PHASES, runCrashScenario } from "../../test/support/crash.ts";
import { startEnvironment } from "../../test/support/environment.ts";
import { ROOT } from "../../test/support/home.ts";
import { createBashCall, createNotesReply } from "../../test/support/model.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { readMemoryUsage, writeMemoryProbe } from "./probe.ts";

const defineNumberOption = (value) => ({ type: "string", default: String(value) });
const { values } = parseArgs({
	options: { kills: defineNumberOption(320), hops: defineNumberOption(50), seed: defineNumberOption(1) },
});
const [killCount, hopCount, seed] = [values.kills, values.hops, values.seed].map(Number);

async function killInEachPhase() {
	const rows = Object.fromEntries(
		CRASH_PHASES.map((phase) => [phase, { runs: 0, failed: 0, inSession: 0, offered: 0, dossiers: 0 }]),
	);
	for (let runIndex = 0; runIndex < killCount; runIndex++) {
		const phase = CRASH_PHASES[runIndex % CRASH_PHASES.length];
		const counts = await runCrashScenario(phase, createSeededRandom(seed * 100_000 + runIndex).next).catch((error) => {
			console.error(`Run ${runIndex}, killed while ${phase}: ${error.message}`);
			process.exitCode = 1;
			return { failed: 1 };
		});
		for (const [name, count] of Object.entries({ runs: 1, ...counts })) rows[phase][name] += count;
	}
	console.log('In the first two rows, "dossiers" counts the notes or compactions that were stored before the kill.');
	console.log("Held prompts after the kill: in a session, or offered by /sh-recover");
	console.table(rows);
}

/** Waits for `count` matching events, each within the timeout for one event. */
async function waitForEventCount(pi, predicate, count) {
	for (let eventCount = 0, startIndex = 0; eventCount < count; eventCount++)
		startIndex = pi.events.indexOf(await pi.waitForEvent(predicate, startIndex), startIndex) + 1;
}

async function assertTaskFinished(pi) {
	await pi.waitForIdle();
	assert.equal((await pi.sendRpc({ type: "get_last_assistant_text" })).data.text, "All done.");
	assert.deepEqual([pi.getErrors(), pi.getDialogs()], [[], []]);
}

async function runConsecutiveHandoffs() {
	const rule = "Never skip a step.";
	const rows = {};
	let [step, hop] = [0, 0];
	const script = async (request) => {
		// Discards the recorded requests, which would otherwise grow this process's memory with every step.
		model.requests.length = 0;
		if (request.isNotesRequest) return createNotesReply(request, hop === 0 ? { Rules: `> ${rule}` } : {});
		if (request.text.startsWith("# Handoff") && request.messages.length === 1) {
			hop++;
			assert.ok(request.text.includes(`> ${rule}`), `the rule is lost at hop ${hop}`);
			if (hop === 1 || hop % 10 === 0) {
				const [{ heap }, { sessionFile }] = await Promise.all([readMemoryUsage(pi), pi.getState()]);
				const sizes = {
					"dossier, tokens": Math.round(request.text.length / 4),
					"new session, kB": Math.round(statSync(sessionFile).size / 1000),
				};
				rows[`hop ${hop}`] = { steps: step, ...sizes, "heap, MB": Number((heap / 1e6).toFixed(1)) };
			}
		}
		return hop < hopCount
			? createBashCall(`echo ${++step} > step-${step}.txt; seq ${step}00000 ${step}04000`)
			: { text: "All done." };
	};
	await using environment = await startEnvironment({
		script,
		contextWindow: 100_000,
		config: { auto: { enabled: true, percent: 40 } },
	});
	const { model, home, launchPi } = environment;
	const pi = launchPi({ extensions: [ROOT, writeMemoryProbe(home)] });
	await pi.submitInput(`Work through every step. ${rule}`);
	await waitForEventCount(pi, ({ message }) => /^Handed off/.test(message), hopCount);
	await assertTaskFinished(pi);
	assert.ok(rows["hop 1"], "the model received no request from a new session");
	console.log(`${hopCount} consecutive automatic handoffs, and the task finished after ${step} steps`);
	console.table(rows);
}

async function runConsecutiveCompactions() {
	const rule = "Never skip a step.";
	const prompt = `Work through every step. ${rule}`;
	const rows = {};
	let [step, notesCount, compactionCount, lastSummary] = [0, 0, 0, prompt];
	const script = async (request) => {
		model.requests.length = 0;
		if (request.isNotesRequest)
			return createNotesReply(request, {
				Rules: notesCount ? "None." : `> ${rule}`,
				Findings: `Fact ${++notesCount}.`,
			});
		assert.ok(request.tools.length > 0, `Pi wrote a summary after compaction ${compactionCount}`);
		const summary = request.messages[0].text;
		if (summary !== lastSummary) {
			[lastSummary, compactionCount] = [summary, compactionCount + 1];
			const findings = Array.from({ length: compactionCount }, (_, index) => `F${index + 1}: Fact ${index + 1}.`);
			for (const text of [`> ${rule}`, `#1 ${prompt}`, ...findings])
				assert.ok(summary.includes(text), `"${text}" is lost at compaction ${compactionCount}`);
			assert.equal(notesCount, compactionCount, "the number of notes requests differs from that of compactions");
			if (compactionCount === 1 || compactionCount % 10 === 0) {
				const { heap } = await readMemoryUsage(pi);
				rows[`compaction ${compactionCount}`] = {
					steps: step,
					"dossier, tokens": Math.round(summary.length / 4),
					"heap, MB": Number((heap / 1e6).toFixed(1)),
				};
			}
		}
		return compactionCount < hopCount
			? createBashCall(`echo ${++step} > step-${step}.txt; seq ${step}00000 ${step}01500`)
			: { text: "All done." };
	};
	await using environment = await startEnvironment({ script, contextWindow: 60_000 });
	const { model, home, launchPi } = environment;
	const pi = launchPi({ extensions: [ROOT, writeMemoryProbe(home)] });
	await pi.submitInput(prompt);
	await waitForEventCount(pi, ({ type }) => type === "compaction_end", hopCount);
	await assertTaskFinished(pi);
	assert.equal(compactionCount, hopCount);
	console.log(`${hopCount} automatic compactions in one session, and the task finished after ${step} steps`);
	console.table(rows);
}

if (killCount > 0) await killInEachPhase();
if (hopCount > 0) await runConsecutiveHandoffs().then(runConsecutiveCompactions);
