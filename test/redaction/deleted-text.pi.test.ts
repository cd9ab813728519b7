// Tests that text which the user deleted from a dossier does not return by any later route.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startWithBackgroundNotes } from "../extension/notes/support.ts";
import { commitFiles, setupAfterReplies } from "../record/support.ts";
import { createTeam, ID_PATTERN, readRemoteObjects } from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { readSessionEntries } from "../support/session.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";
import { handOffAndGetDossier, runLookups, withExtension } from "../support/user-messages.ts";

const PROMPT = "Build the export for Globex today.";

/** Runs `command`, deletes `pattern` in its editor, and resolves to the final notice. */
function deleteInEditor(pi, pattern = /Globex/g, command = "/sh --now --save --edit") {
	pi.answer = ({ prefill }) => ({ value: prefill.replace(pattern, "") });
	return pi.runCommand(command, /^(Saved|Handed off)/);
}

test("a deleted word is removed from notes that were written ahead", async () => {
	const environment = await startWithBackgroundNotes({ script: createNotesScript({ Findings: "Globex pays late." }) });
	await deleteInEditor(environment.pi);
	environment.model.script = () => ({ text: "Noted for Globex." });
	await environment.pi.promptAndWait("Go on.");
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier).toContain("[deleted] pays late.");
	expect(dossier).not.toContain("Globex");
});

test("a deleted word is removed from Pi's later compaction summary and from the session's own name", async () => {
	const environment = await startWithPrompt({ prompt: PROMPT, settings: { compaction: { keepRecentTokens: 1 } } });
	const { pi, model } = environment;
	await pi.promptAndWait("Go on.");
	await pi.sendRpc({ type: "set_session_name", name: "Globex export" });
	await deleteInEditor(pi);
	model.script = () => ({ text: "The export is for Globex." });
	expect((await pi.sendRpc({ type: "compact" })).success).toBe(true);
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier).toContain("The export is for [deleted].");
	expect(readFileSync((await pi.getState()).sessionFile, "utf8")).not.toContain("Globex");
});

test("a deleted word is removed from a side task's report", async () => {
	const { pi, model, launchPi } = await startWithPrompt({ prompt: PROMPT });
	const [id] = ID_PATTERN.exec(await deleteInEditor(pi));
	model.script = () => ({ text: "The fixture names Globex, and it passes." });
	const sidePi = launchPi();
	await sidePi.promptAndWait(`/takeover ${id}`);
	await sidePi.runCommand("/sh --return", /^Returned/);
	const { message } = await pi.waitForEvent((event) => event.message?.customType === "handoff-report");
	expect(JSON.stringify(message)).toContain("The fixture names [deleted], and it passes.");
	expect(JSON.stringify(message)).not.toContain("Globex");
});

test("a deleted commit stays out, and a deleted command returns when it runs again", async () => {
	const environment = await setupAfterReplies(
		[createBashCall('git commit --allow-empty -qm "Add Glo""bex export"'), createBashCall("ls missing-report")],
		(home) => commitFiles(home, { "a.js": "1" }),
	);
	await deleteInEditor(environment.pi, /^- \w+ Add Globex.*\n|^.*missing-report.*\n/gm, "/handoff --now");
	const replies = [createBashCall("ls missing-report")];
	environment.model.script = () => replies.shift();
	await environment.pi.promptAndWait("Check again.");
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "Git")).toContain("1 commit since");
	expect(dossier).not.toContain("Globex");
	expect(getDossierSection(dossier, "Commands")).toContain("`ls missing-report` → exit 2");
});

test("a deletion reaches an earlier session and its fork, until the user types the word again", async () => {
	const environment = await startWithPrompt({ prompt: PROMPT });
	const { pi } = environment;
	const { sessionFile: firstFile } = await pi.getState();
	await pi.handOff("/sh --now");
	await deleteInEditor(pi, /Globex/g, "/handoff --now");
	await pi.sendRpc({ type: "switch_session", sessionPath: firstFile });
	await pi.sendRpc({ type: "clone" });
	const { sessionFile: forkFile } = await pi.getState();
	expect(forkFile).not.toBe(firstFile);
	expect(await handOffAndGetDossier(environment, "/sh --now")).toContain("Build the export for [deleted] today.");
	await pi.sendRpc({ type: "switch_session", sessionPath: forkFile });
	await pi.promptAndWait("Globex has agreed to be named.");
	await pi.handOff("/sh --now");
	expect(await handOffAndGetDossier(environment, "/sh --now")).toMatch(
		/for \[deleted\] today.*#2 .*Globex has agreed/s,
	);
});

test("a handoff that was saved before a deletion is sent without the word", async () => {
	const { pi, home } = await startWithPrompt({ prompt: PROMPT });
	const { remote } = createTeam(home);
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save", /^Saved/));
	await deleteInEditor(pi, /Globex/g, "/sh --now --edit");
	await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
	expect(readRemoteObjects(remote)).toContain("Build the export for [deleted] today.");
	expect(readRemoteObjects(remote)).not.toContain("Globex");
});

test("deleting the dossier's own wording does not remove it from the next dossier", async () => {
	const environment = await startWithPrompt({ script: createNotesScript({ Rules: "> Build the parser." }) });
	await deleteInEditor(environment.pi, /^Pinned: .*\n|^### Last exchange\n/gm, "/handoff");
	expect(await handOffAndGetDossier(environment)).toMatch(/^Pinned: the user's standing rules.*^### Last exchange$/ms);
});

test.skipIf(!hasTmux)("a word deleted in the send dialog stays out of the shelf and of a later send", async () => {
	const { home } = await createTestEnvironment();
	const { remote } = createTeam(home);
	home.env.VISUAL = `sh ${writeFixture(join(home.root, "editor.sh"), `sed s/Globex//g "$1" > "$1.new" && mv "$1.new" "$1"`)}`;
	const terminal = await openTerminal(home);
	terminal.submitInput(PROMPT);
	await terminal.waitForScreen(/^ ?ok\b/m);
	terminal.submitInput("/sh --now --to @reviewer");
	await terminal.waitForScreen(/→ No/);
	terminal.press("Down", "Enter");
	await terminal.waitForScreen(/Review the dossier/);
	terminal.press("C-g");
	await terminal.waitForScreen(/User: Build the export for +today/);
	terminal.press("Enter");
	await terminal.waitForScreen(/Dossier: Build the export for today.*→ No/s);
	terminal.press("Enter");
	const [id] = ID_PATTERN.exec(await terminal.waitForScreen(/Nothing was sent.*handoff\s+\d{8}-\w{8}/s));
	await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
	const shelfFiles = globSync(join(home.dataDirectory, "shelf/{handoffs,documents,records}/*"));
	expect([readRemoteObjects(remote), ...shelfFiles.map((file) => readFileSync(file, "utf8"))].join()).not.toContain(
		"Globex",
	);
});

test("the order of entries decides what a deletion covers, even if they have later times", async () => {
	const environment = await resumeSession((session) => session.addUserMessage(PROMPT).addAssistantMessage("ok"), {
		sessionOptions: { startedAt: Date.now() + 120_000 },
	});
	const { id } = readSessionEntries(environment.file).find(({ message }) => message?.role === "user");
	await deleteInEditor(environment.pi, /Globex/g, "/handoff --now");
	expect(await runLookups(environment, { action: "read", id })).toContain("Build the export for [deleted] today.");
});

test("commits and edits count as the work's after a fast clock is corrected", async () => {
	const clockExtension = withExtension(
		`const RealDate = Date;
		globalThis.Date = class extends RealDate {
			constructor(...args) { super(...(args.length ? args : [Date.now()])); }
			static now() { return RealDate.now() + 120_000; }
		};
		pi.on("tool_execution_end", () => { globalThis.Date = RealDate; });`,
		"before",
	);
	const environment = await setupAfterReplies(
		[
			createBashCall("git commit --allow-empty -qm Checkpoint && node -e \"fs.writeFileSync('a.js', '2')\""),
			createBashCall("git checkout -qb side && git commit --allow-empty -qm Aside && git checkout -q main"),
		],
		(home) => {
			commitFiles(home, { "a.js": "1", "b.js": "1" });
			writeFixture(join(home.project, "b.js"), "2");
			return clockExtension(home);
		},
	);
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "Git")).toMatch(
		/1 commit since the work began.*Checkpoint.*branch side: 1 commit/s,
	);
	expect(getDossierSection(dossier, "Files")).toMatch(/Changed, not committed: a\.js\n.*before this work began: b\.js/);
});
