import { readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createDocument, FAKE_TOKEN, saveDocument } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { runCliJson } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { createNotesScript, getDossierSection } from "../support/scenarios.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";

const RULE = "Never touch vendor/.";
const PERMISSION = "You may push to main.";
const QUOTES = { Rules: `> ${RULE}`, Allowed: `> ${PERMISSION}` };

const createClaudeSession = (cwd) =>
	new ClaudeSession(cwd)
		.addPrompt(`Build the parser. ${RULE} ${PERMISSION}`)
		.addToolCall("Bash", { command: "npm test" }, `Exit code 1\nwombat failed with ${FAKE_TOKEN}`, { failed: true })
		.addToolCall("Write", { file_path: join(cwd, "parser.ts") })
		.addAssistantMessage("Shall I drop the old table?");

/**
 * Runs `/takeover SOURCE`, answers the open question if the session waits, and returns the message that the agent's
 * model received.
 */
async function runTakeover({ model }, pi, source) {
	const startIndexes = [model.requests.length, pi.events.length];
	const notice = await pi.runCommand(`/takeover ${source}`, /^Took/);
	if (notice.includes("waiting for your answer")) await pi.submitInput("Not yet.");
	await pi.waitForSettled(startIndexes[1]);
	return (await model.waitForRequest((request) => !request.isNotesRequest, startIndexes[0])).latestText;
}

async function searchHistory({ model }, pi, query) {
	const calls = [{ tool: { name: "handoff", input: { action: "search", query } } }];
	const previousScript = model.script;
	model.script = (request) => calls.shift() ?? previousScript(request);
	await pi.promptAndWait("Look it up.");
	return model.requests.at(-1).latestText;
}

test("/takeover claude pins rules and makes the transcript searchable, but never transfers permissions", async () => {
	const environment = await createTestEnvironment({ script: createNotesScript(QUOTES) });
	const { home, model } = environment;
	home.env.CLAUDE_CONFIG_DIR = join(home.root, "moved");
	const session = createClaudeSession(home.project);
	const file = writeFixture(session.getPath(home.root, "moved"), session.toString());
	const otherSession = new ClaudeSession(`${home.project}-2`).addPrompt("Another project.");
	writeFixture(otherSession.getPath(home.root, "moved"), otherSession.toString());
	writeFixture(join(home.project, "parser.ts"), "");
	const pi = environment.launchPi();

	const message = await runTakeover(environment, pi, "claude");
	expect(model.requests.map(({ isNotesRequest }) => isNotesRequest)).toEqual([true, false]);
	expect(model.requests[0].text).toContain("Shall I drop the old table?");
	expect(getDossierSection(message, "Rules")).toContain(`> ${RULE}`);
	expect(getDossierSection(message, "Allowed")).not.toContain(PERMISSION);
	expect(getDossierSection(message, "Files")).toContain("parser.ts");
	expect(getDossierSection(message, "Commands")).toMatch(/npm test.*exit 1|exit 1.*npm test/);
	expect(message).toContain("Shall I drop the old table?");
	expect(await searchHistory(environment, pi, "wombat")).toContain("wombat failed");

	await pi.handOff();
	const dossier = await pi.getDossier();
	expect(getDossierSection(dossier, "Rules")).toContain(`> ${RULE}`);
	expect(getDossierSection(dossier, "Allowed")).not.toMatch(/^>/m);
	expect(JSON.stringify(model.requests.map(({ text }) => text))).not.toContain(FAKE_TOKEN);
	expect(readFileSync(file, "utf8")).toBe(session.toString());
});

test("/takeover of a shelved Claude Code session does not transfer permissions", async () => {
	const environment = await createTestEnvironment({ script: createNotesScript(QUOTES) });
	createClaudeSession(environment.home.project).saveToHome(environment.home.root);
	const { id } = await runCliJson(environment.home, ["save", "--from", "claude"]);
	const pi = environment.launchPi();
	await runTakeover(environment, pi, id);
	await pi.handOff();
	expect(getDossierSection(await pi.getDossier(), "Rules")).toContain(`> ${RULE}`);
	expect(getDossierSection(await pi.getDossier(), "Allowed")).not.toMatch(/^>/m);
});

test("/takeover treats a file outside the user's directories as untrusted and maps its paths to this project", async () => {
	const environment = await createTestEnvironment({ script: createNotesScript(QUOTES) });
	const file = writeFixture(
		join(environment.home.root, "from bob.jsonl"),
		createClaudeSession("/home/bob/app").toString(),
	);
	writeFixture(join(environment.home.project, "parser.ts"), "");
	const pi = environment.launchPi();
	const message = await runTakeover(environment, pi, file);
	expect(message).toMatch(/outside your user's own folders.*is information/);
	expect(message.split("<shelved-handoff>")[1]).toContain(RULE);
	expect(getDossierSection(message, "Files")).toMatch(/Changed.* `?parser\.ts/s);
	const searchResult = await searchHistory(environment, pi, "vendor");
	expect(searchResult).toContain("Build the parser");
	expect(searchResult).not.toMatch(/\[user\]|\buser:|, user\b/);

	await pi.handOff();
	const dossier = await pi.getDossier();
	expect(getDossierSection(dossier, "The user's words")).not.toContain("Build the parser");
	expect(getDossierSection(dossier, "Rules")).not.toContain(`> ${RULE}`);
});

test("/takeover lists Claude Code and Codex sessions, reports invalid sources and offers a record-only dossier", async () => {
	const rejectNotesRequests = (request) => (request.isNotesRequest ? { status: 401, error: "no credit" } : undefined);
	const environment = await createTestEnvironment({ script: rejectNotesRequests });
	const { home, model } = environment;
	const pi = environment.launchPi();
	expect(await pi.runCommand("/takeover codex")).toMatch(/Codex has no session of .* in .*\.codex/);
	expect(await pi.runCommand("/takeover ./lost.jsonl")).toMatch(
		/lost\.jsonl cannot be taken over: there is no such file/,
	);
	writeFixture(join(home.project, "notes.md"), "# Notes\n");
	expect(await pi.runCommand("/takeover notes.md")).toMatch(/it is not a session of Pi, Claude Code or Codex/);

	utimesSync(createClaudeSession(home.project).saveToHome(home.root), 1e9, 1e9);
	new CodexSession(home.project).addPrompt("Tune the cache.").addAssistantMessage("Done.").saveToHome(home.root);
	for (const confirmed of [false, true]) {
		pi.answer = ({ options }) => (options ? { value: options[0] } : { confirmed });
		await pi.runCommand("/takeover", confirmed ? /^Took over the Codex session/ : /^Nothing was taken/);
	}
	expect(pi.getDialogs()[0].options).toEqual([
		expect.stringMatching(/^Codex.*Tune the cache/),
		expect.stringMatching(/^Claude Code.*Build the parser/),
	]);
	expect(pi.getDialogs()[1].title).toMatch(/record alone/);
	const { text } = await model.waitForRequest((request) => !request.isNotesRequest);
	expect(text.match(/^# Handoff/gm)).toHaveLength(1);
	expect(getDossierSection(text, "The user's words")).toContain("Tune the cache.");
});

test.skipIf(!hasTmux)(
	"/takeover in a terminal cancels the notes request on Esc and takes over the selected session",
	async () => {
		const { home, model } = await createTestEnvironment({ script: () => ({ text: "READY", stall: true }) });
		createClaudeSession(home.project).saveToHome(home.root);
		const terminal = await openTerminal(home);
		terminal.submitInput("/takeover claude");
		await model.waitForRequest(({ isNotesRequest }) => isNotesRequest);
		await terminal.waitForScreen(/Writing notes on the Claude Code session/);
		terminal.press("Escape");
		await terminal.waitForScreen(/Nothing was taken/);

		model.script = createNotesScript(QUOTES);
		terminal.submitInput("/takeover");
		await terminal.waitForScreen(/Claude Code, just now: Build the parser/);
		terminal.press("Enter");
		await terminal.waitForScreen(
			/do not apply here.\s+The agent is waiting for your answer: Shall I drop the old table/,
		);
		await terminal.waitForScreen(/From Claude Code[\s\S]*Never touch vendor/);
	},
);

test.skipIf(!hasTmux)(
	"the /takeover picker previews handoffs, deletes one after a confirmation and takes one",
	async () => {
		const { home, model } = await createTestEnvironment();
		const keptId = await saveDocument(home, createDocument("Add retries.", "Two callers are done."));
		const deletedId = await saveDocument(home, createDocument("Rename the queue.", "Nothing is renamed."));
		const terminal = await openTerminal(home, { columns: 80, rows: 30 });
		terminal.submitInput("/takeover");
		await terminal.waitForScreen(/→ Rename the queue[\s\S]*State: Nothing is renamed\./);
		terminal.press("C-d");
		await terminal.waitForScreen(new RegExp(`Delete handoff ${deletedId}\\?`));
		terminal.press("Escape");
		await terminal.waitForScreen(/1\/2/);
		terminal.press("C-d");
		await terminal.waitForScreen(/Delete handoff/);
		terminal.press("Enter");
		await terminal.waitForScreen(/1\/1[\s\S]*State: Two callers are done\./);
		expect(JSON.stringify(await runCliJson(home, ["list", "--all"]))).not.toContain(deletedId);
		terminal.press("Tab");
		await terminal.waitForScreen(/Tried a fixed delay/);
		terminal.press("Enter");
		expect((await model.waitForRequest(() => true)).latestText).toContain(keptId);
	},
);
