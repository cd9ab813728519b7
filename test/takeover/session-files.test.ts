import { randomBytes } from "node:crypto";
import { readFileSync, renameSync, statSync, truncateSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { listWorktreeRoots } from "../../src/git/worktrees.ts";
import { getSessionCopyPath } from "../../src/transcript/session-copies.ts";
import { readSessionBlocks, readSessionFile, readSessionPrefix } from "../../src/transcript/session-file.ts";
import { commitAll, createTestHome } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { getCliError, runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";

test("sessions finds a session directory whose name differs in case, as a Windows drive letter can", async () => {
	const home = createTestHome();
	const directory = dirname(new ClaudeSession(home.project).addPrompt("Write the lexer.").saveToHome(home.root));
	renameSync(directory, join(dirname(directory), basename(directory).toUpperCase()));
	expect(await runCliJson(home, ["sessions"])).toMatchObject([{ title: "Write the lexer." }]);
});

test("save --from does not call a file deleted if the session's directory is absent", async () => {
	const home = createTestHome();
	const session = new ClaudeSession("/absent").addPrompt("Go.").addToolCall("Write", { file_path: "/absent/a.ts" });
	const { id } = await runCliJson(home, ["save", "--from", session.saveToHome(home.root)]);
	expect((await runCliJson(home, ["show", id])).document).toContain("Changed, but not found: a.ts");
});

test("save --from names the cause for a newest session past the size limit, and for invalid compressed data", async () => {
	const home = createTestHome();
	truncateSync(new CodexSession(home.project).addPrompt("Go.").saveToHome(home.root), 500_000_001);
	expect(await getCliError(home, ["save", "--from", "codex"])).toContain("500000001 bytes, and the limit is 500000000");
	const file = writeFixture(join(home.root, "a.jsonl.zst"), "plain text");
	expect(await getCliError(home, ["save", "--from", file])).toContain("it is not valid Zstandard data");
});

test("readSessionFile limits the decompressed size", () => {
	const file = writeFixture(join(createTestHome().root, "a.jsonl.zst"), zstdCompressSync(Buffer.alloc(2000)));
	expect(() => readSessionFile(file, 1000)).toThrow("it decompresses to more than the limit of 1000 bytes");
});

test.each([1, 4000, 131_072, 300_000, 2_000_000])("readSessionPrefix decompresses the first %i bytes", (byteCount) => {
	const bytes = randomBytes(1_000_000);
	const file = writeFixture(join(createTestHome().root, "a.jsonl.zst"), zstdCompressSync(bytes));
	expect(readSessionPrefix(file, byteCount).equals(bytes.subarray(0, byteCount))).toBe(true);
});

test("readSessionBlocks yields the content up to endOffset, and splits it only at line ends", async () => {
	const file = join(createTestHome().root, "a.jsonl");
	const lengthArbitrary = fc.constantFrom(0, 1, 1000, 100_000, 262_143, 262_144, 1_100_000);
	const endOffsetArbitrary = fc.option(fc.oneof(lengthArbitrary, fc.nat(2_000_000)), { nil: undefined });
	await fc.assert(
		fc.property(fc.array(lengthArbitrary, { maxLength: 6 }), endOffsetArbitrary, (lineLengths, endOffset) => {
			const content = lineLengths.map((length, index) => `${index}`.repeat(length)).join("\n");
			const blocks = Array.from(readSessionBlocks(writeFixture(file, content), endOffset), String);
			return (
				blocks.join("") === content.slice(0, endOffset) && blocks.slice(0, -1).every((block) => block.endsWith("\n"))
			);
		}),
		{ seed: 1, numRuns: 100 },
	);
});

test.each([
	["Claude Code", ClaudeSession, (session, command, output) => session.addToolCall("Bash", { command }, output)],
	["Codex", CodexSession, (session, command, output) => session.addShellCall(command, 0, output)],
])(
	"save --from masks the secrets from every part of a %s session that is scanned in a worker",
	async (_, Session, addCall) => {
		const home = createTestHome();
		const session = new Session(home.project).addPrompt("Check the configs.");
		const passwords = Array.from({ length: 100 }, (_, index) => `Zq7vKx${index}Lm`);
		for (const password of passwords)
			addCall(session, "cat config", `DB_PASSWORD=${password}\n${"key: none\n".repeat(9000)}`);
		session.addPrompt("Which did you see?").addAssistantMessage(`I saw ${passwords.join(", ")}.`);
		const { id } = await runCliJson(home, ["save", "--from", session.saveToHome(home.root)]);
		const { document } = await runCliJson(home, ["show", id]);
		expect(document).toContain(`I saw ${passwords.map(() => "[masked]").join(", ")}.`);
	},
);

test("listWorktreeRoots returns the same worktrees from each of them, and only the directory outside a repository", () => {
	const home = createTestHome();
	commitAll(home, { "a.ts": "a" });
	const roots = [join(home.root, "linked"), home.project, join(home.project, "nested")];
	for (const root of [roots[0], roots[2]]) home.git("worktree", "add", root);
	for (const root of roots) expect(listWorktreeRoots(root).sort()).toEqual(roots);
	expect(listWorktreeRoots(home.agentDir)).toEqual([home.agentDir]);
});

test("save --from copies a Claude Code session again only if it has changed, and closes the earlier saves", async () => {
	const home = createTestHome();
	const session = new ClaudeSession(home.project).addPrompt("Write the lexer.");
	const file = session.saveToHome(home.root);
	const copyPath = getSessionCopyPath(home.dataDirectory, file);
	const saveSession = async () => ({
		id: (await runCliJson(home, ["save", "--from", file])).id,
		inode: statSync(copyPath).ino,
	});
	expect((await saveSession()).inode).toBe((await saveSession()).inode);
	session.addPrompt("Now the parser.").saveToHome(home.root);
	writeFixture(join(home.dataDirectory, "shelf/handoffs/20270101-0000000a.json"), `{"sessions":["${session.id}"`);
	const { id } = await saveSession();
	expect(readFileSync(copyPath, "utf8")).toBe(String(session));
	expect(await runCliJson(home, ["list"])).toMatchObject([{ id }]);
});
