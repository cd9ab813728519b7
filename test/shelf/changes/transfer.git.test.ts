import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, runCliJson } from "../../support/cli.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	FAKE_TOKEN,
	readProjectFile,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
} from "../support.ts";

const listRemoteFiles = (remote, id) => remote.git(["ls-tree", "--name-only", `refs/handoffs/${id}`]).split("\n");
const sendAndCaptureOutput = async (sender, document) => {
	const id = await saveDocument(sender, document);
	return { id, ...(await runCli(sender, ["send", id, "@reviewer", "--yes"])) };
};

test("unpushed commits are transferred unchanged to a new branch, without pushing the earlier history", async () => {
	const { sender, recipient, remote } = createTeamWithOrigin();
	commitAll(sender, { "pushed.js": "pushed since\n" }, "-m", "An earlier subject");
	sender.git("commit", "--amend", "-m", "An earlier subject");
	sender.git("push", "origin", "main");
	const baseCommit = sender.git("rev-parse", "HEAD");
	commitAll(sender, { "upload.js": "first\n" });
	chmodSync(writeProjectFile(sender, "hooks/post-checkout", "#!/bin/sh\ntouch hook-ran\n"), 0o755);
	commitAll(sender, { "logo.bin": Buffer.from([0, 1, 2]) });
	writeProjectFile(sender, "upload.js", "second\n");
	const { id, stderr } = await sendAndCaptureOutput(sender);
	expect(stderr).toMatch(/Unpushed commits: 2, in .*upload.js.*Binary files among them: logo.bin/s);
	expect(() => remote.git(["cat-file", "-e", baseCommit])).toThrow();
	expect(remote.git(["show", `refs/handoffs/${id}:commits.bundle`])).not.toContain("earlier subject");

	const refsBefore = recipient.git("for-each-ref");
	expect(await runCliJson(recipient, ["take", id, "--yes", "--no-patch"])).toMatchObject({ applied: false });
	expect(recipient.git("for-each-ref")).toBe(refsBefore);
	await runCliJson(recipient, ["release", id]);

	recipient.git("config", "core.hooksPath", "hooks");
	const mainCommit = recipient.git("rev-parse", "main");
	expect(await runCliJson(recipient, ["take", id, "--yes"])).toMatchObject({
		applied: true,
		newBranch: `handoff-${id}`,
	});
	expect(recipient.git("rev-parse", "HEAD", "main")).toBe(`${sender.git("rev-parse", "HEAD")}\n${mainCommit}`);
	expect(recipient.git("status", "--porcelain", "--branch")).toBe(`## handoff-${id}\n M upload.js`);
	expect(readProjectFile(recipient, "upload.js")).toBe("second\n");
});

test("the prompt does not promise an unchanged checkout if the sender's commits may contain the recipient's", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	commitAll(recipient, { "retry.js": "mine\n" });
	sender.git("pull", recipient.project, "main");
	commitAll(sender, { "upload.js": "first\n" });
	const { stderr } = await runCli(recipient, ["take", await sendToReviewer(sender), "--yes"]);
	expect(stderr).toMatch(/stays as it is, unless those commits contain your unpushed ones.*It is checked out/s);
});

test("take does not modify the recipient's committed or uncommitted work", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	commitAll(sender, { "upload.js": "first\n" });
	writeProjectFile(sender, "upload.js", "second\n");
	const id = await sendToReviewer(sender);
	const getGitState = () => [recipient.git("status", "--porcelain=v2", "--branch"), recipient.git("diff", "HEAD")];
	for (const makeChange of [() => writeProjectFile(recipient, "retry.js", "mine\n"), () => commitAll(recipient, {})]) {
		makeChange();
		const stateBefore = getGitState();
		const { stderr } = await runCli(recipient, ["take", id, "--yes"]);
		expect(stderr).toMatch(new RegExp(`stays as it is.*git switch handoff-${id}.*The patch is in`, "s"));
		expect(getGitState()).toEqual(stateBefore);
		expect(recipient.git("show", `handoff-${id}:upload.js`)).toBe("first");
		await runCliJson(recipient, ["release", id]);
	}
});

test("send excludes commits that contain a secret, exceed the size limit or have no pushed base", async () => {
	const { sender, remote } = createTeamWithOrigin();
	const createRevertedCommitSetup = (file, content) => () => {
		commitAll(sender, { [file]: content });
		rmSync(join(sender.project, file));
		commitAll(sender, {});
	};
	for (const [prepare, reason] of [
		[createRevertedCommitSetup("config.js", `const token = "${FAKE_TOKEN}";\n`), "a secret, in config.js"],
		[createRevertedCommitSetup(".env.local", "COLOUR=blue\n"), ".env.local is a private file"],
		[() => commitAll(sender, {}, "-m", `Use ${FAKE_TOKEN}`), "a secret, in the message of"],
		[createRevertedCommitSetup("large.txt", "x\n".repeat(3_000_000)), "larger than 5 MB"],
		[() => sender.git("remote", "remove", "origin"), "whole history"],
	]) {
		sender.git("reset", "--hard", "origin/main");
		prepare();
		const { id, stdout, stderr } = await sendAndCaptureOutput(sender);
		for (const output of [stderr, stdout])
			expect(output).toMatch(new RegExp(`the unpushed commits, since .*${reason}`));
		expect(listRemoteFiles(remote, id)).toEqual(["dossier.md", "handoff.json"]);
	}
});

test("send excludes and lists private, secret-bearing, oversized and linked files, and transfers the rest", async () => {
	const { sender, recipient, remote } = createTeam();
	const includedFiles = [...Array.from({ length: 9 }, (_, index) => `src/ü ${index}.js`), ".env.example"];
	for (const file of includedFiles) writeProjectFile(sender, file, `// ${file}\n`);
	writeProjectFile(sender, "logo.bin", Buffer.from([0, 255]));
	const excludedFiles = {
		"api/.env.local": "PIN=1234\nMAIL_PASSWORD=c0rrect-H0rse7\n",
		"mail.js": 'login("c0rrect-H0rse7");\n',
		"token.txt": Buffer.from(FAKE_TOKEN, "utf16le"),
		"bare.js": 'connect("Tr0ub4dor-x9");\n',
		"film.bin": randomBytes(4_500_000),
	};
	for (const [file, content] of Object.entries(excludedFiles)) writeProjectFile(sender, file, content);
	symlinkSync("upload.js", join(sender.project, "link"));
	const { id, stderr } = await sendAndCaptureOutput(sender, createDocument("Log in with DB_PASSWORD=Tr0ub4dor-x9"));
	const [includedText, excludedText] = stderr.split("Withheld, NOT sent");
	expect(includedText).toMatch(/a patch of 11 files.*Binary files among them: logo.bin\n$/s);
	for (const file of [...Object.keys(excludedFiles), "link"])
		expect(excludedText).toMatch(new RegExp(`${file}, .*since `));
	expect(remote.git(["log", "-p", `refs/handoffs/${id}`])).not.toMatch(/Tr0ub4dor|PIN=/);

	expect((await runCliJson(recipient, ["take", id, "--yes"])).document).toMatch(/was not sent: .*api\/.env.local/);
	for (const file of includedFiles) expect(readProjectFile(recipient, file)).toBe(`// ${file}\n`);
	expect(Object.keys(excludedFiles).filter((file) => existsSync(join(recipient.project, file)))).toEqual([]);
});

test("merges and unusual file names are transferred, and a branch with a symbolic link is not checked out", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	sender.git("switch", "-c", "feature");
	commitAll(sender, { 'a "b".js': "committed\n" });
	sender.git("switch", "main");
	commitAll(sender, { "pushed.js": `const token = "${FAKE_TOKEN}";\n` });
	sender.git("push", "origin", "main");
	sender.git("switch", "feature");
	sender.git("merge", "--no-commit", "main");
	commitAll(sender, { "retry.js": "changed in the merge\n" });
	const names = ['a "b".js', "tab\t b/c.js", ":(glob)*", "diff --git x"];
	for (const name of names) writeProjectFile(sender, name, `\rdiff --git a/${name}\n`);
	expect(await runCliJson(recipient, ["take", await sendToReviewer(sender), "--yes"])).toMatchObject({ applied: true });
	expect(recipient.git("rev-parse", "HEAD")).toBe(sender.git("rev-parse", "HEAD"));
	for (const name of names) expect(readProjectFile(recipient, name)).toBe(readProjectFile(sender, name));

	commitAll(recipient, {});
	recipient.git("switch", "main");
	symlinkSync("..", join(sender.project, "link"));
	commitAll(sender, {});
	const { stderr } = await runCli(recipient, ["take", await sendToReviewer(sender), "--yes"]);
	expect(stderr).toContain("not checked out, since they have a symbolic link");
	expect(recipient.git("branch", "--show-current")).toBe("main");
});
