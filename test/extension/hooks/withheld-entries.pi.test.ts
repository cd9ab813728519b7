// A side call bypasses the context hooks of other extensions, but must omit the text that those hooks remove.
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createRemoteGate, writeExtension } from "../../support/gate.ts";
import { ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall } from "../../support/model.ts";
import { createToolLoopScript, resumeSession, startWithPrompt } from "../../support/scenarios.ts";
import { readSessionEntries, SessionWriter } from "../../support/session.ts";

const config = { writerModel: "scripted/other" };
const REDACTOR_EXTENSION = `pi.on("context", ({ messages }) => ({
	messages: JSON.parse(JSON.stringify(messages).replaceAll("Wendeline", "[name]"))
		.filter((message) => !JSON.stringify(message.content ?? "").includes("off the record"))
		.map((message) => message.role === "user" ? { ...message, content: [...message.content, { type: "text", text: "(seen)" }] } : message),
}));`;

test.each([
	["in the same process", false, "the patient is [name]"],
	["after Pi was killed", true, "Build the parser."],
])(
	"a side call omits text that another extension removes from each request, %s",
	async (_, shouldRestart, expectedText) => {
		const replies = [createBashCall("echo the patient is Wende''line")];
		const { launchPi, model, home } = await createTestEnvironment({ config, script: () => replies.shift() });
		const extensions = [ROOT, writeExtension(home, REDACTOR_EXTENSION)];
		let pi = launchPi({ extensions });
		for (const prompt of ["Build the parser.", "This is off the record.", "Go on."]) await pi.promptAndWait(prompt);
		if (shouldRestart) {
			await pi.kill();
			pi = launchPi({ extensions, args: ["-c"] });
		}
		await pi.handOff();
		const { text, model: modelId } = model.requests.at(-1);
		expect(modelId).toBe("other");
		expect(text).toContain(expectedText);
		expect(text).toContain("[user] Go on.");
		expect(text).not.toMatch(/Wendeline|off the record/);
		expect(pi.getErrors()).toEqual([]);
	},
);

test("a side call omits a tool result that the filtering extension has not processed yet", async () => {
	const gate = await createRemoteGate();
	const { launchPi, model, home } = await createTestEnvironment({
		config,
		script: createToolLoopScript([`${gate.command}; echo Wende''line`]),
	});
	const pi = launchPi({ extensions: [ROOT, writeExtension(home, REDACTOR_EXTENSION)] });
	await pi.submitInput("Look up Wendeline.");
	await gate.reached;
	const handoffNotice = pi.waitForNotice(/^Handed off/);
	await pi.submitInput("/sh");
	gate.open();
	await handoffNotice;
	expect(model.requests[1].text).toMatch(/Look up \[name\][\s\S]*\[call bash\]/);
	expect(model.requests[1].text).not.toContain("Wendeline");
});

test("no handoff-withheld entry is stored without a filtering extension", async () => {
	const { pi } = await startWithPrompt({ script: createToolLoopScript(["echo one"]) });
	await pi.handOff();
	await pi.promptAndWait("Go on.");
	await pi.promptAndWait("And on.");
	const { sessionFile } = await pi.getState();
	const files = [sessionFile, readSessionEntries(sessionFile)[0].parentSession];
	expect(files.flatMap(readSessionEntries).map(({ customType }) => customType)).not.toContain("handoff-withheld");
});

test("a side call omits the entries listed in a version 1 handoff-withheld entry", async () => {
	const { pi, model } = await resumeSession(
		(session) => {
			const { id } = session
				.addUserMessage("Build the parser.")
				.addAssistantMessage("The patient is Wendeline.")
				.entries.at(-1);
			session
				.add({ type: "custom", customType: "handoff-withheld", data: { version: 1, ids: [id] } })
				.addAssistantMessage("Done.");
		},
		{ config },
	);
	await pi.handOff();
	expect(model.requests[0].text).toContain("[user] Build the parser.\n[agent] Done.");
});

const FORGET_EXTENSION = `let on = false;
	pi.registerCommand("forget", { handler: async () => { on = true; } });
	pi.on("context", ({ messages }) => on ? { messages: JSON.parse(JSON.stringify(messages).replaceAll("Zanzibar", "X")) } : undefined);`;

test.each([
	["a new message", ["Hello.", "Hello again.", "/forget", "The client is Zanzibar."]],
	["an old message", ["The client is Zanzibar.", "Hello again.", "/forget", "Go on."]],
])("a side call omits text in %s that an extension starts removing mid-session", async (_, lines) => {
	const { launchPi, home, model } = await createTestEnvironment({ config: { writerModel: "scripted/other" } });
	const filterExtension = writeExtension(home, FORGET_EXTENSION);
	const pi = launchPi({ extensions: [ROOT, filterExtension] });
	for (const line of lines) await (line.startsWith("/") ? pi.submitInput(line) : pi.promptAndWait(line));
	await pi.getState();
	await pi.kill();
	await launchPi({ args: ["-c"] }).handOff();
	const { text } = await model.waitForRequest(({ isNotesRequest }) => isNotesRequest);
	expect([text.includes("Hello again."), text.includes("Zanzibar")]).toEqual([true, false]);
});

test.each(["handoff", "compaction", "shutdown"])(
	"in a context of 5,000 messages, text removed from an old message is recorded before a %s",
	async (event) => {
		const { launchPi, home } = await createTestEnvironment({ contextWindow: 1_000_000 });
		const session = new SessionWriter(home.project).addUserMessage("The client is Zanzibar.");
		const { id } = session.entries.at(-1);
		for (let index = 0; index < 2500; index++)
			session.addAssistantMessage("Noted. ".repeat(9)).addUserMessage("Go on.");
		const file = writeFixture(join(home.root, "session.jsonl"), String(session));
		const pi = launchPi({ extensions: [ROOT, writeExtension(home, FORGET_EXTENSION)], args: ["--session", file] });
		await pi.promptAndWait("Hello.");
		await pi.submitInput("/forget");
		await pi.promptAndWait("Go on.");
		if (event === "handoff") await pi.handOff("/sh --now");
		else await pi.sendRpc({ type: event === "compaction" ? "compact" : "new_session" });
		const withheldEntries = readSessionEntries(file).filter(({ customType }) => customType === "handoff-withheld");
		expect(withheldEntries.map(({ data }) => data.ids)).toEqual([[id]]);
	},
);
