// Tests the dossier that replaces Pi's summary when the context fills, with default settings.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate } from "../../support/gate.ts";
import { PRICED_MODEL_FIELDS } from "../../support/home.ts";
import { APIS, createBashCall, createNotesReply, getNotesRequests } from "../../support/model.ts";
import { runPiToExit } from "../../support/pi.ts";
import { PIXEL_IMAGE } from "../../support/pixel.ts";
import { createNotesScript, getDossierSection } from "../../support/scenarios.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";
import { runLookups, withExtension } from "../../support/user-messages.ts";
import { getNotesRoutes } from "../notes/support.ts";

const RULE = "Never touch the lock file.";
const PROMPT = `Do every step. ${RULE} The ticket is about quokkas.`;
/** Pi compacts above 33,616 tokens. */
const OPTIONS = { contextWindow: 50_000, modelFields: PRICED_MODEL_FIELDS };
const defaultNotesScript = createNotesScript({ Rules: `> ${RULE}`, Findings: "The lexer is slow." });

const isSummaryRequest = ({ tools, isNotesRequest }) => tools.length === 0 && !isNotesRequest;
const getCompactions = (pi) => pi.events.filter(({ type, result }) => type === "compaction_end" && result);
const getWarnings = (pi) => pi.getNotices().filter((notice) => !/% full/.test(notice));

/** Creates a script for a tool loop of `stepCount` steps, each of about 1,500 tokens, half of them the agent's. */
function createLoopScript(stepCount, notesScript = defaultNotesScript) {
	let step = 0;
	return (request) => {
		if (request.isNotesRequest) return notesScript(request);
		if (isSummaryRequest(request)) return { text: "A summary by Pi." };
		if (++step > stepCount) return { text: "All done." };
		return { text: "A remark. ".repeat(300), ...createBashCall(`printf 'output-%s- %03000d end' ${step} 0`) };
	};
}

async function runLoop(script, { pi: piOptions, ...options } = {}) {
	const environment = await createTestEnvironment({ ...OPTIONS, script, ...options });
	const pi = environment.launchPi(piOptions?.(environment.home));
	await pi.promptAndWait(PROMPT);
	return { ...environment, pi };
}

test.each(APIS)("over %s, the summary is a dossier whose notes were requested before the threshold", async (api) => {
	const { pi, model } = await runLoop(createLoopScript(24), { api });
	const [{ result }] = getCompactions(pi);
	expect(getDossierSection(result.summary, "Rules")).toContain(RULE);
	expect(result.summary).toContain("F1: The lexer is slow.");
	expect(result.summary).not.toMatch(/### (Recent work|Last exchange)/);
	expect(model.requests.filter(isSummaryRequest)).toEqual([]);
	expect(getNotesRoutes(model)).toEqual(["live"]);

	const [notesRequest] = getNotesRequests(model);
	const nextRequest = model.requests.find(({ text }) => text.includes("# Handoff"));
	expect(model.requests.indexOf(nextRequest) - model.requests.indexOf(notesRequest)).toBeGreaterThan(1);
	expect(notesRequest.cacheRead).toBeGreaterThan(25_000);
	// Each step is either read by the writer or kept whole.
	const listSteps = ({ text }) => Array.from(text.matchAll(/output-(\d+)- 0{3000} end/g), ([, step]) => Number(step));
	const steps = [...listSteps(notesRequest), ...listSteps(nextRequest)];
	expect(steps).toEqual(steps.map((_, index) => index + 1));
	expect(nextRequest.input).toBeLessThan(13_000);
	expect([getWarnings(pi), pi.getErrors()]).toEqual([[], []]);
	expect((await pi.sendRpc({ type: "get_last_assistant_text" })).data.text).toBe("All done.");
});

test("the notes share the cache even after a slow reply has made the extension load its code", async () => {
	const loopScript = createLoopScript(40);
	let isDelayed = false;
	const script = async (request) => {
		if (request.input > 45_000 && !isDelayed) isDelayed = await sleep(600, true);
		return loopScript(request);
	};
	const { model } = await runLoop(script, { contextWindow: 75_000 });
	expect([isDelayed, getNotesRoutes(model)]).toEqual([true, ["live"]]);
});

test("a session that ends below the threshold makes at most one extra request", async () => {
	const { pi, model } = await runLoop(createLoopScript(15));
	expect(getNotesRequests(model)).toEqual([]);
	model.script = createLoopScript(4);
	await pi.promptAndWait("Some more.");
	for (const prompt of ["Thanks.", "Anything else?", "Good."]) await pi.promptAndWait(prompt);
	expect([getNotesRequests(model).length, getCompactions(pi)]).toEqual([1, []]);
});

test("a compaction waits for notes that are not ready, and requests no others", async () => {
	const gate = createGate();
	const script = createLoopScript(24, (request) => gate.waitUntilOpen().then(() => defaultNotesScript(request)));
	const { launchPi, model } = await createTestEnvironment({ ...OPTIONS, script });
	const pi = launchPi();
	await pi.submitInput(PROMPT);
	await pi.waitForEvent(({ type }) => type === "compaction_start");
	gate.open();
	await pi.waitForSettled();
	expect(getCompactions(pi)[0].result.summary).toContain("The lexer is slow.");
	expect(getNotesRequests(model)).toHaveLength(1);
});

test("aborting a compaction that waits for its notes ends it at once", async () => {
	const script = createLoopScript(24, () => ({ text: "READY", stall: true }));
	const { launchPi } = await createTestEnvironment({ ...OPTIONS, script });
	const pi = launchPi();
	await pi.submitInput(PROMPT);
	await pi.waitForEvent(({ type }) => type === "compaction_start");
	await pi.sendRpc({ type: "abort" });
	expect(await pi.waitForEvent(({ type }) => type === "compaction_end")).toMatchObject({ aborted: true });
	expect([getWarnings(pi), pi.getErrors()]).toEqual([[], []]);
});

test("after an overflow, a side call writes the notes, and the request is repeated with its last step", async () => {
	const loopScript = createLoopScript(17);
	const script = (request) =>
		request.input > 25_000
			? { status: 400, error: "prompt is too long: 26000 tokens > 25000 maximum" }
			: loopScript(request);
	const { pi, model } = await runLoop(script);
	expect(getCompactions(pi)).toMatchObject([
		{ reason: "overflow", result: { summary: expect.stringContaining(RULE) } },
	]);
	expect(getNotesRoutes(model)).toEqual(["side"]);
	const refusedRequest = model.requests.find(({ input }) => input > 25_000);
	expect(model.requests.find(({ text }) => text.includes("# Handoff")).latestText).toBe(refusedRequest.latestText);
	expect((await pi.sendRpc({ type: "get_last_assistant_text" })).data.text).toBe("All done.");
});

test.each([
	["fails", () => ({ status: 401, error: "bad key" })],
	["writes nothing usable", () => ({ text: "Sure!" })],
	["writes only a small part", () => ({ text: "READY\n## Task\nSteps." })],
])("if the writer %s, the agent gets Pi's summary with the rules and the user's messages", async (_, notesScript) => {
	const { launchPi, model } = await createTestEnvironment({ ...OPTIONS, script: createLoopScript(0) });
	const pi = launchPi();
	await pi.promptAndWait("Hello.");
	await pi.runCommand("/sh-rules add Use tabs.");
	model.script = createLoopScript(24, notesScript);
	await pi.promptAndWait(PROMPT);
	const expectAppendix = ({ messages: [{ text }] }) => {
		expect(text).toContain("A summary by Pi.");
		expect(getDossierSection(text, "Rules")).toContain("Use tabs.");
		expect(getDossierSection(text, "The user's words")).toContain(PROMPT);
	};
	expectAppendix(model.requests.at(-1));
	expect(getNotesRequests(model)).toHaveLength(2);
	expect(pi.getNotices().at(-1)).toMatch(/^Pi wrote this summary itself/);
	await pi.kill();
	await launchPi({ args: ["-c"] }).promptAndWait("After a restart.");
	expectAppendix(model.requests.at(-1));
});

test("rules, numbered notes and search hold across compactions and handoffs in any order", async () => {
	let writerCount = 0;
	const notesScript = (request) =>
		createNotesReply(request, { Rules: writerCount === 0 ? `> ${RULE}` : "None.", Findings: `Fact ${++writerCount}.` });
	const environment = await runLoop(createLoopScript(24, notesScript));
	const { pi, model } = environment;
	await pi.handOff();
	model.script = createLoopScript(24, notesScript);
	await pi.promptAndWait("Do them again.");
	await pi.sendRpc({ type: "bash", command: "printf '%045000d' 0" });
	await pi.sendRpc({ type: "bash", command: "printf '%045000d' 0" });
	expect((await pi.sendRpc({ type: "compact" })).data.summary).toContain("A summary by Pi.");
	await pi.handOff();
	const dossier = await pi.getDossier();
	expect(getDossierSection(dossier, "Rules")).toContain(RULE);
	expect(getDossierSection(dossier, "Findings").trim()).toBe(
		[1, 2, 3, 4].map((number) => `- F${number}: Fact ${number}.`).join("\n"),
	);
	expect(getDossierSection(dossier, "The user's words")).toMatch(/- #1 Do every step.*\n- #2 .*Do them again\.\n\n/);
	expect(await runLookups(environment, { action: "search", query: "output-3-" })).toContain("output-3- 000");
});

test("search finds what a compaction removed from the context", async () => {
	const environment = await runLoop(createLoopScript(24));
	expect(environment.model.requests.at(-1).text).not.toContain("output-3- 000");
	expect(await runLookups(environment, { action: "search", query: "output-3-" })).toContain("output-3- 000");
});

test("a message that is newer than the notes stays in the context, once, and their next step is dropped", async () => {
	const { pi, model } = await runLoop(createLoopScript(19, createNotesScript({ "Next step": "Delete the module." })));
	await pi.waitForEvent(({ entry }) => entry?.customType === "handoff-notes");
	model.script = createLoopScript(4);
	await pi.promptAndWait("Change of plan: it stays.");
	const { text } = model.requests.at(-1);
	expect(text).toMatch(/# Handoff[\s\S]*<\/summary>[\s\S]*Change of plan: it stays\./);
	expect(text.split("Change of plan")).toHaveLength(2);
	expect(text).not.toContain("Delete the module.");
	await pi.handOff("/sh --now");
	expect(getDossierSection(await pi.getDossier(), "The user's words")).toMatch(/- #2 .*Change of plan: it stays/);
	expect(await pi.getDossier()).not.toContain("Delete the module.");
});

test.each([
	['"compaction": "pi"', { config: { compaction: "Pi" } }, 1],
	["Pi's compaction disabled", { settings: { compaction: { enabled: false } } }, 0],
])("with %s, no notes are requested", async (_, options, compactionCount) => {
	const { pi, model } = await runLoop(createLoopScript(30), options);
	expect(getNotesRequests(model)).toEqual([]);
	expect(getCompactions(pi).map(({ result }) => result.summary.includes("A summary by Pi."))).toEqual(
		Array(compactionCount).fill(true),
	);
});

test.each(["before", "after"])(
	"another compacting extension, loaded %s this one, is used and named once, and notes are paid for once",
	async (order) => {
		const hook = `pi.on("session_before_compact", ({ preparation: { tokensBefore } }) =>
			({ compaction: { summary: "The other summary.", firstKeptEntryId: null, tokensBefore } }));`;
		const { launchPi, home, model } = await createTestEnvironment({ ...OPTIONS, script: createLoopScript(46) });
		const piOptions = withExtension(hook, order)(home);
		const [firstPi, secondPi] = [launchPi(piOptions), launchPi(piOptions)];
		await firstPi.promptAndWait(PROMPT);
		model.script = createLoopScript(24);
		await secondPi.promptAndWait(PROMPT);
		const summaries = [firstPi, secondPi].flatMap(getCompactions).map(({ result }) => result.summary);
		expect(summaries).toEqual(Array(3).fill("The other summary."));
		expect(getNotesRequests(model)).toHaveLength(1);
		expect([firstPi, secondPi].flatMap(getWarnings)).toEqual([
			expect.stringMatching(/^Another extension.*extension-\d+\.ts/),
		]);

		model.script = createLoopScript(24);
		const thirdPi = launchPi();
		await thirdPi.promptAndWait(PROMPT);
		expect(getCompactions(thirdPi)[0].result.summary).toContain("# Handoff");
	},
);

test("an extension that only observes compactions changes nothing", async () => {
	const { pi, model } = await runLoop(createLoopScript(24), {
		pi: withExtension(`pi.on("session_before_compact", (_, { ui }) => { ui.notify("observed"); });`),
	});
	expect(getCompactions(pi)[0].result.summary).toContain("# Handoff");
	expect([getWarnings(pi), getNotesRoutes(model)]).toEqual([["observed"], ["live"]]);
});

test.each([[["-p"]], [["-p", "--no-session"]]])(
	"pi %s compacts with a dossier and prints the answer",
	async (flags) => {
		const { home, model } = await createTestEnvironment({ ...OPTIONS, script: createLoopScript(24) });
		expect((await runPiToExit(home, ...flags, PROMPT)).stdout).toBe("All done.\n");
		expect(model.requests.at(-1).text).toContain("F1: The lexer is slow.");
	},
);

test.runIf(hasTmux)("the terminal shows the card after a compaction, and the loop goes on", async () => {
	const { home } = await createTestEnvironment({ ...OPTIONS, script: createLoopScript(24) });
	const terminal = await openTerminal(home, { rows: 200 });
	terminal.submitInput(PROMPT);
	const screen = await terminal.waitForScreen(/In place · automatic · 3\dk → [\d.]+k tokens[\s\S]*All done\./);
	expect(screen).not.toContain("# Handoff");
});

test.each(["automatic", "manual"])(
	"rules and notes that are added during a compaction (%s) persist",
	async (reason) => {
		const gate = createGate();
		const notesScript = (request) => gate.waitUntilOpen().then(() => defaultNotesScript(request));
		const script = createLoopScript(reason === "manual" ? 16 : 24, notesScript);
		const { launchPi } = await createTestEnvironment({ ...OPTIONS, script });
		const pi = launchPi();
		await pi.submitInput(PROMPT);
		if (reason === "manual") {
			await pi.waitForSettled();
			void pi.sendRpc({ type: "compact", customInstructions: "handoff:" });
		}
		await pi.waitForEvent(({ type }) => type === "compaction_start");
		await gate.reached;
		await pi.runCommand("/sh-rules add Use tabs.", /^Pinned/);
		await pi.runCommand("/sh-notes add CI is flaky.", /^Saved/);
		gate.open();
		await pi.waitForEvent(({ type }) => type === "compaction_end");
		await pi.waitForIdle();
		const list = await pi.runCommand("/sh-notes list");
		for (const text of [RULE, "Use tabs.", "F1: CI is flaky.", "F2: The lexer is slow."]) expect(list).toContain(text);
	},
);

test("a recent request that is too long for the dossier stays in the context, as it does with Pi's summary", async () => {
	const { pi, model } = await runLoop(createLoopScript(12));
	const rows = Array.from({ length: 3500 }, (_, index) => `row,${index},${index * 7919},abc`).join("\n");
	model.script = createLoopScript(2);
	await pi.promptAndWait(`Check these rows:\n${rows}`);
	expect(getCompactions(pi)).toHaveLength(1);
	expect(model.requests.at(-1).text.split(rows)).toHaveLength(2);
});

test("a recent request with an image stays in the context, because a summary cannot hold the image", async () => {
	const { pi, model } = await runLoop(createLoopScript(14));
	model.script = createLoopScript(10);
	await pi.promptAndWait("Match this design.", { images: [PIXEL_IMAGE] });
	expect(getCompactions(pi)).toHaveLength(1);
	expect(JSON.stringify(model.requests.at(-1).body)).toContain('"type":"image"');
});

test("the notes are updated for a newer message that is too large to stay in the context", async () => {
	const { pi, model } = await runLoop(createLoopScript(19, createNotesScript({ "Next step": "Delete the module." })));
	await pi.waitForEvent(({ entry }) => entry?.customType === "handoff-notes");
	const loopScript = createLoopScript(0);
	model.script = (request) =>
		request.input > 50_000
			? { status: 400, error: "prompt is too long: 56000 tokens > 50000 maximum" }
			: loopScript(request);
	await pi.promptAndWait(`Change of plan: it stays. ${"A log line. ".repeat(9000)}`);
	expect(getCompactions(pi)[0].result.summary).toContain("Change of plan: it stays.");
	expect(getCompactions(pi)[0].result.summary).not.toContain("Delete the module.");
});
