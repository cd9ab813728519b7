// Tests how the user's edits in /handoff affect the record and later dossiers.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../support/scenarios.ts";
import { getSectionQuotes, handOffAndGetDossier, runLookups } from "../support/user-messages.ts";

const createEditorResponder =
	(transform) =>
	({ method, prefill }) =>
		method === "editor" ? { value: transform(prefill) } : { confirmed: true };

test("an edit removes a password from later dossiers, lookups, titles and refs, and pins an added rule", async () => {
	const calls = [createBashCall("echo marmalade")];
	const environment = await startWithPrompt({
		prompt: "Log in with marmalade and fix the importer.",
		script: () => calls.shift(),
	});
	const { pi, home, model } = environment;
	await pi.handOff("/sh --now");
	pi.answer = createEditorResponder((text) =>
		text.replaceAll("marmalade", "").replace(/### Rules\nNone\./, "### Rules\n- Never touch the billing code."),
	);
	await pi.handOff("/handoff");
	const startIndex = model.requests.length;
	const files = [(await pi.getState()).sessionFile];
	for (const command of ["/sh", "/sh --now"]) {
		const dossier = await handOffAndGetDossier(environment, command);
		expect(getSectionQuotes(dossier, "Rules")).toEqual(["- Never touch the billing code. (message #2)"]);
		expect(getDossierSection(dossier, "The user's words")).toMatch(
			/Log in with +and fix the importer\.[\s\S]*Never touch the billing code/,
		);
		files.push((await pi.getState()).sessionFile);
	}
	const inputs = [
		{ action: "search", query: "echo importer" },
		...["words", "commands"].map((id) => ({ action: "read", id })),
	];
	expect(await runLookups(environment, ...inputs)).toContain("Log in with [deleted] and fix");

	const remote = join(home.root, "remote");
	home.git("init", "--bare", remote);
	home.git("commit", "--allow-empty", "-m", "start");
	await pi.runCommand(`/sh-config teamRemote ${remote}`);
	await pi.runCommand("/sh --now --to mate@example.com", /^Sent/);
	const objects = home.git("-C", remote, "cat-file", "--batch-all-objects", "--batch");
	expect(objects).toContain("fix the importer");
	const fileContents = [...files, ...globSync(join(home.dataDirectory, "**/*.{json,md,jsonl}"))].map((file) =>
		readFileSync(file, "utf8"),
	);
	expect(
		[objects, ...fileContents, ...model.requests.slice(startIndex).map(({ text }) => text)].join("\n"),
	).not.toContain("marmalade");
});

test("a deletion in /handoff --save also applies to later handoffs of the same session", async () => {
	const environment = await startWithPrompt({
		prompt: "Fix it. The door code is 88-ab-4711.",
		script: createNotesScript({ Task: "Fix it. The door code is 88-ab-4711." }),
	});
	environment.pi.answer = createEditorResponder((text) => text.replaceAll(" The door code is 88-ab-4711.", ""));
	await environment.pi.runCommand("/handoff --save", /takeover/);
	const dossier = await handOffAndGetDossier(environment);
	expect(dossier).toContain("#1 Fix it.");
	expect(dossier).not.toContain("4711");
});

test("a deletion also applies to a message that the dossier shows truncated", async () => {
	const filler = Array.from({ length: 1500 }, (_, index) => `Then comes step ${index} of ${index * 7}.`).join(" ");
	const environment = await startWithPrompt({ prompt: "Fix the importer." });
	await environment.pi.promptAndWait(
		`Sesam öffne dich ist das Kennwort. ${filler}\n\n비밀번호는 열려라참깨 입니다. Sesam öffne dich, wie gesagt.`,
	);
	environment.pi.answer = createEditorResponder((text) =>
		text.replaceAll("Sesam öffne dich", "XXX").replace("열려라참깨", ""),
	);
	expect(await handOffAndGetDossier(environment, "/handoff")).toContain("cut; read id");
	const laterDossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(laterDossier).toContain("ist das Kennwort.");
	expect(laterDossier + (await runLookups(environment, { action: "read", id: "words" }))).not.toMatch(/Sesam|참깨/);
});
