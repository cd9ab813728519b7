import { appendFileSync, chmodSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { getCliError } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import {
	commitAll,
	createTeam,
	createTestHome,
	ID_PATTERN,
	saveDocument,
	setTeamRemote,
	writeProjectFile,
	writeShellScript,
} from "./support.ts";

test("send uses the URL rewrite and SSH command that are configured only for the project", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const { remote } = createTeam(home);
	// This stub `ssh` runs git's remote command locally.
	writeShellScript(join(home.root, "ssh"), 'for last; do :; done\nexec sh -c "$last"');
	const settings = `[url "ssh://team.invalid${home.root}/"]\ninsteadOf = work:\n[core]\nsshCommand = ../ssh\n[ssh]\nvariant = simple\n`;
	const includedPath = writeFixture(join(home.root, "work.gitconfig"), settings);
	// The global `sshCommand = false` prevents a real SSH connection if the project's settings are ignored.
	appendFileSync(
		join(home.root, ".gitconfig"),
		`[core]\nsshCommand = false\n[includeIf "gitdir:${home.project}/"]\npath = ${includedPath}\n`,
	);
	setTeamRemote(home, "work:team.git");
	const pi = launchPi({ answer: () => ({ confirmed: true }) });
	await pi.promptAndWait("Add retries.");
	const report = await pi.runCommand("/sh --now --to @reviewer", /Sent|Could not/);
	expect(remote.listRefs(), report).toBe(`refs/handoffs/${ID_PATTERN.exec(report)}`);
});

test("an untrusted repository, an empty document and an unwritable shelf are reported and create no claim", async () => {
	const { home, launchPi } = await createTestEnvironment();
	commitAll(home, { "a.js": "" });
	const [id, emptyId] = [await saveDocument(home), await saveDocument(home)];
	writeFixture(join(home.dataDirectory, `shelf/documents/${emptyId}.md`), "\n");
	const pi = launchPi();
	expect(await pi.runCommand(`/takeover ${emptyId}`, /empty|^Took/)).toContain("is empty");
	const untrustedHome = { ...home, env: { ...home.env, GIT_TEST_ASSUME_DIFFERENT_OWNER: "1" } };
	for (const args of [["take", id], ["list"]])
		expect(await getCliError(untrustedHome, args)).toContain("safe.directory");

	const shelfDirectory = join(home.dataDirectory, "shelf");
	// Root bypasses file permissions, so a dangling symbolic link makes the events directory unwritable instead.
	const isRoot = process.getuid() === 0;
	if (isRoot) symlinkSync("nowhere", join(shelfDirectory, "events"));
	else chmodSync(shelfDirectory, 0o500);
	onTestFinished(() => chmodSync(shelfDirectory, 0o700));
	const message = await pi.runCommand(`/takeover ${id}`, /shelf|^Took/);
	expect(message).toContain(isRoot ? "The shelf cannot be written to" : "The shelf is read-only");
	expect(await pi.getUserMessages()).toEqual([]);
	expect(existsSync(join(shelfDirectory, `events/${id}.1.json`))).toBe(false);
});

test("the send dialog reports that changes inside a submodule are not sent", async () => {
	const { home, launchPi } = await createTestEnvironment();
	createTeam(home);
	const library = createTestHome();
	commitAll(library, { "index.js": "one\n" });
	home.git("-c", "protocol.file.allow=always", "submodule", "add", library.project, "library");
	commitAll(home, {});
	writeProjectFile(home, "library/index.js", "two\n");
	const pi = launchPi({ answer: () => ({ confirmed: false }) });
	await pi.promptAndWait("Change the library.");
	await pi.runCommand("/sh --now --to @reviewer", /Nothing was sent/);
	expect(pi.getDialogs()[0].message).toMatch(/Withheld, NOT sent.*library, since it is a submodule/s);
	expect(pi.getDialogs()[0].message).not.toContain("none");
});
