// Tests which commands and which state of the repository a record keeps.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createEmptyRecord } from "../../src/record/build.ts";
import { classifyFiles } from "../../src/record/files.ts";
import { writeFixture } from "../support/home.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";
import { commitFiles } from "./support.ts";

const getCommands = async (environment, command = "/sh --now") =>
	getDossierSection(await handOffAndGetDossier(environment, command), "Commands");
const toWord = (number) => number.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]);

function addCommands(session, count, createCommand) {
	for (let index = 0; index < count; index++)
		session.addToolCall("bash", { command: createCommand(toWord(index)) }, "output ".repeat(30));
	return session;
}

test("commands that only looked, and commits, expire at a hop", async () => {
	const environment = await resumeSession((session) => {
		session.addUserMessage("Fix it.");
		for (const command of ["ls src", "grep -r x . | head", "git commit -m x", "npm test"])
			session.addToolCall("bash", { command }, "ok");
		session.addAssistantMessage("ok");
	});
	expect(await getCommands(environment)).toContain("ls src");
	expect((await getCommands(environment)).match(/^- `.*?`/gm)).toEqual(["- `npm test`"]);
});

test("a failure that still stands and a side effect outrank later commands, whatever their names", async () => {
	const environment = await resumeSession((session) => {
		session
			.addUserMessage("Ship it.")
			.addToolCall("bash", { command: "gh pr create --fill" }, "https://git.example/pull/77")
			.addToolCall("bash", { command: "./check" }, "boom\nCommand exited with code 1", { isError: true });
		addCommands(session, 45, (word) => `peek ${word}.js | sed -n 1,20p`).addAssistantMessage("ok");
	});
	for (const command of ["/sh --now", "/sh --fast"])
		expect(await getCommands(environment, command)).toMatch(/gh pr create.*pull\/77.*\n- `\.\/check` → exit 1/);
});

test("nearly identical commands take one line, and uncommitted changes have a diffstat", async () => {
	const environment = await resumeSession((session, home) => {
		commitFiles(home, { "a.js": "1\n2\n", "b.js": "1\n" });
		writeFixture(join(home.project, "a.js"), "1\n3\n4\n");
		rmSync(join(home.project, "b.js"));
		addCommands(
			session.addUserMessage("Rename it."),
			26,
			(word) => `sed -i s/old/${word}/ ${word}.js`,
		).addAssistantMessage("ok");
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "Commands").trim()).toMatch(/^- `sed -i .*after \[25 similar commands cut.*$/);
	expect(getDossierSection(dossier, "Git")).toContain("2 files, +2 -2 (a.js +2 -1, b.js +0 -1)");
});

test("a nested call whose arguments Pi dropped says so", async () => {
	const environment = await resumeSession((session) => {
		const calls = [{ name: "bash", argumentsBytes: 40, status: "error", error: "Command exited with code 1" }];
		session
			.addUserMessage("Check it.")
			.addToolCall("codemode", { code: "…" }, "done")
			.entries.at(-1).message.nestedCalls = { calls };
		session.addAssistantMessage("ok");
	});
	expect(await getCommands(environment)).toMatch(
		/bash \(arguments unknown; they are in the script of id \w+\)` → failed/,
	);
});

test("a changed file is compared only with the globs of its own directory", () => {
	const commands = Array.from({ length: 200 }, (_, index) => ({ command: `rm build/p${index}/*.o`, at: 0 }));
	const changes = Array.from({ length: 200 }, (_, index) => ({ path: `/p/build/p${index}/x.c`, untracked: true }));
	const workspace = { cwd: "/p", repository: { root: "/p", changes }, getFileInfo: () => ({ modifiedAt: 9 }) };
	const { test: testPattern } = RegExp.prototype;
	let globTestCount = 0;
	RegExp.prototype.test = function (text) {
		if (this.source.endsWith("o$")) globTestCount++;
		return testPattern.call(this, text);
	};
	try {
		classifyFiles({ ...createEmptyRecord({ at: 1 }), commands }, [], workspace);
	} finally {
		RegExp.prototype.test = testPattern;
	}
	expect(globTestCount).toBe(changes.length);
});

test("a cherry-pick and a stash are reported in a repository with reftable refs", async ({ skip }) => {
	const environment = await resumeSession((session, home) => {
		const [major, minor] = home.git("version").match(/\d+/g).map(Number);
		skip(major === 2 && minor < 45, "reftable needs git 2.45");
		rmSync(join(home.project, ".git"), { recursive: true, force: true });
		home.git("init", "--ref-format=reftable", "-b", "main");
		for (const content of ["1", "2", "3"]) commitFiles(home, { "a.js": content });
		writeFixture(join(home.project, "a.js"), "4");
		home.git("stash");
		expect(() => home.git("cherry-pick", "HEAD~1")).toThrow();
		session.addUserMessage("Pick it.").addAssistantMessage("ok");
	});
	expect(getDossierSection(await handOffAndGetDossier(environment, "/sh --now"), "Git")).toMatch(
		/cherry-pick is in progress[\s\S]*the stash/,
	);
});

test("failed inline scripts and opened editors do not outrank later checks", async () => {
	const environment = await resumeSession((session) => {
		session.addUserMessage("Fix it.");
		for (const command of ['npx tsx -e "probe()"', "python3 -c 'probe()'", "./check -c strict"])
			session.addToolCall("bash", { command }, "boom\nCommand exited with code 1", { isError: true });
		addCommands(session, 45, (word) => `verify ${word}`).addToolCall("bash", { command: "code a.json" }, "");
		session.addToolCall("bash", { command: "npm test" }, "ok").addAssistantMessage("ok");
	});
	const commands = await getCommands(environment);
	expect(commands).toContain("./check -c strict");
	expect(commands).not.toMatch(/probe|code a\.json/);
});
