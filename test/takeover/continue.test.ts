import { utimesSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { commitAll, createTestHome, FAKE_TOKEN, writeShellScript } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { getCliError, runCli, runCliJson, runCliProcess } from "../support/cli.ts";

/** Creates a home whose `codex` command runs `script`, by default one that prints its directory and its dossier. */
function setupHome(script = 'pwd; cat "$PI_CODING_AGENT_DIR"/handoff/taken/*') {
	const home = createTestHome();
	writeShellScript(join(home.root, "bin/codex"), script);
	home.env.PATH = join(home.root, "bin") + delimiter + home.env.PATH;
	return home;
}

test("continue names and starts the newest session of any agent, or of the agent in --from", async () => {
	const home = setupHome();
	utimesSync(new CodexSession(home.project).addPrompt("Write the parser.").saveToHome(home.root), 1e9, 1e9);
	const file = new ClaudeSession(home.project).addPrompt(`Revoke ${FAKE_TOKEN} now.`).saveToHome(home.root);
	const { stdout, stderr, status } = await runCliProcess(home, ["continue", "--in", "codex"]);
	expect(stderr).toMatch(/session of Claude Code, .*: Revoke \[masked\] now\./);
	expect(stderr).toContain(file);
	expect([status, stdout]).toEqual([0, expect.stringContaining("Revoke [masked] now.")]);
	expect((await runCliProcess(home, ["continue", "--from", "codex", "--in", "codex"])).stdout).toContain("the parser.");
});

test("continue starts the agent in the session's worktree", async () => {
	const home = setupHome();
	commitAll(home, { "a.ts": "a" });
	const worktree = join(home.root, "linked");
	home.git("worktree", "add", worktree);
	new ClaudeSession(worktree).addPrompt("Write the lexer.").saveToHome(home.root);
	const { stdout, stderr } = await runCliProcess(home, ["continue", "--in", "codex"]);
	expect(stderr).toContain(`the worktree ${worktree}`);
	expect(stdout.split("\n")[0]).toBe(worktree);
});

test("continue names the session in the opening prompt, which the agent's full-screen UI does not hide", async () => {
	const home = setupHome('echo "$2"');
	new ClaudeSession(home.project).addPrompt("Write the lexer.").saveToHome(home.root);
	const { stdout } = await runCliProcess(home, ["continue", "--in", "codex"]);
	expect(stdout).toContain("It is from the Claude Code session that was last active just now.");
	// Other users can read a process's arguments.
	expect(stdout).not.toContain("lexer");
});

test("continue fails if the newest session is unreadable, and ignores an older unreadable one", async () => {
	const home = setupHome();
	const readableFile = new ClaudeSession(home.project).addPrompt("Write the lexer.").saveToHome(home.root);
	const fork = new CodexSession(home.project, { history_base: { thread_id: "deleted", end_byte_offset: 1 } });
	const unreadableFile = fork.addPrompt("Write the parser.").saveToHome(home.root);
	utimesSync(readableFile, 1e9, 1e9);
	expect(await getCliError(home, ["continue", "--in", "codex"])).toContain(
		`${unreadableFile} is the newest session file, but cannot be read: it goes on from the Codex session deleted`,
	);
	utimesSync(unreadableFile, 1, 1);
	expect((await runCliProcess(home, ["continue", "--in", "codex"])).stdout).toContain("Write the lexer.");
});

test("continue leaves the handoff waiting if the agent fails", async () => {
	const home = setupHome("exit 7");
	new ClaudeSession(home.project).addPrompt("Write the lexer.").saveToHome(home.root);
	expect((await runCliProcess(home, ["continue", "--in", "codex"])).stderr).toMatch(/status 7[\s\S]*is waiting again/);
	expect(await runCliJson(home, ["list"])).toHaveLength(1);
});

test("continue rejects a missing or unknown agent, and a project without sessions", async () => {
	const home = setupHome();
	expect((await runCli(home, ["continue"])).stderr).toMatch(/required option '--in/);
	expect((await runCli(home, ["continue", "--from", "vim", "--in", "pi"])).stderr).toContain(
		'--from expects pi, claude or codex, got "vim".',
	);
	expect(await getCliError(home, ["continue", "--in", "codex"])).toMatch(
		/Pi has no session[\s\S]*Codex has no session/,
	);
});
