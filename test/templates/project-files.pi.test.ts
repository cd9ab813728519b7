// Tests the {{file}} helper and the example templates in the manual.
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, writeFixture } from "../support/home.ts";
import { startWithPrompt } from "../support/scenarios.ts";

const writeUserTemplate = (home, name, text) =>
	writeFixture(join(home.dataDirectory, "templates", `${name}.hbs`), text);

test("{{file}} includes a project file as literal text, masked and within the token budget", async () => {
	const { pi, home } = await startWithPrompt();
	writeUserTemplate(home, "plan", '{{budget 1000}}\n{{file "PLAN.md"}}\n{{file "docs/LATER.md"}}\n{{> userWords}}');
	const steps = Array.from({ length: 2000 }, (_, step) => `- step ${step}`).join("\r\n");
	writeFixture(join(home.project, "PLAN.md"), `\uFEFF# Plan\r\n{{cwd}} ghp_${"a1B2".repeat(9)}\r\n${steps}`);
	await pi.handOff("/sh --template plan");
	const dossier = await pi.getDossier();
	expect(dossier).toContain("The file PLAN.md:\n> # Plan\n> {{cwd}} [masked]\n");
	expect(dossier).toMatch(
		/the file has the rest[\s\S]*step 1999[\s\S]*LATER\.md does not exist[\s\S]*Build the parser/,
	);
	expect(dossier.length / 4).toBeLessThanOrEqual(1000);
	expect(dossier.length / 4).toBeGreaterThan(800);
});

test("{{file}} rejects a path outside the project or a non-text file before any model request", async () => {
	const { pi, home, model } = await startWithPrompt();
	const outsidePath = writeFixture(join(home.root, "private.txt"), "private");
	symlinkSync(outsidePath, join(home.project, "link.md"));
	writeFixture(join(home.project, "logo.png"), new Uint8Array([0xff, 0xfe, 0x80]));
	for (const [argument, message] of [
		['"../private.txt"', "outside the project"],
		[`"${outsidePath}"`, "outside the project"],
		['"link.md"', "outside the project"],
		['"logo.png"', "not UTF-8 text"],
		['"."', "is not a file"],
		["focus", "expected a path in quotes"],
	]) {
		writeUserTemplate(home, "plan", `{{#note "Task"}}The task.{{/note}}{{file ${argument}}}`);
		expect(await pi.runCommand("/sh --template plan")).toContain(message);
	}
	expect(model.requests).toHaveLength(1);
});

test("each template in docs/templates.md renders with and without a goal and can be saved to the shelf", async () => {
	const manual = readFileSync(join(ROOT, "docs/templates.md"), "utf8");
	const examples = Array.from(manual.matchAll(/^```hbs\n([\s\S]*?)^```/gm), ([, text]) => text);
	expect(examples).not.toEqual([]);
	const { pi, home, model } = await startWithPrompt();
	for (const example of examples) {
		writeUserTemplate(home, "example", example);
		expect(await pi.runCommand("/sh --save --template example")).toMatch(/^Saved/);
		expect(model.requests.at(-1).latestText).toContain("What was decided and still holds");
		expect(await pi.runCommand("/sh --save --template example the lexer")).toMatch(/^Saved/);
		expect(model.requests.at(-1).latestText).toContain("What was decided about the lexer and still holds");
	}
});

test("{{file}} refuses a private file", async () => {
	const { pi, home } = await startWithPrompt();
	writeFixture(join(home.project, ".env"), "TENANT=mulberry\n");
	writeFixture(join(home.project, ".pi/handoff/templates/nosy.hbs"), '{{file ".env"}}');
	expect(await pi.runCommand("/sh --template nosy")).toContain('file ".env" is a private file');
});
