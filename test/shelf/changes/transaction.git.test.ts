import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { CLI_PATH, getCliError, runCli, runCliJson, startCli } from "../../support/cli.ts";
import { readCheckoutState } from "../checkout-state.ts";
import {
	commitAll,
	createDocument,
	createTeam,
	createTeamWithOrigin,
	readProjectFile,
	saveDocument,
	sendToReviewer,
	writeProjectFile,
	writeShellScript,
} from "../support.ts";

const getStatus = async (home, id) => (await runCliJson(home, ["show", id])).status;
const REAL_GIT = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();

/** Returns `home` with a `git` that runs the shell command `action` first if its arguments match `pattern`. */
function interceptGit(home, pattern, action) {
	const directory = join(home.root, "bin");
	const marker = join(home.root, "intercepted");
	const script = `case "$*" in ${pattern}) [ -e ${marker} ] || { touch ${marker}; ${action}; };; esac`;
	writeShellScript(join(directory, "git"), `${script}\nexec ${REAL_GIT} "$@"`);
	return { ...home, env: { ...home.env, PATH: `${directory}:${home.env.PATH}` } };
}

/** False for a zombie too, because a container's init process may never reap it. */
const isProcessRunning = (pid) =>
	/^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).stdout.trim());

async function runToExit(home, args) {
	const child = startCli(home, args);
	const [stdout, stderr, [, signal]] = await Promise.all([
		text(child.stdout),
		text(child.stderr),
		once(child, "close"),
	]);
	return { stdout, stderr, signal };
}

/** Sends a change, a deletion and a new file: as a patch, or as a commit with a patch on top. */
async function sendChanges(kind, document = createDocument()) {
	const team = createTeamWithOrigin();
	const { sender } = team;
	writeProjectFile(sender, "retry.js", "changed\n");
	rmSync(join(sender.project, "upload.js"));
	writeProjectFile(sender, "z/large.dat", "data\n".repeat(100_000));
	if (kind === "commits") commitAll(sender, {});
	writeProjectFile(sender, "notes.txt", "new\n");
	const id = await saveDocument(sender, document);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	return { ...team, id };
}

async function expectCompleteTake({ sender, recipient, id }) {
	expect(await runCliJson(recipient, ["take", id, "--yes"])).toMatchObject({ applied: true });
	expect(readCheckoutState(recipient).files).toEqual(readCheckoutState(sender).files);
}

const KINDS = ["a patch", "commits"];

test.each(KINDS)("a failing filter leaves the checkout and the claim unchanged, with %s", async (kind) => {
	const team = await sendChanges(kind);
	const { recipient, id } = team;
	writeProjectFile(recipient, ".git/info/attributes", "*.dat filter=broken\n");
	for (const [key, value] of Object.entries({ clean: "cat", smudge: "false", required: "true" }))
		recipient.git("config", `filter.broken.${key}`, value);
	const stateBefore = readCheckoutState(recipient);
	const { stderr } = await runCli(recipient, ["take", id, "--yes"]);
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
	expect(stderr).toMatch(/could not be applied.*large\.dat.*--no-patch.*is still waiting/s);
	expect(await getStatus(recipient, id)).toBe("waiting");

	// A relative command is found in the user's working tree.
	writeShellScript(join(recipient.project, ".git/smudge"), "cat");
	recipient.git("config", "filter.broken.smudge", ".git/smudge");
	await expectCompleteTake(team);
});

const NAMESPACE_ARGS = ["--map-root-user", "--mount"];
const canMount =
	spawnSync("unshare", [...NAMESPACE_ARGS, "mount", "-t", "tmpfs", "disk", import.meta.dirname]).status === 0;

test.skipIf(!canMount).each(KINDS)("a full disk leaves the checkout and the claim unchanged, with %s", async (kind) => {
	const { recipient, id } = await sendChanges(kind);
	const stateBefore = readCheckoutState(recipient);
	// The project runs on a 400 kB file system in a private mount namespace, and is copied back afterwards.
	const script = `cp -a project copy && mount -t tmpfs -o size=400k disk project && cp -a copy/. project && rm -r copy
		(cd project && "$@"); cp -a project copy && umount project && rm -r project && mv copy project`;
	const command = [process.execPath, CLI_PATH, "take", id, "--yes"];
	const options = { cwd: recipient.root, env: recipient.env, encoding: "utf8" };
	const { stderr } = spawnSync("unshare", [...NAMESPACE_ARGS, "sh", "-c", script, "sh", ...command], options);
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
	expect(stderr).toMatch(/could not be applied.*is still waiting/s);
});

test.each([
	["SIGINT", "while the code is staged", "*read-tree*"],
	["SIGTERM", "after the files have moved", "*update-ref*"],
])("%s %s undoes the take", async (signal, _, pattern) => {
	const team = await sendChanges("commits");
	const { recipient, id } = team;
	const stateBefore = readCheckoutState(recipient);
	const home = interceptGit(recipient, pattern, `kill -s ${signal.slice(3)} $PPID`);
	expect(await runToExit(home, ["take", id, "--yes"])).toMatchObject({
		stdout: "",
		stderr: expect.stringMatching(/Interrupted.*could not be taken, and is .*waiting/s),
		signal,
	});
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
	await expectCompleteTake(team);
});

test("a signal releases a claim whose push arrived but was not acknowledged", async () => {
	const { recipient, id } = await sendChanges("a patch");
	const stateBefore = readCheckoutState(recipient);
	const home = interceptGit(recipient, '*" push "*', `${REAL_GIT} "$@"; kill $PPID; exec sleep 60`);
	expect((await runToExit(home, ["take", id, "--yes"])).signal).toBe("SIGTERM");
	expect(await getStatus(recipient, id)).toBe("waiting");
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
});

test("a claim that the remote is still processing when take is interrupted is never stored", async () => {
	const { recipient, remote, id } = await sendChanges("a patch");
	// The hook holds the first push until the test deletes the file `held`, and later pushes pass.
	const hook = "[ -e held ] && exit 0; echo $PPID >held.tmp; mv held.tmp held; while [ -e held ]; do sleep 0.05; done";
	writeShellScript(join(remote.path, "hooks/pre-receive"), hook);
	const heldPath = join(remote.path, "held");
	const child = startCli(recipient, ["take", id, "--yes"]);
	await expect.poll(() => existsSync(heldPath), { timeout: 60_000 }).toBe(true);
	const receiverPid = Number(readFileSync(heldPath, "utf8"));
	await Promise.all([once(child, "exit"), child.kill("SIGTERM")]);
	rmSync(heldPath);
	await expect.poll(() => isProcessRunning(receiverPid), { timeout: 60_000 }).toBe(false);
	expect(await getStatus(recipient, id)).toBe("waiting");
});

/** Starts a take whose document exceeds a pipe's capacity, and resolves once its write is blocked. */
async function startBlockedTake(kind) {
	const team = await sendChanges(kind, createDocument("A long line of the task.\n".repeat(40_000)));
	const stateBefore = readCheckoutState(team.recipient);
	const child = startCli(team.recipient, ["take", team.id, "--yes"]);
	await once(child.stdout, "readable");
	const kill = (signal) => Promise.all([once(child, "exit"), child.kill(signal)]);
	return { ...team, stateBefore, kill };
}

test("a signal undoes a take whose reader has stalled", async () => {
	const { recipient, id, stateBefore, kill } = await startBlockedTake("commits");
	await kill("SIGTERM");
	expect(await getStatus(recipient, id)).toBe("waiting");
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
});

test("release restores the checkout after a kill between the files and the refs", async () => {
	const team = await sendChanges("commits");
	const { recipient, id } = team;
	recipient.git("switch", "--detach");
	const stateBefore = readCheckoutState(recipient);
	const home = interceptGit(recipient, "*symbolic-ref*", "touch $2/.git/HEAD.lock; kill -9 $PPID; exit 1");
	expect((await runToExit(home, ["take", id, "--yes"])).signal).toBe("SIGKILL");
	expect(() => recipient.git("commit", "-am", "Half of it")).toThrow("index.lock");
	expect(await getCliError(recipient, ["take", id, "--yes"])).toContain(`pi-handoff release ${id}`);
	expect((await runCli(recipient, ["release", id])).stdout).toContain("were undone");
	expect(readCheckoutState(recipient)).toEqual(stateBefore);
	await expectCompleteTake(team);
});

test("release leaves a running take alone, and keeps a file that the user edited after a kill", async () => {
	const { recipient, id, stateBefore, kill } = await startBlockedTake("a patch");
	expect((await runCli(recipient, ["release", id])).stdout).not.toContain("undone");
	await kill("SIGKILL");
	writeProjectFile(recipient, "retry.js", "mine\n");
	await runCliJson(recipient, ["release", id]);
	expect(readCheckoutState(recipient).files).toEqual({ ...stateBefore.files, "retry.js": "mine\n" });
});

test("release finishes and names an edited file that has replaced a directory", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	commitAll(sender, { "docs/guide/a.md": "a\n" });
	sender.git("push", "origin", "main");
	recipient.git("pull", "origin", "main");
	rmSync(join(sender.project, "docs"), { recursive: true });
	commitAll(sender, { docs: "a file\n", "retry.js": "changed\n" });
	const id = await sendToReviewer(sender);
	await runToExit(interceptGit(recipient, "*symbolic-ref*", "kill -9 $PPID; exit 1"), ["take", id, "--yes"]);
	writeProjectFile(recipient, "docs", "mine\n");
	expect((await runCli(recipient, ["release", id])).stdout).toContain("were undone, except in docs, which you edited");
	expect(recipient.git("status", "--porcelain", "--branch")).toBe("## main\n D docs/guide/a.md\n?? docs");
	expect(readProjectFile(recipient, "docs")).toBe("mine\n");
	expect(existsSync(join(recipient.project, ".git/index.lock"))).toBe(false);
});

test("a signal during send removes its temporary files", async () => {
	const { sender, remote } = createTeamWithOrigin();
	commitAll(sender, { "upload.js": "committed\n" });
	const id = await saveDocument(sender);
	sender.env.TMPDIR = join(sender.root, "tmp");
	mkdirSync(sender.env.TMPDIR);
	const home = interceptGit(sender, '*" bundle "*|*pack-objects*', "kill $PPID");
	expect((await runToExit(home, ["send", id, "@reviewer", "--yes"])).signal).toBe("SIGTERM");
	expect(readdirSync(sender.env.TMPDIR).filter((name) => name.startsWith("pi-handoff"))).toEqual([]);
	expect([remote.listRefs(), await getStatus(sender, id)]).toEqual(["", "waiting"]);
});

test("a file and a directory can replace each other, and a second take recognizes the applied patch", async () => {
	const team = createTeamWithOrigin();
	const { sender, recipient } = team;
	commitAll(sender, { "docs/guide/a.md": "a\n" });
	sender.git("push", "origin", "main");
	recipient.git("pull", "origin", "main");
	for (const path of ["docs", "upload.js"]) rmSync(join(sender.project, path), { recursive: true });
	commitAll(sender, { docs: "a file\n", "upload.js/index.js": "in a directory\n" });
	writeProjectFile(sender, "retry.js", "changed\n");
	const id = await sendToReviewer(sender);
	await expectCompleteTake({ ...team, id });
	await runCliJson(recipient, ["release", id]);
	expect((await runCli(recipient, ["take", id, "--yes"])).stderr).toContain("is already in your working tree");
	recipient.git("restore", ".");
	recipient.git("switch", "-");
	expect(recipient.git("status", "--porcelain", "--branch")).toBe("## main");
});

test("commits are not checked out without their patch, over an ignored file or through a symbolic link", async () => {
	const { sender, recipient } = createTeamWithOrigin();
	commitAll(sender, { "retry.js": "committed\n" });
	writeProjectFile(sender, "build/out.js", "theirs\n");
	const id = await sendToReviewer(sender);
	writeProjectFile(recipient, ".git/info/exclude", "build\n");
	const buildPath = join(recipient.project, "build");
	mkdirSync(join(recipient.root, "elsewhere"));
	for (const createObstacle of [
		() => writeProjectFile(recipient, "build/out.js", "mine\n"),
		() => symlinkSync("../elsewhere", buildPath),
	]) {
		createObstacle();
		const { files, head } = readCheckoutState(recipient);
		const result = await runCliJson(recipient, ["take", id, "--yes"]);
		expect(result).toMatchObject({ applied: false, newBranch: `handoff-${id}` });
		expect(readCheckoutState(recipient)).toMatchObject({ files, head, leftovers: [] });
		expect(existsSync(join(recipient.root, "elsewhere/out.js"))).toBe(false);
		await runCliJson(recipient, ["release", id]);
		rmSync(buildPath, { recursive: true });
	}
});

test.each(["--assume-unchanged", "--skip-worktree"])("an edit that %s hides is not overwritten", async (flag) => {
	const { sender, recipient } = createTeam();
	writeProjectFile(sender, "retry.js", "theirs\n");
	const id = await sendToReviewer(sender);
	recipient.git("update-index", flag, "retry.js");
	writeProjectFile(recipient, "retry.js", "mine\n");
	expect((await runCli(recipient, ["take", id, "--yes"])).stderr).toContain(
		"overlaps with your own changes in retry.js",
	);
	expect(readProjectFile(recipient, "retry.js")).toBe("mine\n");
});

test("show --patch pipes the exact bytes of CRLF, Latin-1 and ANSI-coloured files", async () => {
	const { sender, recipient } = createTeam();
	const files = { "crlf.txt": "a\r\nb\r\n", "latin1.txt": "caf\xe9\n", "colour.txt": "\x1b[31mred\x1b[0m\n" };
	for (const [file, content] of Object.entries(files)) writeProjectFile(sender, file, Buffer.from(content, "latin1"));
	const args = [process.execPath, CLI_PATH, "show", await sendToReviewer(sender), "--patch"];
	execFileSync("sh", ["-c", '"$@" | git apply', "sh", ...args], {
		cwd: recipient.project,
		env: recipient.env,
		stdio: "pipe",
	});
	for (const [file, content] of Object.entries(files))
		expect(readFileSync(join(recipient.project, file), "latin1")).toBe(content);
});
