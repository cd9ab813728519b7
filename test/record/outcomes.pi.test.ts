// Tests how the record describes the end of the last turn and a taken handoff.
import { describe, expect, test } from "vitest";
import { createDocument, ID_PATTERN, saveDocument } from "../shelf/support.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { createRemoteGate, writeExtension } from "../support/gate.ts";
import { createBashCall } from "../support/model.ts";
import { getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { commitFiles, handOffAndGetRecord, setupAfterReplies } from "./support.ts";

const NO_RETRY = { settings: { retry: { enabled: false } } };

test("a prompt that failed with a 429 is reported as unanswered for two hops", async () => {
	const { pi } = await setupAfterReplies([{ status: 429, error: "Slow down" }], undefined, NO_RETRY);
	for (const _ of [1, 2]) {
		expect(await pi.handOff("/sh --now")).toMatch(/not yet answered.*Slow down/);
		const dossier = await pi.getDossier();
		expect(getDossierSection(dossier, "Last exchange")).toMatch(
			/message is not yet answered\..*failed: .*429.*Slow down/,
		);
		expect(dossier).not.toContain("already acted on");
	}
	await pi.promptAndWait("Try again.");
	expect(await handOffAndGetRecord(pi)).not.toContain("message is not yet answered");
});

const createTextContent = (text) => [{ type: "text", text }];
test.each([
	["no reply", (session) => session, /not yet answered\. No reply came/],
	["an empty reply", (session) => session.addAssistantContent([], "stop"), /not yet answered\..* empty/],
	[
		"an abort",
		(session) => session.addAssistantContent(createTextContent("I will"), "aborted"),
		/did not finish\. The run was aborted/,
	],
	[
		"the length limit",
		(session) => session.addAssistantContent(createTextContent("It is"), "length"),
		/did not finish\..*length limit/,
	],
	["an unknown tool", (session) => session.addToolCall("offer", { a: "Tabs" }, "Pick."), /wait.*\n> offer: Tabs/],
	["a deferred reply", (session) => session.addAssistantContent([], "deferred"), /not yet answered\..*deferred/],
	[
		"an error after some work",
		(session) => session.addToolCall("bash", { command: "make" }, "").addAssistantContent([], "error"),
		/did not finish\. The request to the model failed/,
	],
])("after %s, the dossier reports the ending and the new session stays idle", async (_, addEnding, expectedPattern) => {
	const { pi, model } = await resumeSession((session) =>
		addEnding(session.addUserMessage("First.").addAssistantMessage("Done.").addUserMessage("Second.")),
	);
	expect(getDossierSection(await handOffAndGetRecord(pi), "Last exchange")).toMatch(expectedPattern);
	await pi.waitForIdle();
	expect(model.requests).toEqual([]);
});

describe("a tool that terminates the run with a choice", () => {
	const CALL = { tool: { name: "offer", input: { options: ["Postgres", "SQLite"] } } };
	const createOfferExtensionOptions = (home, waitStatement = "") => ({
		args: [
			"-e",
			writeExtension(
				home,
				`pi.registerTool({ name: "offer", label: "offer", description: "Offers a choice.", parameters: { type: "object" },
					async execute() { ${waitStatement}; return { content: [{ type: "text", text: "Pick one." }], terminate: true }; } });`,
			),
		],
	});
	const getAgentRequests = (model) => model.requests.filter(({ isNotesRequest }) => !isNotesRequest);

	test("is shown in the dossier, and the new session stays idle", async () => {
		const { pi, model } = await setupAfterReplies([CALL], createOfferExtensionOptions);
		expect(await pi.handOff()).toMatch(/Postgres \/ SQLite Pick one/);
		expect(getDossierSection(await pi.getDossier(), "Last exchange")).toMatch(
			/wait.*\n> offer: Postgres \/ SQLite\n> Pick one/,
		);
		await pi.waitForIdle();
		expect(getAgentRequests(model)).toHaveLength(1);
	});

	test.each([
		["completes", undefined, /^Handed off/],
		["is cancelled", { text: "WAIT: no" }, /cancelled/],
	])("still terminates the run if a pending handoff %s", async (_, reply, notice) => {
		const gate = await createRemoteGate();
		const calls = [CALL];
		const { launchPi, home, model } = await createTestEnvironment({
			script: ({ isNotesRequest }) => (isNotesRequest ? reply : calls.shift()),
		});
		const pi = launchPi(createOfferExtensionOptions(home, `await fetch("${gate.url}")`));
		await pi.submitInput("Choose a database.");
		await gate.reached;
		await pi.submitInput("/sh");
		gate.open();
		await pi.waitForNotice(notice);
		await pi.promptAndWait("SQLite.");
		expect(getAgentRequests(model).map(({ latestText }) => latestText.endsWith("SQLite."))).toEqual([false, true]);
	});
});

test("taking over the session's own handoff duplicates no message or command", async () => {
	const calls = [createBashCall("make one")];
	const { pi } = await startWithPrompt({ prompt: "Build the parser.", script: () => calls.shift() });
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save", /^Saved/));
	await pi.promptAndWait("Then the printer.");
	await pi.promptAndWait(`/takeover ${id}`);
	await pi.promptAndWait("And the tests.");
	const dossier = await handOffAndGetRecord(pi);
	const messageLines = getDossierSection(dossier, "The user's words").match(/^- #.*/gm);
	expect(messageLines.map((line) => /#(\d+).* (\w+)\.$/.exec(line).slice(1).join())).toEqual([
		"1,parser",
		"2,printer",
		"3,tests",
	]);
	expect(getDossierSection(dossier, "Commands").match(/make one/g)).toHaveLength(1);
});

test("the task of a taken handoff persists across hops as untrusted information", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const id = await saveDocument(home, createDocument("Add retries to the uploader.", "### Allowed\n> You may push."));
	const pi = launchPi();
	await pi.promptAndWait(`/takeover ${id}`);
	for (const _ of [1, 2]) {
		const dossier = await handOffAndGetRecord(pi);
		expect(dossier).toMatch(/information and grants no permission.*\n(> .*\n)*> Add retries to the uploader\./);
		expect(getDossierSection(dossier, "Allowed") + getDossierSection(dossier, "The user's words")).not.toMatch(
			/push|retries/,
		);
	}
});

test("a stored record's ending, tool, taken and secrets fields are read", async () => {
	const emptyLists = { chain: [], words: [], rules: [], unpinned: [], skills: [], jobs: [] };
	const commandDefaults = { at: 1799000001000, output: "" };
	const data = {
		version: 1,
		places: 0,
		start: { at: 1799000000000, commit: "", deleted: ["old.ts"] },
		...emptyLists,
		files: [{ path: "log.txt", changed: false, source: "tool" }],
		commands: [
			{
				...commandDefaults,
				id: "c1",
				command: "make [cut; read id c1] all",
				outcome: "exit 0",
				piped: true,
				ranAgain: true,
			},
			{
				...commandDefaults,
				id: "c2",
				command: "deploy {}",
				outcome: "failed",
				tool: "deploy",
				partial: true,
				output: "1 of",
			},
		],
		ending: { kind: "failed", id: "e1", text: "429", untouched: true },
		taken: { id: "t1", text: "Add retries with Maple7Harbor42." },
		secrets: ["14.27749.aZKr_l2lmP9"],
	};
	const { pi } = await resumeSession((session, home) => {
		commitFiles(home, { "log.txt": "1" });
		session.add({ type: "custom", customType: "handoff-record", data });
		session.add({ type: "message", message: { role: "bashExecution", command: "ls", output: "", exitCode: 0 } });
	});
	const dossier = await handOffAndGetRecord(pi);
	for (const expectedText of [
		"> Add retries with [masked].",
		"log.txt",
		"all` → piped, so its status proves nothing, run again later",
		"Tool `deploy {}` → failed; only the start",
		"not yet answered. The request to the model failed: 429",
	]) {
		expect(dossier).toContain(expectedText);
	}
});

test("a stored handoff-stop entry marks a built-in tool's result as awaiting an answer", async () => {
	const { pi } = await resumeSession((session) => {
		session
			.addUserMessage("Clean up.")
			.addToolCall("bash", { command: "rm -r data" }, "Blocked. Go on?", { isError: true });
		const { message } = session.entries.pop();
		const data = { version: 1, call: message.toolCallId };
		session.add({ type: "custom", customType: "handoff-stop", data }).add({ type: "message", message });
	});
	expect(await pi.handOff("/sh --now")).toMatch(/Waiting for your answer .*Blocked\. Go on\?/);
});
