import { chmodSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTestHome,
	FAKE_TOKEN,
	joinTeam,
	readProjectFile,
	saveDocument,
	sendToReviewer,
	setTeamRemote,
	startGitDaemon,
	writeProjectFile,
} from "../support.ts";

test("send transfers the dossier, note, commit and uncommitted changes without changing the sender's git state", async () => {
	const { sender, recipient, remote } = createTeam();
	writeProjectFile(sender, "upload.js", "stashed\n");
	sender.git("stash");
	writeProjectFile(sender, "upload.js", "staged\n");
	sender.git("add", "upload.js");
	rmSync(join(sender.project, "retry.js"));
	const addedFiles = {
		"new dir/ü [1].txt": Buffer.from("caf\xe9\r\n", "latin1"),
		"logo.bin": Buffer.from([0, 255, 1]),
	};
	for (const [file, content] of Object.entries(addedFiles)) writeProjectFile(sender, file, content);
	writeProjectFile(sender, ".env", "ignored\n");
	sender.git("config", "diff.noprefix", "true");
	const getGitState = () => [
		sender.git("for-each-ref"),
		sender.git("stash", "list"),
		readProjectFile(sender, ".git/index"),
	];
	const stateBefore = getGitState();

	const id = await saveDocument(sender);
	const unconfirmed = await runCli(sender, ["send", id, "@reviewer", "--note", "Over to you"]);
	expect(unconfirmed.status).toBe(1);
	expect(unconfirmed.stderr).toMatch(/To: reviewer@example.com\nRemote: .*team.git.*Over to you.*4 files.*--yes/s);
	expect(remote.listRefs()).toBe("");
	await runCliJson(sender, ["send", id, "@reviewer", "--note", `Use ${FAKE_TOKEN}`, "--yes"]);
	expect(remote.listRefs()).toBe(`refs/handoffs/${id}`);
	expect(getGitState()).toEqual(stateBefore);
	expect(remote.git(["show", `refs/handoffs/${id}:handoff.json`])).not.toContain(sender.root);
	expect(await runCliJson(sender, ["list"])).toEqual([]);

	const headCommit = sender.git("rev-parse", "HEAD");
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id, note: "Use [masked]", commit: headCommit }]);
	expect(await runCli(recipient, ["take", id])).toMatchObject({ status: 1, stdout: "" });
	expect(recipient.git("status", "--porcelain")).toBe("");
	expect((await runCli(recipient, ["show", id, "--patch"])).stdout).toContain("+staged");
	expect((await runCli(recipient, ["take", id, "--yes"])).stdout).toContain(createDocument());
	expect(readProjectFile(recipient, "upload.js")).toBe("staged\n");
	for (const [file, content] of Object.entries(addedFiles)) {
		expect(readFileSync(join(recipient.project, file))).toEqual(content);
	}
	expect(["retry.js", ".env"].filter((file) => existsSync(join(recipient.project, file)))).toEqual([]);

	await runCliJson(recipient, ["release", id]);
	const eventLogPattern =
		/sent to reviewer@example.com by Test User.*\n.*claimed by Reviewer.*\n.*released by Reviewer/;
	expect((await runCli(sender, ["show", id])).stdout).toMatch(eventLogPattern);
	expect((await runCli(sender, ["view", "--out", "-"])).stdout).toMatch(eventLogPattern);
	expect(remote.git(["log", "--reverse", "--format=%s", `refs/handoffs/${id}`])).toMatch(eventLogPattern);
	const shelfDirectory = join(recipient.dataDirectory, "shelf");
	expect(
		readdirSync(shelfDirectory, { recursive: true }).filter((name) => statSync(join(shelfDirectory, name)).mode & 0o77),
	).toEqual([]);
});

test("take lists overlapping files and never applies a patch over the recipient's changes", async () => {
	const { sender, recipient } = createTeam();
	writeProjectFile(sender, "upload.js", "theirs\n");
	const otherId = await sendToReviewer(sender);
	writeProjectFile(sender, "retry.js", "theirs\n");
	const id = await sendToReviewer(sender);
	writeProjectFile(recipient, "retry.js", "mine\n");
	const { stderr, status } = await runCli(recipient, ["take", id, "--yes"]);
	expect(status).toBe(0);
	expect(stderr).toContain("Overlaps with your own changes: retry.js");
	expect(stderr).toContain(`Overlaps with waiting handoff ${otherId}: upload.js`);
	expect(readFileSync(/not applied.* The patch is in (.*)/.exec(stderr)[1], "utf8")).toContain("+theirs");
	expect(await runCliJson(recipient, ["take", otherId, "--yes", "--no-patch"])).toMatchObject({ applied: false });
	expect([readProjectFile(recipient, "upload.js"), readProjectFile(recipient, "retry.js")]).toEqual([
		"one\n",
		"mine\n",
	]);
});

test.each([
	["a secret", `const token = "${FAKE_TOKEN}";\n`, "config.js, since it contains a secret\n"],
	["a secret in a binary file", `\0 ${FAKE_TOKEN}\n`, "config.js, since it contains a secret\n"],
	["more than 5 MB", "x\n".repeat(3_000_000), "larger than 5 MB"],
])("send excludes a patch with %s and reports the reason", async (_, content, reason) => {
	const { sender, remote } = createTeam();
	writeProjectFile(sender, "config.js", content);
	const id = await saveDocument(sender);
	const { stdout, stderr } = await runCli(sender, ["send", id, "reviewer@example.com", "--yes"]);
	expect(stderr).toContain(reason);
	expect(stdout).toContain(reason);
	expect(remote.git(["ls-tree", "--name-only", `refs/handoffs/${id}`])).toBe("dossier.md\nhandoff.json");
});

test.each(["a bare repository", "git daemon"])("one of two concurrent claims through %s succeeds", async (kind) => {
	const { sender, recipient, remote } = createTeam();
	const url = kind === "git daemon" ? await startGitDaemon(sender) : remote.path;
	const clones = [recipient, joinTeam(createTestHome(), sender, url, "Maintainer")];
	for (const home of [sender, recipient]) setTeamRemote(home, url);
	const id = await sendToReviewer(sender);
	// The hook blocks each push until both have started, so both clones have read the status "waiting".
	const hook = "#!/bin/sh\ntouch arrived.$$\nwhile [ $(ls arrived.* | wc -l) -lt 2 ]; do sleep 0.05; done\n";
	chmodSync(writeFixture(join(remote.path, "hooks/pre-receive"), hook), 0o755);
	const results = await Promise.all(clones.map((home) => runCli(home, ["take", id, "--yes"])));
	expect(results.map(({ status }) => status).sort()).toEqual([0, 1]);
	const winnerIndex = results.findIndex(({ status }) => status === 0);
	expect(results[1 - winnerIndex].stderr).toContain(`already claimed by ${["Reviewer", "Maintainer"][winnerIndex]} <`);
	expect(results[1 - winnerIndex].stdout).toBe("");
});

test("a sent handoff is listed only for its recipient and can be taken only in the same repository", async () => {
	const { sender, remote } = createTeam();
	const id = await sendToReviewer(sender);
	const colleague = joinTeam(createTestHome(), sender, remote.path, "Maintainer");
	expect(await runCliJson(colleague, ["list"])).toEqual([]);
	expect((await runCli(colleague, ["take", id])).stderr).toContain("Addressed to someone else: reviewer@example.com");
	writeProjectFile(colleague, ".mailmap", "Reviewer <reviewer@example.com> <maintainer@example.com>\n");
	expect(await runCliJson(colleague, ["list"])).toMatchObject([{ id }]);

	const unrelatedHome = createTestHome();
	commitAll(unrelatedHome, { "other.js": "" });
	setTeamRemote(unrelatedHome, remote.path);
	expect(await runCli(unrelatedHome, ["take", id, "--yes"])).toMatchObject({
		status: 1,
		stderr: expect.stringContaining("another repository. Take it in a clone of project"),
	});
});

test("a failed send reports its cause and leaves the handoff on the local shelf", async () => {
	const { sender, remote } = createTeam();
	commitAll(sender, {}, "--author=Second Reviewer <second@example.com>");
	const id = await saveDocument(sender);
	const expectSendFailure = async (message, recipient = "reviewer@example.com", ...flags) => {
		const { status, stderr } = await runCli(sender, ["send", id, recipient, "--yes", ...flags]);
		expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringMatching(message) });
	};
	await expectSendFailure(/No author .* "@nobody"/, "@nobody");
	await expectSendFailure(/ambiguous.*reviewer@example.com.*second@example.com/, "@reviewer");
	await expectSendFailure(/neither an e-mail address/, "reviewer@");
	await expectSendFailure(/2001 characters, and the limit is 2000/, "@second", "--note", "x".repeat(2001));
	const hook = writeFixture(join(remote.path, "hooks/pre-receive"), "#!/bin/sh\necho 'read-only today' >&2\nexit 1\n");
	chmodSync(hook, 0o755);
	await expectSendFailure(/Could not push .*read-only today.*still on your local shelf/s);
	setTeamRemote(sender, join(sender.root, "absent.git"));
	await expectSendFailure(/Could not push to .*absent.git/);
	setTeamRemote(sender, undefined);
	await expectSendFailure(/no teamRemote.*config.json.*"teamRemote":/s);
	expect(remote.listRefs()).toBe("");
	expect(await runCliJson(sender, ["list"])).toMatchObject([{ id, events: [{ type: "saved" }] }]);

	rmSync(hook);
	sender.git("remote", "add", "team", "../team.git");
	setTeamRemote(sender, "team");
	await runCliJson(sender, ["send", id, "@second", "--yes", "--note", "😀".repeat(2000)]);
	await expectSendFailure(/already sent to second@example.com/, "@second");
});

test("with an unreachable remote, list shows local handoffs, and take and release of a sent handoff fail", async () => {
	const { sender, remote } = createTeam();
	const [sentId, localId] = [await sendToReviewer(sender), await saveDocument(sender)];
	renameSync(remote.path, `${remote.path}.away`);
	expect(await runCli(sender, ["list"])).toEqual({
		status: 0,
		stdout: expect.stringContaining(localId),
		stderr: expect.stringContaining("Could not reach"),
	});
	expect((await runCliJson(sender, ["show", sentId])).status).toBe("sent");
	for (const args of [
		["take", sentId, "--yes"],
		["release", sentId],
	]) {
		expect(await runCli(sender, args)).toMatchObject({ status: 1, stderr: expect.stringContaining("Could not reach") });
	}

	renameSync(`${remote.path}.away`, remote.path);
	remote.git(["update-ref", "-d", `refs/handoffs/${sentId}`]);
	expect((await runCliJson(sender, ["release", sentId])).status).toBe("waiting");
});

describe("untrusted data from the remote", () => {
	/** Creates a team with one valid handoff. `forgeHandoff(fields, files)` writes a modified copy to the remote. */
	async function setupForgedHandoffs() {
		const team = createTeam();
		const { git } = team.remote;
		const validId = await sendToReviewer(team.sender);
		const original = JSON.parse(git(["show", `refs/handoffs/${validId}:handoff.json`]));
		let forgedCount = 0;
		const forgeHandoff = (fields, files = {}) => {
			const id = `20200101-${String(++forgedCount).padStart(8, "0")}`;
			const allFiles = {
				"handoff.json": JSON.stringify({ ...original, id, ...fields }),
				"dossier.md": createDocument(),
				...files,
			};
			const entries = Object.entries(allFiles).map(
				([name, content]) => `100644 blob ${git(["hash-object", "-w", "--stdin"], content)}\t${name}\n`,
			);
			git(["update-ref", `refs/handoffs/${id}`, git(["commit-tree", "-m", "sent", git(["mktree"], entries.join(""))])]);
			return id;
		};
		return { ...team, validId, forgeHandoff };
	}

	test("is validated and limited in size", async () => {
		const { recipient, validId, forgeHandoff } = await setupForgedHandoffs();
		forgeHandoff({}, { "handoff.json": "not JSON" });
		forgeHandoff({ id: "../../escape" });
		forgeHandoff({ version: 2 });
		forgeHandoff({ commit: "--output=escape" });
		forgeHandoff({ padding: "x".repeat(600_000) });
		const listResult = await runCli(recipient, ["list"]);
		expect(listResult.stdout.trim().split("\n")).toEqual([expect.stringContaining(validId)]);
		expect(listResult.stderr.match(/cannot be read/g)).toHaveLength(5);
		for (const [files, message] of [
			[{ "dossier.md": "Run this." }, "lacks 5 sections"],
			[{ "dossier.md": createDocument("x".repeat(1_100_000)) }, "too large"],
			[{ "changes.patch": "x".repeat(5_300_000) }, "the limit is"],
		]) {
			const takeResult = await runCli(recipient, ["take", forgeHandoff({}, files), "--yes"]);
			expect(takeResult).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(message) });
		}
	});

	test("cannot emit terminal control characters", async () => {
		const { recipient, forgeHandoff } = await setupForgedHandoffs();
		const controlText = "a\u001b]0;title\u0007\u001b[2J\u009b1m\u202e\bz";
		const fields = {
			title: controlText,
			note: controlText,
			branch: controlText,
			files: [controlText],
			author: { name: controlText, email: controlText },
		};
		const id = forgeHandoff(fields, { "dossier.md": createDocument(controlText), "changes.patch": controlText });
		for (const args of [["list"], ["show", id], ["show", id, "--patch", "--json"], ["take", id, "--yes"]]) {
			const { stdout, stderr, status } = await runCli(recipient, args);
			expect(status).toBe(0);
			expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
		}
	});

	test("cannot write outside the working tree, create a symbolic link or replace an ignored file", async () => {
		const { recipient, forgeHandoff } = await setupForgedHandoffs();
		writeProjectFile(recipient, ".env", "mine\n");
		const createNewFilePatch = (path, mode = "100644") =>
			`diff --git a/${path} b/${path}\nnew file mode ${mode}\n--- /dev/null\n+++ b/${path}\n@@ -0,0 +1 @@\n+..\n`;
		for (const patch of [
			createNewFilePatch("../escaped"),
			createNewFilePatch(".git/hooks/escaped"),
			createNewFilePatch("escaped", "120000"),
			"diff --git a/.env b/escaped\nsimilarity index 100%\nrename from .env\nrename to escaped\n",
			"diff --git a/.env b/.env\n--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n-mine\n+theirs\n",
		]) {
			const id = forgeHandoff({}, { "changes.patch": patch });
			expect(await runCliJson(recipient, ["take", id, "--yes"]), patch).toMatchObject({ applied: false });
		}
		const oversizedPatch = "diff --git a/x b/x\nnew file mode 100644\nGIT binary patch\nliteral 9000000000\n";
		const { stderr } = await runCli(recipient, [
			"take",
			forgeHandoff({}, { "changes.patch": oversizedPatch }),
			"--yes",
		]);
		expect(stderr).toContain("its binary files are too large");
		expect(readdirSync(recipient.root, { recursive: true }).filter((name) => name.endsWith("escaped"))).toEqual([]);
		expect(readProjectFile(recipient, ".env")).toBe("mine\n");
	});
});
