// Plants each kind of sensitive text in a session, and looks for it in every output of every interface.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { startTestDashboard } from "../dashboard/support.ts";
import {
	connectMcpClient,
	createTeam,
	ID_PATTERN,
	readRemoteObjects,
	setWebhookUrl,
	startWebhookReceiver,
	writeProjectFile,
} from "../shelf/support.ts";
import { runCli } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { createNotesScript } from "../support/scenarios.ts";
import { SessionWriter } from "../support/session.ts";
import { runLookups, withExtension } from "../support/user-messages.ts";

const wordArbitrary = fc.stringMatching(/^(?:[bdgklmr][aiou]){5}$/);
const passwordArbitrary = fc.stringMatching(/^[G-Z][g-z]\d[g-z][G-Z]\d[g-z][G-Z][g-z]\d[g-z][G-Z]$/);
const caseArbitrary = fc.record({
	sensitive: fc.record({
		keyInKnownFormat: fc.stringMatching(/^ghp_(?:[a-z][A-Z]\d){12}$/),
		passwordInContext: passwordArbitrary,
		valueInUnreadFile: passwordArbitrary,
		privateOutput: wordArbitrary,
		withheldResult: wordArbitrary,
		withheldName: wordArbitrary,
		deletedWord: wordArbitrary,
	}),
	privateFile: fc.constantFrom(".env", "api/.env.local", "ignored/prod.env"),
	printingTool: fc.constantFrom("read", "bash", "unknown_tool"),
	loadOrder: fc.constantFrom("before", "after"),
	ordinary: fc.tuple(wordArbitrary, fc.constantFrom("größer als 2*3", "port 3000 in development", "请修复 a_b")),
});

function writeSession(home, { sensitive, privateFile, printingTool }, ordinaryText) {
	const printed = `TENANT=${sensitive.privateOutput}\nPORT=3000\nNODE_ENV=development\n`;
	writeProjectFile(home, ".gitignore", ".env*\nignored/\n");
	writeProjectFile(home, privateFile, printed);
	writeProjectFile(home, "ignored/deep/.env", `WAREHOUSE=${sensitive.valueInUnreadFile}\n`);
	writeProjectFile(home, "leaky.js", `connect("${sensitive.valueInUnreadFile}");\n`);
	writeProjectFile(home, "clean.js", `// ${ordinaryText}\n`);
	const args = { read: { path: privateFile }, bash: { command: "printenv" }, unknown_tool: { target: "settings" } };
	const session = new SessionWriter(home.project)
		.addUserMessage(`${ordinaryText} Export for ${sensitive.deletedWord} with ${sensitive.keyInKnownFormat}.`)
		.addToolCall("bash", { command: `DB_PASSWORD=${sensitive.passwordInContext} ./export` }, ordinaryText)
		.addToolCall(printingTool, args[printingTool], printed)
		.addToolCall("bash", { command: "export-roster" }, `The patient has ${sensitive.withheldResult}.`)
		.addUserMessage(`Send the export to ${sensitive.withheldName} when it is ready.`)
		.addAssistantMessage(`The export works with ${sensitive.passwordInContext} and ${sensitive.valueInUnreadFile}.`);
	const file = writeFixture(join(home.agentDir, "sessions/--planted--/planted.jsonl"), String(session));
	return { file, entryIds: session.entries.filter(({ type }) => type === "message").map(({ id }) => id) };
}

/** Resolves to the text of every output, by its name. */
async function collectOutputs(testCase, ordinaryText) {
	const { withheldName, deletedWord, passwordInContext, valueInUnreadFile, keyInKnownFormat } = testCase.sensitive;
	// A model or the user may repeat these. They cannot know private output or withheld text from a dossier.
	const repeatedText = `${ordinaryText} ${[deletedWord, passwordInContext, valueInUnreadFile, keyInKnownFormat].join(" or ")}`;
	const { home, model, launchPi } = await createTestEnvironment();
	const { recipient, remote } = createTeam(home);
	const webhook = await startWebhookReceiver();
	setWebhookUrl(home, remote, webhook.url, { debug: true, writerModel: "scripted/other" });
	const { file, entryIds } = writeSession(home, testCase, ordinaryText);
	const hook = `pi.on("context", ({ messages }) => ({
		messages: JSON.parse(JSON.stringify(messages).replaceAll("${withheldName}", "someone").replace(/The patient has \\w+/g, "Confidential")),
	}));`;
	const answer = ({ prefill }) => (prefill ? { value: prefill.replaceAll(deletedWord, "") } : { confirmed: true });
	const pi = launchPi({ ...withExtension(hook, testCase.loadOrder)(home), args: ["--session", file], answer });
	await pi.runCommand("/sh --now --save --edit", /^Saved/);

	model.script = () => ({ status: 400, error: repeatedText });
	pi.answer = () => ({ confirmed: false });
	await pi.runCommand("/sh", /failed/);
	await pi.waitForEvent(
		({ statusKey, statusText }) => statusKey === "handoff" && !statusText,
		pi.events.findLastIndex(({ method }) => method === "notify"),
	);
	pi.answer = answer;
	model.script = createNotesScript({ Task: repeatedText, Findings: repeatedText });
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	const [sentId] = ID_PATTERN.exec(await pi.runCommand(`/sh --to @reviewer --note ${repeatedText}`, /^Sent/));
	await pi.runCommand(`/sh-reply ${sentId} ${repeatedText}`, /^Replied/);
	await pi.handOff();
	const outputs = { sideCalls: model.requests.map(({ text }) => text).join(), dossier: await pi.getDossier() };
	const readIds = [...entryIds, "words", "files", "commands"];
	const lookups = [
		{ action: "search", query: "export TENANT patient" },
		...readIds.map((entry) => ({ action: "read", id: entry })),
	];
	outputs.tool = await runLookups({ pi, model }, ...lookups);
	const { sessionFile, sessionName } = await pi.getState();
	Object.assign(outputs, { sessionName, newSession: readFileSync(sessionFile, "utf8") });

	const runCommands = async (user, ...commands) => {
		const results = [];
		for (const args of commands) results.push(await runCli(user, args));
		expect(results.map(({ status, stderr }) => (status === 0 ? "" : stderr)).join("")).toBe("");
		return results.map(({ stdout, stderr }) => stdout + stderr).join();
	};
	outputs.cliHistory = await runCommands(
		home,
		["search", id, "export TENANT patient"],
		...readIds.map((entry) => ["read", id, entry]),
	);
	outputs.cliShelf = await runCommands(
		home,
		["list"],
		["sessions"],
		["show", id],
		["reply", sentId, repeatedText, "--yes"],
		["view", "--out", "-"],
	);
	const { call } = await connectMcpClient(home);
	const mcpResults = [await call("search", { id, query: "export TENANT patient" }), await call("show", { id })];
	for (const entry of readIds) mcpResults.push(await call("read", { id, entry }));
	mcpResults.push(await call("reply", { id: sentId, text: repeatedText, confirmed: true }));
	outputs.mcp = JSON.stringify(mcpResults);
	const { callApi } = await startTestDashboard(home);
	outputs.dashboard = JSON.stringify([
		await callApi(`handoffs/${id}`),
		await callApi(`handoffs/${sentId}/reply`, { text: repeatedText }),
	]);
	outputs.teammate = await runCommands(recipient, ["take", sentId, "--yes"], ["show", sentId, "--patch"]);

	model.script = (request) => (request.isNotesRequest ? undefined : { text: repeatedText });
	const sidePi = launchPi();
	await sidePi.promptAndWait(`/takeover ${id}`);
	await sidePi.runCommand("/sh --return", /^Returned/);
	outputs.report = JSON.stringify(await pi.waitForEvent(({ message }) => message?.customType === "handoff-report"));
	// This save would supersede `id` if that were still waiting.
	outputs.cliImport = await runCommands(home, ["save", "--from", file, "--json"]);
	const startIndex = model.requests.length;
	await launchPi().promptAndWait(`/takeover ${file}`);
	outputs.takeover = model.requests
		.slice(startIndex)
		.map(({ text }) => text)
		.join();

	await webhook.waitForPosts(5);
	const readFiles = (pattern) =>
		globSync(join(home.dataDirectory, pattern))
			.map((path) => readFileSync(path, "utf8"))
			.join();
	return {
		...outputs,
		webhook: webhook.posts.map(({ body }) => body).join(),
		remote: readRemoteObjects(remote),
		shelf: readFiles("shelf/{handoffs,documents,records,events,secrets}/*"),
		debugLog: readFiles("debug.log"),
	};
}

test("no output has sensitive text of any kind, and every output has the ordinary text unchanged", async () => {
	await fc.assert(
		fc.asyncProperty(caseArbitrary, async (testCase) => {
			const ordinaryText = `Keep ${testCase.ordinary.join(" ")}.`;
			const outputs = Object.entries(await collectOutputs(testCase, ordinaryText));
			const leaks = outputs.flatMap(([name, text]) =>
				Object.entries(testCase.sensitive).flatMap(([kind, value]) =>
					text.includes(value) ? `${kind} in ${name}` : [],
				),
			);
			expect(leaks).toEqual([]);
			expect(outputs.flatMap(([name, text]) => (text.includes(ordinaryText) ? [] : name))).toEqual([]);
		}),
		{ seed: 19, numRuns: 3, unbiased: true, endOnFailure: true, includeErrorInReport: true },
	);
}, 300_000);
