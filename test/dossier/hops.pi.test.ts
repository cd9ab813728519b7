// Tests what persists across hops, and handoffs with a goal, a review, /compact or another writer model.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { readSessionEntries } from "../support/session.ts";

const FIRST_PROMPT = "Port the importer to streams. Never touch the public API. You may restart the test database.";
const pinningScript = createNotesScript({
	Rules: "> Never touch the public API",
	Allowed: "> You may restart the test database",
});
const createHandoffCall = (input) => ({ tool: { name: "handoff", input } });
/** Long enough that Pi has something to compact. */
const FILLER = "Some background for the work. ".repeat(3000);

async function setupPinnedRule(options) {
	const environment = await startWithPrompt({ prompt: FIRST_PROMPT, script: pinningScript, ...options });
	await environment.pi.handOff();
	environment.model.script = () => undefined;
	return environment;
}

function expectRuleAndRequest(dossier) {
	expect(getDossierSection(dossier, "Rules")).toContain("> Never touch the public API. (message #1)");
	expect(dossier).toContain(`#1 ${FIRST_PROMPT}`);
}

test.each([
	["fast", 2000],
	["balanced", 4000],
	["precise", 8000],
])(
	"template %s keeps a rule and the first request over 20 hops at full budget, and drops a permission",
	async (template, budget) => {
		const { pi } = await setupPinnedRule({ config: { template } });
		expect(getDossierSection(await pi.getDossier(), "Allowed")).toContain(`> ${FIRST_PROMPT}`);
		for (let hop = 2; hop <= 20; hop++) {
			for (let messageIndex = 0; messageIndex < 4; messageIndex++)
				await pi.promptAndWait(`Hop ${hop}, part ${messageIndex}: ${"more detail ".repeat(60)}`);
			await pi.handOff();
		}
		const dossier = await pi.getDossier();
		expectRuleAndRequest(dossier);
		expect(dossier).toContain("messages cut");
		expect(dossier.length / 4).toBeLessThanOrEqual(budget);
		expect(getDossierSection(dossier, "Allowed")).toBe("");
		expect(dossier).toContain("20 so far");
	},
);

test("the record persists across a compaction, a resume and a fork, and is never parsed from dossier text", async () => {
	const { pi, launchPi, model } = await setupPinnedRule({ pi: { answer: ({ prefill }) => ({ value: prefill }) } });
	model.script = createNotesScript({ Decisions: "> Always deploy. (message #1)" });
	await pi.handOff("/handoff");
	model.script = () => undefined;
	await pi.promptAndWait(FILLER);
	await pi.promptAndWait(FILLER);
	expect((await pi.sendRpc({ type: "compact" })).success).toBe(true);
	await pi.promptAndWait("Abandoned by the fork.");
	await pi.kill();

	const resumedPi = launchPi({ args: ["-c"] });
	const entryId = readSessionEntries((await resumedPi.getState()).sessionFile).findLast(
		({ message }) => message?.role === "user",
	).id;
	await resumedPi.sendRpc({ type: "fork", entryId });
	await resumedPi.handOff("/sh --now");
	expectRuleAndRequest(await resumedPi.getDossier());
	expect(getDossierSection(await resumedPi.getDossier(), "Rules")).not.toContain("Always deploy");
	expect(await resumedPi.getDossier()).not.toContain("Abandoned");
});

test("a record-only dossier references the previous dossier, and a non-English open question is reported", async () => {
	const { pi, model } = await startWithPrompt({ script: createNotesScript({ "Open questions": "어느 형식을 쓸지" }) });
	expect(await pi.handOff()).toContain("Open question: 어느 형식을 쓸지");
	await pi.handOff("/sh --now");
	const calls = [createHandoffCall({ action: "read", id: /has the id (\w+)/.exec(await pi.getDossier())[1] })];
	model.script = () => calls.shift();
	await pi.promptAndWait("What did the notes say?");
	expect(model.requests.at(-1).latestText).toContain("Scripted decisions.");
});

test("a permission is kept in the next dossier if the writer quotes it again", async () => {
	const { pi, model } = await setupPinnedRule();
	model.script = pinningScript;
	expect(await pi.handOff()).toContain("1 rule pinned");
	expect(getDossierSection(await pi.getDossier(), "Allowed")).toContain(`> ${FIRST_PROMPT} (message #1)`);
});

test("the writer can amend a pinned rule with a later user message, but cannot unpin it", async () => {
	const { pi, model } = await setupPinnedRule();
	await pi.promptAndWait("For parse() it is fine to change the public API.");
	model.script = createNotesScript({
		Rules:
			"> Never touch the public API.\nlater the user said: > it is fine to change the public API\nlater the user said: > anything goes",
	});
	await pi.handOff();
	expect(getDossierSection(await pi.getDossier(), "Rules")).toMatch(
		/> Never touch the public API\..*\n\n> later the user said: For parse\(\) it is fine to change the public API\. \(message #2\)\n\n- \[unverified\] anything goes/,
	);
});

test("/sh-rules lists the rules and unpins one until the user states it again", async () => {
	const { pi, model } = await setupPinnedRule();
	expect(await pi.runCommand("/sh-rules")).toContain("1. Never touch the public API.");
	pi.answer = ({ options }) => ({ value: options[1] });
	expect(await pi.runCommand("/sh-rules")).toBe("Unpinned: Never touch the public API.");
	model.script = pinningScript;
	expect(await pi.handOff()).not.toContain("pinned");
	expect(await pi.handOff()).not.toContain("pinned");
	await pi.promptAndWait("Never touch the public API.");
	expect(await pi.handOff()).toContain("1 rule pinned");
	expect(await pi.runCommand("/sh-rules unpin 2")).toMatch(/N from 1 to 1/);
});

describe("dossier review", () => {
	test.each(["/handoff add tests", "/sh --edit add tests"])(
		"%s sends the edited dossier to the new session",
		async (command) => {
			const { pi } = await startWithPrompt({
				pi: { answer: ({ prefill }) => ({ value: prefill.replace("Scripted task.", "My own summary.") }) },
			});
			await pi.handOff(command);
			expect(await pi.getDossier()).toMatch(/add tests[\s\S]*My own summary\./);
		},
	);

	test("dismissing the editor cancels the handoff and leaves nothing to recover", async () => {
		const { pi } = await startWithPrompt();
		expect(await pi.runCommand("/handoff")).toBe("Handoff cancelled.");
		expect(await pi.getUserMessages()).toEqual(["Build the parser."]);
		expect(await pi.runCommand("/sh-recover")).toMatch(/^Nothing/);
	});
});

describe("/compact", () => {
	const resumeLongSession = (options) =>
		resumeSession(
			(session) =>
				session
					.addUserMessage(FIRST_PROMPT)
					.addAssistantMessage(FILLER)
					.addUserMessage("And the exporter?")
					.addAssistantMessage(`${FILLER} THE TAIL ${FILLER}`),
			options,
		);

	test("handoff:GOAL replaces the whole context with a dossier and pins its rules", async () => {
		const { pi, model, file } = await resumeLongSession({ script: pinningScript });
		const { data } = await pi.sendRpc({ type: "compact", customInstructions: "handoff:finish the exporter" });
		expect(model.requests).toHaveLength(1);
		expect(model.requests[0].latestText).toContain('goal is "finish the exporter"');
		expectRuleAndRequest(data.summary);
		expect(await pi.getState()).toMatchObject({ sessionFile: file, isStreaming: false });
		await pi.promptAndWait("Go on.");
		expect(model.requests[1].text).not.toContain("THE TAIL");
		await pi.handOff("/sh --now");
		expectRuleAndRequest(await pi.getDossier());
		expect((await pi.getDossier()).match(/And the exporter\?|finish the exporter/g)).toHaveLength(2);
	});

	test("handoff:GOAL falls back to a record-only dossier and notifies the user if the writer fails", async () => {
		const { pi } = await resumeLongSession({ script: () => ({ status: 401, error: "bad key" }) });
		const { data } = await pi.sendRpc({ type: "compact", customInstructions: "handoff:finish" });
		expect(data.summary).toContain(FIRST_PROMPT);
		expect(await pi.waitForNotice(/record alone/)).toContain("bad key");
	});

	test("other instructions use Pi's default compaction", async () => {
		const { pi, model } = await resumeLongSession();
		const { data } = await pi.sendRpc({ type: "compact", customInstructions: "mind the handoff: it matters" });
		expect(data.summary).not.toContain("# Handoff");
		expect(model.requests.some(({ isNotesRequest }) => isNotesRequest)).toBe(false);
	});
});

test("writerModel writes the notes, its usage is recorded, and the new session keeps the session's model", async () => {
	const { pi, model } = await startWithPrompt({ config: { writerModel: "scripted/other" } });
	const { sessionFile } = await pi.getState();
	await pi.handOff();
	expect(model.requests[1].body.model).toBe("other");
	expect((await pi.getState()).model.id).toBe("main");
	expect(readSessionEntries(sessionFile).filter(({ type }) => type === "usage")).toMatchObject([
		{ kind: "handoff", model: "other" },
	]);
});

test("/sh reports an unknown writerModel by name", async () => {
	const { pi, model } = await startWithPrompt({ config: { writerModel: "scripted/typo" } });
	expect(await pi.runCommand("/sh")).toContain('writerModel "scripted/typo"');
	expect(model.requests).toHaveLength(1);
});

test("the tool's start action hands off to an idle session and keeps a worktree as the working directory", async () => {
	const calls = [createHandoffCall({ action: "start" }), createBashCall("pwd")];
	const { launchPi, model, home } = await createTestEnvironment({
		script: ({ isNotesRequest }) => (isNotesRequest ? undefined : calls.shift()),
	});
	const worktree = join(home.root, "worktree");
	home.git("commit", "--allow-empty", "-m", "start");
	home.git("worktree", "add", "-b", "feature", worktree);
	const pi = launchPi({ cwd: worktree });
	await pi.runCommand("Hand this off.", /^Handed off/);
	expect((await pi.getState()).isStreaming).toBe(false);
	expect(model.requests).toHaveLength(2);
	expect(await pi.getDossier()).toContain("Branch feature");
	await pi.promptAndWait("Where are you?");
	expect(model.requests.at(-1).latestText.trim()).toBe(worktree);
});

test("parallel calls of the handoff tool all succeed on its first use", async () => {
	const { pi, model } = await setupPinnedRule();
	const replies = [
		{ tools: ["importer", "streams", "database"].map((query) => createHandoffCall({ action: "search", query }).tool) },
	];
	model.script = () => replies.shift();
	await pi.promptAndWait("Look it up.");
	expect(pi.events.filter(({ type }) => type === "tool_execution_end").map(({ isError }) => isError)).toEqual([
		false,
		false,
		false,
	]);
});
