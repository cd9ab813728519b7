import { globSync, rmSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { createTestHome, saveDocument, writeShellScript } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";

const listFiles = (home, pattern) => globSync(join(home.dataDirectory, pattern));

test("the dossier file of take --in is removed if the agent fails, and when the handoff is closed", async () => {
	const home = createTestHome();
	home.env.PATH = join(home.root, "bin") + delimiter + home.env.PATH;
	const id = await saveDocument(home);
	for (const [script, fileCount] of [
		["exit 7", 0],
		["exit 0", 1],
	]) {
		writeShellScript(join(home.root, "bin/codex"), script);
		await runCliProcess(home, ["take", id, "--in", "codex"]);
		expect(listFiles(home, "taken/*")).toHaveLength(fileCount);
	}
	await runCliJson(home, ["done", id]);
	expect(listFiles(home, "taken/*")).toEqual([]);
});

test("handoffs share one private copy of a Claude Code session, which goes with the last of them", async () => {
	const home = createTestHome();
	const session = new ClaudeSession(home.project).addPrompt("Write the lexer.");
	const save = async (title) =>
		(await runCliJson(home, ["save", "--from", session.saveToHome(home.root), "--title", title])).id;
	await save("Superseded");
	const firstId = await save("Superseded");
	session.addAssistantMessage("The wombat table is the cause.");
	const subagentFile = join(session.getPath(home.root).replace(/\.jsonl$/, ""), "subagents/agent-a1.jsonl");
	writeFixture(subagentFile, "{}\n");
	const secondId = await save("Second");
	await runCliJson(home, ["save", "--from", new CodexSession(home.project).addPrompt("Go.").saveToHome(home.root)]);
	rmSync(join(home.root, ".claude"), { recursive: true });
	expect(listFiles(home, "**/*.jsonl").map((file) => statSync(file).mode & 0o077)).toEqual([0, 0]);

	await runCliJson(home, ["done", firstId]);
	expect((await runCli(home, ["search", secondId, "wombat"])).stdout).toContain("table is the cause");
	await runCliJson(home, ["rm", secondId]);
	expect(listFiles(home, "**/*.jsonl")).toEqual([]);
});
