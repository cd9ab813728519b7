import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ClaudeSession } from "../../support/agent-transcripts.ts";
import { getCliError, runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import {
	commitAll,
	connectMcpClient,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	createTestHome,
	FAKE_TOKEN,
	joinTeam,
	readProjectFile,
	readRemoteObjects,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
} from "../support.ts";

const SECRET_LINE = `const token = "${FAKE_TOKEN}";\n`;
const LONG_TEXT = Array.from({ length: 20 }, (_, index) => `export const value${index} = ${index};\n`).join("");

const sendHandoff = (home, id, to = "@reviewer") => runCli(home, ["send", id, to, "--yes"]);
const takeHandoff = (home, id) => runCliJson(home, ["take", id, "--yes"]);
const readRemotePatch = (remote, id) => remote.git(["show", `refs/handoffs/${id}:changes.patch`]);
const getSnapshotDirectory = (home, id) => join(home.dataDirectory, "shelf/snapshots", id);

function pruneRepository(home) {
	home.git("reflog", "expire", "--expire=now", "--all");
	home.git("gc", "--prune=now");
}

function addMaintainer({ sender, remote }) {
	const home = joinTeam(createTestHome(), { project: join(sender.root, "origin.git") }, remote.path, "Maintainer");
	home.git("remote", "add", "origin", join(sender.root, "origin.git"));
	home.git("fetch", "origin");
	return home;
}

describe("a saved handoff", () => {
	test("sends its own code after its branch is deleted and pruned, and reports the later changes", async () => {
		const { sender, recipient } = createTeamWithOrigin();
		sender.git("switch", "-c", "tax");
		commitAll(sender, { "tax/rates.js": "committed\n" });
		const taxCommit = sender.git("rev-parse", "HEAD");
		writeProjectFile(sender, "tax/rates.js", "staged\n");
		sender.git("add", "tax");
		writeProjectFile(sender, "tax/new.js", "untracked\n");
		const id = await saveDocument(sender);
		expect((await runCli(sender, ["send", id, "@reviewer"])).stderr).not.toContain("Since the save");

		sender.git("switch", "--discard-changes", "main");
		sender.git("clean", "-fd");
		sender.git("branch", "-D", "tax");
		pruneRepository(sender);
		expect(() => sender.git("cat-file", "-e", taxCommit)).toThrow();
		writeProjectFile(sender, "other.js", "unrelated\n");
		const { stderr, stdout } = await sendHandoff(sender, id);
		for (const output of [stderr, stdout])
			expect(output).toMatch(/Since the save: HEAD moved from \w+ on tax to \w+ on main; .*other.js changed/);
		await takeHandoff(recipient, id);
		expect(recipient.git("rev-parse", "HEAD")).toBe(taxCommit);
		expect(recipient.git("status", "--porcelain")).toBe("M tax/rates.js\n?? tax/new.js");
		expect(readProjectFile(recipient, "tax/rates.js")).toBe("staged\n");
	});

	test("keeps its patch when the commit that it is based on is pruned", async () => {
		const { sender, remote } = createTeam();
		commitAll(sender, { "upload.js": "amended away\n" });
		writeProjectFile(sender, "upload.js", "uncommitted\n");
		const id = await saveDocument(sender);
		sender.git("reset", "--hard", "HEAD~");
		pruneRepository(sender);
		expect((await sendHandoff(sender, id)).stdout).toContain("no longer has their history");
		expect(readRemotePatch(remote, id)).toContain("-amended away\n+uncommitted");
	});

	test("writes nothing to the repository, keeps its snapshot private, and loses it to done and rm", async () => {
		const { sender } = createTeamWithOrigin();
		commitAll(sender, { "upload.js": "committed\n" });
		writeProjectFile(sender, "config.js", SECRET_LINE);
		const listGitFiles = () =>
			readdirSync(join(sender.project, ".git"), { recursive: true }).concat(readProjectFile(sender, ".git/index"));
		const filesBefore = listGitFiles();
		const [closedId, deletedId] = [await saveDocument(sender), await saveDocument(sender)];
		expect(listGitFiles()).toEqual(filesBefore);
		const directory = getSnapshotDirectory(sender, closedId);
		const names = readdirSync(directory, { recursive: true });
		expect(names.filter((name) => statSync(join(directory, name)).mode & 0o77)).toEqual([]);
		expect(readdirSync(directory)).toEqual(["pack", "snapshot.json"]);
		await runCliJson(sender, ["done", closedId]);
		await runCliJson(sender, ["rm", deletedId]);
		expect(readdirSync(join(directory, ".."))).toEqual([]);
	});

	test("does not copy a large untracked or deleted file", async () => {
		const { sender, remote } = createTeam();
		commitAll(sender, { "old.dat": Buffer.alloc(53_000_000) });
		rmSync(join(sender.project, "old.dat"));
		writeProjectFile(sender, "film.bin", randomBytes(11_000_000));
		writeProjectFile(sender, "upload.js", "changed\n");
		const id = await saveDocument(sender);
		const packDirectory = join(getSnapshotDirectory(sender, id), "pack");
		for (const name of readdirSync(packDirectory)) expect(statSync(join(packDirectory, name)).size).toBeLessThan(5000);
		expect((await sendHandoff(sender, id)).stdout).toContain("old.dat, film.bin, since the code would be larger");
		expect(readRemotePatch(remote, id).match(/^diff .*/gm)).toEqual(["diff --git a/upload.js b/upload.js"]);
	});

	test("without a snapshot sends the current code with a warning, and a corrupt snapshot names its remedy", async () => {
		const { sender, remote } = createTeam();
		writeProjectFile(sender, "upload.js", "saved\n");
		const id = await saveDocument(sender);
		sender.git("stash");
		writeProjectFile(sender, "other.js", "current\n");
		const directory = getSnapshotDirectory(sender, id);
		rmSync(join(directory, "pack"), { recursive: true });
		writeFixture(join(directory, "snapshot.json"), "{");
		expect(await getCliError(sender, ["send", id, "@reviewer", "--yes"])).toContain(`instead, delete ${directory}`);
		rmSync(directory, { recursive: true });
		expect((await sendHandoff(sender, id)).stderr).toMatch(/other.js, upload.js changed.\n.*CURRENT code/);
		expect(readRemotePatch(remote, id)).toContain("+current");
	});

	test("is saved without git's state if git status fails", async () => {
		const { sender } = createTeam();
		writeProjectFile(sender, ".git/index", "corrupt");
		expect(await runCliJson(sender, ["show", await saveDocument(sender)])).toMatchObject({
			status: "waiting",
			files: [],
		});
	});

	test.each([
		["git status", ".git/index", "corrupt"],
		["a filter", ".git/info/attributes", "new.js filter=failing\n"],
	])("that fails in %s is reported by the save and by the send", async (_, path, content) => {
		const { sender } = createTeam();
		sender.git("config", "filter.failing.clean", "false");
		sender.git("config", "filter.failing.required", "true");
		writeProjectFile(sender, "new.js", "saved\n");
		writeProjectFile(sender, path, content);
		const { stdout, stderr } = await runCli(sender, ["save", "-"], { input: createDocument() });
		expect(stderr).toContain("was saved without its code");
		const { call } = await connectMcpClient(sender);
		expect((await call("save", { document: createDocument() })).text).toContain("was saved without its code");

		rmSync(join(sender.project, path));
		sender.git("reset");
		writeProjectFile(sender, "new.js", "unrelated\n");
		const summary = await getCliError(sender, ["send", stdout.trim(), "@reviewer"]);
		expect(summary).toContain("CURRENT code");
		expect(summary).not.toContain("Since the save");
	});

	test("that a killed save left is deleted by a later save, unless it is recent", async () => {
		const { sender } = createTeam();
		const id = await saveDocument(sender);
		const [abandonedId, recentId] = ["20270104-00000001", "20270104-00000002"];
		for (const name of [abandonedId, recentId])
			writeFixture(join(getSnapshotDirectory(sender, name), "staging/index"), "");
		for (const name of [id, abandonedId]) utimesSync(getSnapshotDirectory(sender, name), 1000, 1000);
		await saveDocument(sender);
		const hasSnapshot = (name) => existsSync(getSnapshotDirectory(sender, name));
		expect([id, abandonedId, recentId].map(hasSnapshot)).toEqual([true, false, true]);
	});

	test.each(["list", "show"])("is deleted by %s after a teammate has closed the handoff", async (command) => {
		const { sender, recipient } = createTeam();
		const [id, openId] = [await sendToReviewer(sender), await sendToReviewer(sender)];
		const copyDirectory = join(sender.dataDirectory, "session-copies/session");
		writeFixture(join(copyDirectory, "handoffs", id), "");
		await runCliJson(recipient, ["done", id, "--yes"]);
		await runCliJson(sender, command === "show" ? [command, id] : [command]);
		const paths = [getSnapshotDirectory(sender, id), copyDirectory, getSnapshotDirectory(sender, openId)];
		expect(paths.map((path) => existsSync(path))).toEqual([false, false, true]);
	});

	test("captures a merge conflict, a file that became a directory, and a directory that became a link", async () => {
		const { sender, remote } = createTeam();
		commitAll(sender, { "lib/a.js": "a\n" });
		sender.git("switch", "-c", "side");
		commitAll(sender, { "upload.js": "side\n" });
		sender.git("switch", "main");
		commitAll(sender, { "upload.js": "main\n" });
		expect(() => sender.git("merge", "side")).toThrow();
		rmSync(join(sender.project, "retry.js"));
		writeProjectFile(sender, "retry.js/index.js", "nested\n");
		renameSync(join(sender.project, "lib"), join(sender.project, "moved"));
		symlinkSync("moved", join(sender.project, "lib"));
		const id = await saveDocument(sender);
		sender.git("clean", "-fd");
		expect((await sendHandoff(sender, id)).stdout).toContain("lib, since it is a symbolic link");
		expect(readRemotePatch(remote, id)).toMatch(/\+a\n.*-two\n.*\+nested\n.*\+<<<<<<< HEAD/s);
	});
});

describe("passing a handoff on", () => {
	test.each([
		["cleaned the working tree", (sender) => sender.git("checkout", ".")],
		["committed an unrelated edit of the same file", (sender) => commitAll(sender, { "upload.js": "unrelated\n" })],
		[
			"cleaned the working tree and pulled an edit of the same file",
			(sender, recipient) => {
				commitAll(recipient, { "upload.js": "pulled\n" });
				recipient.git("push", "origin", "HEAD");
				sender.git("checkout", ".");
				sender.git("pull", "origin", "main");
			},
		],
	])("after a decline sends the original code if the sender has %s", async (_, changeCheckout) => {
		const { sender, recipient, remote } = createTeamWithOrigin();
		writeProjectFile(sender, "upload.js", "original\n");
		const id = await sendToReviewer(sender);
		changeCheckout(sender, recipient);
		sender.git("commit", "--allow-empty", "-m", "Later");
		writeProjectFile(sender, "other.js", "unrelated\n");
		await runCliJson(recipient, ["decline", id, "--yes"]);
		const readCode = () => remote.git(["ls-tree", `refs/handoffs/${id}`, "changes.patch", "commits.bundle"]);
		const originalCode = readCode();
		const { stderr } = await sendHandoff(sender, id, "other@example.com");
		expect(readCode()).toBe(originalCode);
		expect(stderr).toContain("Code: unchanged");
	});

	test("withholds only the commits from the one with a secret on, and keeps the received patch", async () => {
		const team = createTeamWithOrigin();
		const { sender, recipient, remote } = team;
		for (const content of ["first\n", "second\n"]) commitAll(sender, { "upload.js": content });
		writeProjectFile(sender, "retry.js", "the sender's\n");
		const id = await sendToReviewer(sender);
		await takeHandoff(recipient, id);
		commitAll(recipient, { "config.js": SECRET_LINE });
		commitAll(recipient, { "later.js": "committed\n" });
		writeProjectFile(recipient, "later.js", "uncommitted\n");
		writeProjectFile(recipient, "notes.txt", "independent\n");
		const { stdout } = await sendHandoff(recipient, id, "maintainer@example.com");
		expect(stdout).toMatch(/the 2 commits after \w+, since one contains a secret, in config.js\n +later.js, since/);
		expect(readRemoteObjects(remote)).not.toContain(FAKE_TOKEN);

		const maintainer = addMaintainer(team);
		expect(await takeHandoff(maintainer, id)).toMatchObject({ applied: true });
		expect(maintainer.git("rev-parse", "HEAD")).toBe(sender.git("rev-parse", "HEAD"));
		expect(maintainer.git("status", "--porcelain")).toBe("M retry.js\n?? notes.txt");
		expect(maintainer.git("cat-file", "--batch-all-objects", "--batch")).not.toContain(FAKE_TOKEN);
	});

	test("keeps a received patch that the user has committed together with a secret", async () => {
		const { sender, recipient, remote } = createTeamWithOrigin();
		writeProjectFile(sender, "upload.js", "the sender's\n");
		const id = await sendToReviewer(sender);
		await takeHandoff(recipient, id);
		commitAll(recipient, { "config.js": SECRET_LINE });
		expect((await sendHandoff(recipient, id, "other@example.com")).stdout).toContain("a secret, in config.js");
		expect(readRemotePatch(remote, id)).toContain("+the sender's");
	});
});

describe("a withheld file", () => {
	test.each([
		["is appended", LONG_TEXT + SECRET_LINE],
		["replaces the content", SECRET_LINE],
	])("retains the other half of its rename if a secret %s", async (_, content) => {
		const { sender, recipient } = createTeam();
		commitAll(sender, { "old.js": LONG_TEXT, "obsolete.md": "text\n" });
		recipient.git("pull", sender.project, "main");
		sender.git("mv", "old.js", "new.js");
		sender.git("rm", "obsolete.md");
		writeProjectFile(sender, "new.js", content);
		const id = await saveDocument(sender);
		expect((await sendHandoff(sender, id)).stdout).toMatch(/old.js, since it .* renamed to new.js/);
		await takeHandoff(recipient, id);
		expect(recipient.git("status", "--porcelain")).toBe("D obsolete.md");
	});

	test("is marked as withheld for the recipient, and is not listed as a change", async () => {
		const { sender, recipient } = createTeam();
		writeProjectFile(sender, "config.py", SECRET_LINE);
		writeProjectFile(sender, "upload.js", "changed\n");
		const id = await sendToReviewer(sender);
		expect((await runCli(recipient, ["show", id])).stdout).toContain(
			"Uncommitted: upload.js\nWithheld, not sent: config.py\n",
		);
		expect(await runCliJson(recipient, ["show", id])).toMatchObject({ withheld: ["config.py"] });
	});

	test.each(["uncommitted", "committed"])("is reported if it is in Git LFS and %s", async (kind) => {
		const { sender, remote } = createTeamWithOrigin();
		sender.git("lfs", "install", "--local", "--skip-repo");
		sender.git("lfs", "track", "*.psd");
		commitAll(sender, { "logo.psd": "first\n" });
		sender.git("push", "origin", "main");
		for (const file of ["logo.psd", "new.psd"]) writeProjectFile(sender, file, "second\n");
		if (kind === "committed") commitAll(sender, {});
		writeProjectFile(sender, "upload.js", "changed\n");
		const id = await saveDocument(sender);
		const expectedReason = kind === "committed" ? "commits, since logo.psd" : "logo.psd, new.psd, since it";
		expect((await sendHandoff(sender, id)).stdout).toContain(`${expectedReason} is stored in Git LFS`);
		expect(remote.git(["ls-tree", "--name-only", `refs/handoffs/${id}`])).not.toContain("bundle");
		expect(readRemotePatch(remote, id).match(/^diff .*/gm)).toEqual(["diff --git a/upload.js b/upload.js"]);
	});
});

describe("with a private fork", () => {
	function pushToFork(sender) {
		sender.git("clone", "--bare", ".", "../fork.git");
		sender.git("remote", "add", "--fetch", "fork", "../fork.git");
	}

	test.each(["fork", "origin"])("commits that are only on the fork %s are sent", async (forkName) => {
		const { sender, recipient } = createTeamWithOrigin();
		commitAll(sender, { "upload.js": "on the fork\n" });
		pushToFork(sender);
		if (forkName === "origin") {
			sender.git("remote", "rename", "origin", "upstream");
			sender.git("remote", "rename", "fork", "origin");
		}
		writeProjectFile(sender, "upload.js", "uncommitted\n");
		expect(await takeHandoff(recipient, await sendToReviewer(sender))).toMatchObject({ applied: true });
		expect(recipient.git("rev-parse", "HEAD")).toBe(sender.git("rev-parse", "HEAD"));
	});

	test("the unpushed commits are still sent if those on the fork cannot be", async () => {
		const { sender } = createTeamWithOrigin();
		commitAll(sender, { "config.js": SECRET_LINE });
		pushToFork(sender);
		commitAll(sender, { "upload.js": "unpushed\n" });
		expect((await sendHandoff(sender, await saveDocument(sender))).stderr).toMatch(
			/Unpushed commits: 1, in upload.js.*on another remote than origin, since one contains a secret/s,
		);
	});
});

test.each(["--no-sparse-index", "--sparse-index"])(
	"an untracked file outside the cone is sent with %s",
	async (flag) => {
		const { sender, recipient } = createTeam();
		commitAll(sender, { "app/main.js": "main\n", "docs/guide.md": "guide\n" });
		recipient.git("pull", sender.project, "main");
		sender.git("sparse-checkout", "set", "--cone", flag, "app");
		writeProjectFile(sender, "docs/notes.md", "outside\n");
		await takeHandoff(recipient, await sendToReviewer(sender));
		expect(recipient.git("status", "--porcelain")).toBe("?? docs/notes.md");
	},
);

test.each([
	["save FILE", (home) => saveDocument(home)],
	["save --from", (home, { file }) => runCliJson(home, ["save", "--from", file])],
	[
		"save --from of another worktree",
		(home) => {
			const worktree = join(home.root, "linked");
			home.git("worktree", "add", worktree);
			return runCliJson(home, ["save", "--from", new ClaudeSession(worktree).addPrompt("Lex.").saveToHome(home.root)]);
		},
	],
	["MCP save", async (home) => (await connectMcpClient(home)).call("save", { document: createDocument() })],
	["MCP save_session", async (home, { id }) => (await connectMcpClient(home)).call("save_session", { from: id })],
])("%s runs git status once", async (_, save) => {
	const home = createTestHome();
	commitAll(home, { "upload.js": "one\n" });
	writeProjectFile(home, "upload.js", "two\n");
	const session = new ClaudeSession(home.project).addPrompt("Add retries.");
	home.env.GIT_TRACE = join(home.root, "trace.log");
	await save(home, { id: session.id, file: session.saveToHome(home.root) });
	expect(readFileSync(home.env.GIT_TRACE, "utf8").match(/git status/g)).toHaveLength(1);
	expect(readdirSync(join(home.dataDirectory, "shelf/snapshots"))).toHaveLength(1);
});
