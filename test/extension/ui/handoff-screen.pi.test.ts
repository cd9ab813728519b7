// Tests what the terminal shows while a dossier is written and reviewed, and what its card says was dropped.

import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createNotesReply } from "../../support/model.ts";
import { createNotesScript, getDossierSection, startWithPrompt } from "../../support/scenarios.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

const PERMISSION = "Commit after each step, but never push.";

async function openWithPrompt(prompt, { isPasted = false, terminal: terminalOptions, ...options } = {}) {
	const environment = await createTestEnvironment(options);
	const terminal = await openTerminal(environment.home, { columns: 80, ...terminalOptions });
	if (isPasted) terminal.submitInput(prompt);
	else terminal.press("-l", `${prompt}\r`);
	await environment.model.waitForRequest(() => true);
	return { ...environment, terminal };
}

async function handOff(terminal, hopNumber, command = "/sh") {
	await terminal.waitForScreen(/^ ok|It is your turn|Confirmed|Pinned as/m);
	terminal.submitInput(command);
	return terminal.waitForScreen(new RegExp(`Hop ${hopNumber}[\\s\\S]*Handed off`));
}

describe.runIf(hasTmux)("the screen during and after a handoff", () => {
	test("after an automatic handoff, the card says so and the last answer stands below it", async () => {
		const answer = `The lexer is the cause.\n\n${"More detail follows here. ".repeat(30)}\n\nThat is all of it.`;
		const { terminal } = await openWithPrompt("Why is it slow?", {
			script: ({ isNotesRequest }) => (isNotesRequest ? undefined : { text: answer, usage: { uncached: 150_000 } }),
			config: { auto: { enabled: true } },
		});
		await terminal.waitForScreen(
			/Hop 2 · automatic[\s\S]*The lexer is the cause\.[\s\S]*That is all of it\.\s+Handed off/,
		);
	});

	test("the writer's reply is one progress line, and stays hidden after a cancel", async () => {
		const script = (request) => (request.isNotesRequest ? { ...createNotesReply(request), stall: true } : undefined);
		const { terminal } = await openWithPrompt("Build it.", { script });
		await terminal.waitForScreen(/^ ok/m);
		terminal.submitInput("/sh");
		expect(await terminal.waitForScreen(/^ ok[\s\S]*Writing the notes for the handoff… \d\d words/m)).not.toContain(
			"Scripted",
		);
		terminal.press("Escape");
		expect(await terminal.waitForScreen(/Handoff cancelled/)).not.toContain("Scripted");
	});

	test("a pasted permission is listed as dropped, and one key makes it the user's own", async () => {
		const { terminal, model } = await openWithPrompt(`Port the lexer. ${PERMISSION}`, {
			isPasted: true,
			script: createNotesScript({ Allowed: `> ${PERMISSION}` }),
		});
		expect(await handOff(terminal, 2)).toMatch(
			/Dropped +• Permission \(only in pasted material\): "Commit[\s\S]*Press alt\+c/,
		);
		terminal.press("M-c");
		await terminal.waitForScreen(/Confirmed as your permission: Commit after each step/);
		expect(model.requests).toHaveLength(2);
		expect(await handOff(terminal, 3)).not.toContain("Dropped");
		expect(model.requests.at(-1).text).toMatch(/The user confirmed.*\n> Commit after/);
		terminal.submitInput("Go on.");
		const { text } = await model.waitForRequest(({ latestText }) => latestText.endsWith("Go on."));
		expect(getDossierSection(text, "Allowed")).toContain(`> ${PERMISSION} (message #2)`);
	});

	test("the card lists a masked value, and once a lapsed permission and a rule that the user never said", async () => {
		const script = createNotesScript({ Allowed: "> Commit after each step" });
		const { terminal, model } = await openWithPrompt(PERMISSION, { script });
		await terminal.waitForScreen(/^ ok/m);
		terminal.submitInput("Use API_TOKEN=Xk7mQ2vLp9zR4tWb");
		await terminal.waitForScreen(/^ ok[\s\S]*^ ok/m);
		expect(await handOff(terminal, 2)).toMatch(/Masked +• .*API_TOKEN=\[masked\]/);
		model.script = createNotesScript({ Allowed: "None.", Rules: "> Always use tabs." });
		expect(await handOff(terminal, 3)).toMatch(
			/Rule \(not the user's words\): "Always use tabs\."\s+• Permission \(it lapsed\): "Commit/,
		);
		terminal.press("M-c");
		await terminal.waitForScreen(/Which of these do you confirm/);
		terminal.press("Enter");
		await terminal.waitForScreen(/Pinned as your rule: Always use tabs\./);
		const screen = await handOff(terminal, 4, "/sh --now");
		expect(screen).toMatch(/Rules +• Always use tabs\./);
		expect(screen).not.toContain("Dropped");
	});

	test("/handoff opens at the goal and the rules, and submits the whole dossier", async () => {
		const { terminal, model } = await openWithPrompt("Build it. Never push.", {
			script: createNotesScript({ Rules: "> Never push.", Findings: "A fact.\nAnother.\nOne more." }),
			terminal: { rows: 30 },
		});
		await terminal.waitForScreen(/^ ok/m);
		terminal.submitInput("/handoff Write the docs");
		const screen = await terminal.waitForScreen(/Review the dossier[\s\S]*Write the docs[\s\S]*> Never push\./);
		expect(screen).not.toContain("hands over work");
		terminal.press("Enter");
		const { text } = await model.waitForRequest(({ text }) => text.includes("# Handoff"));
		expect(text).toMatch(/hands over work[\s\S]*Scripted next step/);
	});
});

test.runIf(hasTmux)("the card names the messages that were cut", async () => {
	const { pi, home } = await startWithPrompt();
	const words = (seed) => Array.from({ length: 1500 }, (_, index) => (index * seed).toString(36)).join(" ");
	for (const prompt of [words(7919), "Now write the tests for all of it, and run them."])
		await pi.promptAndWait(prompt);
	await pi.handOff("/sh --fast");
	const { sessionFile } = await pi.getState();
	const terminal = await openTerminal(home, { args: ["--session", sessionFile] });
	await terminal.waitForScreen(/Cut +The middle of your message #2\. The agent can search/);
});
