// Tests automatic handoffs in Pi's RPC, print and JSON modes.

import { globSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate, writeExtension } from "../../support/gate.ts";
import { ROOT } from "../../support/home.ts";
import { getNotesRequests } from "../../support/model.ts";
import { runPiToExit } from "../../support/pi.ts";
import { createToolLoopScript } from "../../support/scenarios.ts";

/** Returns `count` shell commands, each of which prints about 10,000 tokens. */
const createLargeSteps = (count) => Array.from({ length: count }, (_, step) => `printf 'step ${step} %040000d' 0`);
const createAutoOptions = (percent) => ({ contextWindow: 100_000, config: { auto: { enabled: true, percent } } });
const getHandoffNotices = (pi) => pi.getNotices().filter((notice) => notice.startsWith("Handed off"));
const getCompactions = (pi) => pi.events.filter(({ type, result }) => type === "compaction_end" && result);

async function runTaskToCompletion(pi, prompt = "Do every step.") {
	await pi.submitInput(prompt);
	await pi.waitForEvent(({ type, message }) => type === "message_end" && message.content[0]?.text === "All done.");
	await pi.waitForIdle();
}

test("automatic handoff completes a tool loop that exceeds the context window, without a dialog", async () => {
	const loop = createToolLoopScript(createLargeSteps(12));
	// Above the threshold, each step waits for the background notes request to end.
	const script = async (request) => {
		const [key, startIndex] = [
			"handoff-ahead",
			pi.events.findLastIndex(({ message }) => /^Handed off/.test(message)) + 1,
		];
		if (!request.isNotesRequest && request.input > 50_000)
			await pi.waitForEvent(({ statusKey, statusText }) => statusKey === key && !statusText, startIndex);
		return loop(request);
	};
	const { launchPi, model } = await createTestEnvironment({ ...createAutoOptions(50), script });
	const pi = launchPi();
	await runTaskToCompletion(pi);
	expect(getHandoffNotices(pi)).toHaveLength(2);
	expect(Math.max(...model.requests.map(({ input }) => input))).toBeLessThan(62_000);
	expect(await pi.getDossier()).toContain("Do every step.");
	expect([pi.getDialogs(), getCompactions(pi), pi.getErrors()]).toEqual([[], [], []]);
});

test("automatic handoff precedes Pi's compaction even at auto.percent 99", async () => {
	const { launchPi } = await createTestEnvironment({
		...createAutoOptions(99),
		script: createToolLoopScript(createLargeSteps(11)),
	});
	const pi = launchPi();
	await runTaskToCompletion(pi);
	expect([getHandoffNotices(pi).length, getCompactions(pi)]).toEqual([1, []]);
});

test.each([[["-p"]], [["--mode", "json"]]])(
	"automatic handoff works with %s, and Pi exits when the task is done",
	async (flags) => {
		const { home } = await createTestEnvironment({
			...createAutoOptions(30),
			script: createToolLoopScript(createLargeSteps(8)),
		});
		const { stdout, stderr } = await runPiToExit(home, ...flags, "Do every step.");
		expect(stdout).toContain("All done.");
		expect(stderr.match(/^Handed off/gm)).toHaveLength(2);
		expect(stderr).not.toMatch(/error/i);
		expect(globSync(join(home.agentDir, "sessions/*/*.jsonl"))).toHaveLength(3);
	},
);

test("/sh in print mode completes the handoff and its goal before the next prompt", async () => {
	const { home, model } = await createTestEnvironment({
		script: ({ latestText, isNotesRequest }) => (isNotesRequest ? undefined : { text: `Re: ${latestText.slice(-5)}` }),
	});
	const { stdout } = await runPiToExit(home, "-p", "Build the parser.", "/sh write its tests", "last");
	expect(stdout).toContain("last");
	expect(model.requests.map(({ text }) => text.startsWith("# Handoff"))).toEqual([false, false, true, true]);
});

test("automatic handoff in print mode works with writerModel, and the task continues after a veto", async () => {
	const config = { auto: { enabled: true, percent: 30 }, writerModel: "scripted/other" };
	const { home, model } = await createTestEnvironment({
		contextWindow: 100_000,
		config,
		script: createToolLoopScript(createLargeSteps(4)),
	});
	expect(await runPiToExit(home, "-p", "Do every step.")).toEqual({
		stdout: "All done.\n",
		stderr: expect.stringMatching(/^Handed off.*\n$/),
	});
	model.script = createToolLoopScript(createLargeSteps(4));
	const vetoExtension = writeExtension(home, `pi.on("session_before_switch", () => ({ cancel: true }));`);
	expect(await runPiToExit(home, "-e", vetoExtension, "-p", "Do every step.")).toEqual({
		stdout: "All done.\n",
		stderr: expect.stringContaining("vetoed"),
	});
});

test("automatic handoff works with the handoff tool disabled and another extension's /sh registered", async () => {
	const { launchPi, home } = await createTestEnvironment({
		...createAutoOptions(30),
		script: createToolLoopScript(createLargeSteps(4)),
	});
	const conflictingExtension = writeExtension(home, `pi.registerCommand("sh", { handler: async () => {} });`);
	const pi = launchPi({ extensions: [conflictingExtension, ROOT], args: ["--tools", "bash"] });
	await runTaskToCompletion(pi);
	await pi.waitForNotice(/^Handed off/);
	expect(getHandoffNotices(pi)).toHaveLength(1);
});

test("automatic handoff does not loop when the threshold is below the size of a new session", async () => {
	const { launchPi, model } = await createTestEnvironment({
		...createAutoOptions(1),
		script: createToolLoopScript([...createLargeSteps(1), ...Array(10).fill("true")]),
	});
	const pi = launchPi();
	await runTaskToCompletion(pi);
	await pi.waitForNotice(/^Handed off/);
	expect(getHandoffNotices(pi)).toHaveLength(1);
	expect(model.requests).toHaveLength(13);
});

test("automatic handoff resumes the tool loop after WAIT, and retries until the context is nearly full", async () => {
	const replyWaitIfAllowed = (request) =>
		request.latestText.includes("WAIT") ? { text: "WAIT: half way through an edit" } : undefined;
	const { launchPi, model } = await createTestEnvironment({
		...createAutoOptions(40),
		script: createToolLoopScript(createLargeSteps(10), replyWaitIfAllowed),
	});
	const pi = launchPi();
	await runTaskToCompletion(pi);
	const notesRequests = getNotesRequests(model);
	expect(notesRequests.length).toBeGreaterThan(2);
	expect(notesRequests.at(-1).latestText).toContain("happens now");
	expect(model.requests.filter(({ text }) => text.includes("half way"))).toEqual([]);
	expect([getHandoffNotices(pi).length, pi.getDialogs(), getCompactions(pi)]).toEqual([1, [], []]);
});

test("automatic handoff reports a provider error, delivers held prompts and falls back to compaction", async () => {
	const notesGate = createGate();
	const loop = createToolLoopScript(createLargeSteps(10), () =>
		notesGate.waitUntilOpen().then(() => ({ status: 401, error: "bad key" })),
	);
	const { launchPi, model } = await createTestEnvironment({
		...createAutoOptions(50),
		script: (request) => (request.body.tools || request.isNotesRequest ? loop(request) : undefined),
	});
	const pi = launchPi();
	const completion = runTaskToCompletion(pi);
	await notesGate.reached;
	await pi.submitInput("Mind the index.");
	notesGate.open();
	await completion;
	expect(pi.getNotices()).toEqual([
		expect.stringMatching(/automatic handoff failed: .*bad key.*continues in this session/),
		expect.stringMatching(/^Pi wrote this summary itself.*bad key/),
	]);
	expect(
		model.requests.filter(({ body, latestText }) => body.tools && latestText.includes("Mind the index.")),
	).toHaveLength(1);
	expect(getCompactions(pi)).toHaveLength(1);
});

test("automatic handoff with writerModel runs inside a tool loop", async () => {
	const config = { auto: { enabled: true, percent: 30 }, writerModel: "scripted/other" };
	const { launchPi, model } = await createTestEnvironment({
		contextWindow: 100_000,
		config,
		script: createToolLoopScript(createLargeSteps(4)),
	});
	const pi = launchPi();
	await runTaskToCompletion(pi);
	await pi.waitForNotice(/^Handed off/);
	expect(model.requests.map(({ body }) => body.model).sort()).toEqual([...Array(5).fill("main"), "other"]);
	expect(getHandoffNotices(pi)).toHaveLength(1);
});

test("automatic handoff at the end of a run leaves the new session idle", async () => {
	const { launchPi, model } = await createTestEnvironment(createAutoOptions(20));
	const pi = launchPi();
	for (const requestCount of [2, 4]) {
		await pi.runCommand("Read this. ".repeat(9000), /^Handed off/);
		expect((await pi.getState()).isStreaming).toBe(false);
		expect(model.requests).toHaveLength(requestCount);
	}
});

test("automatic handoff is disabled by default, and a single notice suggests /sh", async () => {
	const { launchPi, model } = await createTestEnvironment({ script: createToolLoopScript(createLargeSteps(16)) });
	const pi = launchPi();
	await runTaskToCompletion(pi);
	expect(pi.getNotices()).toEqual([expect.stringMatching(/7\d% full\. \/sh/)]);
	expect(model.requests.some(({ isNotesRequest }) => isNotesRequest)).toBe(false);
});
