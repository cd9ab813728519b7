// Tests the attribution of file changes and the git state in the record.
import { mkdirSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { commitFiles, handOffAndGetRecord, setupAfterReplies } from "./support.ts";

/** Maps each path in the dossier's Files section to the state that it is listed under. */
function parseFileStates(dossier) {
	const lines = [...getDossierSection(dossier, "Files").matchAll(/^- (.+?): (.+)/gm)];
	return Object.fromEntries(lines.flatMap(([, state, paths]) => paths.split(", ").map((path) => [path, state])));
}

test("moves, mode changes, submodule edits, earlier deletions and user edits are attributed correctly", async () => {
	const command = "git mv a.ts b.ts && chmod +x run.sh && echo more >> lib/inner.ts && node -e 'fs.rmSync(`c.ts`)'";
	const { pi, home } = await setupAfterReplies([createBashCall(command)], (home) => {
		const library = join(home.root, "library");
		home.git("init", library);
		commitFiles(home, { "inner.ts": "1\n", "theirs.ts": "1\n" }, library);
		home.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib");
		commitFiles(home, { "a.ts": "a\n", "c.ts": "c\n", "run.sh": "x\n", "old.ts": "o\n", "notes.md": "n\n" });
		rmSync(join(home.project, "old.ts"));
		writeFixture(join(home.project, "lib/theirs.ts"), "2\n");
	});
	// File times come from a coarser clock, which can be several milliseconds behind.
	const idleAt = Date.now();
	while (statSync(writeFixture(join(home.project, "notes.md"), "the user's own\n")).ctimeMs <= idleAt + 1);
	for (const _ of [1, 2]) {
		expect(parseFileStates(await handOffAndGetRecord(pi))).toEqual({
			"a.ts": "Deleted, not committed",
			"c.ts": "Deleted, not committed",
			"b.ts": "Changed, not committed",
			"run.sh": "Changed, not committed",
			"lib/inner.ts": "Changed, not committed",
			"notes.md": "Changed while the agent was idle, not committed",
			"old.ts": "Not committed before this work began",
			"lib/theirs.ts": "Not committed before this work began",
		});
	}
});

test("without a start snapshot, a deletion is dated by its directory's mtime or reported as uncertain", async () => {
	const { pi } = await resumeSession((session, home) => {
		commitFiles(home, { "quiet/old.ts": "1", "busy/unclear.ts": "2", "busy/named.ts": "3" });
		for (const path of ["quiet/old.ts", "busy/unclear.ts", "busy/named.ts"]) rmSync(join(home.project, path));
		utimesSync(join(home.project, "quiet"), 1000, 1000);
		session.clockMs = Date.now() + 2000;
		utimesSync(join(home.project, "busy"), new Date(), new Date(Date.now() + 5000));
		session
			.addUserMessage("Clean up.")
			.addToolCall("bash", { command: "cd busy && rm n*.ts" }, "")
			.addAssistantMessage("Done.");
	});
	expect(parseFileStates(await handOffAndGetRecord(pi))).toEqual({
		"quiet/old.ts": "Not committed before this work began",
		"busy/unclear.ts": "Missing, perhaps since before this work began",
		"busy/named.ts": "Deleted, not committed",
	});
});

test.each([
	["merge", "A merge is in progress"],
	["rebase", "A rebase of main is in progress"],
	["cherry-pick", "A cherry-pick is in progress"],
])("the Git section reports a %s that stopped on conflicts", async (operation, expectedText) => {
	const { pi } = await setupAfterReplies([createBashCall(`git ${operation} other`)], (home) => {
		commitFiles(home, { "a.txt": "base\n" });
		home.git("checkout", "-b", "other");
		commitFiles(home, { "a.txt": "other\n" });
		home.git("checkout", "main");
		commitFiles(home, { "a.txt": "main\n" });
	});
	expect(getDossierSection(await handOffAndGetRecord(pi), "Git")).toMatch(
		new RegExp(`${expectedText}.*\n.*conflicts.* a\\.txt\n`),
	);
});

test("the Git section reports commits in another worktree and in the stash", async () => {
	const commands = [
		"git worktree add -b fix ../fix && cd ../fix && echo 2 > a.txt && git commit -am 'Fix it'",
		"echo 3 > a.txt && git stash push -m parked",
	];
	const { pi, home } = await setupAfterReplies(commands.map(createBashCall), (home) =>
		commitFiles(home, { "a.txt": "1\n" }),
	);
	const gitSection = getDossierSection(await handOffAndGetRecord(pi), "Git");
	expect(gitSection).toMatch(new RegExp(`branch fix in worktree ${join(home.root, "fix")}: 1 commit, .* Fix it`));
	expect(gitSection).toMatch(/the stash: 1 commit, .*parked/);
});

test("the Files section lists a tracked file among 5,000 new files and counts the omitted ones", async () => {
	const script = "for (let n = 0; n < 5000; n++) fs.writeFileSync(`out/` + n, ``); fs.writeFileSync(`main.ts`, `2`)";
	const { pi } = await setupAfterReplies([createBashCall(`node -e '${script}'`)], (home) => {
		commitFiles(home, { "main.ts": "1" });
		mkdirSync(join(home.project, "out"));
	});
	for (const _ of [1, 2]) {
		const dossier = await handOffAndGetRecord(pi);
		const listedPaths = Object.keys(parseFileStates(dossier));
		expect(listedPaths).toContain("main.ts");
		expect(listedPaths.length + Number(/\[(\d+) files cut/.exec(dossier)[1])).toBe(5001);
	}
});

test("the Files section keeps a leading @ in a path", async () => {
	const { pi } = await setupAfterReplies([{ tool: { name: "write", input: { path: "@types/a.d.ts", content: "x" } } }]);
	expect(parseFileStates(await handOffAndGetRecord(pi))).toEqual({ "@types/a.d.ts": "Changed, not committed" });
});
