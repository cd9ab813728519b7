// End-to-end tests of /sh in the real Pi.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "./support/environment.ts";
import { createRemoteGate, writeGatedExtension } from "./support/gate.ts";
import { PI_PACKAGE_DIRECTORY, ROOT, writeFixture } from "./support/home.ts";
import { APIS, createBashCall, getNotesRequests } from "./support/model.ts";
import { PIXEL_IMAGE } from "./support/pixel.ts";
import {
	createNotesScript,
	createToolLoopScript,
	getDossierSection,
	resumeSession,
	startGatedHandoff,
	startWithPrompt,
} from "./support/scenarios.ts";
import { readSessionEntries } from "./support/session.ts";
import { withExtension } from "./support/user-messages.ts";

/** Pi's example extensions that observe or modify input, context, tools, entries or the session switch. */
const EXAMPLE_EXTENSIONS = [
	"plan-mode",
	"todo.ts",
	"preset.ts",
	"tools.ts",
	"permission-gate.ts",
	"protected-paths.ts",
	"git-checkpoint.ts",
	"input-transform.ts",
	"inline-bash.ts",
	"claude-rules.ts",
	"prompt-customizer.ts",
	"dynamic-tools.ts",
	"session-name.ts",
	"bookmark.ts",
	"status-line.ts",
	"model-status.ts",
	"custom-compaction.ts",
	"subagent",
].map((name) => join(PI_PACKAGE_DIRECTORY, "examples/extensions", name));

const SETUPS = [
	...APIS.map((api) => [api, { api }]),
	["Pi's example extensions", { pi: { extensions: [...EXAMPLE_EXTENSIONS, ROOT] } }],
];

test.each(SETUPS)(
	"%s: /sh sends one cached request and opens a linked session that waits for the user",
	async (_, setup) => {
		const { pi, model } = await startWithPrompt({
			...setup,
			prompt: `Build the parser. Never touch the lexer.\n\n${"Some background. ".repeat(20_000)}`,
			script: createNotesScript({
				Rules: "> never touch the lexer",
				"Next step": "Write the grammar.",
				"Open questions": "None.",
			}),
		});
		const oldState = await pi.getState();
		const report = await pi.handOff();

		expect(report).toMatch(/^Handed off: \d+k → [\d.]+k tokens in [\d.]+ s, 1 rule pinned\./);
		expect(report).toContain("Proposed next step: Write the grammar.");
		const [, request, ...otherRequests] = model.requests;
		expect(otherRequests).toEqual([]);
		expect(request.cacheRead / request.input).toBeGreaterThan(0.98);
		const newState = await pi.getState();
		expect(newState.isStreaming).toBe(false);
		expect(readSessionEntries(newState.sessionFile)[0].parentSession).toBe(oldState.sessionFile);
		const dossier = await pi.getDossier();
		expect(dossier.match(/^## .+/gm)).toEqual([
			"## Start & intent",
			"## Journey",
			"## Current state",
			"## What's left",
			"## Open questions",
		]);
		expect(getDossierSection(dossier, "Rules")).toContain("> Never touch the lexer.");
		expect(pi.events.filter(({ method }) => method === "setStatus").map(({ statusText }) => statusText)).toContainEqual(
			expect.stringMatching(/^Handoff: writing · \d+ s$/),
		);

		await pi.promptAndWait("Go on.");
		expect(model.requests.at(-1).system).toEqual(model.requests[0].system);
		expect(model.requests.at(-1).system).toContain("coding");
		expect(model.requests.at(-1).text).not.toContain("<handoff-request>");
		expect(pi.getErrors()).toEqual([]);
	},
);

test.each([...SETUPS.map(([name, setup]) => [name, "/sh", setup]), [APIS[0], "/sh --now", {}]])(
	"%s: %s in a tool loop waits for the tool boundary, and the new session continues the work",
	async (_, command, setup) => {
		const gate = await createRemoteGate();
		const { launchPi, model, home } = await createTestEnvironment({
			api: setup.api,
			script: createToolLoopScript([`${gate.command}; touch first`, "touch second"]),
		});
		const pi = launchPi(setup.pi);
		await pi.submitInput("Do both steps.");
		await gate.reached;
		await pi.submitInput(command);
		gate.open();
		await pi.waitForNotice(/^Handed off/);
		await pi.waitForIdle();

		expect(getNotesRequests(model)).toHaveLength(command === "/sh" ? 1 : 0);
		expect(getDossierSection(await pi.getDossier(), "Commands")).toContain("touch first");
		expect(await pi.getDossier()).not.toContain("touch second");
		expect(existsSync(join(home.project, "second"))).toBe(true);
		expect(pi.getErrors()).toEqual([]);
	},
);

test("/sh passes the goal verbatim to the writer, and starts the new session on it", async () => {
	const { pi, model } = await startWithPrompt();
	await pi.handOff("/sh --fast fix Bob's --verbose flag");
	await pi.waitForIdle();
	expect(model.requests[1].latestText).toContain("fix Bob's --verbose flag");
	expect(model.requests[2].text).toContain("**Your task, typed by the user:** fix Bob's --verbose flag");
});

test("/sh shows an open question and leaves the new session idle", async () => {
	const { pi, model } = await startWithPrompt({
		script: ({ isNotesRequest }) => (isNotesRequest ? undefined : { text: "It is unused. Shall I drop the table?" }),
	});
	expect(await pi.handOff()).toContain("Open question: Shall I drop the table?");
	expect(await pi.getDossier()).toContain("Shall I drop the table?");
	expect((await pi.getState()).isStreaming).toBe(false);
	expect(model.requests).toHaveLength(2);
});

test("/sh keeps the model, thinking level, tools and session name, and leaves settings.json unchanged", async () => {
	const onlyRead = `pi.registerCommand("only-read", { handler: async () => pi.setActiveTools(["read", "handoff"]) });`;
	const { pi, model, home } = await startWithPrompt({
		pi: withExtension(onlyRead),
	});
	await pi.sendRpc({ type: "set_model", provider: "scripted", modelId: "other" });
	await pi.sendRpc({ type: "set_thinking_level", level: "high" });
	await pi.sendRpc({ type: "set_session_name", name: "parser work" });
	await pi.submitInput("/only-read");
	const settings = readFileSync(join(home.agentDir, "settings.json"), "utf8");
	await pi.handOff();

	expect(await pi.getState()).toMatchObject({
		model: { id: "other" },
		thinkingLevel: "high",
		sessionName: "parser work (hop 2)",
	});
	await pi.promptAndWait("Go on.");
	expect(
		model.requests
			.at(-1)
			.body.tools.map(({ name }) => name)
			.sort(),
	).toEqual(["handoff", "read"]);
	expect(readFileSync(join(home.agentDir, "settings.json"), "utf8")).toBe(settings);
});

test("/sh saves the new session immediately, so that pi -c resumes it", async () => {
	const { pi, launchPi } = await startWithPrompt();
	await pi.sendRpc({ type: "set_model", provider: "scripted", modelId: "other" });
	await pi.handOff("/sh --now");
	const { sessionFile } = await pi.getState();
	await pi.kill();
	const restartedPi = launchPi({ args: ["-c"] });
	expect(await restartedPi.getState()).toMatchObject({ sessionFile, model: { id: "other" } });
	expect(await restartedPi.getDossier()).toContain("Build the parser.");
});

test("prompts typed during the notes request, session switch and delivery arrive once each, in order", async () => {
	const switchGate = await createRemoteGate();
	const scenario = await startWithPrompt({
		pi: (home) => ({ extensions: [ROOT, writeGatedExtension(home, switchGate)] }),
	});
	const { pi, model, home } = scenario;
	const notesGate = await startGatedHandoff(scenario);
	await pi.submitInput("one");
	await pi.submitInput("two", { images: [PIXEL_IMAGE] });
	notesGate.open();
	await switchGate.reached;
	await pi.submitInput("three");
	await pi.submitInput("four", { streamingBehavior: undefined });
	const firstReply = Promise.withResolvers();
	model.script = () => firstReply.promise;
	switchGate.open();
	await model.waitForRequest(({ text }) => text.includes("# Handoff"));
	await pi.submitInput("five");
	firstReply.resolve();

	expect(await pi.waitForNotice(/^Handed off/)).toContain("5 prompts delivered");
	await pi.waitForIdle();
	expect((await pi.getUserMessages()).slice(1)).toEqual(["one", "two", "three", "four", "five"]);
	expect(statSync(join(home.dataDirectory, "journal")).mode & 0o777).toBe(0o700);
	expect(await pi.runCommand("/sh-recover")).toMatch(/Nothing to recover/);
	expect(pi.getErrors()).toEqual([]);
});

test("all held prompts are delivered before any tool runs", async () => {
	const scenario = await startWithPrompt();
	const { pi, model, home } = scenario;
	model.script = ({ text }) =>
		text.includes("stop, don't push") ? { text: "Stopped." } : createBashCall("touch pushed");
	const notesGate = await startGatedHandoff(scenario);
	await pi.submitInput("push it");
	await pi.submitInput("see this", { images: [PIXEL_IMAGE] });
	await pi.submitInput("stop, don't push");
	notesGate.open();
	await pi.waitForNotice(/^Handed off/);
	await pi.waitForIdle();

	expect(model.requests.at(-1).text).toMatch(/push it\nsee this\n\[image\][\s\S]*stop, don't push/);
	expect(existsSync(join(home.project, "pushed"))).toBe(false);
});

test("held skills and prompt templates are expanded, and the next dossier lists them without their bodies", async () => {
	const environment = await createTestEnvironment();
	const skill = writeFixture(
		join(environment.home.agentDir, "skills/review/SKILL.md"),
		"---\nname: review\ndescription: Reviews.\n---\nSKILL BODY",
	);
	const template = writeFixture(join(environment.home.agentDir, "prompts/ship.md"), "TEMPLATE BODY for $1");
	const pi = environment.launchPi();
	await pi.promptAndWait("Build the parser.");
	const notesGate = await startGatedHandoff({ ...environment, pi });
	await pi.submitInput("/skill:review the lexer");
	await pi.submitInput("/ship v2");
	notesGate.open();
	await pi.waitForNotice(/^Handed off/);
	await pi.waitForIdle();
	expect((await pi.getUserMessages()).slice(1)).toEqual([
		expect.stringContaining("SKILL BODY"),
		"TEMPLATE BODY for v2",
	]);

	await pi.handOff("/sh --now");
	const dossier = await pi.getDossier();
	expect(dossier).toContain(`(${skill}) /skill:review the lexer`);
	expect(dossier).toContain(`(${template}) /ship v2`);
	expect(getDossierSection(dossier, "Skills")).toContain(`review: ${skill}`);
	expect(dossier).not.toContain("BODY");
});

test("/sh rejects an empty session and --no-session without sending a request", async () => {
	const { launchPi, model } = await createTestEnvironment();
	expect(await launchPi().runCommand("/sh")).toMatch(/session is empty/);
	expect(model.requests).toEqual([]);
	const unsavedPi = launchPi({ args: ["--no-session"] });
	await unsavedPi.promptAndWait("Build the parser.");
	expect(await unsavedPi.runCommand("/sh")).toMatch(/--no-session/);
	expect(model.requests).toHaveLength(1);
});

test("/sh with a cold cache sends a side call with a condensed transcript", async () => {
	const output = "line of a build log\n".repeat(2000);
	const { pi, model } = await resumeSession(
		(session) => {
			session.addUserMessage("Fix the build.");
			for (let index = 0; index < 10; index++) session.addToolCall("bash", { command: `make ${index}` }, output);
			session.addAssistantMessage("The linker is at fault.");
		},
		{ sessionOptions: { startedAt: Date.now() - 2 * 3600_000 } },
	);
	await pi.handOff();
	const [request, ...otherRequests] = model.requests;
	expect(otherRequests).toEqual([]);
	expect(request.body.tools).toBeUndefined();
	expect(request.text).toMatch(/\[user\] Fix the build\.[\s\S]*make 0[\s\S]*The linker is at fault\./);
	expect(request.input).toBeLessThan(12_000);
	expect(request.cacheWrite).toBe(0);
});
