// Tests handoffs in an interactive terminal, where Pi handles prompts and keys differently than over RPC.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate, createRemoteGate, writeGatedExtension } from "../../support/gate.ts";
import { ROOT } from "../../support/home.ts";
import { createToolLoopScript } from "../../support/scenarios.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

async function openTerminalWithReply(environment, options) {
	environment.model.script = () => ({ text: "First reply." });
	const terminal = await openTerminal(environment.home, options);
	terminal.submitInput("Build the parser.");
	await terminal.waitForScreen(/First reply/);
	return terminal;
}

describe.runIf(hasTmux)("handoff in a terminal", () => {
	test("prompts typed during the notes request, session switch and delivery arrive once each, in order", async () => {
		const environment = await createTestEnvironment();
		const [notesGate, switchGate, firstReplyGate] = [createGate(), await createRemoteGate(), createGate()];
		const terminal = await openTerminalWithReply(environment, {
			extensions: [ROOT, writeGatedExtension(environment.home, switchGate)],
		});
		environment.model.script = ({ isNotesRequest }) => (isNotesRequest ? notesGate : firstReplyGate).waitUntilOpen();
		terminal.submitInput("/sh");
		await notesGate.reached;
		terminal.submitInput("prompt one");
		await terminal.waitForScreen(/Handoff: writing · \d+ s · 1 held/);
		notesGate.open();
		await switchGate.reached;
		terminal.submitInput("prompt two");
		terminal.submitInput("prompt three");
		const readJournal = () => readFileSync(globSync(join(environment.home.dataDirectory, "journal/*/*"))[0], "utf8");
		await expect.poll(readJournal, { timeout: 30_000 }).toContain("prompt three");
		switchGate.open();
		await firstReplyGate.reached;
		terminal.submitInput("prompt four");
		await terminal.waitForScreen(/Steering: prompt four/);
		firstReplyGate.open();
		const { text } = await environment.model.waitForRequest(({ latestText }) => latestText.includes("prompt four"));
		expect(text.match(/prompt \w+/g)).toEqual(["prompt one", "prompt two", "prompt three", "prompt four"]);
		await terminal.waitForScreen(/Handed off: .*prompts delivered/);
	});

	test("an automatic handoff completes a tool loop", async () => {
		const steps = Array.from({ length: 4 }, () => "printf '%040000d' 0");
		const { home } = await createTestEnvironment({
			contextWindow: 100_000,
			config: { auto: { enabled: true, percent: 30 } },
			script: createToolLoopScript(steps),
		});
		const terminal = await openTerminal(home);
		terminal.submitInput("Do every step.");
		await terminal.waitForScreen(/Handed off[\s\S]*All done\./);
	});

	test("/sh-config opens a settings list and saves changes to config.json", async () => {
		const { home } = await createTestEnvironment();
		const terminal = await openTerminal(home, { columns: 80 });
		terminal.submitInput("/sh-config");
		await terminal.waitForScreen(/auto\.enabled\s+false/);
		terminal.press("Down", "Down", "Enter", "Down", "Enter");
		await terminal.waitForScreen(/auto\.percent, now 70/);
		terminal.submitInput("55");
		await terminal.waitForScreen(/auto\.enabled\s+true\s+→ auto\.percent\s+55/);
		expect(JSON.parse(readFileSync(join(home.dataDirectory, "config.json"), "utf8"))).toEqual({
			auto: { enabled: true, percent: 55 },
		});
	});
});
