import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	ID_PATTERN,
	writeProjectFile,
} from "../../shelf/support.ts";
import { runCliJson } from "../../support/cli.ts";
import { createTestEnvironment } from "../../support/environment.ts";
import { writeFixture } from "../../support/home.ts";
import { getNotesRequests } from "../../support/model.ts";
import { startGatedHandoff, startWithPrompt } from "../../support/scenarios.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";
import { startWithBackgroundNotes } from "../notes/support.ts";

test.each(["/sh --save --now", "/sh --save"])(
	"%s runs git status once, and its snapshot has the uncommitted changes",
	async (command) => {
		const { home, launchPi } = await createTestEnvironment();
		const { remote } = createTeam(home);
		const tracePath = join(home.root, "trace.log");
		home.env.GIT_TRACE = tracePath;
		const pi = launchPi();
		await pi.promptAndWait("Add retries.");
		writeProjectFile(home, "upload.js", "saved\n");
		rmSync(tracePath);
		const [id] = ID_PATTERN.exec(await pi.runCommand(command, /^Saved/));
		expect(readFileSync(tracePath, "utf8").match(/git status/g)).toHaveLength(1);
		home.git("checkout", ".");
		await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
		expect(remote.git(["show", `refs/handoffs/${id}:changes.patch`])).toContain("+saved");
	},
);

test("/sh --save has the code and the branch from before its notes were written", async () => {
	const { home, model, launchPi } = await createTestEnvironment();
	const { remote } = createTeam(home);
	const pi = launchPi();
	await pi.promptAndWait("Add retries.");
	writeProjectFile(home, "upload.js", "saved\n");
	const template = `${createDocument()}\n{{#note "Task"}}{{/note}}\n{{file "upload.js"}}\n{{> git}}`;
	writeFixture(join(home.dataDirectory, "templates/code.hbs"), template);
	const gate = await startGatedHandoff({ pi, model }, undefined, "/sh --save --template code");
	home.git("checkout", "-b", "other-work");
	writeProjectFile(home, "upload.js", "later\n");
	gate.open();
	const [id] = ID_PATTERN.exec(await pi.waitForNotice(/^Saved/));
	expect((await runCliJson(home, ["show", id])).document).toMatch(/upload.js: saved\n.*Branch main/s);
	await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
	expect(remote.git(["show", `refs/handoffs/${id}:changes.patch`])).toContain("+saved");
});

test("/sh --save has the code from when the user chose Ready", async () => {
	const { home, model, launchPi } = await createTestEnvironment();
	const { remote } = createTeam(home);
	const answer = () => {
		writeProjectFile(home, "upload.js", "generated\n");
		return { value: "Ready" };
	};
	const pi = launchPi({ answer });
	await pi.promptAndWait("Add retries.");
	model.script = () => (getNotesRequests(model).length === 1 ? { text: "WAIT: the generator is running" } : undefined);
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
	expect(remote.git(["show", `refs/handoffs/${id}:changes.patch`])).toContain("+generated");
});

test("a cancelled /sh --save deletes its snapshot", async () => {
	const { pi, home, model } = await startWithPrompt();
	commitAll(home, { "upload.js": "one\n" });
	await startGatedHandoff({ pi, model }, undefined, "/sh --save");
	const listSnapshots = () => readdirSync(join(home.dataDirectory, "shelf/snapshots"));
	expect(listSnapshots()).toHaveLength(1);
	await pi.runCommand("/sh-cancel", /ancelled/);
	await expect.poll(listSnapshots).toEqual([]);
});

test("/sh --save takes a new snapshot if its own was deleted as abandoned", async () => {
	const { pi, home, model } = await startWithPrompt();
	commitAll(home, { "upload.js": "one\n" });
	const gate = await startGatedHandoff({ pi, model }, undefined, "/sh --save");
	rmSync(join(home.dataDirectory, "shelf/snapshots"), { recursive: true });
	writeProjectFile(home, "retry.js", "new\n");
	gate.open();
	const [id] = ID_PATTERN.exec(await pi.waitForNotice(/^Saved/));
	expect(existsSync(join(home.dataDirectory, "shelf/snapshots", id, "snapshot.json"))).toBe(true);
	expect((await runCliJson(home, ["show", id])).files).toEqual(["retry.js"]);
});

test("/sh --save with notes that were written ahead has the repository's state", async () => {
	const { pi, home, model } = await startWithBackgroundNotes();
	commitAll(home, { "upload.js": "one\n" });
	home.git("checkout", "-b", "upload-retries");
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	expect((await runCliJson(home, ["show", id])).document).toContain("upload-retries");
	expect(getNotesRequests(model)).toHaveLength(1);
});

test("/sh --save asks a question that the template makes conditional on git", async () => {
	const { pi, home, model } = await startWithPrompt();
	commitAll(home, { "upload.js": "one\n" });
	home.git("checkout", "-b", "upload-retries");
	const question = '{{#if git}}{{#note "Branch"}}The purpose of {{git.branch}}.{{/note}}{{/if}}';
	writeFixture(join(home.dataDirectory, "templates/branch.hbs"), `${createDocument()}\n${question}`);
	await pi.runCommand("/sh --save --template branch", /^Saved/);
	expect(getNotesRequests(model)[0].text).toContain("The purpose of upload-retries.");
});

test("/sh --save shelves the dossier with its notes if git status fails", async () => {
	const { home, launchPi } = await createTestEnvironment();
	commitAll(home, { "upload.js": "one\n" });
	const pi = launchPi();
	await pi.promptAndWait("Add retries.");
	writeProjectFile(home, ".git/index", "corrupt");
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --save", /^Saved/));
	expect((await runCliJson(home, ["show", id])).document).toContain("Add retries.");
	expect(existsSync(join(home.dataDirectory, "shelf/snapshots", id))).toBe(false);
	expect(pi.getNotices().at(-1)).toContain("was saved without its code");
});

test.skipIf(!hasTmux)("the terminal send dialog opens every file and line of the code in a pager", async () => {
	const { home, model } = await createTestEnvironment();
	const { remote } = createTeamWithOrigin(home);
	commitAll(home, { "upload.js": "a committed line\n" });
	for (let index = 10; index < 24; index++) writeProjectFile(home, `file${index}.js`, `line of file ${index}\n`);
	const terminal = await openTerminal(home);
	terminal.submitInput("Add retries.");
	await expect.poll(() => model.requests.length, { timeout: 30_000 }).toBe(1);
	terminal.submitInput("/sh --now --to @reviewer");
	await terminal.waitForScreen(/→ No\s+Read the code first/);
	terminal.press("Down", "Enter");
	await terminal.waitForScreen(/Sent, 15 files:.*file23.js/s);
	terminal.press("End");
	await terminal.waitForScreen(/\+line of file 23/);
	terminal.press("Escape");
	await terminal.waitForScreen(/→ No/);
	expect(remote.listRefs()).toBe("");
	terminal.press("Down", "Down", "Down", "Enter");
	await terminal.waitForScreen(/Sent handoff/);
});
