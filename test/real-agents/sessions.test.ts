import { globSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { zstdCompressSync } from "node:zlib";
import { expect, test } from "vitest";
import { commitAll } from "../shelf/support.ts";
import { runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { getDossierSection } from "../support/scenarios.ts";
import { createAgentEnvironment, createToolReply } from "./support.ts";

async function saveAndShow(home, source, options) {
	return runCliJson(home, ["show", (await runCliJson(home, ["save", "--from", source], options)).id], options);
}

test("a Claude Code session that entered a worktree is reported from that worktree", async () => {
	const { home, runProgram, queueReplies } = await createAgentEnvironment();
	commitAll(home, { "a.ts": "a" });
	queueReplies(
		createToolReply("EnterWorktree", { name: "lexer" }),
		createToolReply("Bash", { command: "echo >> a.ts" }),
	);
	await runProgram("claude", "-p", "Write the lexer.", "--allowedTools", "EnterWorktree,Bash");
	const { document, branch } = await saveAndShow(home, "claude");
	expect(document).toContain(`the worktree ${join(home.project, ".claude/worktrees/lexer")}`);
	expect(getDossierSection(document, "Files")).toContain("Changed, not committed: a.ts");
	expect(branch).toBe("worktree-lexer");
});

test("a Claude Code session that left its worktree is reported from the main one", async () => {
	const { home, runProgram, queueReplies } = await createAgentEnvironment();
	commitAll(home, { "a.ts": "a" });
	queueReplies(
		createToolReply("EnterWorktree", { name: "lexer" }),
		createToolReply("ExitWorktree", { action: "keep" }),
	);
	await runProgram("claude", "-p", "Write the lexer.", "--allowedTools", "EnterWorktree,ExitWorktree");
	expect((await saveAndShow(home, "claude")).branch).toBe("main");
});

test("Codex sessions are found from every worktree, and the newest is reported from its own", async () => {
	const { home, runProgram, queueReplies } = await createAgentEnvironment();
	commitAll(home, { "a.ts": "a" });
	const worktree = join(home.root, "linked");
	home.git("worktree", "add", "-b", "lexer", worktree);
	await runProgram("codex", "exec", "Write the parser.");
	queueReplies(createToolReply("exec_command", { cmd: "echo >> a.ts" }));
	await runProgram("codex", "exec", "--cd", worktree, "Write the lexer.");
	for (const cwd of [home.project, worktree]) {
		const sessions = await runCliJson(home, ["sessions"], { cwd });
		expect(sessions.map(({ title }) => title)).toEqual(["Write the lexer.", "Write the parser."]);
		const { document, branch } = await saveAndShow(home, "codex", { cwd });
		expect(getDossierSection(document, "Files")).toContain("Changed, not committed: a.ts");
		expect(branch).toBe("lexer");
	}
});

test("a file of a session that began above the project is found, and is not called deleted if it is missing", async () => {
	const { home, runProgram, queueReplies } = await createAgentEnvironment();
	const createWrite = (path) => createToolReply("Write", { file_path: join(home.root, path), content: "a" });
	queueReplies(createWrite("project/lexer.ts"), createWrite("other/parser.ts"));
	await runProgram("sh", "-c", 'cd .. && claude -p "Write the lexer." --allowedTools Write');
	const [file] = globSync(join(home.root, ".claude/projects/*/*.jsonl"));
	const copy = join(home.root, "copy.jsonl");
	writeFileSync(copy, readFileSync(file, "utf8").replaceAll(home.root, "/home/bob"));
	renameSync(join(home.root, "other"), join(home.root, "moved"));
	for (const source of [file, copy]) {
		const files = getDossierSection((await saveAndShow(home, source)).document, "Files");
		expect(files).toContain("Changed, not committed: lexer.ts");
		expect(files).toMatch(/Changed, but not found: \S*other\/parser\.ts/);
	}
});

test("a compressed Codex session is listed and read, also by a handoff from before its compression", async () => {
	const { home, runProgram } = await createAgentEnvironment();
	await runProgram("codex", "exec", "Write the parser.");
	await runProgram("codex", "exec", "Write the lexer.");
	const { id } = await saveAndShow(home, "codex");
	const [{ file }] = await runCliJson(home, ["sessions"]);
	// Codex compresses only sessions that have been idle for days.
	writeFileSync(`${file}.zst`, zstdCompressSync(readFileSync(file)));
	rmSync(file);
	expect(await runCliJson(home, ["sessions"])).toMatchObject([{ file: `${file}.zst` }, { title: "Write the parser." }]);
	expect((await runCli(home, ["search", id, "lexer"])).stdout).not.toContain("deleted or moved");
	expect((await saveAndShow(home, "codex")).document).toContain("Write the lexer.");
});

test("continue --in codex takes over from a Claude Code session that ran out of quota", async () => {
	const { home, model, runProgram, queueReplies } = await createAgentEnvironment();
	queueReplies({ status: 429, error: "Usage limit reached" });
	await runProgram("claude", "-p", "Write the lexer.");
	queueReplies(({ latestText }) =>
		createToolReply("exec_command", { cmd: `cat ${/The dossier: (\S+)/.exec(latestText)[1]}` }),
	);
	const { stderr, status } = await runCliProcess(home, ["continue", "--in", "codex"]);
	expect([status, stderr]).toEqual([0, expect.stringMatching(/session of Claude Code, .*: Write the lexer\./)]);
	expect(model.requests.at(-1).latestText).toMatch(/Write the lexer\.[\s\S]*429/);
});
