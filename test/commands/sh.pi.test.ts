import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { PRICED_MODEL_FIELDS, writeFixture } from "../support/home.ts";
import { getNotesRequests } from "../support/model.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../support/scenarios.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";

test("/sh rejects a subcommand name as the goal, and --help lists the flags", async () => {
	const { pi, model } = await startWithPrompt();
	for (const subcommand of ["cancel", "Recover", "config"]) {
		expect(await pi.runCommand(`/sh ${subcommand}`)).toContain(`/sh-${subcommand.toLowerCase()}?`);
	}
	for (const command of ["/sh help", "/sh --help", "/handoff -h"]) {
		expect(await pi.runCommand(command)).toMatch(/--template NAME[\s\S]*--return/);
	}
	expect(await pi.runCommand("/sh --return --now")).toContain("no other flag");
	expect(model.requests).toHaveLength(1);
	await pi.handOff("/sh --now -- cancel");
	expect(await pi.getDossier()).toContain("typed by the user:** cancel");
});

test("/sh reuses the notes of a cancelled /handoff with the same template and goal", async () => {
	const { pi, model } = await startWithPrompt({ script: createNotesScript({ Findings: "The lexer eats the BOM." }) });
	const countNotesRequests = () => model.requests.filter(({ isNotesRequest }) => isNotesRequest).length;
	await pi.runCommand("/handoff Write the docs", /cancelled/);
	await pi.runCommand("/handoff", /cancelled/);
	expect(countNotesRequests()).toBe(2);
	await pi.runCommand("/handoff", /cancelled/);
	await pi.handOff();
	expect(countNotesRequests()).toBe(2);
	expect(await pi.getDossier()).toContain("The lexer eats the BOM.");
});

test("/sh asks about a flag at the end of the goal, and -- makes it a part of the goal", async () => {
	const { pi, model } = await startWithPrompt();
	expect(await pi.runCommand("/sh fix the tests --fast")).toMatch(/^Is --fast a flag\?/);
	expect(model.requests).toHaveLength(1);
	await pi.handOff("/sh --now -- document --fast");
	expect(await pi.getDossier()).toContain("typed by the user:** document --fast");
});

test("/sh does not present a larger context as a saving, and /sh-config accepts auto on", async () => {
	const { pi } = await startWithPrompt();
	expect(await pi.handOff()).toMatch(/^Handed off: [\d.k]+ tokens in .* saves little or no context/);
	expect(await pi.runCommand("/sh-config auto on")).toBe("auto.enabled: true");
});

test("a goal attaches the files that it mentions, masked, and later dossiers do not repeat them", async () => {
	const { pi, model, home } = await startWithPrompt();
	writeFixture(
		join(home.project, "src/invoice.js"),
		'\uFEFFconst total = 41;\nconst API_TOKEN = "Xk7mQ2vLp9zR4tWb";\n',
	);
	writeFixture(join(home.project, "my shot.png"), Buffer.from(PIXEL_IMAGE.data, "base64"));
	await pi.handOff('/sh Fix @src/invoice.js, as in @"my shot.png" and @src/typo.js. Ask @alice or bo@example.com.');
	const { text, body } = await model.waitForRequest(({ text }) => text.includes("# Handoff"));
	expect(text).toMatch(/<file name=".*src\/invoice\.js">\nconst total = 41;\nconst API_TOKEN = "\[masked\]";/);
	expect(JSON.stringify(body)).toContain('"type":"image"');
	expect(pi.getNotices().filter((notice) => notice.includes("attached"))).toEqual([
		"@src/typo.js was not attached, because there is no such file.",
	]);
	await pi.waitForIdle();
	await pi.handOff("/sh --now");
	expect(getDossierSection(await pi.getDossier(), "The user's words")).not.toContain("total = 41");
});

test("a mention that is too long for a file name stays plain text", async () => {
	const { pi } = await startWithPrompt();
	expect(await pi.runCommand(`/sh --now Decode @${"x".repeat(300)}`)).toMatch(/^Handed off/);
});

test("a file that cannot be attached stops the handoff before any request", async () => {
	const { pi, model, home } = await startWithPrompt();
	for (const [name, content, problem] of [
		[".env", "A=1", /private file/],
		["data.bin", Buffer.from([0, 255, 254, 0]), /cannot be attached/],
		["huge.txt", "word ".repeat(60_000), /have \d+ tokens, and the limit is 50000/],
	]) {
		writeFixture(join(home.project, name), content);
		expect(await pi.runCommand(`/sh Look at @${name}`)).toMatch(problem);
	}
	expect(model.requests).toHaveLength(1);
});

test("/sh --model has the old model write the notes, and fits the dossier to the new model's window", async () => {
	const { home, model, launchPi } = await createTestEnvironment({ modelFields: PRICED_MODEL_FIELDS });
	home.providers.scripted.models[1].contextWindow = 8000;
	writeFixture(join(home.agentDir, "models.json"), { providers: home.providers });
	const pi = launchPi();
	await pi.promptAndWait(Array.from({ length: 4000 }, (_, index) => (index * 7919).toString(36)).join(" "));
	expect(await pi.runCommand("/sh --model scripted/nope")).toMatch(/^--model "scripted\/nope" is not a model/);
	expect(await pi.runCommand("/sh --model scripted/other --save")).toMatch(/does not go with --save/);
	expect(model.requests).toHaveLength(1);
	await pi.handOff("/sh --model Scripted/Other");
	expect([model.requests[1].body.model, (await pi.getState()).model.id]).toEqual(["main", "other"]);
	expect((await pi.getDossier()).length / 4).toBeLessThanOrEqual(2000);
	expect(JSON.parse(readFileSync(join(home.agentDir, "settings.json"), "utf8")).defaultModel).toBe("main");
});

test.runIf(hasTmux)("/sh --model completes a model by any part of its name", async () => {
	const terminal = await openTerminal((await createTestEnvironment()).home);
	terminal.press("-l", "/sh --model oth");
	await terminal.waitForScreen(/scripted\/other +200k tokens/);
});

test("a ban that the user adds to a sentence in /handoff is pinned later, but the model's part grants nothing", async () => {
	const sentence = "Push the branch and run the migration on staging, but never on production.";
	const environment = await startWithPrompt({
		script: createNotesScript({ "Next step": "Push the branch and run the migration on staging." }),
		pi: {
			answer: ({ prefill }) => ({ value: prefill.replace("on staging.", "on staging, but never on production.") }),
		},
	});
	await environment.pi.handOff("/handoff");
	environment.model.script = createNotesScript({ Rules: "> never on production", Allowed: "> Push the branch" });
	expect(await environment.pi.handOff()).toContain("Dropped: Permission (partly a model's words)");
	const dossier = await environment.pi.getDossier();
	expect(getDossierSection(dossier, "Rules")).toContain(`> ${sentence} (message #2)`);
	expect(getDossierSection(dossier, "Allowed")).toMatch(/^\s*- \[unverified\] Push the branch/);
});

test("a session that the user went back to is not handed off automatically again", async () => {
	const script = ({ isNotesRequest }) => (isNotesRequest ? undefined : { text: "ok", usage: { uncached: 150_000 } });
	const { pi, model } = await startWithPrompt({ script, config: { auto: { enabled: true } }, pi: {} });
	await pi.waitForNotice(/^Handed off/);
	await pi.runCommand("/sh-chain back", /was handed off/);
	const { sessionFile } = await pi.getState();
	for (const prompt of ["What did you do here?", "And then?", "Thanks."]) await pi.promptAndWait(prompt);
	expect([(await pi.getState()).sessionFile, getNotesRequests(model).length]).toEqual([sessionFile, 1]);
});
