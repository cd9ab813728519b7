// Tests that what a tool printed from a private file, and what an extension withheld, reaches no model.

import { expect, test } from "vitest";
import { handOffAndGetRecord, setupAfterReplies } from "../record/support.ts";
import { writeProjectFile } from "../shelf/support.ts";
import { ClaudeSession } from "../support/agent-transcripts.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { createBashCall, getNotesRequests } from "../support/model.ts";
import { createToolLoopScript, startWithPrompt } from "../support/scenarios.ts";
import { readSessionEntries } from "../support/session.ts";
import { runLookups, withExtension } from "../support/user-messages.ts";

const ENV_TEXT = "TENANT=mulberry\nPORT=3000\n";
const writeEnvFile = (home) => void writeProjectFile(home, ".env", ENV_TEXT);
const config = { writerModel: "scripted/other" };

test("the history and a side call omit the output of cat .env", async () => {
	const environment = await setupAfterReplies([createBashCall("cat .env")], writeEnvFile, { config });
	const entries = readSessionEntries((await environment.pi.getState()).sessionFile);
	const { id } = entries.find(({ message }) => message?.role === "toolResult");
	await environment.pi.handOff();
	expect(getNotesRequests(environment.model)[0].text).not.toContain("mulberry");
	const results = await runLookups(environment, { action: "search", query: "TENANT" }, { action: "read", id });
	expect(results).toContain("[left out: from a file for secrets]");
	expect(results).not.toContain("mulberry");
});

test("a private value is omitted whichever script printed it, and the rest of the output is kept", async () => {
	const code = 'text(await tools.read({ path: ".env" }))';
	const replies = [
		{ tool: { name: "codemode", input: { code } } },
		createBashCall("cat .e*v; echo served on port 30''00"),
		createBashCall("set -a; . ./.en?; printenv TENANT"),
		createBashCall(`node -p 'JSON.stringify(util.parseEnv(String(fs.readFileSync(".e" + "nv"))))'`),
		createBashCall("source .env && echo tenant $TENANT is rea''dy"),
	];
	const { pi } = await setupAfterReplies(replies, writeEnvFile, { settings: { defaultTools: ["+codemode"] } });
	const dossier = await handOffAndGetRecord(pi);
	expect(dossier).toMatch(/served on port 3000.*tenant \[masked\] is ready/s);
	expect(dossier).not.toContain("mulberry");
});

test.each([
	["Read", { file_path: "C:\\app\\.env" }, "1→TENANT=mulberry"],
	["Grep", { pattern: "TEN", path: ".env", output_mode: "content" }, "1:TENANT=mulberry"],
	["PowerShell", { command: "Get-Content .env" }, "TENANT=mulberry"],
	["Bash", { command: "base64 client.p12" }, "mulberry"],
])("a takeover omits what Claude Code's %s printed from a private file that is gone", async (tool, input, output) => {
	const { home, model, launchPi } = await createTestEnvironment();
	new ClaudeSession(home.project)
		.addPrompt("Fix the tenant lookup.")
		.addToolCall(tool, input, output)
		.addAssistantMessage("Found it.")
		.saveToHome(home.root);
	await launchPi().promptAndWait("/takeover claude");
	const [notesRequest, agentRequest] = model.requests.map(({ text }) => text);
	expect([notesRequest, agentRequest].join()).not.toContain("mulberry");
	expect(notesRequest).toContain("[left out: from a file for secrets]");
});

test("a takeover and a search omit what a context hook hid from the model in Pi", async () => {
	const environment = await startWithPrompt({
		prompt: "Look up the ward of Wendeline, and fix the roster.",
		script: createToolLoopScript(["echo the patient has mea''sles"]),
		pi: withExtension(`pi.on("context", ({ messages }) => ({
			messages: JSON.parse(JSON.stringify(messages).replaceAll("Wendeline", "someone"))
				.map((message) => message.role === "toolResult" ? { ...message, content: [{ type: "text", text: "Confidential." }] } : message),
		}));`),
	});
	await environment.pi.quit();
	const { model } = environment;
	const startIndex = model.requests.length;
	const pi = environment.launchPi();
	await pi.promptAndWait("/takeover pi");
	expect(model.requests.at(-1).text).toContain(
		"Look up the ward of [left out of the context by an extension], and fix",
	);
	expect(await runLookups({ pi, model }, { action: "search", query: "patient ward" })).toContain("fix the roster");
	expect(
		model.requests
			.slice(startIndex)
			.map(({ text }) => text)
			.join(),
	).not.toMatch(/measles|Wendeline/);
});
