// Tests the title of a dossier that has no Task note.

import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCliJson } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { startWithPrompt } from "../support/scenarios.ts";
import { createTeam, createTestHome, ID_PATTERN, saveDocument, sendToReviewer } from "./support.ts";

async function saveNow(home, pi, goal = "") {
	const [id] = ID_PATTERN.exec(await pi.runCommand(`/sh --save --now ${goal}`.trim(), /^Saved/));
	return runCliJson(home, ["show", id]);
}

const getResavedTitle = async (home, document) =>
	(await runCliJson(home, ["show", await saveDocument(home, document)])).title;

test("a teammate's handoff that is taken and saved at once keeps its title", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const id = await sendToReviewer(createTeam(createTestHome(), home).sender);
	const pi = launchPi({ answer: () => ({ confirmed: true }) });
	await pi.runCommand(`/takeover ${id}`, /^Took/);
	await pi.waitForEvent(({ type }) => type === "agent_end", 0);
	const { title, document } = await saveNow(home, pi);
	expect(title).toBe("Add retries to the uploader.");
	expect(await getResavedTitle(home, document)).toBe("Untitled");
});

test("a dossier that is saved as a file is titled with its goal or its first request", async () => {
	const { home, pi } = await startWithPrompt({ prompt: "hi" });
	await pi.promptAndWait("Build the export.\n\nUse CSV.");
	await pi.promptAndWait("Add a header row.");
	const { title, document } = await saveNow(home, pi);
	expect([title, await getResavedTitle(home, document)]).toEqual(Array(2).fill("Build the export. Use CSV."));
	expect(await getResavedTitle(home, (await saveNow(home, pi, "Write the docs")).document)).toBe("Write the docs");
});

test("a session file from outside the agent's directory is titled with its first request", async () => {
	const { home, pi } = await startWithPrompt({ prompt: "Build the export." });
	const copyPath = join(home.root, "copy.jsonl");
	copyFileSync((await pi.getState()).sessionFile, copyPath);
	expect((await runCliJson(home, ["save", "--from", copyPath])).title).toBe("Build the export.");
});
