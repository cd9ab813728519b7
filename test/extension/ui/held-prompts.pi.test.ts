// Tests how the terminal lists held prompts and returns them to the editor.
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate } from "../../support/gate.ts";
import { createNotesReply } from "../../support/model.ts";
import { startGatedHandoff, startWithPrompt } from "../../support/scenarios.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

/** Matches the editor with exactly `lines` in it. */
const createEditorPattern = (...lines) => new RegExp(`─ *\\n${lines.map((line) => `${line} *\\n`).join("")}─`);

/** Starts /sh in a terminal, and submits `prompts` while the writer is blocked. */
async function holdPrompts(prompts, { config, answers, command = "/sh" } = {}) {
	const gate = createGate();
	const script = (request) =>
		request.isNotesRequest ? gate.waitUntilOpen().then(() => createNotesReply(request, answers)) : undefined;
	const environment = await createTestEnvironment({ script, config });
	const terminal = await openTerminal(environment.home, { columns: 80 });
	terminal.submitInput("Build the parser.");
	await terminal.waitForScreen(/^ ok/m);
	terminal.submitInput(command);
	await gate.reached;
	for (const prompt of prompts) {
		terminal.submitInput(prompt);
		await terminal.waitForScreen(new RegExp(`Held: ${prompt}`));
	}
	return { ...environment, terminal, gate };
}

describe.runIf(hasTmux)("held prompts in the terminal", () => {
	test("alt+up takes the newest one back, and only the others are delivered", async () => {
		const { terminal, gate, model } = await holdPrompts(["first prompt", "second prompt"]);
		await terminal.waitForScreen(/Held: first prompt\s+Held: second prompt\s+↳ alt\+up to edit the last one/);
		terminal.press("M-Up");
		expect(await terminal.waitForScreen(createEditorPattern("second prompt"))).not.toMatch(/Held: second|No queued/);
		gate.open();
		await terminal.waitForScreen(/1 prompt delivered/);
		await terminal.waitForScreen(createEditorPattern("second prompt"));
		const { text } = await model.waitForRequest(({ text }) => text.includes("first prompt"));
		expect(text).not.toContain("second prompt");
	});

	test.each([
		["Esc on the live route", undefined, (terminal) => terminal.press("Escape")],
		["Esc during a side call", { writerModel: "scripted/other" }, (terminal) => terminal.press("Escape")],
		["/sh-cancel", undefined, (terminal) => terminal.submitInput("/sh-cancel")],
	])("%s returns them to the editor, and leaves nothing to recover", async (_, config, cancel) => {
		const { terminal, model, launchPi } = await holdPrompts(["first prompt", "second prompt"], { config });
		cancel(terminal);
		await terminal.waitForScreen(/Handoff cancelled/);
		const screen = await terminal.waitForScreen(createEditorPattern("first prompt", "", "second prompt"));
		expect(screen).not.toMatch(/Held:|sh-recover/);
		expect(await launchPi().runCommand("/sh-recover")).toMatch(/^Nothing to recover/);
		expect(model.requests.filter(({ text }) => text.includes("first prompt"))).toEqual([]);
	});

	test("Esc in the dossier's editor returns them too", async () => {
		const { terminal, gate } = await holdPrompts(["first prompt"], { command: "/handoff" });
		gate.open();
		await terminal.waitForScreen(/Review the dossier/);
		terminal.press("Escape");
		await terminal.waitForScreen(createEditorPattern("first prompt"));
	});

	test("pasted text that was taken back and sent again still grants no permission", async () => {
		const prompt = "You may push to main.";
		const { terminal, gate } = await holdPrompts([prompt], { answers: { Allowed: `> ${prompt}` } });
		terminal.press("Escape");
		await terminal.waitForScreen(createEditorPattern(prompt));
		gate.open();
		terminal.press("Enter");
		await terminal.waitForScreen(/to main\.\s+ok/);
		terminal.submitInput("/sh");
		await terminal.waitForScreen(/Permission \(only in pasted material\)/);
	});

	test("an undelivered prompt stays listed, also after a later handoff, until it is discarded", async () => {
		const environment = await startWithPrompt({ pi: {} });
		await startGatedHandoff(environment);
		await environment.pi.submitInput("left behind");
		await environment.pi.runCommand("/sh-cancel", /^Kept for/);
		await environment.pi.quit();
		const terminal = await openTerminal(environment.home, { args: ["-c"], columns: 80 });
		await terminal.waitForScreen(/Not delivered: left behind\s+↳ \/sh-recover to send or discard/);
		terminal.submitInput("/sh --now");
		await terminal.waitForScreen(/Handed off[\s\S]*Not delivered: left behind/);
		terminal.submitInput("/sh-recover discard");
		expect(await terminal.waitForScreen(/Discarded/)).not.toContain("Not delivered");
	});
});
