// Tests the setting `ahead`, which requests notes in the background while the agent is idle, for a later /sh.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createGate } from "../../support/gate.ts";
import { APIS, createBashCall, getNotesRequests } from "../../support/model.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../../support/scenarios.ts";
import { withExtension } from "../../support/user-messages.ts";
import { AHEAD_OPTIONS, LONG_PROMPT, startWithBackgroundNotes, waitForBackgroundNotes } from "./support.ts";

const PERMISSION = "You may delete the cache folder.";
const script = createNotesScript({ Decisions: "Written ahead.", Allowed: `> ${PERMISSION}` });
/** A context of 95,000 tokens, in which refreshing the notes stays within the spending limit. */
const createLargeContextOptions = (notesScript) => ({
	...AHEAD_OPTIONS,
	contextWindow: 300_000,
	prompt: LONG_PROMPT.repeat(3),
	script: (request) => {
		if (request.isNotesRequest) return notesScript(request);
		return request.messages.length < 5 ? createBashCall("printf '%045000d' 0") : undefined;
	},
});

test.each(APIS)(
	"background notes over %s hit the prompt cache, record their usage, and are reused by /sh",
	async (api) => {
		// An overridden system prompt is not stored in the session, and a request without it would miss the cache.
		const systemPromptHook = `pi.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt + "\\nTalk like a pirate." }));`;
		const { pi, model } = await startWithBackgroundNotes({ api, script, pi: withExtension(systemPromptHook) });
		const [workRequest, request] = model.requests;
		expect(request.cacheRead).toBeGreaterThan(workRequest.input - 1100);
		expect(request.cacheWrite).toBe(0);
		expect(request.messages.map(({ role }) => role)).toEqual(["user", "assistant", "user"]);
		expect(readFileSync((await pi.getState()).sessionFile, "utf8")).toMatch(/"type":"usage".*"kind":"handoff"/);
		expect(pi.getNotices()).toEqual([expect.stringMatching(/% full\. \/sh moves the work to a fresh session\.$/)]);

		await pi.handOff();
		expect(model.requests).toHaveLength(2);
		expect(await pi.getDossier()).toContain("Written ahead.");
		expect(getDossierSection(await pi.getDossier(), "Allowed")).toContain(PERMISSION);
	},
);

test("cached notes survive a crash, and the dossier adds later steps and drops the expired permission", async () => {
	const { pi, launchPi, model } = await startWithBackgroundNotes({ script });
	await pi.sendRpc({ type: "bash", command: "echo later $((6 * 7))" });
	await pi.kill();
	const restartedPi = launchPi({ args: ["-c"] });
	await restartedPi.handOff();
	const dossier = await restartedPi.getDossier();
	expect(getNotesRequests(model)).toHaveLength(1);
	for (const text of ["Written ahead.", "later 42"]) expect(dossier).toContain(text);
	expect(getDossierSection(dossier, "Allowed")).not.toContain(PERMISSION);
});

test("a background request leaves the agent's context and its cache unchanged", async () => {
	const { pi, model } = await startWithBackgroundNotes({ script });
	await pi.promptAndWait("One more thing.");
	expect(model.requests[2].cacheRead).toBeGreaterThan(23_000);
	expect(model.requests[2].text).not.toContain("handoff-request");
});

test.each([
	["a goal", "/sh port the lexer"],
	["another template", "/sh --fast"],
	[
		"another branch",
		"/sh",
		(pi) =>
			pi
				.submitInput("/back")
				.then(() => pi.submitInput("/sh-config ahead off"))
				.then(() => pi.promptAndWait("Anew.")),
	],
])("/sh ignores cached notes with %s", async (_, command, prepare) => {
	const backCommand = `pi.registerCommand("back", { handler: async (_, ctx) => {
		await ctx.navigateTree(ctx.sessionManager.getBranch().find((entry) => entry.message?.role === "user").id); } });`;
	const { pi, model } = await startWithBackgroundNotes({
		script,
		pi: withExtension(backCommand),
	});
	await prepare?.(pi);
	model.script = createNotesScript({ Decisions: "Asked anew.", Task: "Asked anew." });
	await pi.handOff(command);
	expect(getNotesRequests(model)).toHaveLength(2);
	expect(await pi.getDossier()).not.toContain("Written ahead.");
});

test("a background notes request holds no prompts, and /sh awaits it and then asks only for the changes", async () => {
	const gate = createGate();
	const { pi, model } = await startWithPrompt({
		...AHEAD_OPTIONS,
		script: (request) => (request.isNotesRequest ? gate.waitUntilOpen().then(() => script(request)) : undefined),
	});
	await gate.reached;
	await pi.promptAndWait("Meanwhile.");
	expect(model.requests.at(-1).latestText).toBe("Meanwhile.");
	expect(pi.events.filter(({ statusText }) => statusText).map(({ statusKey }) => statusKey)).toEqual(["handoff-ahead"]);
	await pi.submitInput("/sh");
	await pi.waitForEvent(({ statusKey, statusText }) => statusKey === "handoff" && /writing/i.test(statusText));
	gate.open();
	await pi.waitForNotice(/^Handed off/);
	expect(getNotesRequests(model).map(({ input }) => input < 2000)).toEqual([false, true]);
	expect(await pi.getDossier()).toMatch(/Written ahead\./);
});

test("a background notes request fails silently, and is aborted by /sh-cancel or a session switch", async () => {
	const { pi, model } = await startWithBackgroundNotes({
		script: ({ isNotesRequest }) => (isNotesRequest ? { status: 401, error: "bad key" } : undefined),
	});
	expect(pi.getNotices()).toHaveLength(1);
	model.script = ({ isNotesRequest }) => (isNotesRequest ? { text: "READY", stall: true } : undefined);
	const startStalledRequest = async () => {
		const startIndex = model.requests.length;
		await pi.promptAndWait("Go on.");
		await model.waitForRequest(({ isNotesRequest }) => isNotesRequest, startIndex);
		return pi.events.length;
	};
	const startIndex = await startStalledRequest();
	expect(await pi.runCommand("/sh-cancel")).toMatch(/^Stopped writing/);
	await waitForBackgroundNotes(pi, startIndex);
	await startStalledRequest();
	model.script = script;
	await pi.handOff("/sh --now");
	await pi.promptAndWait("Hello.");
	expect(readFileSync((await pi.getState()).sessionFile, "utf8")).not.toContain("handoff-notes");
	expect(pi.getErrors()).toEqual([]);
});

test("background notes are written at most eight times, even across a restart", async () => {
	const scenario = await startWithBackgroundNotes(createLargeContextOptions(script));
	let { pi } = scenario;
	for (let requestNumber = 2; requestNumber <= 8; requestNumber++) {
		if (requestNumber === 5) pi = await pi.kill().then(() => scenario.launchPi({ args: ["-c"] }));
		const startIndex = pi.events.length;
		await pi.promptAndWait(`Part ${requestNumber}.`);
		await waitForBackgroundNotes(pi, startIndex);
		expect(getNotesRequests(scenario.model)).toHaveLength(requestNumber);
	}
	await pi.promptAndWait("The last part.");
	await pi.handOff();
	expect(pi.events.filter(({ statusKey, statusText }) => statusKey === "handoff-ahead" && statusText)).toHaveLength(4);
	expect(getNotesRequests(scenario.model)).toHaveLength(9);
});

test.each([undefined, "scripted/other"])(
	"background notes with writerModel %s omit text that a `context` hook removed",
	async (writerModel) => {
		const hook = `pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("Zanzibar", "[gone]")) }));`;
		const { model } = await startWithBackgroundNotes({
			config: { ...AHEAD_OPTIONS.config, writerModel },
			prompt: `The client is Zanzibar. ${LONG_PROMPT}`,
			pi: withExtension(hook),
		});
		expect(getNotesRequests(model)[0].text).toContain("The client is [gone]");
		expect(JSON.stringify(getNotesRequests(model)[0].body)).not.toContain("Zanzibar");
	},
);

test("background notes are disabled by default, and the context usage notice mentions the setting", async () => {
	const { pi, model } = await startWithPrompt({ ...AHEAD_OPTIONS, config: { auto: { percent: 20 } } });
	expect(await pi.waitForNotice(/full/)).toContain("/sh-config ahead on");
	await pi.submitInput("/sh-config ahead on");
	expect(getNotesRequests(model)).toEqual([]);
	await pi.promptAndWait("Go on.");
	await waitForBackgroundNotes(pi);
	expect(getNotesRequests(model)).toHaveLength(1);
});

test("background notes on a one-slot local server yield to a prompt, and are retried when the agent is idle", async () => {
	const { pi, model } = await startWithPrompt({
		...AHEAD_OPTIONS,
		modelFields: {},
		script: ({ isNotesRequest }) => (isNotesRequest ? { text: "READY", stall: true } : undefined),
	});
	await model.waitForRequest(({ isNotesRequest }) => isNotesRequest);
	const requestEnded = waitForBackgroundNotes(pi);
	model.script = (request) => requestEnded.then(() => script(request));
	await pi.promptAndWait("Meanwhile.");
	await waitForBackgroundNotes(pi, pi.events.indexOf(await requestEnded) + 1);
	await pi.handOff();
	expect(getNotesRequests(model)).toHaveLength(2);
	expect(await pi.getDossier()).toContain("Written ahead.");
});

test("background notes that are stale on arrival are brought up to date if the agent is idle", async () => {
	const gate = createGate();
	const { pi, model } = await startWithPrompt(createLargeContextOptions(gate.waitUntilOpen));
	await gate.reached;
	await pi.promptAndWait("More to do.");
	gate.open();
	await model.waitForRequest(({ isNotesRequest, text }) => isNotesRequest && text.includes("More to do."));
	await pi.handOff();
	expect(getNotesRequests(model)).toHaveLength(2);
});
