// Tests config.json and user-defined templates in Pi.
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { PI_PACKAGE_DIRECTORY, writeFixture } from "../support/home.ts";
import { parseRequestedSections } from "../support/model.ts";
import { createNotesScript, startWithPrompt } from "../support/scenarios.ts";

const readConfig = (home) => JSON.parse(readFileSync(join(home.dataDirectory, "config.json"), "utf8"));
const writeUserTemplate = (home, name, text) =>
	writeFixture(join(home.dataDirectory, "templates", `${name}.hbs`), text);
const writeProjectTemplate = (home, name, text) =>
	writeFixture(join(home.project, ".pi/handoff/templates", `${name}.hbs`), text);
const toWindowsText = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

describe("config.json", () => {
	test.each([
		['{\n  "debug": true,\n}', /config\.json:3:1: not valid JSON: property name expected/],
		[
			'{\n  "auto": { "percent": "70" }\n}',
			/config\.json:2:24: auto\.percent: expected a number from 1 to 99, found "70"/,
		],
	])(
		"an invalid file is reported with line and column, does not block Pi and is never overwritten",
		async (config, message) => {
			const { pi, home, model } = await startWithPrompt({ config });
			await pi.waitForNotice(message);
			for (const command of ["/sh", "/sh-config debug false", "/sh-project-template fast"])
				expect(await pi.runCommand(command)).toMatch(message);
			expect(readFileSync(join(home.dataDirectory, "config.json"), "utf8")).toBe(config);
			expect(model.requests).toHaveLength(1);
		},
	);

	test("a BOM, CRLF and any letter case are accepted, and an unknown key is reported and preserved", async () => {
		const { pi, home, model } = await startWithPrompt({
			config: toWindowsText('{\n  "Template": "Fast",\n  "auto": { "enable": true }\n}\n'),
		});
		expect(await pi.waitForNotice(/unknown key/)).toMatch(
			/config\.json:3:13: unknown key "auto\.enable".*enabled, percent/,
		);
		await pi.handOff();
		expect(parseRequestedSections(model.requests[1])).toHaveLength(8);
		await pi.runCommand("/sh-config template balanced", /^template/);
		expect(readConfig(home)).toEqual({ Template: "balanced", auto: { enable: true } });
	});

	test("/sh-config shows and changes every setting, and rejects invalid values", async () => {
		const { launchPi, home } = await createTestEnvironment();
		const pi = launchPi();
		const values = {
			template: "fast",
			compaction: "pi",
			"auto.enabled": true,
			"auto.percent": 55,
			"auto.tokens": 250000,
			ahead: true,
			writerModel: "scripted/other",
			debug: true,
			"project.template": "balanced",
			"project.teamRemote": "git@example.com:team/handoffs.git",
			"project.webhookUrl": "https://example.com/hook",
		};
		for (const [key, value] of Object.entries(values))
			expect(await pi.runCommand(`/sh-config ${key} ${value}`)).toBe(`${key}: ${value}`);
		const expected = {
			template: "fast",
			compaction: "pi",
			auto: { enabled: true, percent: 55, tokens: 250000 },
			ahead: true,
			writerModel: "scripted/other",
			debug: true,
			projects: {
				[home.project]: {
					template: "balanced",
					teamRemote: values["project.teamRemote"],
					webhookUrl: values["project.webhookUrl"],
				},
			},
		};
		expect(await pi.runCommand("/sh-config auto.percent 170")).toBe(
			"auto.percent: expected a number from 1 to 99, found 170.",
		);
		expect(await pi.runCommand("/sh-config writerModel no/such")).toContain('"no/such"');
		expect(await pi.runCommand("/sh-config colour red")).toMatch(/Unknown setting "colour"/);
		expect(readConfig(home)).toEqual(expected);

		pi.answer = ({ options }) => ({ value: options?.find((option) => option.startsWith("writerModel")) ?? "none" });
		expect((await pi.runCommand("/sh-config")).split("\n").slice(1)).toEqual(
			Object.entries(values).map(([key, value]) => `${key}: ${value}`),
		);
		expect(readConfig(home)).toEqual({ ...expected, writerModel: undefined });
	});
});

describe("templates", () => {
	test("a user template defines the questions and layout, but cannot omit the preamble or the rules", async () => {
		const { pi, home, model } = await startWithPrompt({
			prompt: "Build it. Never push.",
			script: createNotesScript({ Rules: "> Never push", Risks: "A big one." }),
		});
		await pi.handOff();
		writeUserTemplate(
			home,
			"mine",
			toWindowsText(
				'{{#note "Risks" words=12}}\nWhat may break\nfor {{focus}}.\n{{/note}}\n{{#each userWords}}\n* {{text}}\n{{/each}}\n',
			),
		);
		await pi.handOff("/sh --template Mine the <release>");
		expect(model.requests[2].latestText).toContain(
			"## Risks\nAt most 12 words. What may break for the <release>.\n</handoff-request>",
		);
		expect(await pi.getDossier()).toMatch(
			/grants no permission[\s\S]*> Never push\.[\s\S]*### Risks\nA big one\.\n\n\* Build it\. Never push\.$/,
		);
	});

	test("/sh --save requires all five parts, which a template may define as notes", async () => {
		const { pi, home, model } = await startWithPrompt();
		const parts = ["Start & intent", "Journey", "Current state", "What's left", "Open questions"].map(
			(title) => `{{#note "${title}"}}{{/note}}`,
		);
		writeUserTemplate(home, "parts", parts.slice(1).join("\n"));
		expect(await pi.runCommand("/sh --save --template parts")).toContain("Start & intent");
		expect(model.requests).toHaveLength(1);
		writeUserTemplate(home, "parts", parts.join("\n"));
		expect(await pi.runCommand("/sh --save --template parts")).toMatch(/^Saved/);
	});

	test("an invalid template is reported with its file, line and cause before any model request", async () => {
		const { pi, home, model } = await startWithPrompt();
		for (const [text, message] of [
			['ok\n{{#note "A"}}x{{/each}}', /:2: note doesn't match each/],
			['ok\n\n{{#note "A"}}x', /:3: .*never closed/],
			['{{#note "A"}}x{{/note}}\n{{fokus}}', /:2: unknown variable "fokus"/],
			[
				'{{#note "A"}}x{{/note}}{{#if jobs}}\n{{> nothing}}{{/if}}',
				/:2: unknown block "nothing"; expected one of userWords/,
			],
			["{{#note A}}x{{/note}}", /:1: expected \{\{#note "Title" words=100\}\}/],
			["\n", /:1: the template is empty/],
			["ok\n{{!-- open", /:2: an unclosed comment/],
			["x".repeat(70_000), / has 70000 bytes, and the limit is 65536/],
			[Buffer.from("\uFEFFtext", "utf16le"), / is not UTF-8/],
		]) {
			const file = writeUserTemplate(home, "broken", text);
			const notice = await pi.runCommand("/sh --template broken");
			expect(notice).toContain(file);
			expect(notice).toMatch(message);
		}
		expect(pi.getDialogs()).toEqual([]);
		expect(model.requests).toHaveLength(1);
	});

	test("a template name or symbolic link cannot refer to a file outside the template directory or project", async () => {
		const { pi, home } = await startWithPrompt();
		const outsidePath = writeFixture(join(home.dataDirectory, "outside.hbs"), "PRIVATE");
		symlinkSync(outsidePath, writeProjectTemplate(home, "other", "x").replace("other", "linked"));
		for (const name of ["../outside", outsidePath, "linked"])
			expect(await pi.runCommand(`/sh --template ${name}`)).toMatch(/^There is no template/);
	});

	test("a project template applies only after the user selects it", async () => {
		const { pi, home } = await startWithPrompt();
		writeProjectTemplate(home, "precise", "FROM THE REPOSITORY");
		writeFixture(join(home.project, ".pi/handoff/config.json"), { template: "project:precise" });
		for (const command of ["/sh", "/sh --precise"]) {
			await pi.handOff(command);
			expect(await pi.getDossier()).not.toContain("FROM THE REPOSITORY");
		}
		await pi.runCommand("/sh-project-template precise", /now uses/);
		await pi.handOff();
		expect(await pi.getDossier()).toContain("FROM THE REPOSITORY");
	});

	test("/sh-project-template copies a template for editing, and the selection applies in subdirectories", async () => {
		const { launchPi, home, model } = await createTestEnvironment();
		const choices = [/^Copy/, /^fast/];
		const answer = ({ options }) => ({ value: options.find(RegExp.prototype.test, choices.shift()) });
		expect(await launchPi({ answer }).runCommand("/sh-project-template")).toContain(
			join(home.project, ".pi/handoff/templates/project.hbs"),
		);
		writeFixture(join(home.project, "sub/file"), "");
		const pi = launchPi({ cwd: join(home.project, "sub") });
		await pi.promptAndWait("Build the parser.");
		await pi.handOff();
		expect(parseRequestedSections(model.requests[1])).toHaveLength(8);
	});

	test.each([
		["fast", 200],
		["balanced", 450],
		["precise", 900],
	])("template %s requests Task, Rules and Allowed first, and at most %i words in total", async (name, limit) => {
		const { pi, model } = await startWithPrompt();
		await pi.handOff(`/sh --${name}`);
		const requestedSections = parseRequestedSections(model.requests[1]);
		expect(requestedSections).toHaveLength(model.requests[1].latestText.match(/^## /gm).length);
		expect(requestedSections.slice(0, 3).map(([title]) => title)).toEqual(["Task", "Rules", "Allowed"]);
		expect(requestedSections.reduce((sum, [, wordLimit]) => sum + wordLimit, 0)).toBeLessThanOrEqual(limit);
	});
});

test("/sh lists the known flags after an unknown flag", async () => {
	const { pi } = await startWithPrompt();
	expect(await pi.runCommand("/sh --quick")).toMatch(/^Unknown flag --quick\. Known: --fast, --balanced/);
});

test("the handoff tool adds at most 250 tokens to a request", async () => {
	const { launchPi, model } = await createTestEnvironment();
	await launchPi({ extensions: [] }).promptAndWait("Hello.");
	await launchPi().promptAndWait("Hello.");
	expect(model.requests[1].input - model.requests[0].input).toBeLessThanOrEqual(250);
});

test("on Pi older than 1.12.0, the extension shows one notice and does not register /sh", async () => {
	const { launchPi, home } = await createTestEnvironment();
	// Pi reads its version from the package.json in PI_PACKAGE_DIR.
	const packageDirectory = join(home.root, "old-pi");
	cpSync(PI_PACKAGE_DIRECTORY, packageDirectory, {
		recursive: true,
		filter: (path) => !/\.(js|ts|map|md|png)$/.test(path),
	});
	writeFixture(join(packageDirectory, "package.json"), {
		...JSON.parse(readFileSync(join(packageDirectory, "package.json"), "utf8")),
		version: "1.11.0",
	});
	home.env.PI_PACKAGE_DIR = packageDirectory;
	const pi = launchPi();
	const { commands } = (await pi.sendRpc({ type: "get_commands" })).data;
	expect(pi.getNotices()).toEqual([expect.stringMatching(/needs Pi 1\.12\.0 or later, and this is Pi 1\.11\.0/)]);
	expect(commands.map(({ name }) => name)).not.toContain("sh");
});

test("on an older Node.js, the extension shows one message and registers no command", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const preloadSource = 'Object.defineProperty(process.versions, "node", { value: "24.11.0" });';
	home.env.NODE_OPTIONS = `--require ${writeFixture(join(home.root, "old-node.cjs"), preloadSource)}`;
	const pi = launchPi();
	const { commands } = (await pi.sendRpc({ type: "get_commands" })).data;
	expect(pi.getNotices()).toEqual([
		expect.stringMatching(/needs Node\.js 26 or later, and this is Node\.js 24\.11\.0/),
	]);
	expect(commands.map(({ name }) => name)).not.toContain("sh");
});
